"""A digest of all that the user gives a build: source, headers, macros and flags.

It holds no absolute path and nothing of the compiler, so it is the same on another machine.
Headers are found by reading `#include` lines without evaluating conditions. That needs no
compiler, so that archives can be looked up by it: its value must never change. `reads` has what it misses.
"""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gpukernel.compiler.records import Request, read_source
from gpukernel.core import journal

MAX_HEADERS = 20_000
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".def", ".cu", ".hip")
_GAP = r"(?:[ \t]|\\\n|/\*.*?\*/)*"
_INCLUDE = re.compile(
    rf"(?:^{_GAP}#{_GAP}(?:include|include_next|import|embed)\b|__has_include{_GAP}\()"
    rf'{_GAP}(?:"([^"\n]+)"|<([^>\n]+)>|(\w))',
    re.MULTILINE,
)
_PATH_FLAG = re.compile(
    r"(-I|-L|-isystem|-iquote|-idirafter|--include-path|--system-include|--library-path"
    r"|-include|--pre-include|--options-file|-optf|@|)=?(.*)",
    re.DOTALL,
)
_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "HIPCC_COMPILE_FLAGS_APPEND")
# File times are coarse: only a file left alone this long can be known by them.
_SETTLED_NANOSECONDS = 2 * 10**9


class Fingerprint(NamedTuple):
    source: str  # of everything but the entry's name
    entry: str
    headers: tuple[Path, ...]  # the user's own
    outside: frozenset[str]  # includes left to the compiler, such as "cublas_v2.h"
    folders: tuple[Path, ...]  # that were searched

    def texts(self) -> Iterator[str]:
        """Of the user's headers and linked sources."""
        return (read_source(path) for path in self.headers if not _is_binary(path))


class _Include(NamedTuple):
    name: str  # empty if a macro supplies it
    quoted: bool


class _Scan(NamedTuple):
    digest: str
    includes: tuple[_Include, ...]


_scans: dict[Path, tuple[str, _Scan]] = {}


def fingerprint(request: Request) -> Fingerprint:
    walk = _Walk(list(request.include_dirs))
    flag_files = walk.take_flags(request.flags)
    for variable in _SEARCH_VARIABLES:
        walk.folders += [Path(each) for each in os.environ.get(variable, "").split(os.pathsep) if each]
    walk.facts += [request.defines, *(os.environ.get(variable) for variable in _FLAG_VARIABLES)]
    walk.macro_values = [value for _, value in request.defines]
    for text in (request.prelude, request.text):
        walk.follow(_scan_text(text), None)
    for path in (*flag_files, *request.linked):
        walk.visit(path)
    journal.record(journal.Reading(walk.seen))
    source = _digest(repr(walk.facts))
    entry = _digest(repr((source, request.kind, request.name)))
    return Fingerprint(source, entry, tuple(walk.seen), frozenset(walk.outside), tuple(walk.folders))


class _Walk:
    def __init__(self, folders: list[Path]) -> None:
        self.folders = folders
        self.facts: list[object] = []
        self.macro_values: list[str] = []
        self.seen: dict[Path, int] = {}
        self.outside: set[str] = set()
        self.swept: set[Path] = set()

    def take_flags(self, flags: tuple[str, ...]) -> list[Path]:
        """Note the flags less their paths. Folders join the search; files are returned."""
        files: list[Path] = []
        for flag in flags:
            match = _PATH_FLAG.fullmatch(flag)
            option, value = match.groups() if match else ("", "")
            if value and os.path.isdir(value):  # noqa: PTH112 (Path raises on a name that is too long)
                self.folders.append(Path(value))
            elif value and os.path.isfile(value):  # noqa: PTH113
                files.append(Path(value))
            else:
                option = flag
            self.facts.append(option)
        # What follows -include is searched for, and a -l library may be the user's own.
        names = [flag.rpartition("=")[2] for flag in flags if flag.endswith(HEADER_SUFFIXES)]
        names += [f"lib{flag[2:]}.a" for flag in flags if flag.startswith("-l")]
        return files + [path for name in names for path in self._matches(name, None)]

    def follow(self, scan: _Scan, home: Path | None) -> None:
        self.facts.append(scan.digest)
        for name, quoted in scan.includes:
            if not name:
                self._sweep(home)
                continue
            found = list(self._matches(name, home if quoted else None))
            self.facts.append(len(found))
            if not found:
                self.outside.add(name)
            for path in found:
                self.visit(path)

    def visit(self, path: Path) -> None:
        real = path.resolve()
        if real in self.seen:
            self.facts.append(self.seen[real])
            return
        if len(self.seen) >= MAX_HEADERS:
            raise ValueError(f"the source reaches more than {MAX_HEADERS} headers; narrow include_dirs")
        self.seen[real] = len(self.seen)
        self.follow(_scan_file(real), path.parent)

    def _matches(self, name: str, home: Path | None) -> Iterator[Path]:
        """Every file that the name could mean, which also covers #include_next."""
        folders = [home, *self.folders] if home else self.folders
        # Joining an absolute name ignores the folder.
        places = [Path(name)] if name.startswith("/") else [folder / name for folder in folders]
        return (place for place in dict.fromkeys(places) if os.path.isfile(place))  # noqa: PTH113

    def _sweep(self, home: Path | None) -> None:
        """A macro may name any header, so all in reach count, and any that a define names."""
        for value in self.macro_values:
            for path in self._matches(value.strip('"<>'), home):
                self.visit(path)
        for folder in [home, *self.folders] if home else self.folders:
            if folder in self.swept:
                continue
            self.swept.add(folder)
            for parent, children, names in os.walk(folder):
                children[:] = sorted(c for c in children if not c.startswith(".") and c != "site-packages")
                for name in sorted(each for each in names if each.endswith(HEADER_SUFFIXES)):
                    if Path(parent, name).is_file():
                        self.facts.append(name)
                        self.visit(Path(parent, name))


def file_version(status: os.stat_result) -> str:
    """Text that changes with the file; empty while the file is too new for that to be sure."""
    if time.time_ns() - status.st_ctime_ns < _SETTLED_NANOSECONDS:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _is_binary(path: Path) -> bool:
    return path.suffix in (".a", ".o") or ".so" in path.suffixes


def _scan_file(path: Path) -> _Scan:
    version = file_version(path.stat())
    if path in _scans and _scans[path][0] == version:
        return _scans[path][1]
    if _is_binary(path):
        scan = _Scan(hashlib.sha256(path.read_bytes()).hexdigest(), ())
    else:
        scan = _scan_text(read_source(path))
    if version:
        _scans[path] = version, scan
    return scan


def _scan_text(text: str) -> _Scan:
    includes = (_Include(quoted or angled, bool(quoted)) for quoted, angled, _ in _INCLUDE.findall(text))
    return _Scan(_digest(text), tuple(dict.fromkeys(includes)))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
