"""The GEMM for Hopper, which `gpukernel_kernels.gemm` calls. Start reading at gemm.cu."""

from __future__ import annotations

from collections.abc import Callable

from gpukernel.configs import KernelConfig
from gpukernel.core.errors import Unsupported
from gpukernel.core.gemm import Gemm
from gpukernel.device import Array, Device, Kernel
from gpukernel_kernels._operands import Operands
from gpukernel_kernels.hopper import learned
from gpukernel_kernels.hopper.choice import ranked_members
from gpukernel_kernels.hopper.launch import bind_member, build
from gpukernel_kernels.hopper.member import Member
from gpukernel_kernels.hopper.operands import problem_refusal, refusal

__all__ = ["bind", "candidates", "choose", "kernel_for", "refusal"]


def candidates(problem: Gemm, device: Device, *, fast_accumulate: bool = False) -> list[KernelConfig]:
    """The members worth timing, the most promising first."""
    return [member.config(problem) for member in _ranked(problem, device, fast_accumulate)]


def choose(problem: Gemm, device: Device, *, fast_accumulate: bool = False) -> KernelConfig:
    """The member that a trained model, or else the rule of thumb, expects to be fastest."""
    configs = candidates(problem, device, fast_accumulate=fast_accumulate)
    learnt = None if fast_accumulate else learned.fastest(problem, configs, device.info.multiprocessors)
    return learnt or configs[0]


def kernel_for(
    problem: Gemm, device: Device, config: KernelConfig, *, fast_accumulate: bool = False
) -> Kernel:
    """Build a member for aligned operands, without running it."""
    _refuse(problem_refusal(problem, device.arch))
    bias_dtype = problem.out_dtype if problem.bias else None
    return build(device, Member.of(config), problem, bias_dtype, fast_accumulate)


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
    fast_accumulate: bool = False,
) -> Callable[..., None]:
    """Return `launch(stream=None)`. The caller has checked the config and the arrays against `problem`."""
    _refuse(refusal(problem, a, b, c, bias))
    operands = Operands(a, b, c, bias, scale_a, scale_b)
    return bind_member(Member.of(config), problem, operands, fast_accumulate)


def _ranked(problem: Gemm, device: Device, fast_accumulate: bool) -> tuple[Member, ...]:
    _refuse(problem_refusal(problem, device.arch))
    return ranked_members(problem, device.info.multiprocessors, fast_accumulate)


def _refuse(reason: str | None) -> None:
    if reason:
        raise Unsupported(reason)
