"""Prints the shapes of the sm_90 sweeps: python models/draw_shapes.py [SEED] > shapes.txt

They are layers of real models at the odd token counts that servers see. None has the N and K of a layer
in benchmarks/held_out.py.
"""

import random
import sys
from pathlib import Path

from gpukernel.shapes import model_gemms

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
from held_out import layers

MODELS = ("Qwen/Qwen3-32B", "deepseek-ai/DeepSeek-V3", "zai-org/GLM-5.1", "meta-llama/Meta-Llama-3-70B")
# The hidden size, the MLP's, and the widths of the queries and of the keys.
OTHER_MODELS = {
    "Llama-3.2-1B": (2048, 8192, 2048, 512),
    "Llama-3.2-3B": (3072, 8192, 3072, 1024),
    "Llama-3-8B": (4096, 14336, 4096, 1024),
    "Llama-2-13B": (5120, 13824, 5120, 5120),
    "Qwen2.5-1.5B": (1536, 8960, 1536, 256),
    "Qwen2.5-7B": (3584, 18944, 3584, 512),
    "Qwen3-4B": (2560, 9728, 4096, 1024),
    "Gemma-2-27B": (4608, 36864, 4096, 2048),
    "Mixtral-8x22B": (6144, 16384, 6144, 1024),
}
# One count is drawn from each of three stretches. They are shortest where picks are hardest.
TOKEN_STRETCHES = ((1, 12), (12, 64), (64, 200), (200, 500), (500, 1200), (1200, 3000), (3000, 8192))
MOST_OPERATIONS, MOST_WEIGHTS = 8e11, 2**29


def built_in_layers():
    gemms = (each for model in MODELS for tp in (1, 2, 4, 8) for each in model_gemms(model, tp=tp, tokens=1))
    return {(each.n, each.k) for each in gemms}


def shapes(seed):
    draw = random.Random(seed)
    for n, k in sorted({*built_in_layers(), *layers(OTHER_MODELS)} - {*layers()}):
        counts = [round(low * (high / low) ** draw.random()) for low, high in TOKEN_STRETCHES]
        fitting = [m for m in counts if 2 * m * n * k <= MOST_OPERATIONS]
        if n * k <= MOST_WEIGHTS and k % 16 == n % 8 == 0:
            yield from ((m, n, k) for m in sorted(draw.sample(fitting, min(3, len(fitting)))))


if __name__ == "__main__":
    print("\n".join("x".join(map(str, shape)) for shape in shapes(int(sys.argv[1]) if sys.argv[1:] else 0)))
