"""Acts on a framework once the user's code has imported it, and never imports it first."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


@contextlib.contextmanager
def once_imported(name: str, context: Callable[[], contextlib.AbstractContextManager[Any]]) -> Iterator[None]:
    """Be inside `context()` from the moment that module `name` is there until the block ends."""
    __tracebackhide__ = True
    with contextlib.ExitStack() as stack:
        if name in sys.modules:
            stack.enter_context(context())
        else:
            watcher: Any = _Watcher(name, lambda: stack.enter_context(context()))
            sys.meta_path.insert(0, watcher)
            stack.callback(sys.meta_path.remove, watcher)
        yield


class _Watcher:
    def __init__(self, name: str, imported: Callable[[], object]) -> None:
        self._name, self._imported = name, imported
        self._is_asking = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        loader: Any = spec and spec.loader
        if loader:
            execute = loader.exec_module

            def execute_then_tell(module: ModuleType) -> None:
                execute(module)
                if self in sys.meta_path:
                    self._imported()

            loader.exec_module = execute_then_tell
        return spec
