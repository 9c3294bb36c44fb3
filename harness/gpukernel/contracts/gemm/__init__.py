"""The contract of a GEMM."""

from __future__ import annotations

from collections.abc import Iterable

from gpukernel.check.contract import Run
from gpukernel.check.engine import check
from gpukernel.check.operands import Prepare
from gpukernel.core.gemm import Gemm
from gpukernel.device import Device


def check_gemm(
    device: Device,
    run: Run,
    problem: Gemm,
    *,
    prepare: Prepare | None = None,
    compute: str | None = None,
    skip: Iterable[str] = (),
    seed: int | None = None,
) -> None:
    """Raise a `KernelCheckError` unless `run(problem, a, b, c)` computes the problem's product.

    `run` is called several times, on different inputs. It writes `c`, or returns the result. It gets
    `bias`, `scale_a`, `scale_b`, `zero_a`, `zero_b`, `offsets`, `workspace` and `stream` by keyword where
    the problem has them.
    `prepare(problem, **operands)` may first return replacements by name, such as packed weights.

    `compute` declares arithmetic weaker than the vendor's: `tf32`, `fp8-fast`, `fp16` or `bf16`.
    `skip` names checks to leave out: `values`, `precision`, `unwritten`, `bounds`, `inputs`, `repeat`.
    """
    __tracebackhide__ = True
    if not isinstance(problem, Gemm):
        raise TypeError(f"problem must be a Gemm, not {problem!r}")
    check(device, run, problem, prepare=prepare, compute=compute, skip=skip, seed=seed)
