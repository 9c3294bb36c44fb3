"""Which files were changed. watchfiles says where to look, and their content decides."""

from __future__ import annotations

import contextlib
import os
import zlib
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any

import watchfiles

_QUIET_MS, _PATIENCE_MS = 4, 25  # a save is over after the first; `wait` returns after the second
_LARGEST_READ = 2**24
_NOT_SOURCES = ("__pycache__", "node_modules", "build", "dist", "venv")


class Changes:
    """Watches folders and not files, which editors replace; and not their subfolders, which may be huge."""

    def __init__(self, may_matter: Callable[[str], bool]) -> None:
        self._may_matter = may_matter  # of a file that is not followed
        self._contents: dict[str, object] = {}
        self._links: dict[str, str] = {}  # the followed name of each link's target
        self._folders: set[str] = set()
        self._suspects: set[str] = set()
        self._events: Generator[set[Any], None, None] | None = None

    def __len__(self) -> int:
        return sum(each is not None for each in self._contents.values())

    def follow(self, files: set[str], folders: Iterable[str], *, read_since: float) -> None:
        """A file that is new here and was written after `read_since` may have been read before that."""
        for path in self._contents.keys() - files:
            del self._contents[path]
        for path in files - self._contents.keys():
            self._contents[path] = _content(path)
            self._links[os.path.realpath(path)] = path
            with contextlib.suppress(OSError):
                if Path(path).is_file() and Path(path).stat().st_ctime > read_since:
                    self._contents[path] = "unknown"
                    self._suspects.add(path)
        self._add_folders({*folders, *(str(Path(each).parent) for each in self._links)})

    def wait(self, *, is_busy: bool) -> set[str]:
        """Wait a moment, and return what has changed.

        A file that is missing or empty is most likely being saved. It counts only after a quiet moment, and
        not while a round is busy, whose tests may be making it.
        """
        is_new = self._events is None
        if self._events is None:
            self._events = watchfiles.watch(
                *filter(os.path.isdir, self._folders),
                watch_filter=None,
                recursive=False,
                step=_QUIET_MS,
                debounce=200,
                rust_timeout=_PATIENCE_MS,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
        try:
            touched = {path for _, path in next(self._events)}
        except (FileNotFoundError, StopIteration):  # a folder went just as it was to be watched
            touched, self._events = set(), None
        self._suspects |= self._contents.keys() if is_new else set()  # nobody was watching for a moment
        for path in touched:
            self._suspect(self._links.get(os.path.realpath(path), path), is_busy)
        now = {path: _content(path) for path in self._suspects}
        self._suspects = {path for path in now if not now[path] and (is_busy or touched)}
        settled = now.keys() - self._suspects
        changed = {path for path in settled if now[path] != self._contents.get(path)}
        self._contents |= {path: now[path] for path in settled if path in self._contents}
        return changed

    def _suspect(self, path: str, is_busy: bool) -> None:
        name = Path(path).name
        if path in self._contents or (self._may_matter(path) and not is_busy):
            self._suspects.add(path)
        elif path in self._folders:  # it was removed or replaced, as by a checkout
            self._events = None
        elif not is_busy and Path(path).is_dir() and not name.startswith(".") and name not in _NOT_SOURCES:
            self._add_folders({path})
            for each in Path(path).glob("*"):
                self._suspect(str(each), is_busy)

    def _add_folders(self, folders: set[str]) -> None:
        if not folders <= self._folders:
            self._folders |= folders
            self._events = None


def _content(path: str) -> object:
    """What stands for it: None if there is no such file, and 0 if it is empty."""
    with contextlib.suppress(OSError):
        if Path(path).is_file():
            status = Path(path).stat()
            is_large = status.st_size > _LARGEST_READ
            digest = status.st_mtime_ns if is_large else zlib.crc32(Path(path).read_bytes())
            return status.st_size and (status.st_size, digest)
    return None
