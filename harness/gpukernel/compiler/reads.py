"""The files that the compilers say they read. A binary is good for as long as those stay the same.

The fingerprint's scan of `#include` lines needs no compiler, but it cannot expand macros or know every
flag. What it missed is recorded here.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from gpukernel.compiler.fingerprint import Fingerprint, file_version
from gpukernel.compiler.records import Read, Reads
from gpukernel.core import journal

_SYSTEM = re.compile(
    r"/usr/(include|lib|lib64|local/cuda[^/]*)/|/lib(64)?/|/opt/rocm|.*/(site|dist)-packages/"
)
_PACKAGE = f"{Path(__file__).parents[1]}/"


@dataclass
class Report:
    """What the compilers of one build have said so far."""

    paths: set[str] = field(default_factory=set)
    is_whole: bool = True
    start: int = field(default_factory=time.time_ns)


_report: ContextVar[Report | None] = ContextVar("report", default=None)
_digests: dict[str, tuple[str, str]] = {}


@contextlib.contextmanager
def reporting() -> Iterator[Report]:
    token = _report.set(report := Report())
    try:
        yield report
    finally:
        _report.reset(token)


def note(paths: Iterable[str], *, is_whole: bool = True) -> None:
    """A compiler read `paths`, and with `is_whole=False` maybe more."""
    if report := _report.get():
        report.paths.update(paths)
        report.is_whole &= is_whole


def record(report: Report, inputs: Fingerprint, search: Sequence[str]) -> tuple[Reads, bool]:
    """What to watch, and whether that is certain: a file saved during the build may be in either version.

    `search` has the folders in which headers are sought, in order.
    """
    scanned = {(status.st_dev, status.st_ino) for status in map(os.stat, inputs.headers)}
    files: dict[str, Read] = {}
    is_certain = report.is_whole
    for path in sorted(report.paths):
        if path.startswith(_PACKAGE) or not os.path.isfile(path):  # noqa: PTH113 (or it was a scratch file)
            continue
        status = Path(path).stat()
        if (status.st_dev, status.st_ino) not in scanned:
            files[path] = Read(path, _digest(path), file_version(status), _is_installed(path))
            files.update((rival, Read(rival, _digest(rival))) for rival in _rivals(path, search))
            is_certain &= not report.start < status.st_ctime_ns <= time.time_ns()
    journal.record(journal.Reading(files))
    return Reads(tuple(map(str, inputs.folders)), tuple(files.values())), is_certain


def unchanged(reads: Reads, *, installed: bool = True) -> bool:
    """Whether each file still is what it was. `installed=False` trusts the system's and the toolkit's."""
    wanted = [each for each in reads.files if installed or not each.is_installed]
    journal.record(journal.Reading([each.path for each in wanted if not each.is_installed]))
    return all(_digest(each.path, each) == each.digest for each in wanted)


def unchanged_elsewhere(reads: Reads, inputs: Fingerprint) -> tuple[Reads, bool]:
    """The same for an archive's binary, whose project may have moved. Returns the files' new places too."""
    folders = tuple(map(str, inputs.folders))
    moves = sorted(zip(reads.folders, folders, strict=False), key=lambda move: -len(move[0]))
    here = []
    for each in (each for each in reads.files if not each.is_installed):
        old, new = next((move for move in moves if each.path.startswith(f"{move[0]}/")), ("", ""))
        path = new + each.path.removeprefix(old)
        if Path(path).parent.is_dir():  # a machine that only runs kernels need not have every library
            here.append(Read(path, each.digest))
    moved = Reads(folders, tuple(here))
    return moved, unchanged(moved)


def _rivals(path: str, search: Sequence[str]) -> Iterator[str]:
    """The places in earlier folders at which a new file would hide this one."""
    for index, folder in enumerate(search):
        if path.startswith(f"{folder}/"):
            yield from (
                earlier + path.removeprefix(folder) for earlier in search[:index] if earlier != folder
            )


def _is_installed(path: str) -> bool:
    roots = (os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "ROCM_HOME"))
    folders = [
        f"{root}/{name}" for root in (sys.prefix, *roots) if root for name in ("bin", "include", "lib")
    ]
    return bool(_SYSTEM.match(path)) or path.startswith(tuple(folders))


def _digest(path: str, known: Read | None = None) -> str:
    """Of the file's content; empty if there is none."""
    try:
        version = file_version(os.stat(path))  # noqa: PTH116 (a hit does hundreds of these)
        if version and known and known.version == version:
            return known.digest
        if not version or _digests.get(path, ("",))[0] != version:
            _digests[path] = version, hashlib.sha256(Path(path).read_bytes()).hexdigest()[:32]
    except OSError:
        return ""
    return _digests[path][1]
