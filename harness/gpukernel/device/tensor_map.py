"""Tensor maps, through which Hopper's TMA moves tiles of an array."""

from __future__ import annotations

from collections.abc import Sequence

from gpukernel.device.array import Array, checked_shape
from gpukernel.device.backend import TensorLayout

_MAX_RANK, _MAX_BOX, _ALIGNMENT = 5, 256, 16


class TensorMap(bytes):
    """The bytes of a `CUtensorMap`, for a `const __grid_constant__ CUtensorMap` parameter.

    It holds the array's address, but does not keep the array alive.
    """


def tensor_layout(array: Array, box: Sequence[int], swizzle: int, l2_promotion: int) -> TensorLayout:
    """Check the rules of `cuTensorMapEncodeTiled`, which would only answer "invalid value"."""
    box = checked_shape(box)
    if not 1 <= array.ndim <= _MAX_RANK or len(box) != array.ndim or not array.size:
        raise ValueError(
            f"a tensor map needs a non-empty array of 1 to {_MAX_RANK} axes and a box of as many, "
            f"not shape {array.shape} and box {box}"
        )
    row_bytes = box[-1] * array.element.size
    # An axis of size 1 is never stepped along, so its stride may be anything that the hardware takes.
    strides = tuple(
        stride if size > 1 else stride + -stride % _ALIGNMENT
        for size, stride in zip(array.shape[:-1], array.strides, strict=False)
    )
    rules = {
        f"the last axis must be contiguous (pass array.T for column-major), not strides {array.strides}": (
            array.shape[-1] == 1 or array.strides[-1] == array.element.size
        ),
        f"the address and strides must be multiples of 16 bytes, not {array.ptr:#x} and {array.strides}": all(
            each % _ALIGNMENT == 0 for each in (array.ptr, *strides)
        ),
        f"each size of the box must be 1 to {_MAX_BOX}, not {box}": all(0 < size <= _MAX_BOX for size in box),
        f"a row of the box must be a multiple of 16 bytes, not {row_bytes}": row_bytes % _ALIGNMENT == 0,
        f"swizzle must be 0, 32, 64 or 128 bytes, not {swizzle!r}": swizzle in (0, 32, 64, 128),
        f"a row of the box ({row_bytes} bytes) must not exceed swizzle": not swizzle or row_bytes <= swizzle,
        f"l2_promotion must be 0, 64, 128 or 256 bytes, not {l2_promotion!r}": l2_promotion
        in (0, 64, 128, 256),
    }
    if broken := next((rule for rule, holds in rules.items() if not holds), None):
        raise ValueError(f"for a tensor map, {broken}")
    return TensorLayout(
        array.ptr, array.element, array.shape[::-1], strides[::-1], box[::-1], swizzle, l2_promotion
    )
