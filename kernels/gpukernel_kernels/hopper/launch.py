"""From a member and its operands to a launch that is ready to repeat."""

from __future__ import annotations

import functools
import math
from pathlib import Path
from typing import NamedTuple

from gpukernel.core.gemm import Gemm, cdiv
from gpukernel.device import Array, Device, Kernel
from gpukernel_kernels._launch import Launch, compiled
from gpukernel_kernels._operands import Operands, axis_strides
from gpukernel_kernels.hopper.arguments import Arguments, Eviction, ScaleArray, Tail, divisor
from gpukernel_kernels.hopper.member import (
    LINE_BYTES,
    MMA_X,
    Member,
    by_warps,
    defines,
    shared_memory,
    sum_bytes,
    tile_k,
)
from gpukernel_kernels.hopper.operands import ALIGNMENT, as_stored, copyable
from gpukernel_kernels.hopper.scratch import on_each_stream, scratch
from gpukernel_kernels.hopper.tail import plan_tail

SOURCE = Path(__file__).with_name("gemm.cu")
_PANEL = 64
_FEW_READERS = 8
_TENSOR_MAP_BYTES = 128
_MEMORY_ALIGNMENT = 256


class Traffic(NamedTuple):
    """How a launch treats the L2 cache."""

    group_x: int  # see schedule.cuh
    evict_x: Eviction
    evict_y: Eviction


def plan_traffic(member: Member, problem: Gemm, clusters: int) -> Traffic:
    """Keep the patches in flight near a square. An operand whose readers all run together goes first."""
    patches_x, patches_y = member.patches(problem)
    aspect = member.tile_y * member.cluster_y / (member.tile_x * member.cluster_x)
    groups = max(1, round(patches_x / math.sqrt(clusters * aspect)))
    # L2 serves a tile of the larger operand fastest if its few readers are neighbours.
    group_x = 1 if patches_y < min(patches_x, _FEW_READERS + 1) else cdiv(patches_x, groups)
    evict_x, evict_y = (
        Eviction.FIRST if read_at_once else Eviction.NORMAL
        for read_at_once in (group_x * patches_y <= clusters or patches_y == 1, groups == 1)
    )
    return Traffic(group_x, evict_x, evict_y)


def fitted(member: Member, problem: Gemm, stored_c: Array, fast: bool) -> Member:
    """The member without what this problem or this C rules out."""
    return member._replace(
        one_wave=member.turns(problem) <= member.at_once(stored_c.device.info.multiprocessors),
        split_k=min(member.split_k, cdiv(problem.k, tile_k(problem))),
        staged=member.staged and _can_stage(member, problem, stored_c) and not by_warps(problem, fast),
    )


def build(
    device: Device,
    member: Member,
    problem: Gemm,
    bias_dtype: str | None = None,
    fast: bool = False,
) -> Kernel:
    memory = shared_memory(member, problem, device.info.arch.shared_memory)
    macros = defines(member, problem, memory, bias_dtype, fast)
    return compiled(device, SOURCE, "hopper_gemm", tuple(macros.items()))


def bind_member(member: Member, problem: Gemm, operands: Operands, fast: bool) -> Launch:
    device, bias_dtype = operands.c.device, operands.bias.element.name if operands.bias else None
    stored = {name: as_stored(problem, name, getattr(operands, name)) for name in "abc"}
    member = fitted(member, problem, stored["c"], fast)
    args = _epilogue_arguments(member, problem, stored["c"], operands)
    cluster = member.cluster if member.cluster > 1 else None
    while True:
        kernel = build(device, member, problem, bias_dtype, fast)
        memory = shared_memory(member, problem, device.info.arch.shared_memory)
        occupancy = kernel.resident_blocks(block=member.threads, shared=memory.nbytes, cluster=cluster)
        at_once = max(1, occupancy // member.cluster)
        if not member.reuses_stages or member.turns(problem) <= at_once:
            break
        member = member._replace(one_wave=False)  # this card's GPCs hold fewer clusters than most

    args.size_x, args.size_y = member.sizes(problem)
    args.k_steps = cdiv(problem.k, tile_k(problem))
    group_x, args.evict_x, args.evict_y = plan_traffic(member, problem, at_once)
    args.evict_c = Eviction.NORMAL
    tail = plan_tail(member, problem, at_once, fast) if member.stream_k else None
    _set_schedule(args, *member.patches(problem), group_x, problem.batch)

    x, y = "ba" if member.swapped else "ab"
    maps = (
        _operand_maps(problem, x, stored[x], member.tile_x),
        _operand_maps(problem, y, stored[y], member.tile_y),
        _output_map(member, problem, stored["c"]),
    )

    def bound(clusters: int) -> Launch:
        layers = cdiv(clusters, device.info.arch.max_grid[1])
        grid = (member.cluster, cdiv(clusters, layers), layers)
        return kernel.bind(
            *maps, args, grid=grid, block=member.threads, shared=memory.nbytes, cluster=cluster
        )

    if not tail:
        # A CTA that splits K spends its ring on the partial sums, so it takes one turn only.
        return bound(args.turns if member.split_k > 1 else min(args.turns, at_once))
    args.turns -= tail.patches
    args.tail = Tail(
        0, 0, divisor(tail.patches), tail.helpers, tail.parts, tail.helped_steps, tail.part_steps
    )
    counter_bytes = cdiv(4 * device.info.multiprocessors, _MEMORY_ALIGNMENT) * _MEMORY_ALIGNMENT
    partial_bytes = tail.patches * tail.parts * member.cluster * member.area * sum_bytes(problem)

    def steps_on(stream: int) -> list[Launch]:
        shared = scratch(device, stream, "sums", counter_bytes + partial_bytes, zeros=counter_bytes)
        args.tail.arrivals, args.tail.partials = shared.ptr, shared.ptr + counter_bytes
        return [bound(tail.helpers + tail.shares * tail.patches)]

    return on_each_stream(steps_on)


def _set_schedule(args: Arguments, patches_x: int, patches_y: int, height: int, batch: int) -> None:
    args.full_groups, last_height = divmod(patches_x, height)
    args.height, args.last_height = divisor(height), divisor(last_height or height)
    args.per_batch, args.per_group = divisor(patches_x * patches_y), divisor(height * patches_y)
    args.patches_y, args.turns = patches_y, patches_x * patches_y * batch


def _can_stage(member: Member, problem: Gemm, c: Array) -> bool:
    whole_lines = c.shape[-1] * c.element.size % ALIGNMENT == 0
    along_y = (problem.order("c") == "r") != member.swapped
    return (along_y or c.element.size == 2) and whole_lines and copyable(c)


def _epilogue_arguments(member: Member, problem: Gemm, c: Array, operands: Operands) -> Arguments:
    size = c.element.size
    args = Arguments(c=c.ptr, alpha=problem.alpha, beta=problem.beta)
    args.wide_alpha, args.wide_beta = problem.alpha, problem.beta
    args.c_batch_stride, args.ldc = (stride // size for stride in c.strides[:2])
    args.pairs_aligned = all(each % (2 * size) == 0 for each in (c.ptr, *c.strides[:2]))
    if operands.scale_a and operands.scale_b:
        batch_a, row_a, k_a = axis_strides(problem, "scale_a", operands.scale_a)
        batch_b, k_b, row_b = axis_strides(problem, "scale_b", operands.scale_b)
        of_a = ScaleArray(operands.scale_a.ptr, batch_a, row_a, k_a)
        of_b = ScaleArray(operands.scale_b.ptr, batch_b, row_b, k_b)
        args.scale_x, args.scale_y = (of_b, of_a) if member.swapped else (of_a, of_b)
    if operands.bias:
        args.bias, args.bias_batch_stride = operands.bias.ptr, axis_strides(problem, "bias", operands.bias)[0]
    return args


def _operand_maps(problem: Gemm, name: str, stored: Array, rows: int) -> bytes:
    along_k = problem.order(name) == ("r" if name == "a" else "c")
    whole, line = (rows, tile_k(problem)) if along_k else (tile_k(problem), _PANEL)
    edge = stored.shape[1] % whole or whole
    tensor_map = functools.partial(stored.device.tensor_map, swizzle=LINE_BYTES, l2_promotion=LINE_BYTES)
    return b"".join(tensor_map(stored, (1, each, line)) for each in (whole, edge))


def _output_map(member: Member, problem: Gemm, c: Array) -> bytes:
    if member.epilogue != "staged":
        return bytes(_TENSOR_MAP_BYTES)
    along_y = (problem.order("c") == "r") != member.swapped
    lines, line = (MMA_X, member.box_y(problem)) if along_y else (member.box_y(problem), MMA_X)
    line_bytes = line * c.element.size
    return c.device.tensor_map(c, (1, lines, line), swizzle=line_bytes if line_bytes > ALIGNMENT else 0)
