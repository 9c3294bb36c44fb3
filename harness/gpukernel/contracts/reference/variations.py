"""Values that the user did not give, on which kernels often break. Shapes, types and signs are kept."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukernel.contracts.reference.inputs import Input, Inputs

Numbers = NDArray[np.float64]
_LARGE, _HUGE = 64.0, 2.0**17
_MASKED = -9e3  # an additive mask hides with this or less
_FEWEST = 32  # elements; unless it is asked for, a smaller array is taken for a set of parameters
_MOST_IN_TURN = 4


class Variation(NamedTuple):
    label: str
    inputs: Inputs
    scale: float = 1.0  # by which the results may shrink


def variations(inputs: Inputs, random: np.random.Generator, *, is_thorough: bool) -> Iterator[Variation]:
    """Changes of value go to the first array of activations or, if `is_thorough`, to each in turn."""
    values = {
        name: each
        for name, each in inputs.activations.items()
        if _mask_values(each) is None and (is_thorough or each.size >= _FEWEST) and _spread(each.host) > 0
    }
    if scaled := {name: _scaled(each, _LARGE) for name, each in values.items()}:
        label = f"with {' and '.join(scaled)} scaled by {_LARGE:g}"
        yield Variation(label, inputs.with_({name: each for name, (each, _) in scaled.items()}))
    for name, each in list(values.items())[: _MOST_IN_TURN if is_thorough else 1]:
        for label, changed, scale in _of_values(name, each, random):
            yield Variation(label, inputs.with_({name: changed}), scale)
    for name, each in inputs.arrays.items():
        for value in _mask_values(each) or ():
            row, place = _row(each, random)
            blanked = each.host.copy()
            blanked[row] = value
            yield Variation(f"with {place} {name} all {value}", inputs.with_({name: each.holding(blanked)}))


def own_strides(inputs: Inputs) -> Iterator[Variation]:
    """A host array is otherwise made contiguous on its way to the device."""
    strided = {name: each for name, each in inputs.arrays.items() if each.own_strides != each.strides}
    if strided:
        told = " and ".join(
            f"{name} at its own strides {tuple(stride // each.element.size for stride in each.own_strides)}"
            for name, each in strided.items()
        )
        changed = {name: replace(each, strides=each.own_strides) for name, each in strided.items()}
        yield Variation(f"with {told}", inputs.with_(changed))


def _of_values(name: str, given: Input, random: np.random.Generator) -> Iterator[tuple[str, Input, float]]:
    form, values = given.element.format, given.host.astype(np.float64)
    assert form is not None
    for wanted in (_HUGE, max(1 / _HUGE, 2**6 * form.smallest_normal)):
        changed, factor = _scaled(given, wanted)
        if not 1 <= factor <= _LARGE:
            yield f"with {name} scaled by {factor:g}", changed, min(factor, 1.0)
    spread = _spread(values)
    signs = [sign for sign in (1, -1) if (sign * values > 0).any()]
    # As far from zero as leaves the differences between elements a few bits.
    mean = min(spread * min(2**12, 1 / (8 * form.unit_roundoff)), form.largest / 4)
    for sign in signs if mean > 4 * spread else ():
        yield f"with {sign * mean:.4g} added to {name}", given.holding(values + sign * mean), 1.0
    row, place = _row(given, random)
    changes: list[tuple[str, Any, Any]] = [
        (f"with {place} {name} all zero", row, 0.0),
        (f"with {place} {name} all equal", row, values[row].flat[0]),
    ]
    if len(signs) == 1 and values.all():  # such as a divisor
        del changes[0]
    at = tuple(int(random.integers(size)) for size in given.shape)
    outlier = signs[0] * min(1000 * spread, form.largest / 4)
    changes.append((f"with an outlier of {outlier:.4g} at {list(at)} of {name}", at, outlier))
    for label, where, value in changes:
        copy = values.copy()
        copy[where] = value
        yield label, given.holding(copy), 1.0
    levels = np.quantile(values[np.isfinite(values)], [0.1, 0.5, 0.9], method="nearest")
    tied = np.where(np.isfinite(values), levels[np.searchsorted(levels[:2], values)], values)
    yield f"with only three different values in {name}", given.holding(tied), 1.0


def _scaled(given: Input, factor: float) -> tuple[Input, float]:
    """By less, if a sum of two such values would overflow."""
    assert given.element.format is not None
    values = given.host.astype(np.float64)
    top = np.abs(values[np.isfinite(values)]).max()
    factor = min(factor, max(float(f"{0.45 * given.element.format.largest / top:.2g}"), 1.0))
    return given.holding(values * factor), factor


def _spread(values: NDArray[Any]) -> float:
    sample = values.ravel()[:: values.size // 2**16 + 1].astype(np.float64)
    finite = np.abs(sample[np.isfinite(sample)])
    return float(np.sqrt(np.mean(finite**2))) if finite.size else 0.0


def _row(given: Input, random: np.random.Generator) -> tuple[tuple[int, ...], str]:
    row = tuple(int(random.integers(size)) for size in given.shape[:-1])
    return row, f"row {list(row)} of" if row else "the whole of"


def _mask_values(given: Input) -> list[Any] | None:
    """What a row of a mask might be to hide everything; None if this is no mask. Indices are left alone."""
    if given.size < 2 or given.element.kind == "complex":
        return None
    if given.element.kind == "bool":
        return [False, True]
    values = given.host
    low, high = values.min(), values.max()
    if not ((values == low) | (values == high)).all():
        return None
    if given.element.format and low <= _MASKED and high == 0:
        return [low]
    return [0, 1] if (low, high) == (0, 1) and (given.element.bits == 8 or len(given.shape) > 1) else None
