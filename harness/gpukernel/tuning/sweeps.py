"""A sweep's file: a line of JSON that says what was measured where, then one for each measurement."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gpukernel.bench.plain import Mismatch, from_plain, to_plain
from gpukernel.core.errors import GpuKernelError
from gpukernel.core.gemm import Gemm
from gpukernel.tuning.family import Config, key_of

FORMAT, VERSION = "gpukernel-sweep", 1
MAX_BYTES, MAX_LINE_BYTES = 2**30, 2**16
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
    problem: Gemm
    status: Status
    seconds: float | None = None
    error: str = ""


@dataclass(frozen=True)
class Measurement:
    problem: Gemm
    config: Config
    status: Status
    seconds: float | None = None
    error: str = ""

    @property
    def key(self) -> tuple[Gemm, str]:
        return self.problem, key_of(self.config)


@dataclass(frozen=True)
class Sweep:
    header: Header
    measurements: list[Measurement]

    def times(self) -> dict[Gemm, list[Measurement]]:
        """The timed configs of each problem, in the family's order. The latest measurement counts."""
        found: dict[Gemm, list[Measurement]] = {}
        for each in {each.key: each for each in self.measurements}.values():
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
    """A last line that a kill cut short is left out."""
    rows = _rows(path)
    _, first = next(rows, (0, None))
    if not isinstance(first, dict) or first.get("format") != FORMAT:
        raise SweepError(f'{path} is not a sweep: its first line lacks "format": "{FORMAT}"')
    if first.get("version") != VERSION:
        raise SweepError(
            f"{path} has format version {first.get('version')!r:.20}, not {VERSION}: upgrade pytest-gpukernel"
        )
    number, measurements = 1, []
    try:
        header = from_plain(Header, first)
        for number, row in rows:  # noqa: B007 (for the message)
            facts = from_plain(_Facts, row)
            if not isinstance(row.get("config"), dict):
                raise Mismatch("'config' must be an object")
            measurements.append(Measurement(config=row["config"], **vars(facts)))
    except Mismatch as error:
        raise SweepError(f"{path} is damaged in line {number}: {error}") from None
    return Sweep(header, measurements)


def append(path: Path, header: Header, measurements: Iterable[Measurement]) -> None:
    lines = [
        {
            **to_plain(_Facts(each.problem, each.status, each.seconds, each.error[:2000])),
            "config": each.config,
        }
        for each in measurements
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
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
        is_packed = probe.read(2) == b"\x1f\x8b"
    try:
        with gzip.open(path) if is_packed else path.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
                if len(line) == MAX_LINE_BYTES or file.tell() > MAX_BYTES:
                    raise SweepError(f"{path} is past the limits for a sweep: 1 GiB, and 64 KiB a line")
                if (row := _parsed(line)) is not None:
                    yield number, row
                elif line.strip() and line.endswith(b"\n"):
                    raise SweepError(f"{path} is damaged in line {number}: it is not JSON")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise SweepError(f"{path} is damaged: {error}") from None


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
