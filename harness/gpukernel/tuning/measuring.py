"""Compiles, checks and times configs, in workers that a bad kernel may take down."""

from __future__ import annotations

import contextlib
import functools
import random
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpukernel.bench.plain import as_saved
from gpukernel.bench.timer import time_calls
from gpukernel.bench.workload import workload
from gpukernel.check.engine import check
from gpukernel.core import journal
from gpukernel.core.errors import (
    CompiledOnly,
    CompileError,
    KernelCheckError,
    LaunchError,
    OutOfMemory,
    Unsupported,
)
from gpukernel.core.problem import Problem
from gpukernel.core.workers import Pool, run_tasks
from gpukernel.device import Device, open_compile_only, open_device
from gpukernel.tuning.autotune import is_tritons
from gpukernel.tuning.family import Config, Family, checkable, load_family
from gpukernel.tuning.sweeps import Header, Measurement, Status

_TIMED_TOGETHER = 64
_BUILT_TOGETHER = 8
_MOST_CONTEXTS = 8
_LISTED = 20
# In the words of ptxas and of AMD's clang.
_TOO_LARGE = re.compile(r"uses too much \w+ data|(memory|registers?) \(\d+\) exceeds limit")


class Task(NamedTuple):
    problem: Problem
    configs: list[Config]


@dataclass(frozen=True)
class Job:
    """How to measure. It travels to the workers, which load the family by its name."""

    family: str
    compute: str | None = None
    skip: tuple[str, ...] = ()
    seed: int | None = None
    budget: float = 0.003  # seconds of samples for each config
    check_only: bool = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A worker loads the family first, as its tasks may hold problems of the family's own classes."""
        vars(self).update(state)
        load_family(self.family)

    def header(self, device: Device) -> Header:
        info, compute = device.info, self.compute or load_family(self.family).compute
        compiler = device.driver.compiler()
        name = self.family.rpartition("/")[2]  # the same on every machine
        return Header(name, info.name, info.arch.name, info.multiprocessors, info.driver, compiler, compute)


class Builders:
    """Workers that fill the cache. What fails here fails again, and is recorded, when it is measured."""

    def __init__(self, job: Job, arch: str, workers: int, timeout: float) -> None:
        if (
            "triton" in sys.modules
        ):  # it compiles as it launches, so these workers need the card, and may hang
            work, workers = functools.partial(_build, job, None), min(workers, _MOST_CONTEXTS)
        else:
            work, timeout = functools.partial(_build, job, arch), 3600
        self._pool, self._workers = Pool(work, workers=workers, timeout=timeout), workers

    def build(self, tasks: Sequence[Task], advance: Callable[[int], None]) -> None:
        size = max(1, min(_BUILT_TOGETHER, sum(len(task.configs) for task in tasks) // self._workers))
        pieces = list(_in_pieces(tasks, size))
        random.Random(0).shuffle(pieces)  # neighbours want the same kernels, and would wait for each other
        for outcome in self._pool.run(pieces):
            advance(len(outcome.task.configs))

    def close(self) -> None:
        self._pool.close()


def measure_all(job: Job, tasks: Iterable[Task], timeout: float) -> Iterator[list[Measurement]]:
    """One at a time, as times need the card to themselves. After a crash, each config is tried alone.

    A task is asked for only when those before it have been answered.
    """
    queue: deque[Task] = deque()

    def remaining() -> Iterator[Task]:
        for piece in _in_pieces(tasks, _TIMED_TOGETHER):
            queue.append(piece)
            while queue:
                yield queue.popleft()

    for outcome in run_tasks(functools.partial(_measure_in_worker, job), remaining(), timeout=timeout):
        problem, configs = outcome.task
        if outcome.value is not None:
            yield outcome.value
        elif len(configs) > 1:
            queue.extend(Task(problem, [each]) for each in configs)
        else:
            status: Status = "wrong" if outcome.raised is KernelCheckError else "crashed"
            yield [Measurement(as_saved(problem), configs[0], status, error=outcome.error)]


def measure(device: Device, family: Family, task: Task, job: Job) -> list[Measurement]:
    """Check each config, then time those that are right in turns, so that a drifting clock favours none."""
    saved, found = as_saved(task.problem), []
    for config in task.configs:
        status, error = _verdict(device, family, task.problem, config, job)
        retry = isinstance(error, CompileError) and error.cause in ("crash", "missing")
        found.append(Measurement(saved, config, status, error=str(error or ""), retry=retry))
    right = [index for index, each in enumerate(found) if each.status == "checked"]
    if right and not job.check_only:
        with workload(device, checkable(family, task.problem)) as operands:
            calls = [operands.bind(*family.bound(task.configs[index])) for index in right]
            timings = time_calls(device, calls, budget=job.budget, min_samples=5, precision=0.004)
        for index, timing in zip(right, timings, strict=True):
            # Rounded as the file will hold it, so that a resumed search takes the same course.
            found[index] = Measurement(saved, task.configs[index], "timed", float(f"{timing.median:.6g}"))
    return found


def check_all(device: Device, family: Family, problem: Problem, seed: int | None) -> None:
    __tracebackhide__ = True
    configs = family.configs_for(problem, device)
    if not configs:
        raise ValueError(f"the family has no config for {problem!r}")
    verdicts = []
    for config in configs:
        with contextlib.suppress(CompiledOnly):
            verdicts.append((config, *_verdict(device, family, problem, config, Job("", seed=seed))))
    if broken := [(config, error) for config, status, error in verdicts if error and status != "unsupported"]:
        (config, error), *others = broken
        note = f"\n{len(broken)} of {len(configs)} configs fail. This is {config}"
        note += "".join(f"\n  and {each}" for each, _ in others[:_LISTED])
        if isinstance(error, CompileError | KernelCheckError):
            error.args = (f"{error}{note}",)
            raise error
        raise CompileError(f"{error}{note}") from error
    if device.compile_only:
        raise CompiledOnly
    if left_out := [error for _, _, error in verdicts if error]:
        reason = f"{len(left_out)} of {len(configs)} configs were left out, the first because {left_out[0]}"
        if len(left_out) == len(configs):
            raise Unsupported(reason)
        journal.record(journal.Remark(reason))


def _verdict(
    device: Device, family: Family, problem: Problem, config: Config, job: Job
) -> tuple[Status, Exception | None]:
    __tracebackhide__ = True
    run, prepare = family.bound(config)
    compute, skip = job.compute or family.compute, (*family.skip, *job.skip)
    try:
        check(
            device,
            run,
            checkable(family, problem),
            prepare=prepare,
            compute=compute,
            skip=skip,
            seed=job.seed,
        )
    except Exception as error:
        if device.lost or not (status := _status_of(error)):
            raise
        return status, error
    return "checked", None


def _status_of(error: Exception) -> Status | None:
    # Triton's own autotuner passes over the same three.
    if is_tritons(error, "OutOfResources", "CompileTimeAssertionFailure", "PTXASError"):
        return "unsupported"
    if isinstance(error, CompileError):
        return "unsupported" if _TOO_LARGE.search(error.log) else "uncompilable"
    if is_tritons(error, "CompilationError"):
        return "uncompilable"
    if isinstance(error, Unsupported | LaunchError | OutOfMemory):
        return "unsupported"
    return "wrong" if isinstance(error, KernelCheckError) else None


def _measure_in_worker(job: Job, task: Task) -> list[Measurement]:
    return measure(open_device(), load_family(job.family), task, job)


def _build(job: Job, arch: str | None, task: Task) -> None:
    device, family = open_compile_only(arch) if arch else open_device(), load_family(job.family)
    with contextlib.suppress(CompiledOnly), workload(device, checkable(family, task.problem)) as operands:
        for config in task.configs:
            with contextlib.suppress(Exception, CompiledOnly):
                operands.bind(*family.bound(config))()
        device.synchronize()


def _in_pieces(tasks: Iterable[Task], size: int) -> Iterator[Task]:
    for problem, configs in tasks:
        yield from (Task(problem, configs[start : start + size]) for start in range(0, len(configs), size))
