"""Gives each setting a flag and an ini key. The flag beats the variable, which beats the key."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from gpukernel.core import settings
from gpukernel.core.settings import OPTIONS, Option, Settings
from pytest_gpukernel import roles

_SETTINGS = pytest.StashKey[Settings]()
_ORIGINS = pytest.StashKey[dict[str, str]]()


def add_to(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpukernel", "GPU kernel tests")
    # Typed TOML values are refused by a key of type string, and only pytest 9.2 has unions.
    kinds: Any = str | bool | int | float if pytest.version_tuple[:2] >= (9, 2) else "string"
    for option in OPTIONS:
        form: dict[str, Any] = {"action": "store_const", "const": "on"}
        if option.metavar:
            form = {"metavar": option.metavar, "nargs": "?" if option.bare else None, "const": option.bare}
        group.addoption(option.flag, dest=option.key, help=option.help.replace("%", "%%"), **form)
        parser.addini(option.key, option.help, type=kinds, default=None)


def of(config: pytest.Config) -> Settings:
    """The run's settings, resolved once. A bad value is a usage error that names where it came from."""
    if _SETTINGS not in config.stash:
        _store(config, config.option)
    return config.stash[_SETTINGS]


def early(config: pytest.Config, attribute: str) -> Any:
    """One setting, before any conftest.py is loaded."""
    return _resolve(config, vars(Settings)[attribute], config.known_args_namespace)[0]


@contextlib.contextmanager
def applied_early(config: pytest.Config) -> Iterator[None]:
    """`of` and `applied` while the first conftest.py files load, which may yet change a setting."""
    _store(config, config.known_args_namespace)
    try:
        with applied(config):
            yield
    finally:
        del config.stash[_SETTINGS]


def origin(config: pytest.Config, attribute: str) -> str:
    """The flag, variable or ini key that gave a setting; empty for the default."""
    of(config)
    return config.stash[_ORIGINS][attribute]


@contextlib.contextmanager
def applied(config: pytest.Config) -> Iterator[None]:
    """Tell the harness what it cannot read from its variables, which a test may still change."""
    changes = {}
    for option in OPTIONS:
        value, source = getattr(of(config), option.attribute), origin(config, option.attribute)
        is_relative = isinstance(value, Path) and os.environ.get(source) != str(value)
        if source and (source not in os.environ or is_relative):
            changes[option.attribute] = value
    with settings.override(**changes), pytest.MonkeyPatch.context() as environment:
        # The processes that a test starts should find the same kernels.
        for option in OPTIONS:
            if option.attribute in changes and option.attribute in ("chosen_cache_dir", "archive"):
                environment.setenv(option.variable, str(changes[option.attribute]))
        yield


def variables_for_workers(config: pytest.Config) -> dict[str, str]:
    """The variables that a worker on another machine must heed too. Paths mean nothing there."""
    return {
        option.variable: os.environ[option.variable]
        for option in OPTIONS
        if origin(config, option.attribute) == option.variable
        and option.variable in os.environ
        and not (option.metavar or "").startswith(("FILE", "DIR", "PATH"))
    }


def _store(config: pytest.Config, flags: object) -> None:
    found = {option.attribute: _resolve(config, option, flags) for option in OPTIONS}
    config.stash[_SETTINGS] = Settings(**{name: value for name, (value, _) in found.items()})
    config.stash[_ORIGINS] = {name: origin for name, (_, origin) in found.items()}


def _resolve(config: pytest.Config, option: Option[Any], flags: object) -> tuple[Any, str]:
    here = config.invocation_params.dir
    sent = roles.from_controller(config).get("variables", {})
    try:
        for source, given, folder in (
            (option.flag, getattr(flags, option.key, None), here),
            (option.variable, os.environ.get(option.variable, sent.get(option.variable)), here),
            (option.key, config.getini(option.key), config.inipath.parent if config.inipath else here),
        ):
            if given is not None and (text := str(given).strip()):
                return option.read(text, source, folder), source
    except TypeError as error:
        raise pytest.UsageError(f"{error}; put the value in quotes") from None
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None
    return option.default, ""
