"""The entry point. It loads in every pytest run, so neither it nor its parts import anything heavy."""

from __future__ import annotations

import contextlib
import importlib

import pytest

from gpukernel.core.problem import Problem
from pytest_gpukernel import _compat, options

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
_CONFLICTS = (("required", "compile_only"), ("sanitizer", "compile_only"))


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    _compat.spare_from_rewriting(pluginmanager, _PACKAGES)
    options.add_to(parser)
    for name in _PARTS:
        pluginmanager.register(importlib.import_module(f"pytest_gpukernel.{name}"))


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    given = options.of(config)
    for names in _CONFLICTS:
        if all(getattr(given, name) for name in names):
            raise pytest.UsageError(
                " cannot be used with ".join(options.origin(config, each) for each in names)
            )
    if given.sanitizer:
        importlib.import_module("pytest_gpukernel.isolation.sanitizer").program()
    stack = contextlib.ExitStack()
    stack.enter_context(options.applied(config))
    config.add_cleanup(stack.close)


def pytest_make_parametrize_id(val: object) -> str | None:
    return val.id if isinstance(val, Problem) else None
