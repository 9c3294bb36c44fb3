"""Runs a reference that does not fit in the card's memory on slices of its batch, and of its heads."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

_MOST_SLICES = 16  # along one axis
Function = Callable[..., Any]


class Slicer:
    """Remembers how many of the leading axes had to be sliced."""

    def __init__(self) -> None:
        self._axes = 0

    def call(self, function: Function, tensors: Sequence[Any]) -> Any:
        __tracebackhide__ = True
        while True:
            try:
                return _sliced(function, range(self._axes))(*tensors)
            except torch.cuda.OutOfMemoryError as error:
                reason = str(error).partition(". GPU")[0]
            # Out here, the error no longer holds the reference's tensors.
            if self._axes == 2 or not _is_separable(function, tensors, self._axes):
                raise MemoryError(
                    "the reference does not fit in the card's memory in float64, and gives other results "
                    f"on slices of its batch; check a smaller case, or let it work in chunks ({reason})"
                )
            self._axes += 1


def _sliced(function: Function, axes: Sequence[int]) -> Function:
    for axis in reversed(axes):
        function = functools.partial(_along, function, axis)
    return function


def _along(function: Function, axis: int, *tensors: Any) -> Any:
    size = _size(tensors, axis)
    step = -(-size // _MOST_SLICES)
    parts = [function(*_cut(tensors, axis, start, step)) for start in range(0, size, step)]
    if isinstance(parts[0], tuple | list):
        return tuple(torch.cat(each, axis) for each in zip(*parts, strict=True))
    return torch.cat(parts, axis)


def _size(tensors: Sequence[Any], axis: int) -> int:
    return int(max(tensors, key=lambda each: each.ndim).shape[axis])


def _cut(tensors: Sequence[Any], axis: int, start: int, length: int) -> list[Any]:
    """Weights have fewer axes than activations, or another size along this one, and stay whole."""
    size, rank = _size(tensors, axis), max(each.ndim for each in tensors)
    return [
        each.narrow(axis, start, min(length, size - start))
        if each.ndim == rank and each.shape[axis] == size
        else each
        for each in tensors
    ]


def _is_separable(function: Function, tensors: Sequence[Any], axis: int) -> bool:
    """Whether two slices along `axis` give the same together as apart."""

    def agree(axes: range) -> bool:
        corner = list(tensors)
        for each in axes:
            corner = _cut(corner, each, 0, 2)
        both = [function(*corner), _sliced(function, axes)(*corner)]
        whole, joined = (each if isinstance(each, tuple | list) else [each] for each in both)
        return all(
            one.shape == other.shape and torch.allclose(one.double(), other.double(), 1e-5, 1e-8, True)
            for one, other in zip(whole, joined, strict=True)
        )

    for axes in (range(axis + 1), range(2)):  # the second is the smaller, where the first does not fit
        try:
            return agree(axes)
        except torch.cuda.OutOfMemoryError:
            continue
        except (IndexError, RuntimeError, TypeError, ValueError):
            break
    return False
