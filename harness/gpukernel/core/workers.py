"""A pool of fresh worker processes that survives what kernels do to them.

A bad kernel can crash its process, hang it, or leave its GPU context dead. The standard pools give up on
every pending task when that happens, and cannot stop a single one. Here it costs one task and one process.
"""

from __future__ import annotations

import contextlib
import math
import pickle
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from gpukernel.core.errors import GpuKernelError
from gpukernel.core.processes import Channel, Child, any_readable

Task = TypeVar("Task")
Value = TypeVar("Value")
Status = Literal["done", "raised", "crashed", "timeout"]

_STARTUP_SECONDS = 120.0
_EXIT_SECONDS = 2.0
# A forked grandchild can keep a dead worker's socket open, so silence alone proves nothing.
_LIVENESS_SECONDS = 0.5
_BOOTSTRAP = (
    f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _serve; _serve(int(sys.argv[1]))"
)


@dataclass(frozen=True)
class Outcome(Generic[Task, Value]):
    """How one task ended: `value` if it is done, else a one-line cause in `error`."""

    task: Task
    status: Status
    value: Value | None = None
    error: str = ""
    traceback: str = ""
    raised: type[GpuKernelError] | None = None  # the exception's class, if it is one of ours

    @property
    def ok(self) -> bool:
        """Whether the task returned."""
        return self.status == "done"


def run_tasks(
    function: Callable[[Task], Value],
    tasks: Iterable[Task],
    *,
    workers: int = 1,
    timeout: float | None = None,
) -> Generator[Outcome[Task, Value], None, None]:
    """Call `function` on each task in worker processes, and yield the outcomes as they finish.

    `function` (from an importable module, or a `functools.partial` of one), tasks and values travel by
    pickle. A worker serves many tasks, so it can keep a device open. It is replaced after a task that
    crashes, outlasts `timeout` seconds or raises, since an exception may mean a dead GPU context:
    catch harmless errors in `function` and return them.

    Workers and whatever they started end when the generator does, or when this process dies.
    A worker that cannot start is a `ChildProcessError`.
    """
    pool = Pool(function, workers=workers, timeout=timeout)

    def outcomes() -> Generator[Outcome[Task, Value], None, None]:
        with contextlib.closing(pool):
            yield from pool.run(tasks)

    return outcomes()


class Pool(Generic[Task, Value]):
    """The workers of `run_tasks`, kept from one batch of tasks to the next until it is closed."""

    def __init__(self, function: Callable[[Task], Value], *, workers: int, timeout: float | None) -> None:
        if workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be a positive number of seconds or None, not {timeout}")
        self._function, self._size, self._timeout = pickle.dumps(function), workers, timeout or math.inf
        self._workers: list[_Worker] = []

    def run(self, tasks: Iterable[Task]) -> Generator[Outcome[Task, Value], None, None]:
        pool = self._workers
        for task in tasks:
            idle = next((worker for worker in pool if worker.idle), None)
            if idle is None:
                idle = _Worker(self._function, self._timeout)
                pool.append(idle)
            idle.assign(task)
            while sum(not worker.idle for worker in pool) >= self._size:
                yield from _collect(pool)
        while not all(worker.idle for worker in pool):
            yield from _collect(pool)

    def close(self) -> None:
        while self._workers:
            self._workers.pop().stop()


def _collect(pool: list[_Worker]) -> Generator[Outcome[Any, Any], None, None]:
    """Wait a moment for news, yield the tasks that ended, and drop the workers that they spoiled."""
    busy = [worker for worker in pool if not worker.idle]
    patience = min(worker.deadline for worker in busy) - time.monotonic()
    any_readable([worker.child.channel for worker in busy], min(patience, _LIVENESS_SECONDS))
    for worker in busy:
        outcome = worker.poll()
        if outcome is None:
            continue
        if not outcome.ok:
            pool.remove(worker)
            worker.stop()
        yield outcome


class _Worker:
    """The parent's end of one process. The clock of a task starts once the worker has done its imports."""

    def __init__(self, function: bytes, timeout: float) -> None:
        self.idle = True
        self.deadline = time.monotonic() + _STARTUP_SECONDS
        self._timeout = timeout
        self._ready = False
        self._task: Any = None
        self.child = Child()
        command = [sys.executable, "-c", _BOOTSTRAP, str(self.child.far), *map(str, sys.path)]
        self.child.spawn(command, detached=True, stdin=subprocess.DEVNULL)
        self.child.send(function)

    def assign(self, task: Any) -> None:
        self._task, self.idle = task, False
        if self._ready:
            self.child.send(pickle.dumps(task))
            self.deadline = time.monotonic() + self._timeout

    def poll(self) -> Outcome[Any, Any] | None:
        """The outcome of the assigned task, if it has one by now."""
        report = self._report()
        if report is None:
            return None
        outcome = Outcome(self._task, *report)
        if self._ready:
            self.idle = outcome.ok
            return outcome
        if not outcome.ok:
            raise ChildProcessError(f"a worker process could not start: {outcome.error}")
        self._ready = True
        self.assign(self._task)
        return None

    def stop(self) -> None:
        """End the process and its descendants. An idle one may first exit by itself, to flush its files."""
        self.child.end(_EXIT_SECONDS if self.idle else 0)

    def _report(self) -> tuple[Any, ...] | None:
        try:
            if report := self.child.receive(0):
                return report
        except EOFError:
            return "crashed", None, f"the worker {self.child.fate(_EXIT_SECONDS)}"
        if time.monotonic() >= self.deadline:
            limit = self._timeout if self._ready else _STARTUP_SECONDS
            return "timeout", None, f"no answer within {limit:g} s"
        return None


def _serve(descriptor: int) -> None:
    """A worker's life: load the function, then answer tasks until the parent hangs up."""
    channel = Channel(descriptor)
    loaded: list[Callable[[Any], Any]] = []
    with contextlib.suppress(EOFError):
        _answer(channel, loaded.append)
        while loaded:
            _answer(channel, loaded[0])


def _answer(channel: Channel, function: Callable[[Any], Any]) -> None:
    (argument,) = channel.receive()
    try:
        try:
            value = function(pickle.loads(argument))
        finally:
            sys.stdout.flush()
        channel.send("done", value)
    except Exception as error:
        ours = type(error) if isinstance(error, GpuKernelError) else None
        channel.send("raised", None, f"{type(error).__name__}: {error}", traceback.format_exc(), ours)
