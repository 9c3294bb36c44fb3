"""Writes a failure's message."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from gpukernel.check.tools import MAP_COLUMNS, MAP_ROWS, Tally
from gpukernel.core.errors import KernelCheckError
from gpukernel.core.problem import Problem, cdiv

if TYPE_CHECKING:
    from gpukernel.check.finding import Finding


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
    title: str = ""  # in place of the count of wrong elements

    def headline(self) -> str:
        total, wrong = self.rows * self.columns, self.tally.wrong
        not_finite = f", {self.tally.not_finite:,} of them NaN or infinite" if self.tally.not_finite else ""
        share = f" ({wrong / total:.1%})" if 2000 * wrong > total else ""
        return f"{wrong:,} of {total:,} elements of {self.name} are wrong{share}{not_finite}"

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


def headline(finding: Finding, subject: str, picture: Picture | None) -> str:
    what = picture.title or picture.headline() if picture else finding.cause or "the result is not repeatable"
    return f"{finding.check}: {what}, in {subject}"


def failure(
    finding: Finding,
    subject: str,
    picture: Picture | None,
    repeat: str,
    smallest: Problem | None = None,
    advice: Sequence[str] = (),
) -> KernelCheckError:
    error_map = picture.map_lines() if picture else []
    explanation = ": ".join(part for part in (picture and finding.cause, finding.detail) if part)
    rows = {
        "likely cause" if picture and finding.cause else "evidence": explanation.splitlines(),
        "worst": [picture.worst_line()] if picture else [],
        "map": error_map,
        "smallest": [f"{smallest!r} fails too"] if smallest else [],
        "advice": list(dict.fromkeys((finding.advice, *advice))),
        "repeat": [repeat],
    }
    lines = [headline(finding, subject, picture)]
    for label, texts in rows.items():
        lines += [
            f"  {'' if index else label + ':':<14}{text}" for index, text in enumerate(filter(None, texts))
        ]
    return KernelCheckError(
        "\n".join(lines), check=finding.check, cause=finding.cause, error_map=tuple(error_map)
    )
