"""A summary for a CI job's page."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gpukernel.bench.history import saved_times
from gpukernel.bench.results import Run
from gpukernel.report import tables

# GitHub shows at most 1 MiB.
_MOST_ROWS, _MOST_CAUSES, _MOST_CHARACTERS = 200, 30, 4000


def render(runs: Sequence[Run]) -> str:
    run = runs[-1]
    parts = ["## GPU kernel tests", _text(tables.interruption(run)), _table(tables.devices(run))]
    groups = tables.failures(run)
    for cause, tests in groups[:_MOST_CAUSES]:
        failure = tests[0].failure
        parts += [
            f"### {len(tests)} failed: {_text(cause)}",
            _text(tests[0].id),
            _code(failure.message if failure else ""),
        ]
    if len(groups) > _MOST_CAUSES:
        parts.append(f"There are {len(groups) - _MOST_CAUSES} more causes.")
    if run.is_timed:
        parts += [
            "### Times",
            _table(tables.times(run)),
            *map(_text, tables.regression_notes(run, saved_times(list(runs[:-1])))),
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(table: tables.Table) -> str:
    rows = [table.header, *table.rows[:_MOST_ROWS]]
    lines = [f"| {' | '.join(map(_text, row))} |" for row in rows]
    lines.insert(1, "|---|" + "--:|" * (len(table.header) - 1))
    rest = len(table.rows) - _MOST_ROWS
    return "\n".join(lines) + (f"\n\nThere are {rest} more rows." if rest > 0 else "")


def _text(text: str) -> str:
    """Character references are never markup, a link, a mention or the end of a cell."""
    return re.sub(
        r"[\\`*_\[\]<>|&#@~!$]|:(?=//)|(?<=www)\.|^[-+=]",
        lambda found: f"&#{ord(found[0])};",
        " ".join(text.split()),
    )


def _code(text: str) -> str:
    text = text[:_MOST_CHARACTERS]
    fence = "`" * max(3, *(len(each) + 1 for each in re.findall("`*", text)))
    return f"{fence}text\n{text}\n{fence}"
