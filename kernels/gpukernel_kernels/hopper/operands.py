"""Which problems and arrays the kernel takes, and how it sees them."""

from __future__ import annotations

from gpukernel.core import dtypes
from gpukernel.core.gemm import Gemm
from gpukernel.device import Array
from gpukernel_kernels._operands import axis_strides

ALIGNMENT = 16  # bytes, of all that TMA touches
_WIDE_DTYPES = ("fp16", "bf16", "fp32")
_MAX_SIZE = 2**31 - 2**12  # coordinates are 32-bit, and a cluster's tiles may overhang
_MAX_STRIDE = 2**40


def problem_refusal(problem: Gemm, arch: str) -> str | None:
    """Why no member computes `problem` on `arch`, whatever the arrays; or None."""
    if arch != "sm_90":
        return f"the Hopper kernel needs sm_90, not {arch}"
    if problem.dtype not in ("fp16", "bf16", "fp8", "bf8") or problem.out_dtype not in _WIDE_DTYPES:
        return f"the Hopper kernel does not multiply {problem.dtype} into {problem.out_dtype}"
    if not dtypes.resolve(problem.dtype).is_float8:
        if problem.scales == "block":
            return f"the Hopper kernel takes block scales with 8-bit floats, not {problem.dtype}"
    elif not problem.layout.startswith("rc"):
        return f"the Hopper kernel needs 8-bit A row-major and B column-major, not layout {problem.layout}"
    if not all(0 < size <= _MAX_SIZE for size in (problem.m, problem.n, problem.k)):
        return f"the Hopper kernel needs M, N and K from 1 to {_MAX_SIZE}"
    return None


def refusal(problem: Gemm, a: Array, b: Array, c: Array, bias: Array | None = None) -> str | None:
    """Why the Hopper kernel cannot compute `problem` on these arrays, or None if it can."""
    if reason := problem_refusal(problem, c.device.arch):
        return reason
    for name, array in (("a", a), ("b", b)):
        if not copyable(as_stored(problem, name, array)):
            return (
                f"the Hopper kernel needs {name}'s address and strides to be multiples of {ALIGNMENT} bytes"
            )
    if bias and (
        bias.element.name not in _WIDE_DTYPES or axis_strides(problem, "bias", bias)[2] != (problem.n > 1)
    ):
        return f"the Hopper kernel needs a contiguous bias in {' or '.join(_WIDE_DTYPES)}"
    return None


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
