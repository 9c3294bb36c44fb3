"""Which members suit a problem: a bounded pool, ranked by a model of the card."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from gpukernel.configs.wgmma import WIDEST_INSTRUCTION
from gpukernel.core.gemm import Gemm, cdiv
from gpukernel_kernels.hopper.member import MMA_X, Member, promotes, tile_k

_CANDIDATES = 40
_WIDTHS = (8, 16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256)
_HEIGHTS = ((64, 1), (128, 2), (192, 3), (256, 2))  # with the consumers that share each
_MOST_SUMS = {1: 208, 2: 208, 3: 128}
_SPLITS = (2, 3, 4, 5, 6, 8)


@functools.lru_cache(maxsize=4096)
def ranked_members(problem: Gemm, multiprocessors: int, fast_accumulate: bool) -> tuple[Member, ...]:
    members = pool(problem, fast_accumulate)
    return tuple(sorted(members, key=lambda member: cost(member, problem, multiprocessors))[:_CANDIDATES])


def pool(problem: Gemm, fast_accumulate: bool) -> Iterator[Member]:
    eight_bit = tile_k(problem) == 128
    k_steps = cdiv(problem.k, tile_k(problem))
    for swapped in (False, True):
        y_along_k = problem.order("a") == "r" if swapped else problem.order("b") == "c"
        size_y = problem.m if swapped else problem.n
        for tile_x, consumers in _HEIGHTS:
            for tile_y in _WIDTHS:
                if (not y_along_k and tile_y % 64) or (
                    tile_y >= 2 * size_y and tile_y > (8 if y_along_k else 64)
                ):
                    continue
                sums = tile_x // (consumers * MMA_X) * tile_y // 2
                promote = promotes(problem, fast_accumulate)
                widths = (each for each in (tile_y, tile_y // 2) if each <= WIDEST_INSTRUCTION[consumers])
                fitting = [
                    w
                    for w in widths
                    if w % (8 if y_along_k else 64) == 0 and sums + promote * w // 2 <= _MOST_SUMS[consumers]
                ]
                if not fitting:
                    continue
                member = Member(tile_x, tile_y, fitting[0], consumers, swapped)
                yield member
                tiles_x, tiles_y = member.patches(problem)
                if tiles_x > 1 and tile_y % 16 == 0:
                    yield member._replace(cluster_x=2)
                if tiles_y > 1:
                    yield member._replace(cluster_y=2)
                if tile_x * tile_y <= 128 * 256:
                    yield from (member._replace(split_k=s) for s in _SPLITS if s <= k_steps)


def cost(member: Member, problem: Gemm, multiprocessors: int) -> float:
    patches_x, patches_y = member.patches(problem)
    turns = patches_x * patches_y * problem.batch
    usable = multiprocessors if member.cluster <= 2 else multiprocessors * 10 // 11
    at_once = max(1, usable // member.cluster)
    waves, busy = cdiv(turns, at_once), min(turns, at_once) * member.cluster
    steps = cdiv(cdiv(problem.k, tile_k(problem)), member.split_k)
    math = member.tile_x * max(member.tile_y, (member.tile_y + 64) // 2) / 32
    fetched = (member.tile_x / member.cluster_y + member.tile_y / member.cluster_x) * 128
    step = max(math, member.stage_bytes / 60, fetched * busy / 3500) + fetched * busy / 30000
    end = (
        member.tile_x * member.tile_y / 32
        if member.split_k == 1
        else 1000 + member.tile_x * member.tile_y / 8
    )
    memory = problem.bytes_moved / 1700
    return (
        max(waves * steps * step, memory)
        + 0.1 * waves * steps * step
        + waves * end
        + 200 * (member.cluster > 1)
    )
