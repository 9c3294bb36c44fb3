"""How the run's files fail: in one line, and before the tests have taken their time if that can be known."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_gpukernel import options


@contextlib.contextmanager
def as_usage_error(config: pytest.Config, setting: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise pytest.UsageError(f"{options.origin(config, setting)}: {_reason(error)}") from None


@contextlib.contextmanager
def as_summary_line(session: pytest.Session, path: Path, lines: list[str]) -> Iterator[None]:
    """The tests' verdicts still stand, but the run does not exit with 0."""
    try:
        yield
    except (OSError, ValueError) as error:
        lines.append(f"{path} could not be written: {_reason(error).removeprefix(f'{path}: ')}")
        session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
