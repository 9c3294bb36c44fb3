"""What a test is doing and how long it has left, kept where another process can read it.

A process that crashes or hangs cannot say why, so it leaves breadcrumbs as it goes.
"""

from __future__ import annotations

import contextlib
import math
import mmap
import struct
import threading
import time
from collections.abc import Iterator, Mapping

import pytest

from gpukernel.core import journal

_NOTES = ("kernel", "launch", "problem", "example", "state")
_STATE = ("mode", "device", "arch", "backend")
_NOTE_BYTES = 4096
_DEADLINE = struct.Struct("d")  # aligned, so that a reader never sees half of it
_LENGTH = struct.Struct("I")
SIZE = _DEADLINE.size + len(_NOTES) * _NOTE_BYTES


class Breadcrumbs:
    """A few named notes and a deadline, in a file if given one and otherwise in private memory."""

    def __init__(self, descriptor: int | None = None) -> None:
        self._map = (
            mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE) if descriptor is None else mmap.mmap(descriptor, SIZE)
        )
        self._memory = memoryview(self._map)
        self._deadline = self._memory[: _DEADLINE.size].cast("d")
        self._lock = threading.RLock()
        self._pauses = 0
        self._seconds_left = math.inf  # while paused
        self._last_launch: journal.Launching | None = None

    def __getitem__(self, name: str) -> str:
        start = _DEADLINE.size + _NOTES.index(name) * _NOTE_BYTES
        (length,) = _LENGTH.unpack_from(self._memory, start)
        return bytes(self._memory[start + _LENGTH.size :][:length]).decode(errors="ignore")

    def __setitem__(self, name: str, text: str) -> None:
        content = text.encode(errors="replace")[: _NOTE_BYTES - _LENGTH.size]
        start = _DEADLINE.size + _NOTES.index(name) * _NOTE_BYTES
        self._memory[start : start + _LENGTH.size + len(content)] = _LENGTH.pack(len(content)) + content

    def close(self) -> None:
        self._deadline.release()
        self._memory.release()
        self._map.close()

    def keep_state(self, record: Mapping[str, object]) -> None:
        """The device of the test's record."""
        self["state"] = "\n".join(str(record[key]) for key in _STATE) if "mode" in record else ""

    def state(self) -> dict[str, str]:
        return dict(zip(_STATE, self["state"].splitlines(), strict=False))

    def clear(self) -> None:
        self._last_launch = None
        for name in _NOTES:
            self[name] = ""

    def follow(self, entry: journal.Entry) -> None:
        """Listens to the journal. Launches are timed, so one that repeats must cost next to nothing."""
        if isinstance(entry, journal.Launching):
            if not entry.internal and entry != self._last_launch:
                self._last_launch = entry
                self["kernel"], self["launch"] = entry.name, _spelled(entry)
        elif isinstance(entry, journal.Checking):
            self["problem"] = entry.problem
        elif isinstance(entry, journal.Compiling):
            self._pause()
        elif isinstance(entry, journal.Built):
            self._resume()

    def seconds_left(self) -> float:
        """By the monotonic clock, which all processes share."""
        return (float(self._deadline[0]) or math.inf) - time.monotonic()

    def allow(self, seconds: float) -> None:
        """Set the deadline, from now."""
        with self._lock:
            self._seconds_left = seconds
            self._deadline[0] = math.inf if self._pauses else time.monotonic() + seconds

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Stop the clock for something that is not the test's doing."""
        self._pause()
        try:
            yield
        finally:
            self._resume()

    def _pause(self) -> None:
        with self._lock:
            self._pauses += 1
            if self._pauses == 1:
                self.allow(self.seconds_left())

    def _resume(self) -> None:
        with self._lock:
            self._pauses = max(self._pauses - 1, 0)
            self.allow(self._seconds_left)


BREADCRUMBS = pytest.StashKey[Breadcrumbs]()


def of(config: pytest.Config) -> Breadcrumbs:
    if BREADCRUMBS not in config.stash:
        config.stash[BREADCRUMBS] = Breadcrumbs()
    return config.stash[BREADCRUMBS]


def _spelled(launch: journal.Launching) -> str:
    if launch.grid is None:
        return f"{launch.name}, a host function"
    shared = f", shared={launch.shared}" if launch.shared else ""
    return f"{launch.name}, grid={launch.grid}, block={launch.block}{shared}"
