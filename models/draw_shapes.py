"""Prints the shapes of the sm_90 sweeps: python models/draw_shapes.py [ROUNDS] > shapes.txt

Each round draws new token counts. Most are layers of the built-in models.
None has the N and K of a shape in benchmarks/hopper.py.
"""

import random
import sys
from pathlib import Path

from gpukernel.shapes import model_gemms

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
from hopper import HELD_OUT, STANDARD

MODELS = ("Qwen/Qwen3-32B", "deepseek-ai/DeepSeek-V3", "zai-org/GLM-5.1", "meta-llama/Meta-Llama-3-70B")
TOKENS = (
    (1, 2, 4, 8, 16, 24, 32),
    (48, 64, 96, 128, 192, 256),
    (320, 384, 512, 768, 1024),
    (1536, 2048, 3000, 4096, 8192),
)
OTHER_SIDES = (1024, 1536, 2048, 2560, 3072, 4096, 5632, 8192, 11008, 14336)
MOST_OPERATIONS, MOST_WEIGHTS = 6e11, 2**28


def shapes(rounds):
    draw = random.Random(0)
    layers = {
        (each.n, each.k)
        for model in MODELS
        for tp in (1, 2, 4, 8)
        for each in model_gemms(model, tp=tp, tokens=1)
    }
    layers |= {(draw.choice(OTHER_SIDES), draw.choice(OTHER_SIDES)) for _ in range(16)}
    for n, k in rounds * sorted(layers - {(n, k) for _, n, k in STANDARD + HELD_OUT}):
        for counts in TOKENS:
            fitting = [m for m in counts if 2 * m * n * k <= MOST_OPERATIONS]
            if fitting and n * k <= MOST_WEIGHTS and k % 16 == n % 8 == 0:
                yield draw.choice(fitting), n, k


if __name__ == "__main__":
    drawn = dict.fromkeys(shapes(int(sys.argv[1]) if sys.argv[1:] else 1))
    print("\n".join("x".join(map(str, shape)) for shape in drawn))
