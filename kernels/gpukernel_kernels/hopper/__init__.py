"""The GEMM for Hopper, which `gpukernel_kernels.gemm` calls. Start reading at gemm.cu."""

from __future__ import annotations

import functools
from collections.abc import Callable

from gpukernel.configs import KernelConfig
from gpukernel.core.errors import Unsupported
from gpukernel.core.gemm import Gemm
from gpukernel.device import Array, Device, Kernel
from gpukernel_kernels._operands import Operands, nominal_operands
from gpukernel_kernels.hopper import learned
from gpukernel_kernels.hopper.choice import ranked_members
from gpukernel_kernels.hopper.launch import bind_member, build, fitted
from gpukernel_kernels.hopper.member import Member
from gpukernel_kernels.hopper.operands import (
    as_stored,
    must_transpose,
    problem_refusal,
    refusal,
    repays_packing,
    to_pack,
)
from gpukernel_kernels.hopper.packing import bind_packed, packed_problem

__all__ = ["bind", "candidates", "choose", "kernel_for", "refusal", "suits"]


def suits(problem: Gemm, operands: Operands) -> bool:
    """Whether the family can compute the problem, and should."""
    if problem.alpha == 0 or refusal(problem, *operands[:4]):
        return False
    return repays_packing(problem) or not to_pack(problem, operands.a, operands.b)


def candidates(problem: Gemm, device: Device, *, fast: bool = False) -> list[KernelConfig]:
    """The members worth timing, the most promising first."""
    return [member.config(problem) for member in _ranked(problem, device, fast)]


def choose(problem: Gemm, device: Device, *, fast: bool = False) -> KernelConfig:
    """The member that a trained model, or else the rule of thumb, expects to be fastest."""
    configs = candidates(problem, device, fast=fast)
    learnt = None if fast else learned.fastest(problem, configs, device.info)
    return learnt or configs[0]


def kernel_for(problem: Gemm, device: Device, config: KernelConfig, *, fast: bool = False) -> Kernel:
    """Build a member for aligned operands, without running it."""
    _refuse(problem_refusal(problem, device.arch))
    bias_dtype = problem.out_dtype if problem.bias else None
    member = fitted(
        Member.of(config), problem, as_stored(problem, "c", nominal_operands(problem, device).c), fast
    )
    return build(device, member, _along_k(problem), bias_dtype, fast)


def bind(
    problem: Gemm,
    a: Array,
    b: Array,
    c: Array,
    *,
    config: KernelConfig,
    bias: Array | None = None,
    scale_a: Array | None = None,
    scale_b: Array | None = None,
    fast: bool = False,
) -> Callable[..., None]:
    """Return `launch(stream=None)`. The caller has checked the config and the arrays against `problem`."""
    _refuse(refusal(problem, a, b, c, bias))
    operands = Operands(a, b, c, bias, scale_a, scale_b)
    bind_kernel = functools.partial(bind_member, Member.of(config), fast=fast)
    if names := to_pack(problem, a, b):
        return bind_packed(problem, operands, names, bind_kernel)
    return bind_kernel(problem, operands)


def _along_k(problem: Gemm) -> Gemm:
    """The problem in the layout that the kernel gets."""
    return packed_problem(problem, [name for name in "ab" if must_transpose(problem, name)])


def _ranked(problem: Gemm, device: Device, fast: bool) -> tuple[Member, ...]:
    _refuse(problem_refusal(problem, device.arch))
    return ranked_members(_along_k(problem), device.info.multiprocessors, fast)


def _refuse(reason: str | None) -> None:
    if reason:
        raise Unsupported(reason)
