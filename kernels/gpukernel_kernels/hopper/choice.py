"""Which members suit a problem: a bounded pool, ranked by a rule of thumb."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from gpukernel.configs.wgmma import WIDEST_INSTRUCTION
from gpukernel.core.gemm import Gemm, cdiv
from gpukernel_kernels.hopper.member import LINE_BYTES, MMA_X, Member, promotes, tile_k

_CANDIDATES = 28
_NARROW = (8, 16, 32, 48, 64)
# The widths of each height, with the consumers that share it. Swapping pays where M is narrow or fits better.
_TILES = {
    (64, 1, False): (16, 32, 48, 64, 80, 96, 128, 192),
    (128, 2, False): (32, 48, 64, 80, 96, 112, 128, 160, 176, 192, 208, 224, 256),
    (192, 3, False): (128,),
    (256, 2, False): (128, 160, 192),
    (64, 1, True): _NARROW,
    (128, 2, True): (*_NARROW, 96, 128, 256),
    (192, 3, True): (*_NARROW, 128, 160),
    (256, 2, True): _NARROW,
}
_MOST_SUMS = {1: 208, 2: 208, 3: 128}
_SPLITS = (2, 3, 4, 6, 8)
_LARGEST_SPLIT_TILE = 128 * 128


@functools.lru_cache(maxsize=4096)
def ranked_members(problem: Gemm, sm_count: int, fast_accumulate: bool) -> tuple[Member, ...]:
    members = pool(problem, fast_accumulate)
    return tuple(sorted(members, key=lambda member: cost(member, problem, sm_count))[:_CANDIDATES])


def pool(problem: Gemm, fast_accumulate: bool) -> Iterator[Member]:
    k_steps = cdiv(problem.k, tile_k(problem))
    for member in _tiles(problem, promotes(problem, fast_accumulate)):
        yield member
        tiles_x, tiles_y = member.patches(problem)
        if tiles_x > 1 and member.tile_y >= 64:
            yield member._replace(cluster_x=2)
        if tiles_y > 1 and member.tile_y >= 64:
            yield member._replace(cluster_y=2)
        if member.tile_x * member.tile_y <= _LARGEST_SPLIT_TILE:
            yield from (member._replace(split_k=parts) for parts in _SPLITS if 2 * parts <= k_steps)


def cost(member: Member, problem: Gemm, sm_count: int) -> float:
    """In cycles. The constants were fitted to times on an H200."""
    patches_x, patches_y = member.patches(problem)
    turns, area = patches_x * patches_y * problem.batch, member.tile_x * member.tile_y
    # Clusters stay within a GPC, so large ones leave some unused.
    at_once = max(1, (sm_count if member.cluster <= 2 else sm_count * 10 // 11) // member.cluster)
    waves, busy = cdiv(turns, at_once), min(turns, at_once) * member.cluster
    fetched = (member.tile_x / member.cluster_y + member.tile_y / member.cluster_x) * LINE_BYTES * busy
    step = (
        _slowest(area / 32 * (1 + 8 / member.mma_y), member.stage_bytes / 77, fetched / 7200)
        + fetched / 97000
    )
    # At its power limit, a card with idle SMs runs the others faster.
    load = 0.7 * waves + 0.3 * turns * member.cluster / sm_count
    main = load * cdiv(cdiv(problem.k, tile_k(problem)), member.split_k) * step
    if member.split_k > 1:
        end = 310 * member.split_k + area / 6.3
    else:
        end = (
            area
            / 5
            * (1 + 0.14 * (member.tile_y > 32 and member.tile_y % 32 > 0) + 0.23 * (member.fragments > 32))
        )
    return _slowest(main, problem.bytes_moved / 2200) + waves * end + 240 * (member.cluster > 1)


def _slowest(*limits: float) -> float:
    """The largest, and a little more where others come near it."""
    return float(sum(each**4 for each in limits) ** 0.25)


def _tiles(problem: Gemm, promote: bool) -> Iterator[Member]:
    for (tile_x, consumers, swapped), widths in _TILES.items():
        y_along_k = problem.order("a") == "r" if swapped else problem.order("b") == "c"
        size_y, step = problem.m if swapped else problem.n, 8 if y_along_k else 64
        for tile_y in (each for each in widths if each < 2 * size_y or each <= 2 * step):
            sums = tile_x // (consumers * MMA_X) * tile_y // 2
            for width in (tile_y, tile_y // 2):
                fits = (
                    width <= WIDEST_INSTRUCTION[consumers]
                    and sums + promote * width // 2 <= _MOST_SUMS[consumers]
                )
                if fits and width % step == 0:
                    # TMA takes longer to start than a narrow tile takes to store.
                    yield Member(tile_x, tile_y, width, consumers, swapped, staged=tile_y > 16)
                    break
