"""The results of a test run, and the JSON file that keeps them."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal

from gpukernel.bench.plain import Mismatch, from_plain, to_plain
from gpukernel.bench.records import Benchmark
from gpukernel.core.errors import GpuKernelError
from gpukernel.core.files import check_writable, updating, write_atomically

FORMAT, VERSION = "gpukernel-results", 1
MAX_FILE_BYTES = 256 * 2**20

Outcome = Literal["passed", "failed", "skipped", "compiled", "interrupted"]


class ResultsError(GpuKernelError, ValueError):
    """A file of saved results cannot be read."""


@dataclass(frozen=True)
class Target:
    """What a test ran on, or was compiled for."""

    name: str
    arch: str
    mode: Literal["hardware", "emulated", "compile-only"]
    backend: str = ""
    driver: str = ""
    compiler: str = ""


@dataclass(frozen=True)
class Failure:
    cause: str  # the same words for the same fault on any shape
    message: str
    error_map: tuple[str, ...] = ()  # as the message draws it


@dataclass(frozen=True)
class Result:
    """One test."""

    id: str
    outcome: Outcome
    device: Target | None = None
    skip_reason: str = ""
    failure: Failure | None = None
    benchmarks: tuple[Benchmark, ...] = ()
    kept_from: str = ""  # the time and commit of the earlier run that it, or one of its times, comes from

    def __post_init__(self) -> None:
        if self.benchmarks and not (self.device and self.device.mode == "hardware"):
            raise ValueError("only a test that ran on hardware can have times")


@dataclass(frozen=True)
class Run:
    """One pytest run, or the shards of one."""

    created: str  # ISO 8601
    commit: str = ""
    dirty: bool = False  # tracked files differed from the commit
    tests: tuple[Result, ...] = ()
    interrupted: bool = False  # it ended before all its tests had

    def __post_init__(self) -> None:
        self.time  # noqa: B018 (raises if it cannot be read)

    @property
    def time(self) -> datetime:
        moment = datetime.fromisoformat(self.created.replace("Z", "+00:00"))
        return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)

    @property
    def is_timed(self) -> bool:
        return any(test.benchmarks for test in self.tests)

    @classmethod
    def now(cls, tests: Iterable[Result], folder: Path, *, interrupted: bool = False) -> Run:
        """`folder` is one in the repository under test."""
        created = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        commit = _git(folder, "rev-parse", "--verify", "HEAD")
        dirty = bool(commit and _git(folder, "status", "--porcelain", "--untracked-files=no"))
        in_ci = os.environ.get("GITHUB_SHA") or os.environ.get("CI_COMMIT_SHA") or ""
        return cls(
            created, commit or in_ci, dirty, tuple(sorted(tests, key=lambda test: test.id)), interrupted
        )


def _git(folder: Path, *words: str) -> str:
    command = ["git", "--no-optional-locks", *words]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()


def is_folder(path: Path) -> bool:
    """Whether `path` names a folder of runs, there or still to be made, and not one file."""
    return path.is_dir() or (not path.exists() and path.suffix.lower() != ".json")


def check_replaceable(path: Path) -> None:
    """Raise if `path` cannot be written, or saving would destroy anything but results that we can read."""
    check_writable(path / "run.json" if is_folder(path) else path)
    if not is_folder(path) and path.exists() and path.stat().st_size:
        try:
            load(path)
        except ResultsError as error:
            raise ResultsError(f"{error}. It is left as it is: remove it, or save elsewhere") from None


def save(run: Run, path: Path, *, partial: bool = False) -> Path:
    """Write `run` to a file, or to a new file in a folder, and return the file.

    A `partial` run, which left tests out, keeps what the file holds of those.
    """
    if is_folder(path):
        # The random part keeps shards apart, also when their folders are merged later.
        parts = (f"{run.time:%Y%m%d-%H%M%S}", run.commit[:8], os.urandom(3).hex())
        path /= "-".join(filter(None, parts)) + ".json"
    with updating(path):
        check_replaceable(path)
        if path.exists() and path.stat().st_size:
            stored = load(path)
            if stored.is_timed and not run.is_timed:
                raise ResultsError(f"{path} holds times and this run took none, so it is left as it is")
            run = replace(run, tests=tuple(sorted(_merged(stored, run, partial), key=lambda test: test.id)))
        content = {"format": FORMAT, "version": VERSION, **to_plain(run)}
        write_atomically(path, json.dumps(content, indent=1) + "\n")
    return path


def _merged(stored: Run, run: Run, partial: bool) -> Iterator[Result]:
    """A stored time goes only if it was taken again, or a whole run shows that it no longer exists."""
    new = {test.id: test for test in run.tests}
    for old in stored.tests:
        old = replace(old, kept_from=old.kept_from or f"{stored.created} {stored.commit}".strip())
        test = new.get(old.id)
        if test is None:
            yield from [old] * partial
        elif test.device and old.device and test.device.name == old.device.name:
            names = {each.name for each in test.benchmarks}
            missed = tuple(each for each in old.benchmarks if each.name not in names)
            if missed and test.outcome != "passed":
                new[old.id] = replace(test, benchmarks=test.benchmarks + missed, kept_from=old.kept_from)
        elif old.benchmarks and (partial or not test.benchmarks):
            yield old
    yield from new.values()


def files_in(path: Path) -> list[Path]:
    """The file itself, or the JSON files in a folder and those below it."""
    if not path.is_dir():
        return [path]
    # A leading dot marks a draft, or the metadata that macOS leaves beside a file.
    return sorted(each for each in path.rglob("[!.]*.[jJ][sS][oO][nN]") if not each.is_dir())


def load(path: Path) -> Run:
    """Read one file, or raise `ResultsError`."""
    content = _parsed(path)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ResultsError(f'{path} does not hold saved results: it lacks "format": "{FORMAT}"')
    version = content.get("version")
    if type(version) not in (int, float) or not version >= 1:  # type: ignore[operator]
        raise ResultsError(f"{path} is damaged: its version is {version!r:.40}")
    if version != VERSION:
        raise ResultsError(
            f"{path} has format version {version}, newer than this release reads ({VERSION}): "
            "upgrade pytest-gpukernel"
        )
    try:
        return from_plain(Run, content)
    except Mismatch as error:
        raise ResultsError(f"{path} is damaged: {error}") from None


def _parsed(path: Path) -> object:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ResultsError(f"{path} cannot be read: {error.strerror}") from None
    if len(raw) > MAX_FILE_BYTES:
        raise ResultsError(f"{path} is larger than the limit for saved results, {MAX_FILE_BYTES >> 20} MiB")
    try:
        return json.loads(raw)  # which takes UTF-16 and a byte-order mark too
    except RecursionError:
        raise ResultsError(f"{path} is damaged: it is nested too deeply") from None
    except ValueError as error:
        cause = "it has merge conflict markers" if b"\n<<<<<<< " in b"\n" + raw else f"not JSON ({error})"
        raise ResultsError(f"{path} is damaged: {cause if raw.strip() else 'it is empty'}") from None
