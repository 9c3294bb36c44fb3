"""The weight shapes (N, K) that GEMM patterns take from models."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from gpukernel.shapes.architecture import ModelConfig
from gpukernel.shapes.layers import model_layers
from gpukernel.shapes.models import Models, resolve_configs


def model_nk_pairs(models: Models) -> list[tuple[int, int]]:
    """Every layer of the models at each of their usual tensor-parallel sizes, sorted."""
    pairs: set[tuple[int, int]] = set()
    for config in resolve_configs(models):
        for tp in config.tp_sizes:
            with contextlib.suppress(ValueError):  # this model cannot be split that way
                layers = model_layers(config, tp=tp)
                pairs.update((layer.n, layer.k) for layer in layers)
                pairs.update(_unfused_pairs(config, tp))
    return sorted(pairs)


def _unfused_pairs(config: ModelConfig, tp: int) -> Iterator[tuple[int, int]]:
    """The gate, query and value projections on their own, which existing tables hold."""
    hidden = config.hidden_size
    if config.intermediate_size:
        yield config.intermediate_size // tp, hidden
    if mla := config.mla:
        values = config.num_attention_heads * mla.v_head_dim // tp
        yield from ((values, rank) for rank in (mla.q_lora_rank, mla.kv_lora_rank) if rank)
    elif hidden % tp == 0:
        yield from ((hidden // tp, hidden), (hidden, hidden // tp))
