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
_ROOM_AFTER_TRIM = 0.875  # of the limit, so that a full cache is not trimmed after every build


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
            content = encoding.encode(binary)
            files.write_atomically(self.folder / key, content, durable=False)
            self._count(len(content))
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

    def _count(self, added: int) -> None:
        """A running total spares most builds a look at every entry."""
        tally = self._locks / "size"
        with files.locked(self._locks / "counting"):
            try:
                total = int(tally.read_text()) + added
            except (FileNotFoundError, ValueError):
                total = None
            if total is None or total > self._limit:
                total = self._trim()
            files.write_atomically(tally, str(total), durable=False)

    def _trim(self) -> int:
        """Returns the size that is left."""
        seen = kept = 0
        entries = sorted(self._entries(), key=lambda entry: -entry[1].st_mtime_ns)
        is_full = sum(status.st_size for _, status in entries) > self._limit
        room = self._limit * (_ROOM_AFTER_TRIM if is_full else 1)
        for path, status in entries:
            if path.name.startswith("."):  # another process's draft, or a killed one's
                doomed = time.time() - status.st_mtime > _ABANDONED_SECONDS
            else:
                seen += status.st_size
                doomed = seen > room
                kept = kept if doomed else seen
            if doomed:
                path.unlink(missing_ok=True)
        return kept

    def _entries(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self.folder.glob("*"):
            with contextlib.suppress(FileNotFoundError):
                yield path, path.stat()
