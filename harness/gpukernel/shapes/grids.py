"""The value lists that patterns iterate over, by name."""

from __future__ import annotations


def doubling(first: int, last: int) -> list[int]:
    """`first`, twice that, and so on up to `last`."""
    return [first << step for step in range((last // first).bit_length())]


# fmt: off
M_GRID = [
    *range(1, 9), 10, 12, 14, 16, 20, 24, 28, 32, 36, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 256,
    384, 512, 768, *doubling(1024, 32768),
]
NK_GRID = [
    128, 192, 256, 320, 384, 448, 512, 640, 768, 896, 1024, 1280, 1536, 1728, 1792, 2048, 2304, 2560, 3072,
    3456, 3584, 4096, 4608, 5120, 6144, 6912, 7168, 8192, 10240, 12288, 13824, 14336, 16384, 18432, 27648,
    28672, 55296,
]
# fmt: on
ELEM_HIDDEN_GRID = NK_GRID
ELEM_TOKENS_GRID = [1, 4, 16, *doubling(64, 32768)]
MOE_TOKENS_GRID = doubling(1, 65536)
ATTN_SEQ_GRID = [1, 4, 16, *doubling(64, 131072)]
ATTN_BATCH_GRID = [*doubling(1, 32), 48, 64, 128]
HEADS_GRID = [1, 2, 3, 4, 5, 8, 10, 12, 16, 20, 24, 32, 40, 48, 64, 128]
KV_HEADS_GRID = doubling(1, 32)
HEAD_DIM_GRID = doubling(64, 256)
PAD_TOKENS_GRID = [*range(1, 8), 9, 15, 31, 63, *(n + off for n in doubling(128, 8192) for off in (-1, 1))]

GRIDS = {
    "M_GRID": M_GRID,
    "NK_GRID": NK_GRID,
    "ELEM_HIDDEN_GRID": ELEM_HIDDEN_GRID,
    "ELEM_TOKENS_GRID": ELEM_TOKENS_GRID,
    "MOE_TOKENS_GRID": MOE_TOKENS_GRID,
    "ATTN_SEQ_GRID": ATTN_SEQ_GRID,
    "ATTN_BATCH_GRID": ATTN_BATCH_GRID,
    "HEADS_GRID": HEADS_GRID,
    "KV_HEADS_GRID": KV_HEADS_GRID,
    "HEAD_DIM_GRID": HEAD_DIM_GRID,
    "PAD_TOKENS_GRID": PAD_TOKENS_GRID,
}
