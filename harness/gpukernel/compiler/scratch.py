"""Temporary folders for builds. Those that a killed process leaves are cleared by a later one."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "gpukernel-build-"
_SECONDS_TO_LOCK = 60


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder, under a name that any compiler can take."""
    parent = os.path.realpath(tempfile.gettempdir())
    if re.search(r'["`$\\]', parent):  # nvcc hands its source's real path to a shell, in double quotes
        parent = "/tmp"
    _clear_abandoned(parent)
    with tempfile.TemporaryDirectory(prefix=f"{_PREFIX}{os.getpid()}-", dir=parent) as name:
        folder = Path(name)
        with _held(folder, fcntl.LOCK_SH):
            yield plain_name(folder.parent) / folder.name


def plain_name(folder: Path) -> Path:
    """A name for `folder` with no space, comma, quote or other character that a shell or nvcc acts on."""
    is_plain = re.fullmatch(r"[\w/.+-]+", str(folder), re.ASCII)
    return folder if is_plain else _alias(folder, folder.stat().st_ino, os.getpid())


@functools.cache
def _alias(folder: Path, _inode: int, pid: int) -> Path:
    return Path(f"/proc/{pid}/fd/{os.open(folder, os.O_RDONLY)}")


@contextlib.contextmanager
def _held(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


@functools.cache
def _clear_abandoned(parent: str) -> None:
    """The lock tells whether a folder is in use, also from another container. A new one has none yet."""
    for folder in Path(parent).glob(f"{_PREFIX}*-*"):
        with contextlib.suppress(OSError):
            status, maker = folder.lstat(), Path("/proc", folder.name.removeprefix(_PREFIX).partition("-")[0])
            is_new = time.time() - status.st_mtime < _SECONDS_TO_LOCK and maker.exists()
            if status.st_uid == os.getuid() and not is_new:
                with _held(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(folder)
