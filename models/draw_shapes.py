"""Prints the shapes of the sm_90 sweeps: python models/draw_shapes.py [more] > shapes.txt

Most are layers of the built-in models; `more` gives layers of other dense models instead.
None has the N and K of a shape in benchmarks/hopper.py.
"""

import random
import sys
from pathlib import Path

from gpukernel.shapes import model_gemms

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
from hopper import HELD_OUT, STANDARD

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
TOKENS = (
    (1, 2, 4, 8, 16, 24, 32),
    (48, 64, 96, 128, 192, 256),
    (320, 384, 512, 768, 1024),
    (1536, 2048, 3000, 4096, 8192),
)
OTHER_SIDES = (1024, 1536, 2048, 2560, 3072, 4096, 5632, 8192, 11008, 14336)
MOST_OPERATIONS, MOST_WEIGHTS = 6e11, 2**28


def built_in_layers(draw):
    gemms = (each for model in MODELS for tp in (1, 2, 4, 8) for each in model_gemms(model, tp=tp, tokens=1))
    layers = {(each.n, each.k) for each in gemms}
    return layers | {(draw.choice(OTHER_SIDES), draw.choice(OTHER_SIDES)) for _ in range(16)}


def other_layers():
    for hidden, mlp, queries, keys in OTHER_MODELS.values():
        for tp in (1, 2, 4, 8):
            yield from (((queries + 2 * keys) // tp, hidden), (hidden, queries // tp))
            yield from ((2 * mlp // tp, hidden), (hidden, mlp // tp))


def shapes(more):
    draw = random.Random(0)
    layers = built_in_layers(draw)
    layers = set(other_layers()) - layers if more else layers
    for n, k in sorted(layers - {(n, k) for _, n, k in STANDARD + HELD_OUT}):
        for counts in draw.sample(TOKENS, 3) if more else TOKENS:
            fitting = [m for m in counts if 2 * m * n * k <= MOST_OPERATIONS]
            if fitting and n * k <= MOST_WEIGHTS and k % 16 == n % 8 == 0:
                yield draw.choice(fitting), n, k


if __name__ == "__main__":
    print("\n".join("x".join(map(str, shape)) for shape in shapes(sys.argv[1:] == ["more"])))
