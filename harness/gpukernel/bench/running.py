"""`benchmark`: check a kernel, then time it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from gpukernel.bench.gate import Comparison
from gpukernel.bench.instruments import build_instruments
from gpukernel.bench.plain import SavedProblem
from gpukernel.bench.records import Baseline, Benchmark, Untimed
from gpukernel.bench.roofline import roofline_of
from gpukernel.bench.statistics import ratio
from gpukernel.bench.timer import DEFAULT_BUDGET, Call, time_calls
from gpukernel.bench.vendor import Cublas, NoCublasKernel, cublas
from gpukernel.bench.workload import Workload, workload
from gpukernel.check.contract import Run
from gpukernel.check.engine import check
from gpukernel.check.operands import Prepare
from gpukernel.core import journal
from gpukernel.core.errors import CHECKS, CompiledOnly, Unsupported
from gpukernel.core.gemm import Gemm
from gpukernel.core.problem import Problem

if TYPE_CHECKING:
    from gpukernel.device import Device

_SECOND_LOOK = 3  # times the budget


def benchmark(
    device: Device,
    run: Run,
    problem: Any = None,
    inputs: Any = None,
    *,
    reference: Callable[..., object] | None = None,
    baseline: Run | Literal["cublas"] | None = None,
    prepare: Prepare | None = None,
    compute: str | None = None,
    skip: Iterable[str] = (),
    name: str | None = None,
    flops: int | None = None,
    bytes_moved: int | None = None,
    budget: float = DEFAULT_BUDGET,
    rested: bool = False,
    _judge: Callable[[Benchmark], Comparison] | None = None,
    _alone: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
    **options: Any,
) -> Benchmark | Untimed:
    """Check `run` on `problem` by its contract, then time it on random data with cold caches.

    Any other kernel is checked as by `check_kernel`: give its reference in place of the problem, or by
    name, and its `inputs`. `options` are that check's other keywords.

    Without either, `run` takes no arguments and is only timed; `flops` and `bytes_moved` then give its
    rates. `baseline` is another such `run`, or `"cublas"`, and is timed in turns with it. `budget` is the
    most seconds to sample each for, and `rested` is as in `time_calls`.
    Where there is no GPU it is checked but not timed, and asking the
    result for a figure raises `Unsupported`.
    """
    __tracebackhide__ = True
    given, problem = problem, _checkable(problem, inputs, reference, options)
    if isinstance(baseline, str) and (baseline != "cublas" or not isinstance(problem, Gemm)):
        raise ValueError(f"baseline must be a function, or 'cublas' beside a Gemm, not {baseline!r}")
    name = name or _name_of(run)
    if device.compile_only:
        build_instruments(device)
    if problem is not None:
        check(device, run, problem, prepare=prepare, compute=compute, skip=skip)
        flops, bytes_moved = flops or problem.flops, bytes_moved or problem.bytes_moved
    if device.info.mode != "hardware":
        return _not_timed(device, run if problem is None else None, name)

    def measure(seconds: float) -> Benchmark:
        timings = time_calls(device, calls, budget=seconds, rested=rested, stream=stream)
        beside = Baseline(_name_of(rival), timings[1], ratio(timings[1], timings[0])) if rival else None
        result = Benchmark(name, timings[0], problem, flops, bytes_moved, roofline, beside)
        return replace(result, comparison=_judge(result)) if _judge else result

    with (
        workload(device, problem) if problem else contextlib.nullcontext() as operands,
        contextlib.ExitStack() as held,
    ):
        calls, rival, stream = _calls(device, run, problem, operands, baseline, prepare, compute)
        if operands and problem is not given:
            problem = SavedProblem(code=operands.description, id=operands.description)
            bytes_moved = bytes_moved or operands.bytes_moved
        held.enter_context(_alone())
        roofline = roofline_of(device, getattr(problem, "dtype", None), compute) if bytes_moved else None
        result = measure(budget)
        if result.comparison and result.comparison.verdict in ("slower", "undecided"):
            is_suspect, result = result.comparison.verdict == "slower", measure(_SECOND_LOOK * budget)
            if not is_suspect and result.comparison and result.comparison.verdict == "slower":
                result = measure(_SECOND_LOOK * budget)  # which must hold twice
    return result


def _checkable(problem: Any, inputs: Any, reference: Any, options: dict[str, Any]) -> Any:
    if reference is None and callable(problem):
        problem, reference = None, problem
    if reference is None and inputs is None:
        if options:
            raise TypeError(
                f"benchmark() takes {next(iter(options))!r} only if check_kernel does, with a reference"
            )
        return problem
    if problem is not None or reference is None or inputs is None:
        raise TypeError("give a problem, or else both a reference and its inputs")
    from gpukernel.contracts.reference import Reference

    return Reference(reference, inputs, **options)


def _not_timed(device: Device, unchecked: Run | None, name: str) -> Untimed:
    if unchecked:
        unchecked()
        device.synchronize()
    if device.compile_only:
        raise CompiledOnly
    reason = "the emulator's speed says nothing of a GPU's, so nothing was timed"
    journal.record(journal.Remark(reason))
    return Untimed(name, reason)


def _calls(
    device: Device,
    run: Run,
    problem: Problem | None,
    operands: Workload | None,
    baseline: Any,
    prepare: Prepare | None,
    compute: str | None,
) -> tuple[list[Call], Run | None, object]:
    """What to time, the baseline if there is one, and the stream."""
    __tracebackhide__ = True
    if problem is None or operands is None:
        return [run, *filter(None, [baseline])], baseline, None
    stream = device.stream() if getattr(problem, "stream", False) else None
    calls = [operands.bind(run, prepare, stream)]
    if baseline is None:
        return calls, None, stream
    try:
        rival = cublas(device, compute=compute) if baseline == "cublas" else baseline
        if not isinstance(rival, Cublas):
            check(device, rival, problem, compute=compute, skip=[name for name in CHECKS if name != "values"])
        theirs = operands.bind(rival, rival.prepare if isinstance(rival, Cublas) else None, stream)
        theirs()
    except Unsupported as error:
        journal.record(
            journal.Remark(f"no baseline: {error.reason if isinstance(error, NoCublasKernel) else error}")
        )
        return calls, None, stream
    return [*calls, theirs], rival, stream


def _name_of(run: object) -> str:
    inner = run.func if isinstance(run, functools.partial) else run
    return (
        repr(run) if isinstance(run, Cublas) else getattr(inner, "__name__", type(inner).__name__).strip("<>")
    )
