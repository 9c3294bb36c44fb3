"""The form in which rules are stated: which values some fields may take, given the fields before them."""

from __future__ import annotations

import difflib
import functools
import math
import operator
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from gpukernel.configs.record import Values

Option = tuple[Any, ...]
T = TypeVar("T")

# Dearer than halving one side of the tile, cheaper than halving two.
_PIPELINE_COST = 2.5
_LIKELY_TYPO_DISCOUNT = 0.01


class Fault(NamedTuple):
    """A broken rule: the fields at fault, the rule, values that would work, and all three in words."""

    given: Values
    reason: str
    remedy: Values
    message: str


def fault(given: Values, reason: str, remedy: Values) -> Fault:
    return Fault(given, reason, remedy, f"{_spell(given)}: {reason}; use {_spell(remedy)}")


def _spell(values: Values) -> str:
    return ", ".join([f"{name}={brief(value)}" for name, value in values.items()])


def brief(value: object) -> str:
    """A value as it appears in a message, however long it is."""
    if type(value) is int:
        return str(value) if value.bit_length() <= 128 else f"<a number of {value.bit_length()} bits>"
    return repr(value) if type(value) is str and len(value) <= 40 else reprlib.repr(value)


def size_distance(given: int, other: int) -> float:
    """One for changing a number at all, and one more for each factor of two."""
    return 0.0 if given == other else 1 + abs(math.log2(max(other, 1) / max(given, 1)))


class Choice:
    """The values that some fields may take together, simplest first.

    Correction tries only the nearest, unless the choice `shapes_tile`: a farther one may then spare the tile.
    """

    def __init__(
        self, fields: tuple[str, ...], options: Iterable[Any], reason: str, *, shapes_tile: bool = False
    ) -> None:
        self.fields = fields
        self.reason = reason
        self.shapes_tile = shapes_tile
        self.read: Callable[[Values], Option] = operator.itemgetter(*fields)
        # The same test as `read(values) in allowed`, without a call into Python.
        options = tuple(options)
        self.get, self.plain = operator.itemgetter(*fields), frozenset(options)
        if len(fields) == 1:
            (name,) = fields
            self.read = lambda values: (values[name],)
            options = zip(options)
        self.options: tuple[Option, ...] = tuple(options)
        self.allowed = frozenset(self.options)

    def __call__(self, values: Values) -> Choice:
        """A choice that depends on no other field is its own rule."""
        return self

    def named(self, option: Option) -> Values:
        return dict(zip(self.fields, option, strict=True))


Rule = Callable[[Values], Choice]


class Pick(Protocol):
    """Chooses one of some options, of which the first is the simplest."""

    def __call__(self, options: Sequence[T], /) -> T: ...


def listed(options: Iterable[Any]) -> str:
    return ", ".join("x".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in options)


@functools.lru_cache(maxsize=8192)
def ranked(choice: Choice, given: Option) -> tuple[tuple[float, Option], ...]:
    """Each option with its distance from `given`, nearest first."""
    if isinstance(given[0], str):
        distances = _name_distances(choice, given)
    else:
        distances = [sum(map(size_distance, given, option)) for option in choice.options]
    return tuple(sorted(zip(distances, choice.options, strict=True), key=operator.itemgetter(0)))


def _name_distances(choice: Choice, given: Option) -> list[float]:
    names = [name for (name,) in choice.options]
    cost = _PIPELINE_COST if choice.fields == ("pipeline",) else 1.0
    if given in choice.allowed:
        return [cost * (name != given[0]) for name in names]
    meant = difflib.get_close_matches(given[0][:40].lower(), names, n=1)
    return [cost - _LIKELY_TYPO_DISCOUNT * (name in meant) for name in names]


def assignments(
    rules: Sequence[Rule], values: Values, tried: Callable[[Choice], Iterable[Option]]
) -> Iterator[None]:
    """Set `values` to each combination of the `tried` options in turn, and pause at each."""
    if not rules:
        yield
        return
    choice = rules[0](values)
    for option in tried(choice):
        values.update(zip(choice.fields, option, strict=True))
        yield from assignments(rules[1:], values, tried)
