"""`Capture`: what C, C++ and device code write to a file descriptor."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import tempfile
from typing import IO, TypeVar

from pytest_gpukernel import truncation

_STREAMS = {1: "stdout", 2: "stderr"}
_Self = TypeVar("_Self", bound="Capture")


class Capture:
    """A context manager that takes all output to file descriptor 1, or 2. Read it with `capture()`.

    It gets `print`, C's `printf`, `std::cout` and a kernel's `printf`, for which it waits.
    In a GPU test, output of over 256 MiB loses its middle.
    """

    def __init__(self, fd: int = 1) -> None:
        if fd not in _STREAMS:
            raise ValueError(f"fd must be 1 (standard output) or 2 (standard error), not {fd!r}")
        self._fd = fd
        self._file: IO[bytes] | None = None
        self._undo = contextlib.ExitStack()
        self._text = ""

    def __enter__(self: _Self) -> _Self:
        if self._file:
            raise RuntimeError("this Capture is already running; make another to nest them")
        _flush_everything()
        with contextlib.ExitStack() as undo:
            # A file, unlike a pipe, never fills up and blocks the writer.
            file = undo.enter_context(tempfile.TemporaryFile(buffering=0))
            truncation.allow(file.fileno())
            original = os.dup(self._fd)
            undo.callback(os.close, original)
            os.dup2(file.fileno(), self._fd)
            undo.callback(os.dup2, original, self._fd)
            # pytest's own sys.stdout bypasses the descriptor.
            undo.callback(setattr, sys, _STREAMS[self._fd], getattr(sys, _STREAMS[self._fd]))
            raw = io.FileIO(self._fd, "w", closefd=False)
            setattr(sys, _STREAMS[self._fd], io.TextIOWrapper(raw, "utf-8", "replace", write_through=True))
            self._file, self._undo = file, undo.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._undo, contextlib.suppress(*([Exception] if kind else [])):  # the first error tells more
            try:
                _flush_everything()
            finally:
                self._text, self._file = self._read(), None

    def capture(self) -> str:
        """All that was written since the block began. It works inside the block and after it."""
        if self._file:
            _flush_everything()
        return self._read()

    def _read(self) -> str:
        return read_whole(self._file.fileno()) if self._file else self._text


class CaptureFixture(Capture):
    """The `capture_fd` fixture: runs for the whole test, until a `with` block narrows it."""

    _whole_test = False

    def __call__(self, fd: int = 1) -> Capture:
        """A separate `Capture`, such as one for file descriptor 2."""
        return Capture(fd)

    def __enter__(self) -> CaptureFixture:
        self.end_test()
        return super().__enter__()

    def begin_test(self) -> None:
        if not self._file:
            super().__enter__()
            self._whole_test = True

    def end_test(self) -> None:
        """Stop, and pass the output on, so that a failure still shows it."""
        if self._whole_test:
            self._whole_test = False
            self.__exit__(Exception)
            sys.stdout.write(self._text)


def read_whole(descriptor: int) -> str:
    """A file's text, read without moving the position that its writers share."""
    size, parts, done = os.fstat(descriptor).st_size, [], 0
    while done < size and (part := os.pread(descriptor, size - done, done)):
        parts.append(part)
        done += len(part)
    return b"".join(parts).decode(errors="replace")


def flush_host() -> None:
    """Empty the output buffers of Python, C++ and C."""
    import ctypes

    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, ValueError):  # absent or closed
            stream.flush()
    with contextlib.suppress(OSError):
        library = ctypes.CDLL("libstdc++.so.6", mode=os.RTLD_NOLOAD)
        # After sync_with_stdio(false), std::cout has a buffer of its own. Until made, it is all zeros.
        for name in ("_ZSt4cout", "_ZSt4clog"):
            if (ostream := ctypes.c_void_p.in_dll(library, name)).value:
                library._ZNSo5flushEv(ctypes.byref(ostream))
    ctypes.CDLL(None).fflush(None)


def _flush_everything() -> None:
    try:
        if opening := sys.modules.get("gpukernel.device.opening"):
            for device in opening.opened_devices():
                device.synchronize()
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    finally:
        flush_host()
