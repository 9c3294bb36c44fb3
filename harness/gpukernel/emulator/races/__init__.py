"""Turns the race detector on, for a check or for plain launches. docs/races.md has its rules."""

from __future__ import annotations

import contextlib
import threading
import typing
from collections.abc import Iterator

from gpukernel.core import settings
from gpukernel.core.errors import KernelCheckError
from gpukernel.core.races import CAUSE, Race, Watch, describe
from gpukernel.emulator.races import reports
from gpukernel.emulator.runtime import RUNTIME


class _OfThread(threading.local):
    found: list[Race] | None = None  # while it watches


_thread = _OfThread()


@contextlib.contextmanager
def watching(watch: Watch) -> Iterator[list[Race]]:
    """Watch the work that this thread queues. The list is whole once the block has ended."""
    outer, set_watch = _thread.found, RUNTIME.export("set_watch", 1)
    found = _thread.found = []
    set_watch(typing.get_args(Watch).index(watch))
    try:
        yield found
    finally:
        set_watch(0)
        _thread.found = outer
        found[:] = reports.one_for_each_cause(found + reports.take())


@contextlib.contextmanager
def running(arguments: int = 0) -> Iterator[None]:
    """Around any call that may run a kernel. `arguments` points to those of its launch, for messages."""
    __tracebackhide__ = True
    if _thread.found is not None:
        yield
        _thread.found += reports.take(arguments)
    elif settings.current().races:
        with watching("races") as found, running(arguments):
            yield
        if found:
            raise KernelCheckError(f"race: {describe(found)}", check="race", cause=CAUSE)
    else:
        yield
