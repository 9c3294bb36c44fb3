"""Keeps the head and the tail of captured output, since a hung kernel can print gigabytes.

Output goes to files, so that a writer never blocks and a dying one loses nothing. They are cut while they
are being written, from another process or thread.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import threading
from collections.abc import Generator, Iterable, Iterator

import pytest

from pytest_gpukernel import _compat, markers, options, roles

KEPT_BYTES = 2**19  # of each end
REPORTED_BYTES = 2**21  # pytest's own capture is cut once it passes this
READ_BYTES = 2**28  # and one that the test itself reads, such as a `Capture`
POLL_SECONDS = 0.05
_NOTICE = f"\n[... too much output: only its first and last {KEPT_BYTES >> 10} KiB are kept ...]\n".encode()
_FILES = pytest.StashKey[list[int]]()


def allow(descriptor: int) -> None:
    """Make writers append, so that they go on at the end of the file once it is cut."""
    fcntl.fcntl(descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) | os.O_APPEND)


def cut(path: str, limit: int) -> None:
    """Drop the middle of a file that is past `limit`."""
    with contextlib.suppress(OSError), open(path, "r+b", buffering=0) as file:  # noqa: PTH123
        fcntl.flock(file, fcntl.LOCK_EX)
        if file.seek(0, os.SEEK_END) > limit:
            file.seek(-KEPT_BYTES, os.SEEK_END)
            ending = _NOTICE + file.read(KEPT_BYTES)
            file.truncate(KEPT_BYTES + len(ending))
            os.pwrite(file.fileno(), ending, KEPT_BYTES)


class Limiter:
    """Watches `files`, pytest's capture, and whatever else the test in process `pid` redirects output to."""

    def __init__(self, pid: int, files: Iterable[int]) -> None:
        self._limits = {f"/proc/self/fd/{each}": REPORTED_BYTES for each in files}
        self._limits |= {f"/proc/{pid}/fd/{each}": READ_BYTES for each in (1, 2)}
        self._spared = [os.fstat(each) for each in (1, 2)]  # between tests, these are the run's own output

    def enforce(self) -> None:
        for path, limit in self._limits.items():
            with contextlib.suppress(OSError):
                status = os.stat(path)  # noqa: PTH116
                is_temporary = stat.S_ISREG(status.st_mode) and not status.st_nlink
                is_spared = any(os.path.samestat(status, each) for each in self._spared)
                if status.st_size > limit and is_temporary and not is_spared:
                    cut(path, limit)

    @contextlib.contextmanager
    def in_a_thread(self) -> Iterator[None]:
        def watch() -> None:
            while not ended.wait(POLL_SECONDS):
                self.enforce()

        ended, thread = threading.Event(), threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    config = item.config
    is_supervised = roles.IS_RUNNER in config.stash
    if not is_supervised and (options.of(config).isolation or not markers.is_ours(item)):
        return (yield)
    files = item.stash[_FILES] = _compat.capture_files(config)
    for each in files:
        allow(each)
    with contextlib.nullcontext() if is_supervised else Limiter(os.getpid(), files).in_a_thread():
        return (yield)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """pytest is about to read the files, and must find them too small for anybody else to cut."""
    __tracebackhide__ = True
    try:
        return (yield)
    finally:
        for each in item.stash.get(_FILES, ()):
            cut(f"/proc/self/fd/{each}", REPORTED_BYTES)


pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call
