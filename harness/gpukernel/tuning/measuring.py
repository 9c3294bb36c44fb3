"""Compiles, checks and times configs, in workers that a bad kernel may take down."""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpukernel.bench.timer import time_calls
from gpukernel.check.engine import bound_call, check, random_operands
from gpukernel.core.errors import CompiledOnly, CompileError, KernelCheckError, LaunchError, Unsupported
from gpukernel.core.gemm import Gemm
from gpukernel.core.workers import run_tasks
from gpukernel.device import Device, open_compile_only, open_device
from gpukernel.tuning.family import Config, Family, load_family
from gpukernel.tuning.sweeps import Header, Measurement, Status

_TIMED_TOGETHER = 64
_BUILT_TOGETHER = 8
_REFUSALS: dict[type[Exception], Status] = {
    Unsupported: "unsupported",
    LaunchError: "unsupported",
    CompileError: "uncompilable",
    KernelCheckError: "wrong",
}


class Task(NamedTuple):
    problem: Gemm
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

    def header(self, device: Device) -> Header:
        info, compute = device.info, self.compute or load_family(self.family).compute
        compiler = device.driver.compiler()
        name = self.family.rpartition("/")[2]  # the same on every machine
        return Header(name, info.name, info.arch.name, info.multiprocessors, info.driver, compiler, compute)


def build_all(
    job: Job, tasks: Sequence[Task], arch: str, workers: int, advance: Callable[[int], None]
) -> None:
    """Fill the cache. What fails here fails again, and is recorded, when it is measured."""
    # Neighbours would wait for each other, as they mostly want the same kernels.
    pieces = sorted(
        _in_pieces(tasks, _BUILT_TOGETHER), key=lambda task: hash((task.problem, str(task.configs[0])))
    )
    for outcome in run_tasks(functools.partial(_build, job, arch), pieces, workers=workers, timeout=3600):
        advance(len(outcome.task.configs))


def measure_all(job: Job, tasks: Sequence[Task], timeout: float) -> Iterator[list[Measurement]]:
    """One at a time, as times need the card to themselves. After a crash, each config is tried alone."""
    queue = deque(_in_pieces(tasks, _TIMED_TOGETHER))

    def remaining() -> Iterator[Task]:
        while queue:
            yield queue.popleft()

    for outcome in run_tasks(functools.partial(_measure_in_worker, job), remaining(), timeout=timeout):
        problem, configs = outcome.task
        if outcome.value is not None:
            yield outcome.value
        elif len(configs) > 1:
            queue.extendleft(Task(problem, [each]) for each in reversed(configs))
        else:
            status: Status = "wrong" if outcome.raised is KernelCheckError else "crashed"
            yield [Measurement(problem, configs[0], status, error=outcome.error)]


def measure(device: Device, family: Family, task: Task, job: Job) -> list[Measurement]:
    """Check each config, then time those that are right in turns, so that a drifting clock favours none."""
    problem, found = task.problem, {}
    options = {"compute": job.compute or family.compute, "skip": (*family.skip, *job.skip), "seed": job.seed}
    for index, config in enumerate(task.configs):
        run, prepare = family.bound(config)
        try:
            check(device, run, problem, prepare=prepare, **options)  # type: ignore[arg-type]
            found[index] = Measurement(problem, config, "checked")
        except tuple(_REFUSALS) as error:
            if device.lost:
                raise
            status = next(name for kind, name in _REFUSALS.items() if isinstance(error, kind))
            found[index] = Measurement(problem, config, status, error=str(error))
    right = {index: each.config for index, each in found.items() if each.status == "checked"}
    if right and not job.check_only:
        arrays = random_operands(device, problem)
        calls = [
            bound_call(run, problem, arrays, prepare) for run, prepare in map(family.bound, right.values())
        ]
        timings = time_calls(device, calls, budget=job.budget, min_samples=5, precision=0.004)
        for (index, config), timing in zip(right.items(), timings, strict=True):
            found[index] = Measurement(problem, config, "timed", timing.median)
    return list(found.values())


def _measure_in_worker(job: Job, task: Task) -> list[Measurement]:
    return measure(open_device(), load_family(job.family), task, job)


def _build(job: Job, arch: str, task: Task) -> None:
    device, family = open_compile_only(arch), load_family(job.family)
    arrays = random_operands(device, task.problem)
    for config in task.configs:
        run, prepare = family.bound(config)
        with contextlib.suppress(Exception, CompiledOnly):
            bound_call(run, task.problem, arrays, prepare)()


def _in_pieces(tasks: Sequence[Task], size: int) -> Iterator[Task]:
    for problem, configs in tasks:
        yield from (Task(problem, configs[start : start + size]) for start in range(0, len(configs), size))
