"""Progress of a long job, on standard error."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def progress(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Yield a function to call after each step. A terminal gets a bar; a log gets a line now and then."""
    with (_bar if sys.stderr.isatty() else _lines)(label, total) as advance:
        yield advance


@contextlib.contextmanager
def _bar(label: str, total: int) -> Iterator[Callable[..., None]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=total)
        yield lambda steps=1: bar.advance(task, steps)


@contextlib.contextmanager
def _lines(label: str, total: int) -> Iterator[Callable[..., None]]:
    done, last_line = 0, time.monotonic()

    def advance(steps: int = 1) -> None:
        nonlocal done, last_line
        done += steps
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            print(f"{label}: {done}/{total}", file=sys.stderr, flush=True)
            last_line = time.monotonic()

    yield advance
