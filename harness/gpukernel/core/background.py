"""Lets a slow call into a library run beside other work."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")


def in_background(function: Callable[[], _T]) -> Callable[[], _T]:
    """Start `function`, and return what waits for its result or raises its error."""
    pool = ThreadPoolExecutor(1)  # its own, since a shared one would not survive a fork
    future = pool.submit(function)
    pool.shutdown(wait=False)
    return future.result
