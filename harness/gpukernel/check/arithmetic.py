"""How much rounding error each kind of arithmetic may show. docs/checks.md derives these."""

from __future__ import annotations

import math
from typing import NamedTuple

from gpukernel.core import dtypes
from gpukernel.core.dtypes import DType

COMPUTES = ("tf32", "fp8-fast", "fp16", "bf16")  # each allows more than those before it
FP32_ROUNDOFF = 2.0**-24
TF32_STEP = 2.0**-10


class Allowance(NamedTuple):
    """Each is a multiple of something that the reference knows for every element."""

    per_norm: float = 0.0  # the root of the sum of the squared terms
    per_sum: float = 0.0  # the size of the product
    per_term: float = 0.0  # the sizes of the epilogue's terms


def weaker_than(compute: str | None, element: DType | None = None) -> list[str]:
    """The declarations that allow more than `compute` does, and mean something for inputs of this type."""
    means = {"tf32": element is None or element.name == "fp32", "fp8-fast": element and element.is_float8}
    weaker = COMPUTES[COMPUTES.index(compute) + 1 :] if compute else COMPUTES
    return [each for each in weaker if means.get(each, element is None or element.format)]


def roundoff(dtype: object) -> float:
    form = dtypes.resolve(dtype).format
    return form.unit_roundoff if form else 0.0


def allowance(element: DType, compute: str | None, terms: int) -> Allowance:
    """For a sum of `terms` products of random sign, in any order."""
    root = math.sqrt(terms)
    if element.name == "fp64" and compute is None:
        return Allowance(roundoff("fp64") * (32 + 16 * root))  # the reference rounds as much as the kernel
    if element.format is None:
        return Allowance(FP32_ROUNDOFF * 32)  # only the epilogue rounds
    per_norm, per_sum = FP32_ROUNDOFF * (32 + 8 * root + terms), 0.0
    if element.is_float8:
        per_norm += 2.0**-8 + (2.0**-11 * root + 2.0**-16 * terms) * (compute is not None)
    if compute and element.bits > 16:
        per_norm, per_sum = per_norm + 3 * TF32_STEP, 1.5 * TF32_STEP
    if compute in ("fp16", "bf16"):
        per_norm += roundoff(compute) * (4 + 8 * root)
    return Allowance(per_norm, per_sum)
