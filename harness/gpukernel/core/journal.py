"""What the harness is doing, told to whoever listens.

The pytest plugin listens, for its summary and to name the launch during which a process died.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

Dim3 = tuple[int, int, int]


class Reading(NamedTuple):
    """A kernel or function that was asked for depends on these files, whether or not it is built now."""

    paths: Iterable[str | Path]


class Compiling(NamedTuple):
    """A build is about to start, or to wait for another process that has the same one under way."""

    name: str
    arch: str


class Built(NamedTuple):
    """A build has ended, or was not needed. Every `Compiling` is followed by one, also after an error."""

    name: str
    arch: str
    origin: Literal["compiler", "cache", "archive", "failed"]


class Archivable(NamedTuple):
    """A binary for a real GPU is at hand. `name` is what an archive files it under."""

    name: str
    arch: str
    encode: Callable[[], bytes]


class Launching(NamedTuple):
    """A kernel is about to be launched, or a host function (with no grid and block) called."""

    name: str
    backend: str
    grid: Dim3 | None = None
    block: Dim3 | None = None
    shared: int = 0
    internal: bool = False  # one of the harness's own, such as a check's comparison


class Reinterpreting(NamedTuple):
    """An array is passed for a pointer to another type."""

    parameter: str  # as it is declared
    pointee: str
    address: int


class Checking(NamedTuple):
    """A check starts on `problem`, as its repr."""

    problem: str


class Remark(NamedTuple):
    """Something for the run's summary, such as a check that could not apply."""

    text: str


Entry = Reading | Compiling | Built | Archivable | Launching | Reinterpreting | Checking | Remark
_listeners: list[Callable[[Entry], None]] = []


def record(entry: Entry) -> None:
    for listener in _listeners:
        listener(entry)


@contextlib.contextmanager
def listening(listener: Callable[[Entry], None]) -> Iterator[None]:
    """Pass every entry, from any thread, to `listener` until the block ends."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
