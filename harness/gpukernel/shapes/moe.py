"""Rows for the mixture-of-experts operators. Dense models give none."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from gpukernel.shapes.architecture import ModelConfig
from gpukernel.shapes.columns import EP_SIZE
from gpukernel.shapes.grids import MOE_TOKENS_GRID
from gpukernel.shapes.models import Models, resolve_configs
from gpukernel.shapes.theory_row import TheoryShapeRow

_EP_SIZES = (1, 2, 4, 8)
_CARD_COUNTS = (8, 16, 32, 64)
_EXPERTS_PER_CARD = 32
# The fused dispatch operator takes no more local experts, nor dispatched elements, than these.
_MOST_LOCAL_EXPERTS = 17
_MOST_DISPATCHED = 58 << 20
# Grouped weights are stored in blocks of this many columns.
_WEIGHT_BLOCK = 16


def generate_dispatch_ffn_combine_rows(models: Models = None) -> Iterator[TheoryShapeRow]:
    """The fused dispatch, expert MLP and combine, for each way to deal the experts out to ranks."""
    for config in resolve_configs(models):
        if not (experts := config.experts):
            continue
        h, k = config.hidden_size, experts.top_k
        shares = {experts.count // cards // ep for cards in _CARD_COUNTS for ep in _EP_SIZES}
        local_counts = sorted(share for share in shares if 1 <= share <= _MOST_LOCAL_EXPERTS)
        tokens = [m for m in MOE_TOKENS_GRID if m * h * k <= _MOST_DISPATCHED]
        for e, (_, width), m in itertools.product(local_counts, _splits(config, experts.width), tokens):
            n = 2 * width
            inputs = [(m, h), (e, h, n), (e, width, h), (m, k), (e * n,), (e * h,), (m, k)]
            yield TheoryShapeRow(list(inputs), [(m, h), (e,)], {EP_SIZE: str(experts.count // e)})


def generate_grouped_matmul_rows(models: Models = None) -> Iterator[TheoryShapeRow]:
    """One product over all of a rank's experts, for each expert- and tensor-parallel size."""
    for config in resolve_configs(models):
        if not (experts := config.experts):
            continue
        on_card = min(experts.count, _EXPERTS_PER_CARD)
        local_counts = [on_card // ep for ep in _EP_SIZES if on_card >= ep]
        splits = [(a, b) for a, b in _splits(config, experts.width) if b % _WEIGHT_BLOCK == 0]
        for e, (a, b), m in itertools.product(local_counts, splits, MOE_TOKENS_GRID):
            weights = (e, a, b // _WEIGHT_BLOCK, _WEIGHT_BLOCK)
            yield TheoryShapeRow([(m, a), weights, (), (e, b), (), (), (), (e,), (m,)], [(m, b)])


def _splits(config: ModelConfig, width: int) -> list[tuple[int, int]]:
    """The hidden size and the expert width on one rank, for each tp that divides both."""
    hidden = config.hidden_size
    return [(hidden // tp, width // tp) for tp in config.tp_sizes if hidden % tp == 0 and width % tp == 0]
