"""`check_gemm`."""

from __future__ import annotations

from collections.abc import Iterable

from gpukernel.check.arithmetic import checked_compute
from gpukernel.check.gemm_stage import Prepare, Run
from gpukernel.check.session import Session
from gpukernel.check.trial import chosen_checks, chosen_seed
from gpukernel.core import journal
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
    `bias`, `scale_a`, `scale_b`, `workspace` and `stream` by keyword where the problem has them.
    `prepare(problem, **operands)` may first return replacements by name, such as packed weights.

    `compute` declares arithmetic weaker than the vendor's: `tf32`, `fp8-fast`, `fp16` or `bf16`.
    `skip` names checks to leave out: `values`, `precision`, `unwritten`, `bounds`, `inputs`, `repeat`.
    """
    __tracebackhide__ = True
    if not isinstance(problem, Gemm):
        raise TypeError(f"problem must be a Gemm, not {problem!r}")
    if not callable(run):
        raise TypeError(f"run must be a function of (problem, a, b, c), not {run!r}")
    session = Session(device, run, prepare, checked_compute(compute), chosen_checks(skip), chosen_seed(seed))
    journal.record(journal.Checking(repr(problem)))
    with session.stage(problem) as stage:
        failure = session.first_failure(stage)
        if failure is None:
            return
        from gpukernel.check.diagnosis import Diagnosis

        diagnosis = Diagnosis(session, stage, failure)
        diagnosis.investigate()
    raise diagnosis.error() from failure.outcome.fault
