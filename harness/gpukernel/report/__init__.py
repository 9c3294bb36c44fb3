"""Results for people to read: a table for the terminal, a page, and a summary for CI."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gpukernel.bench.results import Run
from gpukernel.core.files import write_atomically


def write(path: Path, runs: Sequence[Run]) -> None:
    """The last run, with the others as its history. A name that ends in `.md` gets Markdown."""
    if path.suffix.lower() == ".md":
        from gpukernel.report.markdown import render
    else:
        from gpukernel.report.page import render
    write_atomically(path, render(runs).encode(errors="replace"))
