"""A sweep's file: a line of JSON that says what was measured where, then one for each measurement."""

from __future__ import annotations

import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gpukernel.bench.plain import Mismatch, from_plain, to_plain
from gpukernel.core.errors import GpuKernelError
from gpukernel.core.files import locked
from gpukernel.core.problem import Problem
from gpukernel.tuning.family import Config, key_of

FORMAT, VERSION = "gpukernel-sweep", 1
MAX_BYTES, MAX_LINE_BYTES = 2**30, 2**16
_OPENING = f'{{"format":"{FORMAT}"'
_GZIP = b"\x1f\x8b"
Status = Literal["timed", "checked", "unsupported", "uncompilable", "wrong", "crashed"]


class SweepError(GpuKernelError, ValueError):
    """A sweep's file cannot be read, or belongs to another sweep."""


@dataclass(frozen=True)
class Header:
    family: str
    card: str
    arch: str
    multiprocessors: int
    driver: str = ""
    compiler: str = ""
    compute: str | None = None


@dataclass(frozen=True)
class _Facts:
    problem: Problem
    status: Status
    seconds: float | None = None
    error: str = ""
    retry: bool = False


@dataclass(frozen=True)
class Measurement:
    problem: Problem
    config: Config
    status: Status
    seconds: float | None = None
    error: str = ""
    retry: bool = False  # the machine failed, and not the config

    @property
    def key(self) -> tuple[Problem, str]:
        return self.problem, key_of(self.config)


@dataclass(frozen=True)
class Sweep:
    header: Header
    measurements: list[Measurement]

    def latest(self) -> list[Measurement]:
        """One for each problem and config. A mere check does not replace a time."""
        found: dict[tuple[Problem, str], Measurement] = {}
        for each in self.measurements:
            if each.status != "checked" or found.get(each.key, each).status != "timed":
                found[each.key] = each
        return list(found.values())

    def times(self) -> dict[Problem, list[Measurement]]:
        """The timed configs of each problem, in the family's order. The latest measurement counts."""
        found: dict[Problem, list[Measurement]] = {}
        for each in self.latest():
            if each.status == "timed" and each.seconds:
                found.setdefault(each.problem, []).append(each)
        return found


def read_sweeps(paths: Iterable[Path]) -> Sweep:
    """The shards of one family on one card model."""
    sweeps = {path: read_sweep(path) for path in paths}
    if not sweeps:
        raise SweepError("no sweep was given")
    (first_path, first), *others = sweeps.items()
    for path, other in others:
        require_same(first.header, other.header, f"{path} does not go with {first_path}")
    return Sweep(first.header, [each for sweep in sweeps.values() for each in sweep.measurements])


def require_same(one: Header, other: Header, complaint: str) -> None:
    for name in ("family", "card", "compute"):
        if getattr(one, name) != getattr(other, name):
            raise SweepError(f"{complaint}: its {name} is {getattr(other, name)}, not {getattr(one, name)}")


def read_sweep(path: Path) -> Sweep:
    """It may be several shards joined by `cat`. A last line that a kill cut short is left out of each."""
    header, measurements = None, []
    for number, row in _rows(path):
        try:
            if isinstance(row, dict) and row.get("format") == FORMAT:
                another = _header_of(path, row)
                header = header or another
                require_same(header, another, f"{path} holds another sweep from line {number}")
            elif header is None:
                break
            else:
                facts = from_plain(_Facts, row)
                if not isinstance(row.get("config"), dict):
                    raise Mismatch("'config' must be an object")
                measurements.append(Measurement(config=row["config"], **vars(facts)))
        except Mismatch as error:
            raise SweepError(f"{path} is damaged in line {number}: {error}") from None
    if header is None:
        raise SweepError(f'{path} is not a sweep: its first line lacks "format": "{FORMAT}"')
    return Sweep(header, measurements)


def resumed(path: Path, header: Header) -> list[Measurement]:
    """What an earlier run of this sweep left, even if it was killed in its first line."""
    if not path.exists():
        return []
    with path.open("rb") as file:
        head = file.read(MAX_LINE_BYTES)
    if head.startswith(_GZIP) or not json.detect_encoding(head).startswith("utf-8"):
        raise SweepError(f"{path} cannot be continued as it is: unpack it, or save it as UTF-8")
    if b"\n" not in head and _OPENING.encode().startswith(head[: len(_OPENING)]) and _parsed(head) is None:
        return []
    earlier = read_sweep(path)
    require_same(header, earlier.header, f"{path} is another sweep")
    return [each for each in earlier.latest() if not each.retry]


def _header_of(path: Path, row: dict[str, Any]) -> Header:
    if row.get("version") != VERSION:
        raise SweepError(
            f"{path} has format version {row.get('version')!r:.20}, not {VERSION}: upgrade pytest-gpukernel"
        )
    return from_plain(Header, row)


def append(path: Path, header: Header, measurements: Iterable[Measurement]) -> None:
    lines = [
        {
            **to_plain(_Facts(each.problem, each.status, each.seconds, each.error[:2000], each.retry)),
            "config": each.config,
        }
        for each in measurements
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path), path.open("a+b") as file:
        size = file.seek(0, 2)
        file.seek(max(0, size - MAX_LINE_BYTES))
        unfinished = file.read().rpartition(b"\n")[2]
        if unfinished and _parsed(unfinished) is None:
            size = file.truncate(size - len(unfinished))
        elif unfinished:
            file.write(b"\n")
        if not size:
            lines.insert(0, {"format": FORMAT, "version": VERSION, **to_plain(header)})
        file.write("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode())


def _rows(path: Path) -> Iterator[tuple[int, Any]]:
    with path.open("rb") as probe:
        is_packed = probe.read(2) == _GZIP
    try:
        file: Any = gzip.open(path) if is_packed else path.open("rb")  # noqa: SIM115 (the wrapper closes it)
        with io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), "replace") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), ""), 1):
                if len(line) == MAX_LINE_BYTES or file.tell() > MAX_BYTES:
                    raise SweepError(f"{path} is past the limits for a sweep: 1 GiB, and 64 KiB a line")
                if (row := _parsed(line)) is None and (start := line.rfind(_OPENING)) > 0:
                    # The shard before this one lacks its last line end, and perhaps more.
                    yield from ((number, each) for each in [_parsed(line[:start])] if each)
                    row = _parsed(line[start:])
                if row is not None:
                    yield number, row
                elif line.strip() and line.endswith("\n"):
                    raise SweepError(f"{path} is damaged in line {number}: it is not JSON")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise SweepError(f"{path} is damaged: {error}") from None


def _parsed(line: str | bytes) -> Any:
    try:
        return json.loads(line.strip("\ufeff") if isinstance(line, str) else line)
    except (ValueError, RecursionError):
        return None
