"""The one table of options. Each is a flag, a variable and an ini key, in that order of precedence."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from gpukernel.core import arch
from gpukernel.core.settings import BACKENDS, shard_of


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
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not number >= 0:
        raise ValueError(f"use a number of seconds, or 0 for no limit, not {text!r}")
    return number or math.inf


def _seed(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", text):
        raise ValueError(f"use a whole number of at most 19 digits, not {text!r}")
    return int(text)


def _archs(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(arch.resolve(name).name for name in re.findall(r"[^,\s]+", text) or [text]))


def _percent(text: str) -> float:
    match = re.fullmatch(r"([0-9]{1,4}(?:\.[0-9]+)?)\s*%?", text)
    if not match or not float(match[1]):
        raise ValueError(f"use a percentage such as 5%, not {text!r}")
    return float(match[1]) / 100


def _reports(text: str) -> tuple[Path, ...]:
    return tuple(Path(name) for name in re.split(r"(?<=\.html),|(?<=\.md),", text))


@dataclass(frozen=True)
class Option:
    """One row. Relative paths that `parse` returns are anchored to where the value was written."""

    name: str
    parse: Callable[[str], Any]  # raises ValueError
    help: str
    default: Any = None
    metavar: str | None = None  # None for a flag that takes no value
    bare: str | None = None  # what the flag means without a value

    @property
    def flag(self) -> str:
        return f"--gpukernel-{self.name}"

    @property
    def key(self) -> str:
        return f"gpukernel_{self.name.replace('-', '_')}"

    @property
    def variable(self) -> str:
        return self.key.upper()


_RUNS = ".gpukernel"
SANITIZER_TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
OPTIONS = (
    Option("backend", one_of(*BACKENDS), f"what runs the kernels: {', '.join(BACKENDS)}", "auto", "NAME"),
    Option("arch", _archs, "the GPUs to imitate or compile for; a test runs once for each", (), "A[,B]"),
    Option("required", switch, "fail where there is no GPU, or no test reached one", False),
    Option("seed", _seed, "the seed of every check's inputs (default: a new one each run)", None, "N"),
    Option("timeout", seconds, "the longest that a test may run (default: 300; 0 is no limit)", 300.0, "S"),
    Option("cache-dir", Path, "where compiled kernels are kept", None, "DIR"),
    Option("compile-only", switch, "build each test's kernels, and run none", False),
    Option("write-archive", Path, "store all that was built for real GPUs in a kpack archive", None, "FILE"),
    Option("archive", Path, "take kernels from this archive instead of compiling them", None, "FILE"),
    Option("shard", shard_of, "run one part of the suite, such as 2/8", None, "INDEX/COUNT"),
    Option("save", Path, "store results in a JSON file, or as a new file in a folder", None, "PATH", _RUNS),
    Option("compare", Path, "fail tests that are slower than in this file or folder", None, "PATH", _RUNS),
    Option("threshold", _percent, "how much slower a test may get (default: 3%)", 0.03, "PERCENT"),
    Option("report", _reports, "write a page (.html) or a CI summary (.md)", (), "FILE[,FILE]"),
    Option("isolation", switch, "run GPU tests in a process that is replaced after a fault", True, "on|off"),
    Option(
        "sanitizer",
        one_of(*SANITIZER_TOOLS),
        f"run GPU tests under a tool of compute-sanitizer: {', '.join(SANITIZER_TOOLS)}",
        metavar="TOOL",
    ),
    Option("fit-workers", switch, "make `-n auto` fit the GPUs, the memory and the cores", False),
    Option("claim-marker", switch, "act on the gpu marker even where the project registers it", False),
)


class Setting(NamedTuple):
    value: Any
    origin: str | None  # the flag, variable or ini key that gave it; None for the default


SETTINGS = pytest.StashKey[dict[str, Setting]]()


def add_to(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpukernel", "GPU kernel tests")
    # Typed TOML values are refused by a key of type string, and only pytest 9.2 has unions.
    kinds: Any = str | bool | int | float if pytest.version_tuple[:2] >= (9, 2) else "string"
    for option in OPTIONS:
        form: dict[str, Any] = {"action": "store_const", "const": "on"}
        if option.metavar:
            form = {"metavar": option.metavar, "nargs": "?" if option.bare else None, "const": option.bare}
        group.addoption(option.flag, dest=option.key, help=option.help.replace("%", "%%"), **form)
        parser.addini(option.key, option.help, type=kinds, default=None)


def value(config: pytest.Config, name: str) -> Any:
    """The value in force."""
    return settings(config)[name].value


def settings(config: pytest.Config) -> dict[str, Setting]:
    """Every option, resolved once. A bad value is a usage error that names where it came from."""
    if SETTINGS not in config.stash:
        config.stash[SETTINGS] = {option.name: _resolve(config, option) for option in OPTIONS}
    return config.stash[SETTINGS]


def variables_for_workers(config: pytest.Config) -> dict[str, str]:
    """The variables that a worker on another machine must heed too. Paths mean nothing there."""
    return {
        option.variable: os.environ[option.variable]
        for option in OPTIONS
        if settings(config)[option.name].origin == option.variable
        and option.variable in os.environ
        and option.parse not in (Path, _reports)
    }


def from_controller(config: pytest.Config) -> dict[str, Any]:
    """What xdist's controller told this worker; empty in any other process."""
    return dict(getattr(config, "workerinput", {}).get("gpukernel", {}))


def _resolve(config: pytest.Config, option: Option) -> Setting:
    here = config.invocation_params.dir
    variables = {**from_controller(config).get("variables", {}), **os.environ}
    try:
        in_ini = config.getini(option.key)
    except TypeError as error:
        raise pytest.UsageError(f"{error}; put the value in quotes") from None
    for origin, given, folder in (
        (option.flag, config.getoption(option.key), here),
        (option.variable, variables.get(option.variable), here),
        (option.key, in_ini, config.inipath.parent if config.inipath else here),
    ):
        if given is not None and (text := str(given).strip()):
            try:
                return Setting(_anchored(option.parse(text), folder), origin)
            except ValueError as error:
                raise pytest.UsageError(f"{origin}: {error}") from None
    return Setting(option.default, None)


def _anchored(parsed: Any, folder: Path) -> Any:
    if isinstance(parsed, tuple):
        return tuple(_anchored(each, folder) for each in parsed)
    return folder / os.path.expanduser(parsed) if isinstance(parsed, Path) else parsed  # noqa: PTH111
