"""Copies of the operands that the kernel cannot read as they lie. See pack.cu."""

from __future__ import annotations

import dataclasses
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gpukernel.core import dtypes
from gpukernel.core.gemm import Gemm, cdiv
from gpukernel.device import Array
from gpukernel.device.memory import Allocation
from gpukernel_kernels._launch import Launch, compiled
from gpukernel_kernels._operands import Operands
from gpukernel_kernels.hopper.member import LINE_BYTES
from gpukernel_kernels.hopper.operands import as_stored, must_transpose
from gpukernel_kernels.hopper.scratch import on_each_stream, scratch

_SOURCE = Path(__file__).with_name("pack.cu")
_COPY = struct.Struct("<2Q7q")  # as in pack.cu
_ELEMENTS = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "unsigned long long"}
_THREADS, _WARPS, _PIECE_BYTES, _SQUARE = 256, 8, 2048, 64
_MOST_CTAS = (2**31 - 1, 2**16 - 1)


def packed_problem(problem: Gemm, names: Sequence[str]) -> Gemm:
    """The problem that is left once the operands `names` are copied."""
    orders = dict(zip("abc", problem.layout, strict=True))
    leading: dict[str, Any] = {}
    per_line = LINE_BYTES // _element_size(problem)
    for name in names:
        if must_transpose(problem, name):
            orders[name] = "r" if name == "a" else "c"
        leading[f"ld{name}"] = cdiv(problem.shape(name)[orders[name] == "r"], per_line) * per_line
    return dataclasses.replace(problem, layout="".join(orders.values()), **leading)


def bind_packed(
    problem: Gemm, operands: Operands, names: Sequence[str], bind: Callable[[Gemm, Operands], Launch]
) -> Launch:
    """Return a launch that copies the operands `names`, and then runs what `bind` makes of the copies."""
    packed = packed_problem(problem, names)
    # The launch is remembered, and must not keep the caller's memory alive.
    operands = Operands(*(each and _unowned(each) for each in operands))  # type: ignore[arg-type]

    def steps_on(stream: int) -> list[Launch]:
        sizes = [_batch_bytes(packed, name) * problem.batch for name in names]
        memory = scratch(operands.c.device, stream, "operands", sum(sizes))
        copies = {name: _view(memory, sum(sizes[:at]), packed, name) for at, name in enumerate(names)}
        moves: dict[bool, list[tuple[Array, Array]]] = {}
        for name, copy in copies.items():
            move = as_stored(problem, name, getattr(operands, name)), as_stored(packed, name, copy)
            moves.setdefault(must_transpose(problem, name), []).append(move)
        steps = [_bind_copies(each, transposes) for transposes, each in moves.items()]
        return [*steps, bind(packed, operands._replace(**copies))]

    return on_each_stream(steps_on)


def _unowned(array: Array) -> Array:
    return Array(array.device, array.ptr, array.shape, array.element, array.strides, owner=None)


def _element_size(problem: Gemm) -> int:
    return dtypes.resolve(problem.dtype).size


def _batch_bytes(packed: Gemm, name: str) -> int:
    return packed.shape(name)[packed.order(name) == "c"] * packed.leading(name) * _element_size(packed)


def _view(memory: Allocation, offset: int, packed: Gemm, name: str) -> Array:
    size = _element_size(packed)
    strides = (packed.leading(name) * size, size)[:: 1 if packed.order(name) == "r" else -1]
    batch = memory.view(
        (packed.batch, *packed.shape(name)),
        packed.dtype,
        strides=(_batch_bytes(packed, name), *strides),
        offset=offset,
    )
    return batch if packed.batch > 1 else batch[0]


def _bind_copies(moves: Sequence[tuple[Array, Array]], transposes: bool) -> Launch:
    """Each move is a source and its target."""
    first, records, ctas = moves[0][0], b"", 1
    size = first.element.size
    for source, target in moves:
        _, lines, length = source.shape
        strides = (stride // size for array in (source, target) for stride in array.strides[:2])
        records += _COPY.pack(source.ptr, target.ptr, *source.shape, *strides)
        squares, pieces = (
            cdiv(lines, _SQUARE) * cdiv(length, _SQUARE),
            lines * cdiv(length * size, _PIECE_BYTES),
        )
        ctas = max(ctas, squares if transposes else cdiv(pieces, _WARPS))
    name = "transpose" if transposes else "realign"
    kernel = compiled(first.device, _SOURCE, name, (("PACK_ELEMENT", _ELEMENTS[size]),))
    grid = (*map(min, (ctas, first.shape[0]), _MOST_CTAS), len(moves))
    return kernel.bind(records.ljust(2 * _COPY.size, b"\0"), grid=grid, block=_THREADS)
