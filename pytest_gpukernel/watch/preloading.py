"""Keeps the libraries that rounds import in the watcher, from which the next round inherits them."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping

import pytest

from pytest_gpukernel.isolation import process

_UNFIT = "GPUKERNEL_WATCH_UNFIT"  # the packages that start a GPU as they are imported


class Libraries:
    def __init__(self) -> None:
        self._versions: dict[str, object] = {}
        self._note_versions()

    def load(self, names: Iterable[str], variables: Mapping[str, str]) -> bool:
        """False if one started the GPU, which no fork could then use. The next watcher leaves it out."""
        unfit = os.environ.get(_UNFIT, "").split()
        with setting(variables), warnings.catch_warnings(), contextlib.redirect_stdout(None):
            warnings.simplefilter("ignore")
            for name in names:
                package = name.partition(".")[0]
                if name not in sys.modules and package not in unfit:
                    with contextlib.suppress(Exception):  # the round that needs it will say why
                        importlib.import_module(name)
                    if process.gpu_has_started():
                        os.environ[_UNFIT] = " ".join([*unfit, package])
                        return False
        self._note_versions()
        return True

    def are_current(self) -> bool:
        """False after an upgrade, or the rebuild of an installed extension."""
        return all(_version(file) == version for file, version in self._versions.items())

    def _note_versions(self) -> None:
        for module in sys.modules.copy().values():
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and file not in self._versions:
                self._versions[file] = _version(file)


@contextlib.contextmanager
def setting(variables: Mapping[str, str]) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        for name, text in variables.items():
            patch.setenv(name, text)
        yield


def _version(file: str) -> object:
    with contextlib.suppress(OSError):
        status = os.stat(file)  # noqa: PTH116 (there are thousands)
        return status.st_mtime_ns, status.st_size
    return None
