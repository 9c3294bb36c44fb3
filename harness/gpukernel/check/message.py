"""Writes a failure's message."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gpukernel.check.finding import Finding
from gpukernel.check.tools import MAP_COLUMNS, MAP_ROWS, Tally
from gpukernel.core.errors import KernelCheckError
from gpukernel.core.gemm import Gemm, cdiv

NOTHING_LAUNCHED = Finding(
    "unwritten",
    "run launched nothing",
    "it launched no kernel on this device, returned no array, and left the output untouched",
)


class Worst(NamedTuple):
    place: tuple[int, ...]
    got: float
    expected: float
    allowed: float


class Picture(NamedTuple):
    """Where a result is wrong. Its leading axes are stacked as rows."""

    name: str
    rows: int
    columns: int
    tally: Tally
    worst: Worst

    def headline(self) -> str:
        total, wrong = self.rows * self.columns, self.tally.wrong
        not_finite = f", {self.tally.not_finite:,} of them NaN or infinite" if self.tally.not_finite else ""
        return f"{wrong:,} of {total:,} elements of {self.name} are wrong ({wrong / total:.1%}){not_finite}"

    def worst_line(self) -> str:
        index, got, expected, allowed = self.worst
        margin = f" within {allowed:.2g} before rounding" if allowed else ""
        return f"{self.name}[{', '.join(map(str, index))}] is {got:.9g}, expected {expected:.9g}{margin}"

    def map_lines(self) -> list[str]:
        height, width = cdiv(self.rows, MAP_ROWS), cdiv(self.columns, MAP_COLUMNS)
        lines = [
            f"each mark is {height} x {width} of {self.rows} x {self.columns}: "
            ". right, + partly wrong, # wrong"
        ]
        for row, top in enumerate(range(0, self.rows, height)):
            marks = ""
            for column, left in enumerate(range(0, self.columns, width)):
                size = min(height, self.rows - top) * min(width, self.columns - left)
                wrong = self.tally.cells[row * MAP_COLUMNS + column]
                marks += "#" if wrong == size else "+" if wrong else "."
            lines.append(f"{top:>{len(str(self.rows))}} {marks}")
        return lines


def failure(
    finding: Finding,
    subject: str,
    picture: Picture | None,
    repeat: str,
    *,
    smallest: Gemm | None = None,
    advice: Sequence[str] = (),
) -> KernelCheckError:
    headline = picture.headline() if picture else finding.cause or "the result is not repeatable"
    error_map = picture.map_lines() if picture else []
    explanation = ": ".join(part for part in (picture and finding.cause, finding.detail) if part)
    rows = {
        "likely cause" if picture and finding.cause else "evidence": [explanation],
        "worst": [picture.worst_line()] if picture else [],
        "map": error_map,
        "smallest": [f"{smallest!r} fails too"] if smallest else [],
        "advice": list(dict.fromkeys((finding.advice, *advice))),
        "repeat": [repeat],
    }
    lines = [f"{finding.check}: {headline}, in {subject}"]
    for label, texts in rows.items():
        lines += [
            f"  {'' if index else label + ':':<14}{text}" for index, text in enumerate(filter(None, texts))
        ]
    facts = {"cause": finding.cause, "smallest": smallest, "error_map": tuple(error_map)}
    return KernelCheckError("\n".join(lines), check=finding.check, **facts)  # type: ignore[arg-type]


def call_text(function: str, arguments: str, seed: int, compute: str | None, skipped: Sequence[str]) -> str:
    options = [f"compute={compute!r}"] * bool(compute) + [f"skip={tuple(skipped)!r}"] * bool(skipped)
    return f"{function}(device, run, {', '.join([arguments, *options, f'seed={seed}'])})"
