"""Rows for the kernel that splits fused QKV, normalises it and applies RoPE."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from gpukernel.shapes import columns
from gpukernel.shapes.grids import ELEM_TOKENS_GRID
from gpukernel.shapes.models import Models, resolve_configs
from gpukernel.shapes.theory_row import TheoryShapeRow

_ATTRIBUTES = {
    columns.INPUT_DTYPES: "DT_BF16;DT_BF16",
    columns.INPUT_FORMATS: "ND;ND",
    columns.OUTPUT_DTYPES: "DT_BF16;DT_BF16;DT_BF16",
    columns.OUTPUT_FORMATS: "ND;ND;ND",
}


def generate_split_qkv_rmsnorm_rope_rows(models: Models = None) -> Iterator[TheoryShapeRow]:
    """One row for each split of the heads and token count. Latent attention has no fused QKV."""
    splits = dict.fromkeys(
        (heads * config.head_dim, kv_heads * config.head_dim, config.head_dim)
        for config in resolve_configs(models)
        if config.mla is None
        for heads, kv_heads in config.head_splits().values()
    )
    for (q, kv, head_dim), tokens in itertools.product(splits, ELEM_TOKENS_GRID):
        outputs = [(tokens, width) for width in (q, kv, kv)]
        yield TheoryShapeRow([(tokens, q + 2 * kv), (head_dim,)], list(outputs), dict(_ATTRIBUTES))
