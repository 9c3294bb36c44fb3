"""The entry point. It loads in every pytest run, so neither it nor its parts import anything heavy."""

from __future__ import annotations

import contextlib
import importlib
import os

import pytest

from gpukernel.core import settings
from gpukernel.core.gemm import Gemm
from pytest_gpukernel import options

# Each is a plugin of its own. Of the wrappers marked `trylast`, a later part's is nearer to the test.
_PARTS = (
    "markers",
    "outcomes",
    "fixtures",
    "sharing",
    "properties",
    "timing",
    "isolation",
    "distribution",
    "archiving",
    "summary",
    "results",
)
_PACKAGES = ("gpukernel", "gpukernel_kernels", "gpukernel_models", "pytest_gpukernel")
_CONFLICTS = (("required", "compile-only"), ("sanitizer", "compile-only"))


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest would rewrite our modules' asserts, in every run where it cannot store the result.
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).difference_update(_PACKAGES)
    options.add_to(parser)
    for name in _PARTS:
        pluginmanager.register(importlib.import_module(f"pytest_gpukernel.{name}"))


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    given = options.settings(config)
    for first, second in _CONFLICTS:
        if given[first].value and given[second].value:
            raise pytest.UsageError(f"{given[first].origin} cannot be used with {given[second].origin}")
    if given["sanitizer"].value:
        importlib.import_module("pytest_gpukernel.isolation.sanitizer").program()
    values = {name: given[name].value for name in ("backend", "seed", "cache-dir", "archive")}
    values["arch"] = next(iter(given["arch"].value), None)
    # The harness reads its own variables, which a test may then change; it must be told the rest.
    changes = {
        name.replace("-", "_"): value
        for name, value in values.items()
        if (origin := given[name].origin) and os.environ.get(origin) != str(value)
    }
    stack = contextlib.ExitStack()
    stack.enter_context(settings.override(**changes))
    config.add_cleanup(stack.close)
    # The processes that a test starts should find the same kernels.
    environment = stack.enter_context(pytest.MonkeyPatch.context())
    for name in ("cache_dir", "archive"):
        if name in changes:
            environment.setenv(f"GPUKERNEL_{name.upper()}", str(changes[name]))


def pytest_make_parametrize_id(val: object) -> str | None:
    return val.id if isinstance(val, Gemm) else None
