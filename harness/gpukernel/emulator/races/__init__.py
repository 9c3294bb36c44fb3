"""Turns the race detector on, for a check or for plain launches. docs/races.md has its rules."""

from __future__ import annotations

import collections
import contextlib
import struct
import threading
import typing
from collections.abc import Iterable, Iterator

from gpukernel.core import settings
from gpukernel.core.errors import KernelCheckError
from gpukernel.core.races import CAUSE, NamedArray, Race, Watch, describe
from gpukernel.emulator.races import reports
from gpukernel.emulator.runtime import RUNTIME

_MOST_ARRAYS = 256


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.found: list[Race] | None = None  # while it watches
        self.arrays: collections.deque[NamedArray] = collections.deque(maxlen=_MOST_ARRAYS)  # newest first


_thread = _OfThread()


@contextlib.contextmanager
def watching(watch: Watch, inputs: Iterable[range] = ()) -> Iterator[list[Race]]:
    """Watch the work that this thread queues. The list is whole once the block has ended.

    Reads of the addresses in `inputs` are not recorded until something writes there.
    """
    outer, set_watch = _thread.found, RUNTIME.export("set_watch", 1)
    found = _thread.found = []
    _set_inputs(inputs)
    set_watch(typing.get_args(Watch).index(watch))
    try:
        yield found
    finally:
        set_watch(0)
        _set_inputs(())
        _thread.found = outer
        found[:] = reports.one_for_each_cause(found + reports.take(_thread.arrays))


def _set_inputs(inputs: Iterable[range]) -> None:
    ranges = [struct.pack("NN", each.start, len(each)) for each in inputs]
    RUNTIME.export("set_inputs", 2)(b"".join(ranges), len(ranges))


@contextlib.contextmanager
def running(arrays: Iterable[NamedArray] = ()) -> Iterator[None]:
    """Around any call that may run a kernel."""
    __tracebackhide__ = True
    name_arrays(arrays)
    if _thread.found is not None:
        yield
        _thread.found += reports.take(_thread.arrays)
    elif settings.current().races:
        with watching("races") as found:
            yield
        if found:
            raise KernelCheckError(f"race: {describe(found)}", check="race", cause=CAUSE)
    else:
        yield


def name_arrays(arrays: Iterable[NamedArray]) -> None:
    """Messages name an address by these. They outlast their launch, which may run later."""
    _thread.arrays.extendleft(reversed([*arrays]))


def forget_arrays() -> None:
    """Call it when no work is left, as their addresses may come to mean other arrays."""
    _thread.arrays.clear()
