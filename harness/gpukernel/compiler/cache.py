"""The disk cache of binaries: one checksummed file each, published by rename."""

from __future__ import annotations

import contextlib
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

from gpukernel.compiler import encoding
from gpukernel.compiler.records import Binary
from gpukernel.core import files, settings

_ABANDONED_SECONDS = 3600


class Cache:
    """A cache that cannot be written only costs time: it warns once and builds go on."""

    def __init__(self) -> None:
        current = settings.current()
        self.folder = current.cache_dir / "binaries"
        self._locks = current.cache_dir / "locks"
        self._limit = current.cache_bytes

    def get(self, key: str) -> Binary | None:
        """The entry, unless it is missing or damaged."""
        path = self.folder / key
        try:
            binary = encoding.decode(path.read_bytes())
        except (OSError, ValueError):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # the least recently used go first
        return binary

    def put(self, key: str, binary: Binary) -> None:
        try:
            files.write_atomically(self.folder / key, encoding.encode(binary), durable=False)
            self._trim()
        except OSError as error:
            warnings.warn(
                f"compiled kernels are not cached, as {self.folder} cannot be written ({error.strerror}); "
                "set GPUKERNEL_CACHE_DIR to another folder",
                stacklevel=1,
            )

    @contextlib.contextmanager
    def building(self, key: str) -> Iterator[None]:
        """Keep other processes from building the same entry meanwhile."""
        with contextlib.ExitStack() as stack:
            # Lock files are never removed, which would race; a short name bounds their number.
            with contextlib.suppress(OSError):
                stack.enter_context(files.locked(self._locks / key[:3]))
            yield

    def size(self) -> int:
        return sum(status.st_size for _, status in self._entries())

    def _trim(self) -> None:
        room = self._limit
        for path, status in sorted(self._entries(), key=lambda entry: -entry[1].st_mtime_ns):
            if path.name.startswith("."):  # another process's draft, or a killed one's
                doomed = time.time() - status.st_mtime > _ABANDONED_SECONDS
            else:
                room -= status.st_size
                doomed = room < 0
            if doomed:
                path.unlink(missing_ok=True)

    def _entries(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self.folder.glob("*"):
            with contextlib.suppress(FileNotFoundError):
                yield path, path.stat()
