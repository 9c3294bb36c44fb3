"""How xdist's workers take turns on one GPU.

Tests share it. One that is timed, or that ran out of memory, waits until it has the GPU to itself.
The locks are the operating system's, so none outlives its holder.
"""

from __future__ import annotations

import contextlib
import fcntl
import gc
import hashlib
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_gpukernel import breadcrumbs

if TYPE_CHECKING:
    from gpukernel.device import Device

# A process that has ended takes a moment to give its memory back.
_SETTLING_SECONDS = 2.0


class _GpuLock:
    """One test's hold on a GPU.

    `use` is held shared or alone. All pass `turnstile` to get it, so that one who waits to be alone is not
    overtaken for ever. `queue` is held by tests that wait in mid-run, with memory in their hands.
    """

    def __init__(self, config: pytest.Config, run: str, device: Device) -> None:
        self.alone = self._waiting = False
        self._device = device
        self._breadcrumbs = breadcrumbs.of(config)
        self._patience = _SETTLING_SECONDS
        # Lock files are never removed, which would race; a short name bounds their number.
        name = hashlib.sha256(f"{run} {device.info.uuid}".encode()).hexdigest()[:3]
        folder = Path(tempfile.gettempdir(), f"gpukernel-turns-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        self._locks = self._turnstile, self._use, self._queue = [
            os.open(folder / f"{name}.{role}", os.O_RDONLY | os.O_CREAT, 0o600)
            for role in ("turnstile", "use", "queue")
        ]
        device.wait_for_memory = self.wait_for_memory

    def take(self, *, alone: bool) -> None:
        with self._breadcrumbs.waiting():
            fcntl.flock(self._use, fcntl.LOCK_UN)
            try:
                self._wait_for(self._turnstile, fcntl.LOCK_EX)
                self._wait_for(self._use, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            finally:
                fcntl.flock(self._turnstile, fcntl.LOCK_UN)
        self.alone = alone

    def become_alone(self) -> None:
        """In the middle of a test."""
        self._device.synchronize()
        fcntl.flock(self._queue, fcntl.LOCK_SH)
        self._waiting = True
        try:
            self.take(alone=True)
        finally:
            self._waiting = False
            fcntl.flock(self._queue, fcntl.LOCK_UN)

    def wait_for_memory(self, nbytes: int) -> bool:
        if nbytes > self._device.info.memory:
            return False
        if not self.alone:
            self.become_alone()
            return True
        if self._others_wait() or self._patience <= 0:
            return False
        with self._breadcrumbs.waiting():
            time.sleep(0.1)
        self._patience -= 0.1
        return True

    def start_over(self, error: Exception) -> bool:
        """If the test ran out of memory that others may have held, let them go first and return True."""
        # Ours, torch's and CuPy's are all named so.
        if not type(error).__name__.startswith("OutOfMemory") or (self.alone and not self._others_wait()):
            return False
        traceback.clear_frames(error.__traceback__)
        self._give_memory_back()
        fcntl.flock(self._use, fcntl.LOCK_UN)
        with self._breadcrumbs.waiting():
            while self._others_wait():
                time.sleep(0.05)
        self.take(alone=True)
        return True

    def end(self) -> None:
        self._device.wait_for_memory = None
        try:
            if self.alone or self._others_wait():
                self._give_memory_back()
        finally:
            for lock in self._locks:
                fcntl.flock(lock, fcntl.LOCK_UN)  # a child that the test forked holds the descriptor too
                os.close(lock)

    def _wait_for(self, lock: int, kind: int) -> None:
        try:
            fcntl.flock(lock, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if self._others_wait():  # perhaps for memory
                self._give_memory_back()
            fcntl.flock(lock, kind)

    def _others_wait(self) -> bool:
        if self._waiting:
            return False
        try:
            fcntl.flock(self._queue, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        fcntl.flock(self._queue, fcntl.LOCK_UN)
        return False

    def _give_memory_back(self) -> None:
        gc.collect()
        self._device.trim()
        with contextlib.suppress(Exception):  # after a fault they refuse
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()
            if cupy := sys.modules.get("cupy"):
                cupy.get_default_memory_pool().free_all_blocks()


_LOCK = pytest.StashKey[_GpuLock | None]()


@contextlib.contextmanager
def exclusive(config: pytest.Config) -> Iterator[None]:
    """Give the running test the GPU to itself, among this run's workers, until the block ends."""
    lock = config.stash.get(_LOCK, None)
    if lock is None or lock.alone:
        yield
        return
    lock.become_alone()
    yield  # after an error it stays alone, as the test is about to end
    lock.take(alone=False)


def acquire(config: pytest.Config, device: Device) -> None:
    """Wait until the test may use the GPU. The lock is held until the test ends."""
    run = getattr(config, "workerinput", {}).get("testrunuid")
    if run and device.info.mode == "hardware" and not config.stash.get(_LOCK, None):
        lock = config.stash[_LOCK] = _GpuLock(config, run, device)
        lock.take(alone=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    try:
        return (yield)
    finally:
        if lock := item.config.stash.get(_LOCK, None):
            item.config.stash[_LOCK] = None
            lock.end()


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Waiting does not help if those who wait hold the memory, or torch did the asking: run it again."""
    __tracebackhide__ = True
    lock = item.config.stash.get(_LOCK, None)
    try:
        return (yield)
    except Exception as error:
        if not (lock and lock.start_over(error)):
            raise
    while True:
        try:
            return item.runtest()
        except Exception as error:
            if not lock.start_over(error):
                raise
