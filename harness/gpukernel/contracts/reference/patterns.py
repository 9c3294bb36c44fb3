"""Says what wrong elements have in common: where they lie, and how they differ from the right ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukernel.check.guarded import Guarded
from gpukernel.check.message import Picture, Worst
from gpukernel.check.tools import MAP_COLUMNS, MAP_ROWS, Tally
from gpukernel.contracts.reference.expectation import Verdict
from gpukernel.contracts.reference.inputs import Inputs, is_tensor
from gpukernel.core.problem import cdiv
from gpukernel.device import foreign

Pattern = tuple[str, str]  # a cause, in the same words for every case that has it, and its details
_MOST_STUDIED = 2**22  # elements whose values are fetched
_EXPLAINED = 0.8  # the share of the errors' squares that a pattern must account for


def picture_of(verdict: Verdict, operand: Guarded) -> Picture:
    """Only counts leave the card."""
    output, mismatch = verdict
    xp = output.library.xp if is_tensor(mismatch.wrong) else np  # type: ignore[union-attr]
    width = output.shape[-1]
    height = math.prod(output.shape) // width
    wrong, got = mismatch.wrong.reshape(height, width), mismatch.got.reshape(height, width)
    rows, columns = xp.where(wrong)
    cells = rows // cdiv(height, MAP_ROWS) * MAP_COLUMNS + columns // cdiv(width, MAP_COLUMNS)
    seen = got[rows, columns]
    filler = np.frombuffer(bytes([operand.filler]) * operand.element.size, operand.element.numpy)
    before = filler.astype(np.float64 if operand.element.format else np.int64).item()
    tally = Tally(
        wrong=len(rows),
        unchanged=int((xp.isnan(seen) if math.isnan(before) else seen == before).sum())
        * (operand.role == "out"),
        not_finite=int((~xp.isfinite(seen)).sum()),
        cells=xp.bincount(cells, minlength=MAP_ROWS * MAP_COLUMNS).tolist(),
    )
    sizes = abs(mismatch.got - mismatch.expected) if mismatch.excess is None else mismatch.excess
    first = int(sizes.reshape(height, width)[rows, columns].argmax())
    at = tuple(map(int, np.unravel_index(int(rows[first]) * width + int(columns[first]), output.shape)))
    allowed = (
        6 * float(mismatch.deviation[at])
        if mismatch.kind == "elements" and mismatch.excess is not None
        else 0.0
    )
    worst = Worst(at, float(mismatch.got[at]), float(mismatch.expected[at]), allowed)
    share, way = f"{abs(mismatch.figure) * 100:.2g}%", "large" if mismatch.figure > 0 else "small"
    titles = {
        "bias": f"{output.name} is {share} too {way}",
        "scaled input": f"{output.name} is as if {mismatch.culprit} were {share} too {way}",
        "spread": f"the errors of {output.name} are {mismatch.figure:.1f} times what rounding gives",
        "group": f"in part of {output.name}, the errors are {mismatch.figure:.1f} times what rounding gives",
        "truncated": f"{output.name} is rounded toward zero",
    }
    return Picture(output.name, height, width, tally, worst, titles.get(mismatch.kind, ""))


def pattern_of(verdict: Verdict, inputs: Inputs) -> tuple[str | None, str]:
    """The likely cause, if the errors show one, and all that is known of them."""
    output, mismatch = verdict
    if mismatch.kind == "truncated":
        return "the result is truncated", "its last bits are cut off; convert with rounding to nearest"
    if mismatch.kind == "scaled input":
        return (
            "a wrong factor inside the kernel",
            f"{mismatch.culprit}, or what is made of it, is scaled wrongly",
        )
    wrong = foreign.as_numpy(mismatch.wrong).reshape(-1, output.shape[-1])
    if mismatch.kind == "repeated":
        return (
            "an index is repeated",
            f"a tie may go either way, but each index comes once; see {_rows(wrong, output.shape)}",
        )
    if stalled := _stalled(verdict):
        return stalled
    rows = np.flatnonzero(wrong.any(axis=1))
    place = None if mismatch.kind in ("bias", "spread") else _place(wrong, output.shape)
    studied = rows[: max(_MOST_STUDIED // wrong.shape[1], 1)]

    def fetch(values: Any) -> NDArray[np.float64]:
        return foreign.as_numpy(values.reshape(wrong.shape)[studied.tolist()]).astype(np.float64)

    with np.errstate(all="ignore"):
        deviation = np.ones(1) if mismatch.deviation is None else fetch(mismatch.deviation)
        errors = _Errors(
            fetch(mismatch.got), fetch(mismatch.expected), deviation, wrong[studied], place is None
        )
        is_hidden = _is_fully_masked(inputs, output.shape, rows)
        readers = _OF_INTEGERS if mismatch.deviation is None else _OF_REALS
        readers = () if mismatch.kind == "bias" and mismatch.deviation is None else readers
        value = _not_finite(errors, is_hidden) or next(filter(None, (read(errors) for read in readers)), None)
    if mismatch.kind == "bias" and not value:
        value = _wrong_scale(mismatch.figure, "on the whole, ")
    found = [each for each in (value, place) if each]
    return found[0][0] if found else None, "; ".join(detail for _, detail in found)


def _stalled(verdict: Verdict) -> Pattern | None:
    """A total that is rounded at every step stands still once its terms are under half a step."""
    output, mismatch = verdict
    form = output.element.format
    if not form or math.prod(output.shape) > _MOST_STUDIED:
        return None
    arrays = [foreign.as_numpy(each) for each in (mismatch.got, mismatch.expected, mismatch.wrong)]
    for axis in range(len(output.shape)):
        got, expected, wrong = (np.moveaxis(each, axis, 0) for each in arrays)
        with np.errstate(all="ignore"):
            terms, steps, wrong = np.diff(expected, axis=0), np.diff(got, axis=0), wrong[1:]
            shares = np.abs(terms / expected[1:]) / form.unit_roundoff
            is_lost = (steps == 0) & (shares < 1) & (terms * (expected - got)[1:] > 0)
        is_monotonic = any((sign * terms >= 0).all() and (sign * steps >= 0).all() for sign in (1, -1))
        starts_right = (shares > 16).any() and wrong[shares > 16].mean() < 0.05
        if is_monotonic and starts_right and wrong.sum() >= 16 and is_lost[wrong].mean() > 0.4:
            detail = f"along axis {axis}, terms are too small to change a total in {output.element}"
            return "a running total stalls", f"{detail}; hold it in a wider type"
    return None


@dataclass
class _Errors:
    """The rows that have a wrong element."""

    got: NDArray[np.float64]
    expected: NDArray[np.float64]
    deviation: NDArray[np.float64]
    wrong: NDArray[np.bool_]
    is_everywhere: bool

    def fit(self, basis: Any, axis: int | None = None) -> NDArray[np.float64] | None:
        """The multiple of `basis` that the errors are, overall or along an axis, if they are one."""
        counted = np.isfinite(self.got - self.expected) & (
            self.wrong | self.is_everywhere | (axis is not None)
        )
        errors, scaled = (
            np.where(counted, each / self.deviation, 0) for each in (self.got - self.expected, basis)
        )
        weights = (scaled**2).sum(axis, keepdims=True)
        factors = np.nan_to_num((errors * scaled).sum(axis, keepdims=True) / weights)
        left = (np.maximum(np.abs(errors - factors * scaled) - 1, 0) ** 2).sum()
        is_tested = counted.sum() >= 8 * factors.size
        is_close = left <= (1 - _EXPLAINED) ** 2 * (np.maximum(np.abs(errors) - 1, 0) ** 2).sum()
        return (
            factors
            if is_tested and is_close and (factors**2 * weights).sum() > 0.05 * (errors**2).sum()
            else None
        )


def _not_finite(errors: _Errors, is_hidden: bool) -> Pattern | None:
    got = errors.got[errors.wrong]
    if np.isfinite(got).mean() > 0.5:
        return None
    if np.isnan(got).any() and is_hidden:
        return "NaN on a fully masked row", "its maximum is -inf, and -inf minus -inf is NaN; so is 0 / 0"
    if np.isnan(got).any():
        return (
            "NaN where the reference has a number",
            "look for exp without the maximum subtracted, or for 0 / 0",
        )
    return "an overflow", "the result is infinite where the reference is not"


def _zeros(errors: _Errors) -> Pattern | None:
    if errors.got[errors.wrong].any() or errors.wrong.sum() < 4:
        return None
    return "the result is zero", "every wrong element is zero: look for a divisor that overflows, or a mask"


def _moved(errors: _Errors) -> Pattern | None:
    got, expected = errors.got, errors.expected
    moves: list[tuple[str, str, Any]] = [
        ("transposed", "rows and columns are swapped", expected.T.reshape(got.shape)),
        ("shifted", "each element is its left neighbour's", np.roll(expected, 1, 1)),
        ("shifted", "each element is its right neighbour's", np.roll(expected, -1, 1)),
    ]
    for name, detail, other in moves if errors.wrong.sum() >= 16 else ():
        is_other = np.isclose(got, other, 0.02, 0.02 * np.nanmedian(np.abs(expected)))[errors.wrong]
        is_same = np.isclose(got, expected, 0.1) | (other == expected)
        if is_other.mean() > 0.9 and is_same[errors.wrong].mean() < 0.5:
            return f"the result is {name}", detail
    return None


def _scale(errors: _Errors) -> Pattern | None:
    factor = errors.fit(errors.expected)
    # Anything small is nearly 0 times the right result.
    return None if factor is None or abs(1 + factor.item()) < 0.01 else _wrong_scale(factor.item())


def _wrong_scale(change: float, where: str = "") -> Pattern:
    return "a wrong scale", f"{where}the result is {_factor(change)} times what it should be"


def _offset(errors: _Errors) -> Pattern | None:
    if (offset := errors.fit(np.ones(errors.got.shape))) is None:
        return None
    return (
        "a wrong offset",
        f"the result is {abs(offset.item()):.3g} too {'high' if offset.item() > 0 else 'low'}",
    )


def _by_row(errors: _Errors) -> Pattern | None:
    if errors.is_everywhere and len(errors.got) == 1:
        return None
    advice = "look at what a row shares, such as its sum, its maximum or its epsilon"
    if (factors := errors.fit(errors.expected, 1)) is not None:
        if np.abs(1 + factors).max() < 0.01:
            return None
        if np.ptp(factors) < 0.1 * np.abs(factors).min():
            return _wrong_scale(float(factors.mean()))
        span = f"from {_factor(factors.min())} to {_factor(factors.max())}"
        return "each row has a wrong scale of its own", f"they run {span}; {advice}"
    if (offsets := errors.fit(np.ones(errors.got.shape), 1)) is not None:
        span = f"from {offsets.min():.3g} to {offsets.max():.3g}"
        return "each row has a wrong offset of its own", f"they run {span}; {advice}"
    return None


def _by_column(errors: _Errors) -> Pattern | None:
    for name, basis in (("scale", errors.expected), ("offset", np.ones(errors.got.shape))):
        factors = errors.fit(basis, 0) if errors.is_everywhere else None
        if factors is not None and factors.std() > abs(factors.mean()):
            return (
                f"each column has a wrong {name} of its own",
                "look at what a column shares, such as a weight or a bias",
            )
    return None


def _off_by_one(errors: _Errors) -> Pattern | None:
    expected = errors.expected[errors.wrong]
    steps = errors.got[errors.wrong] - expected
    if len(steps) < 4 or (np.abs(steps) != 1).any():
        return None
    ways = {"too high": steps > 0, "too low": steps < 0, "nearer to zero": steps * expected < 0}
    way = next((name for name, holds in ways.items() if holds.all()), "off")
    which = "negative " if (expected < 0).all() else "positive " if (expected > 0).all() else ""
    return "off by one", f"{which}values are one {way}: look at the rounding, or at where counting starts"


_OF_REALS: tuple[Callable[[_Errors], Pattern | None], ...] = (
    _zeros,
    _moved,
    _scale,
    _offset,
    _by_row,
    _by_column,
)
_OF_INTEGERS = (_off_by_one, _zeros, _moved)


def _place(wrong: NDArray[np.bool_], shape: tuple[int, ...]) -> Pattern | None:
    rows, columns = np.flatnonzero(wrong.any(axis=1)), np.flatnonzero(wrong.any(axis=0))
    height, width = wrong.shape
    if wrong.sum() == 1:
        return ("one element is wrong", "all others are right") if wrong.size > 1 else None
    lines = [("columns" if height > 1 else "elements", columns, width)]
    if len(shape) > 1:
        lines.append(("rows", np.unique(rows % shape[-2]), shape[-2]))
    for name, found, size in lines:
        span = found[-1] - found[0] + 1
        if span <= size / 2 and len(found) > span / 2 and found[-1] >= size - 1 - span // 8:
            return f"the last {name} are wrong", _tail(name, int(found[0]), size)
    if len(rows) == 1 < height:
        return "one row is wrong", f"it is {_rows(wrong, shape)}"
    for name, found, size in lines:
        if len(found) == 1 < size and wrong.sum() > 1:
            return f"one {name[:-1]} is wrong", f"it is {name[:-1]} {found[0]} of {size}"
        if found[-1] - found[0] < size / 4 < wrong.sum():
            return f"a run of {name} is wrong", f"only {name} {found[0]} to {found[-1]} of {size} have errors"
    if len(rows) <= height / 4 and wrong[rows].mean() > 0.5:
        return "whole rows are wrong", f"they are {_rows(wrong, shape)}"
    return None


def _tail(name: str, first: int, size: int) -> str:
    count = (
        f"the last {size - first} of {size} {name} have"
        if size - first > 1
        else f"the last of {size} {name} has"
    )
    tile = next(
        (each for each in (1024, 512, 256, 128, 64, 32, 16, 8, 4) if 0 < size % each == size - first), 0
    )
    return f"only {count} errors" + f", which is the tail after whole tiles of {tile}" * bool(
        tile and size - first > 1
    )


def _rows(wrong: NDArray[np.bool_], shape: tuple[int, ...]) -> str:
    rows = np.flatnonzero(wrong.any(axis=1))
    places = (np.unravel_index(each, shape[:-1] or (1,)) for each in rows[:4])
    names = [str(each[0]) if len(each) == 1 else str(list(map(int, each))) for each in places]
    return f"row{'s' * (len(rows) > 1)} {', '.join(names)}" + f" and {len(rows) - 4} more" * (len(rows) > 4)


def _factor(change: float) -> str:
    """With three digits of its difference from 1."""
    return f"{1 + change:.{min(max(2 - math.floor(math.log10(abs(change) or 1)), 3), 9)}g}"


def _is_fully_masked(inputs: Inputs, shape: tuple[int, ...], rows: NDArray[np.intp]) -> bool:
    """Whether some mask among the inputs hides the whole of each of these rows."""
    return any(
        np.broadcast_to(blank, shape[:-1]).reshape(-1)[rows].all() for blank in _blank_rows(inputs, shape)
    )


def _blank_rows(inputs: Inputs, shape: tuple[int, ...]) -> Iterator[Any]:
    for each in inputs.arrays.values():
        leading = each.shape[:-1]
        fits = len(leading) < len(shape) and all(
            a in (1, b) for a, b in zip(leading[::-1], shape[-2::-1], strict=False)
        )
        if fits and each.element.format:
            yield (each.host.astype(np.float32) <= -9e3).all(axis=-1)
        elif fits and each.element.kind != "complex":
            yield from ((each.host == flag).all(axis=-1) for flag in (0, 1))
