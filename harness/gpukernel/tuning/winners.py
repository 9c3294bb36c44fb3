"""Each problem's fastest config, as a table for a launcher or as Triton configs."""

from __future__ import annotations

import json
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpukernel.bench.plain import Mismatch, as_saved, from_plain, sizes_of, to_plain
from gpukernel.core.files import write_atomically
from gpukernel.core.problem import Problem
from gpukernel.tuning.family import Config, key_of
from gpukernel.tuning.sweeps import Header, Measurement, Sweep, SweepError, require_same

FORMAT, VERSION = "gpukernel-winners", 1
_MAX_BYTES = 64 * 2**20
_PYTHON_MARK = "# Written by `gpukernel tune`, which replaces it."
_TRITON_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_TRAIT = re.compile(r"\b(?!name=)\w+=(?:'[^']*'|True)")  # in a problem's code, which is all that a file has


@dataclass(frozen=True)
class _Row:
    problem: Problem
    seconds: float


class Winners:
    """The table that `gpukernel tune --winners FILE.json` wrote."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._header, self._rows = _read(Path(path))
        self._picks: dict[object, Config] = {}

    def pick(self, *problem: Problem | int) -> dict[str, Any]:
        """The config for a problem or for sizes, such as M, N and K: its own, or the nearest problem's.

        A config from another problem was neither checked nor timed on this one.
        """
        if problem not in self._picks:
            if not problem:
                raise TypeError("pick() takes a problem, or its sizes")
            self._picks[problem] = min(self._rows, key=lambda row: _distance(row.problem, problem)).config
        return dict(self._picks[problem])


def best_of(sweep: Sweep) -> list[Measurement]:
    return [min(timed, key=lambda each: each.seconds or 0) for timed in sweep.times().values()]


def check_destination(path: Path, header: Header) -> None:
    """Raise, before anything is measured, if writing there would fail or destroy something else."""
    if path.suffix not in (".json", ".py"):
        raise ValueError(f"--winners takes a .json file for a table or a .py file for Triton, not {path}")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if path.suffix == ".json":
        require_same(header, _read(path)[0], f"{path} has the winners of another sweep")
    elif not path.read_bytes().startswith(_PYTHON_MARK.encode()):
        raise ValueError(
            f"{path} was not written by `gpukernel tune`, so it is left alone: name another file"
        )


def write(path: Path, sweep: Sweep) -> None:
    """A table keeps its rows for problems that the sweep lacks."""
    best = best_of(sweep)
    if path.suffix == ".py":
        write_atomically(path, _as_triton(sweep.header, best))
        return
    earlier = _read(path)[1] if path.exists() and path.stat().st_size else []
    rows = [
        {"sizes": sizes_of(problem), "config": each.config, **to_plain(_Row(problem, each.seconds or 0))}
        for problem, each in {each.problem: each for each in earlier + best}.items()
    ]
    opening = json.dumps({"format": FORMAT, "version": VERSION, **to_plain(sweep.header)})[:-1]
    write_atomically(path, f'{opening}, "winners": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]}\n")


def _as_triton(header: Header, best: list[Measurement]) -> str:
    served: dict[str, list[Measurement]] = {}
    for each in best:
        served.setdefault(key_of(each.config), []).append(each)
    lines = [_PYTHON_MARK, f"# The fastest of {header.family!r} on {header.card!r}.", "import triton", ""]
    lines.append("CONFIGS = [")
    for group in served.values():
        config = group[0].config
        own = {name: value for name, value in config.items() if name not in _TRITON_OPTIONS}
        options = "".join(f", {name}={config[name]!r}" for name in _TRITON_OPTIONS if name in config)
        lines.append(f"    triton.Config({own!r}{options}),")
    lines += ["]", "BY_PROBLEM = {"]
    for index, group in enumerate(served.values()):
        lines += [f"    {each.problem.id!r}: CONFIGS[{index}]," for each in group]
    return "\n".join([*lines, "}", ""])


def _distance(known: Problem, wanted: tuple[Any, ...]) -> tuple[bool, int, float]:
    """Another dtype, layout or switch counts for more than any difference in size."""
    problem = wanted[0] if isinstance(wanted[0], Problem) else None
    pairs = zip(sizes_of(known), sizes_of(problem) if problem else wanted, strict=False)
    gap = sum(math.log((one + 1) / (other + 1)) ** 2 for one, other in pairs)
    unlike = set(_TRAIT.findall(repr(known))) ^ set(_TRAIT.findall(repr(problem))) if problem else ()
    return known != as_saved(problem), len(unlike), gap


def _read(path: Path) -> tuple[Header, list[Measurement]]:
    if path.stat().st_size > _MAX_BYTES:
        raise SweepError(f"{path} is larger than the limit for a table of winners, {_MAX_BYTES >> 20} MiB")
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise Mismatch(f'it lacks "format": "{FORMAT}"')
        if content.get("version") != VERSION:
            raise Mismatch(f"its version is {content.get('version')!r:.20}: upgrade pytest-gpukernel")
        rows = content.get("winners")
        if not (rows and isinstance(rows, list)):
            raise Mismatch("it lists no winners")
        facts = [from_plain(_Row, row) for row in rows]
        if not all(isinstance(row.get("config"), dict) for row in rows):
            raise Mismatch("'config' must be an object")
        pairs = zip(facts, rows, strict=True)
        found = [Measurement(each.problem, row["config"], "timed", each.seconds) for each, row in pairs]
        return from_plain(Header, content), found
    except (ValueError, RecursionError) as error:
        raise SweepError(f"{path} cannot be read as a table of winners: {error}") from None
