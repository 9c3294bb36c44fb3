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
    "TinyLlama-1.1B": (2048, 5632, 2048, 256),
    "Llama-2-7B": (4096, 11008, 4096, 4096),
    "LLaMA-33B": (6656, 17920, 6656, 6656),
    "CodeLlama-34B": (8192, 22016, 8192, 1024),
    "Llama-3.1-405B": (16384, 53248, 16384, 1024),
    "Qwen1.5-4B": (2560, 6912, 2560, 2560),
    "Qwen1.5-14B": (5120, 13696, 5120, 5120),
    "Qwen2.5-32B": (5120, 27648, 5120, 1024),
    "Qwen3-0.6B": (1024, 3072, 2048, 1024),
    "Qwen3-1.7B": (2048, 6144, 2048, 1024),
    "Qwen3-8B": (4096, 12288, 4096, 1024),
    "Gemma-7B": (3072, 24576, 4096, 4096),
    "Gemma-2-2B": (2304, 9216, 2048, 1024),
    "Gemma-2-9B": (3584, 14336, 4096, 2048),
    "Gemma-3-4B": (2560, 10240, 2048, 1024),
    "Phi-3-mini": (3072, 8192, 3072, 3072),
    "Mistral-Nemo": (5120, 14336, 4096, 1024),
    "Mistral-Large-2": (12288, 28672, 12288, 1024),
    "Command-R": (8192, 22528, 8192, 8192),
    "DeepSeek-Coder-33B": (7168, 19200, 7168, 1024),
    "MiniCPM-2B": (2304, 5760, 2304, 2304),
    "Yi-6B": (4096, 11008, 4096, 512),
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
