"""How much device memory a row's tensors take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import zip_longest

from gpukernel.shapes.shape_text import Shape
from gpukernel.shapes.slots import DEFAULT_DTYPE, dtype_to_bytes

DEFAULT_MAX_BYTES = 32 << 30


def estimate_row_memory(
    input_shapes: Sequence[Shape],
    output_shapes: Sequence[Shape],
    input_dtypes: Sequence[str],
    output_dtypes: Sequence[str] | None = None,
) -> int:
    """Bytes of all inputs and outputs. Outputs take the inputs' dtypes unless they have their own."""
    return _bytes_of(input_shapes, input_dtypes) + _bytes_of(output_shapes, output_dtypes or input_dtypes)


def exceeds_memory_budget(
    input_shapes: Sequence[Shape],
    output_shapes: Sequence[Shape],
    input_dtypes: Sequence[str],
    output_dtypes: Sequence[str] | None = None,
    max_bytes: int = DEFAULT_MAX_BYTES,
) -> tuple[bool, int]:
    """Whether the row needs more than `max_bytes`, and how much it needs."""
    needed = estimate_row_memory(input_shapes, output_shapes, input_dtypes, output_dtypes)
    return needed > max_bytes, needed


def _bytes_of(shapes: Sequence[Shape], dtypes: Sequence[str]) -> int:
    total = 0
    for shape, dtype in zip_longest(shapes, dtypes):
        if shape:
            total += math.ceil(math.prod(shape) * dtype_to_bytes(dtype or DEFAULT_DTYPE))
    return total
