"""Builds the kernels in `csrc/`, and binds them to the operands of a call."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gpukernel.core.gemm import Gemm, cdiv
from gpukernel.device import Device, Kernel
from gpukernel_kernels._operands import Operands, axis_strides

Launch = Callable[..., None]  # takes the stream

SOURCES = Path(__file__).with_name("csrc")
_PROBLEM = struct.Struct("<4q 18q 2d")  # as in problem.cuh
_STRIDED = ("a", "b", "c", "scale_a", "scale_b", "bias")
_SCALES = {None: "NONE", "tensor": "OUTER", "row": "OUTER", "block": "BLOCK"}
# AMD counts a grid in threads, with 32 bits. Blocks take several tiles each if there are more than this.
_MOST_BLOCKS = 2**22 - 1


class Plan(NamedTuple):
    """How to build and launch one kernel."""

    name: str  # of the kernel and its file
    constants: tuple[tuple[str, object], ...]
    tile: tuple[int, int]
    block: tuple[int, ...]
    dynamic_shared: int = 0


PLAIN = Plan("plain_gemm", (("TILE", 16),), tile=(16, 16), block=(16, 16))


def build(plan: Plan, problem: Gemm, device: Device, bias_dtype: str | None) -> Kernel:
    """The kernel for every problem with these dtypes and extras, whatever its size."""
    types = (("IN", problem.dtype), ("OUT", problem.out_dtype), ("BIAS", bias_dtype or problem.out_dtype))
    extras = (("HAS_BIAS", problem.bias), ("SCALES", _SCALES[problem.scales]))
    defines = tuple((f"GEMM_{key}", value) for key, value in (*plan.constants, *types, *extras))
    return compiled(device, SOURCES / f"{plan.name}.cu", f"gemm::{plan.name}", defines)


def bind(plan: Plan, problem: Gemm, operands: Operands) -> Launch:
    """Check and pack everything once. The result holds addresses, not arrays."""
    bias_dtype = operands.bias.element.name if operands.bias else None
    kernel = build(plan, problem, operands.c.device, bias_dtype)
    tiles = problem.batch * cdiv(problem.m, plan.tile[0]) * cdiv(problem.n, plan.tile[1])
    strides = (step for name in _STRIDED for step in axis_strides(problem, name, getattr(operands, name)))
    depth = problem.k if problem.alpha else 0  # as in BLAS, A and B are then not read
    record = _PROBLEM.pack(problem.m, problem.n, depth, problem.batch, *strides, problem.alpha, problem.beta)
    grid = min(tiles, _MOST_BLOCKS)
    return kernel.bind(*operands, record, grid=grid, block=plan.block, shared=plan.dynamic_shared)


# `device.kernel` has a cache too, but looks at every header to see whether it still holds.
@functools.cache
def compiled(device: Device, source: Path, name: str, defines: tuple[tuple[str, object], ...]) -> Kernel:
    return device.kernel(source, name, defines=dict(defines))
