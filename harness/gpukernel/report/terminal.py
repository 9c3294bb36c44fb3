"""The table of times, for the end of a pytest run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpukernel.bench.history import SavedTime
from gpukernel.bench.results import Run
from gpukernel.report import tables

_MOST_ROWS = 40


def lines(run: Run, saved: Sequence[SavedTime] | None, *, every_row: bool = False) -> Iterator[str]:
    header, rows = tables.times(run)
    shown = rows if every_row else rows[:_MOST_ROWS]
    if shown:
        widths = [max(map(len, column)) for column in zip(header, *shown, strict=True)]
        for name, *figures in (header, *shown):
            aligned = (text.rjust(width) for text, width in zip(figures, widths[1:], strict=True))
            yield "  ".join((name.ljust(widths[0]), *aligned)).rstrip()
    if len(shown) < len(rows):
        yield f"and {len(rows) - len(shown)} more (-v shows them)"
    if saved is not None:
        yield from tables.regression_notes(run, saved)
