"""One self-contained HTML page. It has no script, and its policy forbids any."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from gpukernel.bench.history import saved_times
from gpukernel.bench.results import Failure, Run
from gpukernel.report import tables

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_OPEN_CAUSES, _EXAMPLES, _MOST_CHARACTERS = 3, 3, 8000


def render(runs: Sequence[Run]) -> str:
    style = Path(__file__).with_name("page.css").read_text()
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width">'
        f"<title>GPU kernel tests</title><style>{style}</style>"
    )
    body = "\n".join((*_overview(runs[-1]), *_failures(runs[-1]), *_speed(runs), *_skips(runs[-1])))
    return f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'


def _overview(run: Run) -> Iterator[str]:
    failed = sum(test.outcome == "failed" for test in run.tests)
    verdict = f'<span class="failed">{failed:,} failed</span>' if failed else "none failed"
    yield f"<h1>{len(run.tests):,} GPU kernel tests, {verdict}{', interrupted' * run.interrupted}</h1>"
    if run.interrupted:
        yield f'<p class="failed">{escape(tables.interruption(run))}</p>'
    tools = {each for test in run.tests if test.device for each in (test.device.driver, test.device.compiler)}
    commit = run.commit and f"commit {run.commit[:12]}{' with changes' * run.dirty}"
    facts = (f"{run.time:%Y-%m-%d %H:%M %Z}", commit, *sorted(tools))
    yield f"<p>{escape(' · '.join(filter(None, facts)))}</p>"
    yield _table(tables.devices(run))


def _failures(run: Run) -> Iterator[str]:
    for rank, (cause, tests) in enumerate(tables.failures(run)):
        yield "" if rank else "<h2>Failures by cause</h2>"
        yield f'<details class="cause"{" open" * (rank < _OPEN_CAUSES)}>'
        yield f"<summary><b>{escape(cause)}</b> in {len(tests):,} test{'s' * (len(tests) > 1)}</summary>"
        # The largest map shows a pattern best.
        ranked = sorted(tests, key=lambda test: -len("".join(test.failure.error_map)) if test.failure else 0)
        for index, test in enumerate(ranked[:_EXAMPLES]):
            message = _message(test.failure) if test.failure else ""
            yield f"<details{' open' * (not index)}><summary>{escape(test.id)}</summary>"
            yield f"<pre>{message}</pre></details>"
        if others := ranked[_EXAMPLES:]:
            items = "".join(f"<li>{escape(test.id)}</li>" for test in others)
            yield f'<details><summary>{len(others):,} more</summary><ul class="scroll">{items}</ul></details>'
        yield "</details>"


def _message(failure: Failure) -> str:
    """With the wrong parts of its map in colour."""
    rows = tuple(row for row in failure.error_map if re.fullmatch(r" *\d+ [.+#]+", row))
    lines = []
    for line in failure.message[:_MOST_CHARACTERS].splitlines():
        text = escape(line)
        if line.endswith(rows) and re.fullmatch(r"[ \d.+#]+", line):
            text = re.sub(
                r"#+|\++", lambda run: f"<mark{' class=partly' * (run[0][0] == '+')}>{run[0]}</mark>", line
            )
        lines.append(text)
    return "\n".join(lines)


def _speed(runs: Sequence[Run]) -> Iterator[str]:
    if not runs[-1].is_timed:
        return
    from gpukernel.report.plots import charts

    yield '<h2>Speed</h2><div class="charts">'
    for title, image in charts(runs):
        source = f"data:image/svg+xml;base64,{base64.b64encode(image).decode()}"
        yield f"<figure><figcaption>{escape(title)}</figcaption>"
        yield f'<img alt="{escape(title)}" src="{source}"></figure>'
    yield "</div>"
    yield _table(tables.times(runs[-1]))
    yield from (
        f"<p>{escape(note)}</p>" for note in tables.regression_notes(runs[-1], saved_times(list(runs[:-1])))
    )


def _skips(run: Run) -> Iterator[str]:
    if (table := tables.skips(run)).rows:
        yield f"<h2>Skipped</h2>{_table(table)}"


def _table(table: tables.Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        is_slower = any(cell.startswith("slower") for cell in cells[1:])
        content = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
        return f"<tr{' class=slower' * is_slower}>{content}</tr>"

    rows = "\n".join(row(each, "td") for each in table.rows)
    header = row(table.header, "th")
    return f'<div class="scroll"><table><thead>{header}</thead><tbody>{rows}</tbody></table></div>'
