"""The entry point. It loads in every pytest run, so neither it nor its parts import anything heavy."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Generator

import pytest

from gpukernel.core.problem import Problem
from pytest_gpukernel import _compat, options, roles

# Each is a plugin of its own. Of the wrappers marked `trylast`, a later part's is nearer to the test.
_PARTS = (
    "markers",
    "frameworks",
    "truncation",
    "selection",
    "outcomes",
    "fixtures",
    "sharing",
    "properties",
    "timing",
    "isolation.hooks",
    "distribution",
    "archiving",
    "summary",
    "results",
)
_PACKAGES = ("gpukernel", "gpukernel_kernels", "gpukernel_models", "pytest_gpukernel")
_WATCHER = pytest.StashKey[object]()  # a round must not close what it has inherited from it
_CONFLICTS = (("required", "compile_only"), ("sanitizer", "compile_only"))


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    _compat.spare_from_rewriting(pluginmanager, _PACKAGES)
    options.add_to(parser)
    for name in _PARTS:
        pluginmanager.register(importlib.import_module(f"pytest_gpukernel.{name}"))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    """Watch mode forks its rounds here, where nothing of the project is loaded yet."""
    flags, log = early_config.known_args_namespace, os.environ.get(roles.WATCHED)
    if log and roles.HANDOVER in os.environ:
        from pytest_gpukernel.watch.recording import Recorder

        early_config.pluginmanager.register(Recorder(early_config, log))
    elif not log and options.early(early_config, "watch") and not (flags.help or flags.version):
        from pytest_gpukernel.watch.watcher import Watcher

        early_config.stash[_WATCHER] = watcher = Watcher(early_config)
        watcher.run()
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    given = options.of(config)
    for names in _CONFLICTS:
        if all(getattr(given, name) for name in names):
            raise pytest.UsageError(
                " cannot be used with ".join(options.origin(config, each) for each in names)
            )
    if given.watch and roles.WATCHED not in os.environ and not config.option.help:
        raise pytest.UsageError("watch mode needs the plugin installed or named by -p, not by a conftest.py")
    if given.sanitizer:
        importlib.import_module("pytest_gpukernel.isolation.sanitizer").program()
    stack = contextlib.ExitStack()
    stack.enter_context(options.applied(config))
    config.add_cleanup(stack.close)


def pytest_make_parametrize_id(val: object) -> str | None:
    return val.id if isinstance(val, Problem) else None
