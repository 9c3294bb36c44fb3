"""Judges a result on the host, for a contract whose reference is there."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpukernel.check.guarded import Guarded
from gpukernel.check.message import Picture, Worst
from gpukernel.check.tools import MAP_COLUMNS, MAP_ROWS, Tally
from gpukernel.core.dtypes import DType
from gpukernel.core.problem import cdiv


def compare(
    operand: Guarded, result: ArrayLike, expected: NDArray[Any], allowed: ArrayLike = 0.0, judged: Any = True
) -> Picture | None:
    """None if each judged element is within `allowed` of its value, before rounding to the operand's type."""
    got = np.ascontiguousarray(result).reshape(expected.shape)
    element, margin = operand.element, np.broadcast_to(np.asarray(allowed, np.float64), got.shape)
    with np.errstate(all="ignore"):
        numbers, values = got.astype(np.float64), expected.astype(np.float64, copy=False)
        wrong = judged & ~(_is_close(element, numbers, values, margin) if element.format else got == expected)
        if not wrong.any():
            return None
        excess = np.nan_to_num(np.abs(numbers - values) / np.where(margin > 0, margin, 1), nan=np.inf)
    at = np.unravel_index(np.argmax(np.where(wrong, excess, -1)), got.shape)
    worst = Worst(tuple(map(int, at)), float(numbers[at]), float(values[at]), float(margin[at]))
    untouched = (got.view(np.uint8).reshape(*got.shape, -1) == operand.filler).all(axis=-1)
    flat = wrong.reshape(-1, np.size(got, -1))
    (rows, columns), (height, width) = np.nonzero(flat), flat.shape
    cells = rows // cdiv(height, MAP_ROWS) * MAP_COLUMNS + columns // cdiv(width, MAP_COLUMNS)
    tally = Tally(
        wrong=rows.size,
        unchanged=int((wrong & untouched).sum()),
        not_finite=int((wrong & ~np.isfinite(numbers)).sum()),
        signature=zlib.crc32(got.tobytes()),
        cells=np.bincount(cells, minlength=MAP_ROWS * MAP_COLUMNS).tolist(),
    )
    return Picture(operand.name, height, width, tally, worst)


def _is_close(element: DType, got: NDArray[Any], values: NDArray[Any], allowed: NDArray[Any]) -> Any:
    assert element.format is not None
    low, high = ((values + side * allowed).astype(element.numpy).astype(np.float64) for side in (-1, 1))
    flushed = (got == 0) & (np.abs(values) < element.format.smallest_normal)
    within = (np.abs(got - values) <= allowed) | ((low <= got) & (got <= high))
    return within | flushed | (np.isnan(got) & np.isnan(values))
