"""Which problems and arrays the kernel takes, and how it sees them."""

from __future__ import annotations

from gpukernel.configs.wgmma import OUTPUTS
from gpukernel.core import dtypes
from gpukernel.core.gemm import Gemm
from gpukernel.device import Array
from gpukernel_kernels._operands import axis_strides

ALIGNMENT = 16  # bytes, of all that TMA touches
_WIDE_DTYPES = ("fp16", "bf16", "fp32")
_MAX_SIZE = 2**31 - 2**12  # coordinates are 32-bit, and a cluster's tiles may overhang
_MAX_STRIDE = 2**40
_LEAST_PACKED_FLOPS = 2**25  # below this, the launches that copy take longer than the general kernel


def problem_refusal(problem: Gemm, arch: str) -> str | None:
    """Why no member computes `problem` on `arch`, whatever the arrays; or None."""
    if arch != "sm_90":
        return f"the Hopper kernel needs sm_90, not {arch}"
    if problem.out_dtype not in OUTPUTS.get(problem.dtype, ()):
        return f"the Hopper kernel does not multiply {problem.dtype} into {problem.out_dtype}"
    if problem.scales == "block" and not dtypes.resolve(problem.dtype).is_float8:
        return f"the Hopper kernel takes block scales with 8-bit floats, not {problem.dtype}"
    if not all(0 < size <= _MAX_SIZE for size in (problem.m, problem.n, problem.k)):
        return f"the Hopper kernel needs M, N and K from 1 to {_MAX_SIZE}"
    return None


def refusal(problem: Gemm, a: Array, b: Array, c: Array, bias: Array | None = None) -> str | None:
    """Why the Hopper kernel cannot compute `problem` on these arrays, or None if it can."""
    if reason := problem_refusal(problem, c.device.arch):
        return reason
    for name, array in (("a", a), ("b", b)):
        if not repays_packing(problem) and not copyable(as_stored(problem, name, array)):
            return (
                f"the Hopper kernel needs {name}'s address and strides to be multiples of {ALIGNMENT} bytes, "
                "and this problem is too small to repay a copy"
            )
    bias_dtypes = dict.fromkeys((*_WIDE_DTYPES, problem.out_dtype))
    if bias and (
        bias.element.name not in bias_dtypes or axis_strides(problem, "bias", bias)[2] != (problem.n > 1)
    ):
        return f"the Hopper kernel needs a contiguous bias in {' or '.join(bias_dtypes)}"
    return None


def repays_packing(problem: Gemm) -> bool:
    return problem.flops >= _LEAST_PACKED_FLOPS


def to_pack(problem: Gemm, a: Array, b: Array) -> list[str]:
    """The operands that must be copied first."""
    return [
        name
        for name, array in (("a", a), ("b", b))
        if must_transpose(problem, name) or not copyable(as_stored(problem, name, array))
    ]


def must_transpose(problem: Gemm, name: str) -> bool:
    """Only 16-bit operands are read across K."""
    return dtypes.resolve(problem.dtype).size != 2 and problem.order(name) != ("r" if name == "a" else "c")


def as_stored(problem: Gemm, name: str, array: Array) -> Array:
    """Operand `name` with three axes: the batch, its lines, and the contiguous one."""
    lines, length = problem.shape(name)[:: 1 if problem.order(name) == "r" else -1]
    size = array.element.size
    # An axis of size 1 is never stepped along, so any stride that TMA likes will do.
    batch_stride = axis_strides(problem, name, array)[0] * size if problem.batch > 1 else ALIGNMENT
    line_stride = problem.leading(name) * size if lines > 1 else ALIGNMENT
    return array.view((problem.batch, lines, length), strides=(batch_stride, line_stride, size))


def copyable(stored: Array) -> bool:
    """Whether a tensor map can describe it."""
    strides = stored.strides[:2]
    return stored.ptr % ALIGNMENT == 0 and all(
        0 < each < _MAX_STRIDE and each % ALIGNMENT == 0 for each in strides
    )
