"""Every use of a private attribute of pytest, coverage.py or Hypothesis. Look here when one is upgraded."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest


def spare_from_rewriting(manager: pytest.PytestPluginManager, packages: Iterable[str]) -> None:
    """pytest would rewrite their asserts, in every run where it cannot store the result."""
    getattr(manager.rewrite_hook, "_must_rewrite", set()).difference_update(packages)


def withhold(config: pytest.Config, hooks: Iterable[str], plugins: list[object]) -> None:
    """From now on, these plugins are not told of these hooks."""
    for name in (f"pytest_{each}" for each in hooks):
        caller = config.pluginmanager.subset_hook_caller(name, plugins)
        for relay in (config.pluginmanager.hook, config.hook):  # in pytest 8, the second keeps copies
            setattr(relay, name, caller)


def tear_down(session: pytest.Session, nextitem: pytest.Item | None) -> None:
    """End the fixtures that `nextitem` does not need."""
    session._setupstate.teardown_exact(nextitem)


def disown_fixtures(session: pytest.Session) -> None:
    """Never tear down what is set up by now."""
    for finalizers, _ in session._setupstate.stack.values():
        for each in finalizers:
            # A change of parameter ends a fixture early, through its own list.
            fixture = getattr(getattr(each, "func", None), "__self__", None)
            if isinstance(fixture, pytest.FixtureDef):
                fixture._finalizers.clear()
        finalizers.clear()


def base_temporary_folder(config: pytest.Config) -> Path | None:
    factory = getattr(config, "_tmp_path_factory", None)
    return factory.getbasetemp() if factory else None


def use_temporary_folder(config: pytest.Config, folder: Path | None) -> None:
    if folder:
        config._tmp_path_factory._basetemp = folder  # type: ignore[attr-defined]


def capture_files(config: pytest.Config) -> list[int]:
    """The descriptors of the files that take output and errors; none unless pytest captures descriptors."""
    capture = getattr(config.pluginmanager.get_plugin("capturemanager"), "_global_capturing", None)
    streams: list[Any] = [getattr(capture, name, None) for name in ("out", "err")]
    return [each.tmpfile.fileno() for each in streams if hasattr(each, "targetfd")]


@contextlib.contextmanager
def silenced(terminal: Any) -> Iterator[None]:
    with Path(os.devnull).open("w") as nowhere, pytest.MonkeyPatch.context() as patch:
        if terminal:
            patch.setattr(terminal._tw, "_file", nowhere)
        yield


def take_coverage() -> bytes | None:
    """What coverage.py has measured in this process since the last call."""
    if not (measurement := _measurement()):
        return None
    data = sys.modules["coverage"].CoverageData(no_disk=True)
    measurement._collector.use_data(data, measurement.config.context)
    return bytes(data.dumps()) if measurement._collector.flush_data() else None


def add_coverage(lines: bytes) -> None:
    if measurement := _measurement():
        data = sys.modules["coverage"].CoverageData(no_disk=True)
        data.loads(lines)
        measurement.get_data().update(data)


def _measurement() -> Any:
    kind = getattr(sys.modules.get("coverage"), "Coverage", None)
    return kind and kind.current()


def change_hypothesis_settings(test: Any, change: Callable[[Any], Any]) -> None:
    test._hypothesis_internal_use_settings = change(test._hypothesis_internal_use_settings)


def find_fixtures_early(session: pytest.Session) -> None:
    """Do pytest's own slow part of starting a session now, and leave other plugins' parts for their turn."""
    hooks: list[Any] = session.config.hook.pytest_sessionstart.get_hookimpls()
    for hook in (each for each in hooks if each.plugin_name == "fixtures"):
        hook.function(session)
        hook.function = lambda session: None
