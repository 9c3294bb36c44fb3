"""Chooses the numbers that a GEMM is tried on. csrc/inputs.cuh makes them; docs/checks.md says why."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from gpukernel.check.arithmetic import Allowance, allowance, roundoff
from gpukernel.check.tools import largest
from gpukernel.core import dtypes
from gpukernel.core.dtypes import DType
from gpukernel.core.gemm import Gemm, cdiv

INTEGERS, REAL, EXTREME = range(3)
SHORT_SUM = 64
# A sum of terms with random signs stays within this many standard deviations, bar one in 10^13.
_DEVIATIONS = 8
# fp16 holds integers up to this, so that a weak accumulator is left for `precision` to name.
_MOST_EXACT = 2048
# The least and the most that A's and B's scales multiply a product by, where they are powers of two.
_SCALE_RANGES = {None: (1, 1), "tensor": (2, 2), "row": (1, 4), "block": (1, 4)}
# The powers of two over which inputs are spread: all of an 8-bit type, and well past fp16 for wider ones.
_SPREADS = {"fp16": (-6, 5), "fp8": (-7, 7), "fp8_fnuz": (-7, 5), "bf8": (-12, 12), "bf8_fnuz": (-12, 12)}
_WIDE_SPREAD = (-20, 20)


@dataclass(frozen=True)
class Recipe:
    kind: int
    amplitude: int = 1
    addend_amplitude: int = 1
    period: int = 1
    spread: tuple[int, int] = (0, 0)
    allowed: Allowance = Allowance()  # noqa: RUF009 (immutable)
    nonfinite: bool = False
    seed: int = 0

    @property
    def check(self) -> str:
        return "values" if self.kind == INTEGERS else "precision"

    @property
    def is_exact(self) -> bool:
        return not self.allowed.per_norm

    def seeded(self, seed: int) -> Recipe:
        return replace(self, seed=seed)

    def fields(self, out: DType) -> tuple[float, ...]:
        """As inputs.cuh's Recipe has them."""
        idle = 0.375 if out.format else min(largest(out) - 2, 1234567)
        # Neighbouring rows get far-apart terms, and any `period` of them get all.
        steps = range(round(0.618 * self.period), 2 * self.period)
        stagger = next(step for step in steps if math.gcd(step, self.period) == 1)
        counts = (self.amplitude, self.addend_amplitude, self.period, stagger, *self.spread, self.nonfinite)
        return (self.seed, self.kind, *counts, idle, *self.allowed)


def exact(problem: Gemm, compute: str | None) -> Recipe:
    """Integers, as many and as large as leaves every partial sum exact in the narrowest type in use."""
    element, out = dtypes.resolve(problem.dtype), dtypes.resolve(problem.out_dtype)
    capacity = _capacity(element, out, compute)
    addends = 3 if capacity >= 64 else 1
    least, most = _SCALE_RANGES[problem.scales]
    units = [each for each in (problem.alpha * least, problem.beta, problem.bias) if each]
    quantum = min(map(_quantum, units), default=1.0)
    room = capacity * quantum - addends * (abs(problem.beta) + problem.bias)
    limit = room / abs(problem.alpha * most) if problem.alpha else math.inf if room >= 0 else 0
    in_range = not out.format or out.format.smallest_normal <= quantum <= out.format.largest / capacity
    is_exact = limit >= min(problem.k, 2) and room >= 0 and in_range
    # Where alpha or beta forces rounding, sums stay so small that one product still shows through it.
    limit = min(limit, capacity) if is_exact else capacity / 4 / most
    amplitudes = (127, 3, 2, 1) if element.format is None else (3, 2, 1)
    amplitude = next((each for each in amplitudes if _terms_within(limit, each) >= max(problem.k, 1)), 1)
    period = max(1, cdiv(problem.k, _terms_within(limit, amplitude)))
    recipe = Recipe(INTEGERS, amplitude, addends, period)
    if is_exact:
        return recipe
    allowed = _allowance(problem, compute, 16)
    return replace(recipe, allowed=allowed._replace(per_norm=max(allowed.per_norm, 8 * roundoff(out))))


def inexact(problem: Gemm, compute: str | None) -> list[Recipe]:
    """Short sums, which show how inputs and output are rounded, then a long one for the accumulator."""
    element, out = dtypes.resolve(problem.dtype), dtypes.resolve(problem.out_dtype)
    factor = abs(problem.alpha) * (4 if problem.scales else 1) or 1
    if element.format is None and out.format is None:
        terms = int((largest(out) - 4 * (abs(problem.beta) + 1)) / factor) // 128**2
        return [Recipe(EXTREME, period=max(1, cdiv(problem.k, terms)))] if terms > 0 else []
    amplitude = 1 if element.format else 127 if largest(out) > 2**20 else 7
    ceiling = min(largest(out), largest(dtypes.resolve("fp16")) if compute == "fp16" else 2.0**60)
    most_terms = max(1, int(min(ceiling / factor / amplitude**2 / 4, 2**20) ** 2))
    recipes = []
    for terms in sorted({max(1, min(each, problem.k, most_terms)) for each in (SHORT_SUM, problem.k)}):
        period = max(1, cdiv(problem.k, terms))
        allowed = _allowance(problem, compute, cdiv(problem.k, period))
        recipes.append(Recipe(REAL, amplitude, 3, period, allowed=allowed))
    if element.format and ceiling / factor > 2**12:
        lowest, highest = _SPREADS.get(element.name, _WIDE_SPREAD)
        narrow = _SPREADS["fp16"] if ceiling < 2**20 else _WIDE_SPREAD
        recipes[0] = replace(recipes[0], spread=(max(lowest, narrow[0]), min(highest, narrow[1])))
    return recipes


def _allowance(problem: Gemm, compute: str | None, terms: int) -> Allowance:
    """An epilogue may round the product to the output's type before it scales it or adds to it."""
    rounds_again = (
        problem.beta or problem.bias or (problem.alpha and _quantum(problem.alpha) != abs(problem.alpha))
    )
    allowed = allowance(dtypes.resolve(problem.dtype), compute, terms)
    return allowed._replace(per_term=roundoff(problem.out_dtype) if rounds_again else 0.0)


def _capacity(element: DType, out: DType, compute: str | None) -> float:
    """Up to here, every integer survives the kernel."""
    if element.format is None and out.format is None:
        return largest(out)
    of_output = 1 / roundoff(out) if out.format else largest(out)
    return min(of_output, _MOST_EXACT, 1 / roundoff("bf16") if compute == "bf16" else math.inf)


def _terms_within(limit: float, amplitude: int) -> int:
    """How many products keep a sum within `limit`: for certain, or by their random signs."""
    mean_square = (amplitude + 1) * (2 * amplitude + 1) / 6
    return max(amplitude == 1, int(max(limit / amplitude**2, (limit / _DEVIATIONS / mean_square) ** 2)))


def _quantum(number: float) -> float:
    """The largest power of two that divides it."""
    fraction = Fraction(abs(number))
    return (fraction.numerator & -fraction.numerator) / fraction.denominator
