"""`Problem`: what a kernel is asked to compute, and `Limits`: the problems that a kernel takes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple


def cdiv(a: int, b: int) -> int:
    """Divide and round up: the number of tiles of size `b` that cover `a`."""
    return -(-a // b)


def checked_integer(name: str, value: Any, least: int, why: str = "") -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}{why}, not {value}")
    return operator.index(value)


class Problem:
    """Subclasses are frozen dataclasses, whose repr is the code that makes them."""

    __contract__: ClassVar[Any]  # a `Contract` class, or "module:class" to import it on first use
    _within: Limits | None = None  # a failure shrinks only if this is known

    @property
    def id(self) -> str:
        """A short label for test ids and tables."""
        return repr(self)

    @property
    def flops(self) -> int:
        return 0

    @property
    def bytes_moved(self) -> int:
        return 0


class Axis(NamedTuple):
    """One size of a problem, by the name of its field."""

    name: str
    step: int = 1  # the kernel takes only multiples of it
    least: int = 1
    tile: int = 16

    def fit(self, size: int) -> int:
        """The nearest size that the kernel takes, upwards."""
        size = max(size, self.least, 1)
        return size + -size % self.step


@dataclass(frozen=True)
class Limits:
    axes: tuple[Axis, ...]  # in the order in which they shrink
    # Changes that switch a feature off, each with the advice to give if the problem then passes.
    features: ClassVar[Iterable[tuple[dict[str, Any], str]]] = ()

    def variant(self, problem: Any, **changes: Any) -> Any:
        """Raises `ValueError` if there is no such problem."""
        return replace(problem, **changes)

    def advice(self, problem: Any, passes: Callable[..., bool]) -> Iterable[str]:
        """How to leave the problem out of the cases, where no feature is to blame."""
        return ()
