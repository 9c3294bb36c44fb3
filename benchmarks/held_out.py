"""Layers that no sweep may hold, and seeded draws from them. Never tune on these."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping

Shape = tuple[int, int, int]

# The hidden size, the MLP's, and the widths of the queries and of the keys.
MODELS = {
    "Command-R-plus": (12288, 33792, 12288, 1024),
    "Falcon3-10B": (3072, 23040, 3072, 1024),
    "Gemma-3-12B": (3840, 15360, 4096, 2048),
    "Gemma-3-27B": (5376, 21504, 4096, 2048),
    "GLM-4-9B": (4096, 13696, 4096, 256),
    "Granite-3-8B": (4096, 12800, 4096, 1024),
    "Mistral-Small-24B": (5120, 32768, 4096, 1024),
    "Phi-4": (5120, 17920, 5120, 1280),
    "Qwen2.5-3B": (2048, 11008, 2048, 256),
    "Qwen2.5-72B": (8192, 29568, 8192, 1024),
    "Qwen3-14B": (5120, 17408, 5120, 1024),
    "Yi-34B": (7168, 20480, 7168, 1024),
}
MOST_TOKENS = 8192


def layers(models: Mapping[str, tuple[int, int, int, int]] = MODELS) -> list[tuple[int, int]]:
    """The N and K of each model's four linear layers, on 1 to 8 cards."""

    def of(hidden: int, mlp: int, queries: int, keys: int) -> Iterator[tuple[int, int]]:
        for tp in (1, 2, 4, 8):
            yield from (((queries + 2 * keys) // tp, hidden), (hidden, queries // tp))
            yield from ((2 * mlp // tp, hidden), (hidden, mlp // tp))

    return sorted({layer for sizes in models.values() for layer in of(*sizes)})


def draw_layers(seed: int, count: int) -> list[Shape]:
    """Token counts are log-uniform from 1 to 8,192: one from each of `count` equal stretches."""
    draw = random.Random(seed)
    tokens = (round(MOST_TOKENS ** ((index + draw.random()) / count)) for index in range(count))
    return [(m, *draw.choice(layers())) for m in tokens]


def draw_ragged(seed: int, count: int) -> list[Shape]:
    """The hardest kind: a few hundred tokens that fill no tile, and a long K."""
    draw = random.Random(f"ragged {seed}")
    tokens, long = [m for m in range(200, 801) if m % 64], [(n, k) for n, k in layers() if k >= 8192]
    return sorted((draw.choice(tokens), *draw.choice(long)) for _ in range(count))
