"""Judges integers and flags. Any answer that the reference can give, within rounding, is right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukernel.contracts.reference.evaluation import Result
from gpukernel.contracts.reference.real import STANDARD_ERRORS, Mismatch
from gpukernel.contracts.reference.rounding import Rounding, Sums
from gpukernel.core.dtypes import DType
from gpukernel.device import foreign

Integers = NDArray[np.int64]
_FEWEST_LEANING = 32


@dataclass
class Ranking:
    """The keys of which an output holds the places of the largest or smallest, along one axis."""

    keys: NDArray[np.float64]
    axis: int
    places: Integers  # as the reference gives them, with as many axes as the keys
    is_ordered: bool
    source: int | None  # among the arrays that the reference ranks; None for an input, which is exact
    reach: Any = 0.0  # how far rounding moves each key

    @classmethod
    def find(cls, places: Integers, keys: NDArray[Any], source: int | None) -> Ranking | None:
        if not places.size or places.min() < 0 or keys.dtype.kind == "c":
            return None
        for shape in dict.fromkeys([keys.shape, (keys.size,)]):
            for axis in reversed(range(len(shape))):
                others = [size for each, size in enumerate(shape) if each != axis]
                count, rest = divmod(places.size, int(np.prod(others)) or 1)
                fitted = (*shape[:axis], count, *shape[axis + 1 :])
                if rest or _squeezed(fitted) != _squeezed(places.shape):
                    continue
                if count <= shape[axis] > places.max():
                    numbers = keys.reshape(shape).astype(np.float64)
                    if found := cls._along(numbers, axis, places.reshape(fitted), source):
                        return found
        return None

    @classmethod
    def _along(
        cls, keys: NDArray[np.float64], axis: int, places: Integers, source: int | None
    ) -> Ranking | None:
        chosen, count = np.take_along_axis(keys, places, axis), places.shape[axis]
        in_order, every = np.sort(chosen, axis), np.sort(keys, axis)
        ends = (np.arange(count), np.arange(-count, 0))
        if _repeats(places, axis).any() or not any(_same(in_order, every.take(end, axis)) for end in ends):
            return None
        is_ordered = _same(chosen, in_order) or _same(chosen, np.flip(in_order, axis))
        return cls(keys, axis, places, is_ordered, source)

    def gather(self, values: Any, places: Integers) -> NDArray[Any]:
        inside = places.reshape(self.places.shape).clip(0, self.keys.shape[self.axis] - 1)
        return np.take_along_axis(np.broadcast_to(values, self.keys.shape), inside, self.axis)

    def wrong(self, got: Integers) -> NDArray[np.bool_]:
        got = got.reshape(self.places.shape)
        theirs, ours = self.gather(self.keys, got), self.gather(self.keys, self.places)
        reach = self.gather(self.reach, got) + self.gather(self.reach, self.places)
        if not self.is_ordered:
            ranks = np.argsort(np.argsort(theirs, self.axis), self.axis)
            ours = np.take_along_axis(np.sort(ours, self.axis), ranks, self.axis)
            reach = reach.max(self.axis, keepdims=True)
        is_tied = (theirs == ours) | (np.abs(theirs - ours) <= reach) | (np.isnan(theirs) & np.isnan(ours))
        return np.asarray(~is_tied | (got < 0) | (got >= self.keys.shape[self.axis]))


class DiscreteOutput:
    """It lives on the host. Each noisy run that it is shown can only widen what it accepts."""

    def __init__(self, name: str, element: DType, result: Result, rounding: Rounding) -> None:
        self.name, self.element = name, element
        self.values = _integers(result.values)
        self.shape = self.values.shape
        self.judged = None if result.judged is None else foreign.as_numpy(result.judged)
        self.ranking: Ranking | None = None
        self._low = self._high = self.values
        self._loose_bits: Any = 0
        self._on_edge: Any = False
        self._slopes: list[float] = []
        self._allowed_bias = rounding.bias(Sums(), has_constant=True)
        self._is_distinct = self.values.size > 1 and not _repeats(self.values, -1).any()

    def link(self, inputs: Sequence[NDArray[Any]], ranked: Sequence[NDArray[Any]]) -> None:
        """Find out whether these are indices. Ties among their keys may then go any way."""
        candidates: list[tuple[NDArray[Any], int | None]] = [(each, None) for each in inputs]
        for source, keys in reversed(list(enumerate(ranked))):
            is_input = any(keys.shape == each.shape and _same(np.abs(keys), np.abs(each)) for each in inputs)
            candidates.insert(len(candidates) - len(inputs), (keys, None if is_input else source))
        if self.judged is None and self.element.kind != "bool":
            found = (Ranking.find(self.values, keys, source) for keys, source in candidates)
            self.ranking = next(filter(None, found), None)

    def observe(self, values: Any, ranked: Sequence[Any], gain: float) -> None:
        """Take in the result of one noisy run, and the arrays that it ranked."""
        if ranking := self.ranking:
            if ranking.source is not None and ranking.source < len(ranked):
                keys = foreign.as_numpy(ranked[ranking.source])
                if keys.size == ranking.keys.size:
                    ranking.reach = np.fmax(
                        ranking.reach, np.abs(keys.reshape(ranking.keys.shape) - ranking.keys)
                    )
            return
        numbers = _integers(values)
        self._low, self._high = np.minimum(self._low, numbers), np.maximum(self._high, numbers)
        self._loose_bits = self._loose_bits | (numbers ^ self.values)
        self._is_distinct = self._is_distinct and not _repeats(numbers, -1).any()
        if abs(gain) < 1:
            self._on_edge = self._on_edge | (numbers != self.values)
        else:
            self._slopes.append(self._slope(numbers) / gain)

    def judge(self, result: Any, rtol: float, atol: float, *, gross: bool) -> Mismatch | None:
        host = foreign.as_numpy(result).reshape(self.shape)
        got = _integers(host)
        wrong = (got != self.values) | (host != got.astype(host.dtype))
        if self.ranking:
            repeats = _repeats(got.reshape(self.ranking.places.shape), self.ranking.axis).reshape(self.shape)
            wrong = self.ranking.wrong(got).reshape(self.shape)
        else:
            repeats = _repeats(got, -1) & self._is_distinct & wrong.any()
            # Bit by bit, as several codes may share an integer.
            wrong &= (got < self._low) | (got > self._high) | ((got ^ self.values) & ~self._loose_bits != 0)
        if rtol or atol:
            wrong &= np.abs(got - self.values) > atol + rtol * np.abs(self.values)
            repeats[...] = False
        if self.judged is not None:
            wrong, repeats = wrong & self.judged, repeats & self.judged
        if wrong.any():
            return Mismatch("elements", wrong, got, self.values)
        if repeats.any():
            return Mismatch("repeated", repeats, got, self.values)
        is_tight = self._allowed_bias < 1e-4  # then the limits of each element have said all
        return None if self.ranking or rtol or atol or gross or is_tight else self._bias(got)

    def _bias(self, got: Integers) -> Mismatch | None:
        """Each quantized value may be a step off, but not all of them the same way."""
        slope, scatter = self._slope(got), np.sqrt(np.mean(np.square(self._slopes or 0.0)))
        leaning = (got - self.values) * np.sign(self.values) * slope > 0
        if abs(slope) <= self._allowed_bias + STANDARD_ERRORS * scatter or leaning.sum() < _FEWEST_LEANING:
            return None
        return Mismatch("bias", leaning, got, self.values, figure=slope)

    def _slope(self, numbers: Integers) -> float:
        """Of the errors against the values, without those that lie exactly on an edge."""
        is_left_out = self._on_edge if self.judged is None else self._on_edge | ~self.judged
        values = np.where(is_left_out, 0.0, self.values)
        return float(((numbers - self.values) * values).sum() / max((values**2).sum(), 1))


def _integers(values: Any) -> Integers:
    host = foreign.as_numpy(values)
    return (np.rint(host.astype(np.float64)) if "float" in host.dtype.name else host).astype(np.int64)


def _repeats(values: Integers, axis: int) -> NDArray[np.bool_]:
    """Where a value has come before along the axis."""
    order = np.argsort(values, axis, kind="stable")
    in_order = np.take_along_axis(values, order, axis)
    is_again = (
        np.diff(in_order, axis=axis, prepend=in_order.take([0], axis) - 1) == 0 if values.size else False
    )
    found = np.zeros(values.shape, bool)
    np.put_along_axis(found, order, is_again, axis)
    return found


def _same(one: NDArray[Any], other: NDArray[Any]) -> bool:
    return np.array_equal(one.astype(np.float64), other.astype(np.float64), equal_nan=True)


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]
