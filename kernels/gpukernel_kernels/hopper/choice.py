"""Which members suit a problem: a bounded pool, ranked by a rule of thumb."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator

from gpukernel.configs.wgmma import WIDEST_INSTRUCTION
from gpukernel.core.gemm import Gemm, cdiv
from gpukernel_kernels.hopper.member import (
    LINE_BYTES,
    MMA_X,
    Member,
    by_warps,
    promotes,
    sum_bytes,
    tile_k,
)
from gpukernel_kernels.hopper.tail import plan_tail

_CANDIDATES = 32
_HEIGHTS = {64: 1, 128: 2, 192: 3, 256: 2}  # with the consumers that share them
_WIDTHS = range(8, 257, 8)
_MOST_SUMS = {1: 208, 2: 208, 3: 128}
_MOST_SUMS_BY_WARPS = {1: 128, 2: 128, 3: 64}
_SPLITS = (1, 2, 3, 4, 6, 8)
_SHARERS = ((1, 1), (2, 1), (1, 2), (4, 1), (1, 4))
_SHARED_BYTES, _STAGING_BYTES = 227 * 1024, 16 * 1024


@functools.lru_cache(maxsize=4096)
def ranked_members(problem: Gemm, sm_count: int, fast: bool) -> tuple[Member, ...]:
    members = pool(problem, fast)
    return tuple(sorted(members, key=lambda member: cost(member, problem, sm_count, fast))[:_CANDIDATES])


def pool(problem: Gemm, fast: bool) -> Iterator[Member]:
    k_steps = cdiv(problem.k, tile_k(problem))
    for member in _tiles(problem, fast):
        tiles_x, tiles_y = member.patches(problem)
        for (along_x, along_y), parts in itertools.product(_SHARERS, _SPLITS):
            sharers = along_x * along_y
            if sharers > 1 and (member.tile_y < 64 or sharers * parts > 8 or by_warps(problem, fast)):
                continue
            if parts > 1 and (
                2 * parts > k_steps or member.tile_x * member.tile_y * sum_bytes(problem) > 200_000
            ):
                continue
            if along_x <= tiles_x and along_y <= tiles_y:
                yield member._replace(cluster_x=along_x, cluster_y=along_y, split_k=parts)
                if parts == 1:
                    yield member._replace(cluster_x=along_x, cluster_y=along_y, stream_k=True)


def cost(member: Member, problem: Gemm, sm_count: int, fast: bool) -> float:
    """In cycles. The constants were fitted to times on an H100."""
    turns, k_steps = member.turns(problem), cdiv(problem.k, tile_k(problem))
    at_once = member.at_once(sm_count)
    waves = cdiv(turns, at_once)
    staging = _STAGING_BYTES * member.consumers * (waves > 1 and member.epilogue == "staged")
    busy = at_once if member.stream_k else min(turns, at_once)
    step = _step(member, problem, busy, (_SHARED_BYTES - staging) // member.stage_bytes, fast)
    if not member.stream_k:
        # At its power limit, a card with idle SMs runs the others faster.
        load = 0.7 * waves + 0.3 * turns * member.cluster / sm_count
        main = load * cdiv(k_steps, member.split_k) * step
    elif tail := plan_tail(member, problem, at_once, fast):
        main = ((waves - 1) * k_steps + tail.steps) * step + 7100
    else:
        return math.inf
    if member.split_k > 1:
        end = 130 * member.split_k + member.area / 2.3
    else:
        has_narrow_boxes = member.tile_y > 32 and member.tile_y % 32 > 0
        end = member.area / 19 * (1 + 0.23 * has_narrow_boxes)
    return _slowest(main, problem.bytes_moved / 1580) + waves * end + 800 * (member.cluster > 1)


def _step(member: Member, problem: Gemm, clusters: int, stages: int, fast: bool) -> float:
    """The cycles of one step of K, while so many clusters compete for L2."""
    if by_warps(problem, fast):
        rate = 8 if problem.dtype == "fp64" else 4
        return member.area / rate * (1 + 8 / member.tile_y + 8 / member.tile_x + 0.1 / member.consumers)
    lines = member.tile_x / member.cluster_y + member.tile_y / member.cluster_x
    fetched = lines * LINE_BYTES * clusters * member.cluster
    promotes_alone = member.consumers == 1 and promotes(problem, fast)
    tensor_cores = member.area / 32 * (1 + 9.3 / member.mma_y) * (1 + 0.66 * promotes_alone)
    latency = 1700 / (stages - 1)
    return _slowest(tensor_cores, member.stage_bytes / 72, fetched / 6500, latency) + fetched / 163_000


def _slowest(*limits: float) -> float:
    """The largest, and a little more where others come near it."""
    return float(sum(each**4 for each in limits) ** 0.25)


def _tiles(problem: Gemm, fast: bool) -> Iterator[Member]:
    promote = promotes(problem, fast)
    most_sums = _MOST_SUMS_BY_WARPS if by_warps(problem, fast) else _MOST_SUMS
    for swapped, (tile_x, consumers) in itertools.product((False, True), _HEIGHTS.items()):
        y_along_k = problem.order("a") == "r" if swapped else problem.order("b") == "c"
        size_y, step = problem.m if swapped else problem.n, 8 if y_along_k else 64
        for tile_y in _WIDTHS:
            # A wider tile that makes no fewer tiles pays only if it is rounder.
            roundness = min(tile_y & -tile_y, 64)
            if tile_y > roundness and cdiv(size_y, tile_y - roundness) == cdiv(size_y, tile_y):
                continue
            if roundness == 8 and tile_y > 64 and (not swapped or size_y > 2048):
                continue
            if tile_y >= 2 * max(size_y, step) or tile_x * tile_y > 256 * 192:
                continue
            sums = tile_x // (consumers * MMA_X) * tile_y // 2 * sum_bytes(problem) // 4
            for width in (tile_y, tile_y // 2):
                fits = (
                    width <= WIDEST_INSTRUCTION[consumers]
                    and sums + promote * width // 2 <= most_sums[consumers]
                )
                if fits and width % step == 0 and (problem.dtype != "int8" or width <= 24 or width % 16 == 0):
                    # TMA takes longer to start than a narrow tile takes to store.
                    yield Member(tile_x, tile_y, width, consumers, swapped, staged=tile_y > 16)
                    break
