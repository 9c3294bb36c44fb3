"""Atomic writes, and locks that end with their holder."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def atomic_writer(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once the block has ended without an error.

    Parent folders are made, a link is followed, and an existing file's permissions are kept.
    `durable=False` skips the wait for the disk, for files that can be made again.
    """
    target = Path(os.path.realpath(path))
    _refuse_all_but_files(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("x+b") as file:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Raise the `OSError` that writing `path` would, as far as that can be known now. Nothing is made."""
    target = Path(os.path.realpath(path))
    _refuse_all_but_files(target)
    try:
        with tempfile.TemporaryFile(dir=next(filter(Path.exists, target.parents))) as probe:
            probe.write(b"?")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _refuse_all_but_files(target: Path) -> None:
    """A rename would replace a device or a pipe."""
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "it is a folder, not a file", str(target))
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "it is not a regular file", str(target))


def write_atomically(path: str | os.PathLike[str], content: bytes | str, *, durable: bool = True) -> None:
    """Replace `path` with `content` (text as UTF-8), so that no reader ever sees a part."""
    with atomic_writer(path, durable=durable) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def locked(path: Path, *, shared: bool = False) -> Iterator[None]:
    """Hold a lock across processes and threads. The system frees it if the holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Read-only is enough to lock, and lets several users share one lock file.
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # a child forked meanwhile holds the descriptor too
        os.close(descriptor)


@contextlib.contextmanager
def updating(path: Path) -> Iterator[None]:
    """Let one process at a time read and replace `path`. The lock is on its folder, so it leaves no file."""
    folder = Path(os.path.realpath(path)).parent
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # NFS does not lock folders
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
