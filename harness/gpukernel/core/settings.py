"""The one table of settings. Each is a `GPUKERNEL_*` variable; under pytest, a flag and an ini key too."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from gpukernel.core.arch import resolve

BACKENDS = ("auto", "cuda", "pycuda", "hip", "cpu")
ENGINES = ("auto", "ptx", "source")
_SANITIZERS = ("memcheck", "racecheck", "initcheck", "synccheck")
_RUNS = ".gpukernel"
_T = TypeVar("_T")


def switch(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError(f"use on or off, not {text!r}")
    return text.lower() in ("1", "true", "yes", "on")


def one_of(*choices: str) -> Callable[[str], str]:
    def choice(text: str) -> str:
        if text not in choices:
            raise ValueError(f"use one of {', '.join(choices)}, not {text!r}")
        return text

    return choice


def seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) or math.inf
    raise ValueError(f"use a number of seconds, or 0 for no limit, not {text!r}")


def integer(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", text):
        raise ValueError(f"use a non-negative integer of at most 19 digits, not {text!r}")
    return int(text)


def shard_of(text: str) -> tuple[int, int]:
    """The index, from 1, and the count in text such as `2/8`."""
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError(f"use INDEX/COUNT, from 1/8 to 8/8 for eight shards, not {text!r}")
    return int(match[1]), int(match[2])


def _backends(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(one_of(*BACKENDS), re.findall(r"[^,\s]+", text) or [text])))


def _archs(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(resolve(name).full_name for name in re.findall(r"[^,\s]+", text) or [text]))


def _percent(text: str) -> float:
    match = re.fullmatch(r"([0-9]{1,4}(?:\.[0-9]+)?)\s*%?", text)
    if not match or not float(match[1]):
        raise ValueError(f"use a percentage such as 5%, not {text!r}")
    return float(match[1]) / 100


def _reports(text: str) -> tuple[Path, ...]:
    return tuple(Path(name) for name in re.split(r"(?<=\.html),|(?<=\.md),", text))


@dataclass
class Option(Generic[_T]):
    """One row of `Settings`. As an attribute, it reads its variable unless the instance has a value."""

    parse: Callable[[str], _T]  # raises ValueError
    default: _T
    help: str
    metavar: str | None = None  # None for a flag that takes no value
    bare: str | None = None  # what the flag means without a value
    name: str = ""  # for users, if not the attribute's

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.attribute, self.key = attribute, f"gpukernel_{self.name or attribute}"
        self.flag, self.variable = f"--{self.key.replace('_', '-')}", self.key.upper()

    def __get__(self, instance: object, owner: type) -> _T:
        text = os.environ.get(self.variable, "").strip()
        return self.read(text, self.variable, Path()) if text else self.default

    def read(self, text: str, origin: str, folder: Path) -> Any:
        """The value of `text`, with relative paths anchored to `folder`. An error names `origin`."""
        try:
            return _anchored(self.parse(text), folder)
        except ValueError as error:
            raise ValueError(f"{origin}: {error}") from None


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, tuple):
        return tuple(_anchored(each, folder) for each in value)
    return (folder / os.path.expanduser(value)).absolute() if isinstance(value, Path) else value  # noqa: PTH111


class Settings:
    """The values given, else those of the environment, else the defaults."""

    backends = Option[tuple[str, ...]](
        _backends,
        ("auto",),
        f"what runs the kernels, each in turn: {', '.join(BACKENDS)}",
        "A[,B]",
        name="backend",
    )
    archs = Option[tuple[str, ...]](_archs, (), "the GPUs to imitate or compile for", "A[,B]", name="arch")
    engine = Option(one_of(*ENGINES), "auto", f"how the emulator runs kernels: {', '.join(ENGINES)}", "NAME")
    required = Option(switch, False, "fail where there is no GPU, or no test reached one")
    no_skips = Option(switch, False, "fail a test that its device cannot run, instead of skipping it")
    seed = Option(integer, None, "the seed of every check's inputs (default: a new one each run)", "N")
    timeout = Option(seconds, 300.0, "the longest that a test may run (default: 300; 0 is no limit)", "S")
    compile_timeout = Option(seconds, 1800.0, "the longest that a compiler may run (default: 1800)", "S")
    chosen_cache_dir = Option(Path, None, "where compiled kernels are kept", "DIR", name="cache_dir")
    cache_mb = Option(integer, 2048, "the most that the cache may hold (default: 2048)", "MIB")
    compile_only = Option(switch, False, "build each test's kernels, and run none")
    write_archive = Option(Path, None, "store all that was built for real GPUs in a kpack archive", "FILE")
    archive = Option(Path, None, "take kernels from this archive instead of compiling them", "FILE")
    shard = Option(shard_of, None, "run one part of the suite, such as 2/8", "INDEX/COUNT")
    save = Option(Path, None, "store results in a JSON file, or as a new file in a folder", "PATH", _RUNS)
    compare = Option(Path, None, "fail tests that are slower than in this file or folder", "PATH", _RUNS)
    threshold = Option(_percent, 0.03, "the slowdown that counts as a regression (default: 3%)", "PERCENT")
    report = Option[tuple[Path, ...]](
        _reports, (), "write a page (.html) or a CI summary (.md)", "FILE[,FILE]"
    )
    isolation = Option(switch, True, "run GPU tests in a process that is replaced after a fault", "on|off")
    sanitizer = Option(
        one_of(*_SANITIZERS), None, f"run GPU tests under compute-sanitizer: {', '.join(_SANITIZERS)}", "TOOL"
    )
    triton = Option(
        switch, False, "run every test on the device, with CPU tensors for CUDA's on the emulator"
    )
    watch = Option(switch, False, "stay warm, and rerun the tests that a saved file affects")
    races = Option(switch, False, "on the emulator, look for data races in every launch, not only in checks")
    fit_workers = Option(switch, False, "make `-n auto` fit the GPUs, the memory and the cores")
    claim_marker = Option(switch, False, "act on the gpu marker even where the project registers it")

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)

    @cached_property
    def backend(self) -> str:
        """What `open_device("auto")` opens."""
        return self.backends[0]

    @cached_property
    def arch(self) -> str | None:
        """What the emulator imitates unless told."""
        return next(iter(self.archs), None)

    @cached_property
    def cache_dir(self) -> Path:
        home = os.environ.get("XDG_CACHE_HOME", "").strip() or os.path.expanduser("~/.cache")  # noqa: PTH111
        return self.chosen_cache_dir or Path(home, "gpukernel").absolute()

    @cached_property
    def cache_bytes(self) -> int:
        return self.cache_mb * 2**20


OPTIONS: list[Option[Any]] = [each for each in vars(Settings).values() if isinstance(each, Option)]
_overrides: list[dict[str, Any]] = []


def current() -> Settings:
    """The settings now: the innermost override, else the environment, else the default."""
    return Settings(**{name: value for changes in _overrides for name, value in changes.items()})


@contextlib.contextmanager
def override(**changes: Any) -> Iterator[None]:
    """Change attributes of `Settings` for the whole process until the block ends."""
    if unknown := changes.keys() - vars(Settings):
        raise TypeError(f"there is no setting {', '.join(unknown)}")
    _overrides.append(changes)
    try:
        yield
    finally:
        _overrides[:] = [other for other in _overrides if other is not changes]
