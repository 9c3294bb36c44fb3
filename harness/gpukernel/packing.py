"""The usual packings of quantized operands, for a `prepare` to return. Each takes any array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukernel.device import foreign

__all__ = ["AWQ_ORDER", "pack_e8m0", "pack_fp4", "pack_int4", "swizzle_scales"]

AWQ_ORDER = (0, 2, 4, 6, 1, 3, 5, 7)
_E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def pack_int4(
    values: object, *, axis: int, dtype: object = "uint8", offset: int = 0, order: Sequence[int] | None = None
) -> NDArray[Any]:
    """Neighbours along `axis` share a word of `dtype`, the first in its lowest bits. The result is row-major.

    `offset` is added first: with 8, signed values become unsigned, and otherwise stay in two's complement.
    `order` says which neighbour each nibble holds, from the lowest. A last word is filled up with zero bits.
    GPTQ's weights are `axis=0, dtype="int32"`, and AWQ's `axis=1, dtype="int32", order=AWQ_ORDER`.
    """
    given, word = foreign.as_numpy(values), np.dtype(dtype)  # type: ignore[call-overload]
    if given.dtype.kind not in "iu" or word.kind not in "iu":
        raise TypeError(f"pack_int4 packs integers into integers, not {given.dtype} into {word}")
    codes, count = given.astype(np.int64) + offset, 2 * word.itemsize
    least, most = codes.min(initial=0), codes.max(initial=0)
    if least < (0 if offset or most > 7 else -8) or most > 15:
        raise ValueError(f"values from {least} to {most}, with the offset, do not fit in four bits")
    if order is not None and sorted(order) != list(range(count)):
        raise ValueError(f"order must list each of 0 to {count - 1} once, for {word}, not {order!r}")
    last = np.moveaxis(codes & 15, axis, -1).astype(np.uint8)
    last = np.pad(last, [(0, 0)] * (last.ndim - 1) + [(0, -last.shape[-1] % count)])
    nibbles = last.reshape(*last.shape[:-1], last.shape[-1] // count, count)[..., list(order or range(count))]
    words = np.ascontiguousarray(nibbles[..., ::2] | nibbles[..., 1::2] << 4).view(word)[..., 0]
    return np.ascontiguousarray(np.moveaxis(words, -1, axis))


def pack_fp4(values: object, *, axis: int, dtype: object = "uint8") -> NDArray[Any]:
    """E2M1 values as their codes, packed as `pack_int4` does."""
    numbers = foreign.as_numpy(values).astype(np.float32)
    if not np.isin(np.abs(numbers), _E2M1).all():
        raise ValueError(f"fp4 holds only {', '.join(f'{each:g}' for each in _E2M1)} and their negatives")
    return pack_int4(
        np.searchsorted(_E2M1, np.abs(numbers)) + 8 * np.signbit(numbers), axis=axis, dtype=dtype
    )


def pack_e8m0(scales: object) -> NDArray[np.uint8]:
    """Powers of two as the bytes of MX's scales, in the same shape and order."""
    fractions, exponents = np.frexp(foreign.as_numpy(scales).astype(np.float64))
    if not np.all((fractions == 0.5) & (np.abs(exponents - 1) <= 127)):
        raise ValueError("E8M0 holds only the powers of two from 2^-127 to 2^127")
    return np.asarray(exponents + 126).astype(np.uint8)


def swizzle_scales(scales: object) -> NDArray[Any]:
    """Scales of (rows, blocks of K), flat in the tiles of 128 x 4 that Blackwell's tensor cores read.

    For B, pass the transpose of `scale_b`. Both sizes are filled up with zeros. Leading axes stay.
    """
    given = foreign.as_numpy(scales)
    *outer, rows, blocks = given.shape
    padded = np.zeros((*outer, rows + -rows % 128, blocks + -blocks % 4), given.dtype)
    padded[..., :rows, :blocks] = given
    # Within a tile, the element of (row, block) lies at row % 32 * 16 + row // 32 * 4 + block.
    tiles = padded.reshape(*outer, padded.shape[-2] // 128, 4, 32, padded.shape[-1] // 4, 4)
    return np.ascontiguousarray(tiles.swapaxes(-4, -2)).reshape(*outer, padded.shape[-2] * padded.shape[-1])
