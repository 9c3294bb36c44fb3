"""Lets a slow call into a library run beside other work."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")


def in_background(function: Callable[[], _T]) -> Callable[[], _T]:
    """Start `function`, and return what waits for its result or raises its error."""
    results: list[_T] = []
    errors: list[Exception] = []

    def work() -> None:
        try:
            results.append(function())
        except Exception as error:
            errors.append(error)

    def wait() -> _T:
        if not results:
            thread.join()
            if errors:
                raise errors[0]
        return results[0]

    thread = threading.Thread(target=work)
    thread.start()
    return wait
