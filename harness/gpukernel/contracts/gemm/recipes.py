"""Chooses the numbers that a GEMM is tried on. csrc/inputs.cuh makes them; docs/checks.md says why."""

from __future__ import annotations

import math
from typing import NamedTuple

from gpukernel.check.arithmetic import Allowance, allowance, roundoff
from gpukernel.check.finding import Finding
from gpukernel.check.tools import largest
from gpukernel.contracts.gemm.formats import is_quantized, scale_range, span
from gpukernel.core import dtypes
from gpukernel.core.dtypes import DType
from gpukernel.core.gemm import UNPACKED, Gemm, cdiv

INTEGERS, REAL, EXTREME, LEAST = range(4)
EVERY_VALUE = 0  # as an amplitude
SHORT_SUM = 64
# A sum of terms with random signs stays within this many standard deviations, bar one in 10^13.
_DEVIATIONS = 8
# fp16 holds integers up to this, so that a weak accumulator is left for `precision` to name.
_MOST_EXACT = 2048
_MOST_GATED = 128  # fp16 holds its square
# The powers of two over which inputs are spread: all of an 8-bit type, and well past fp16 for wider ones.
_SPREADS = {"fp16": (-6, 5), "fp8": (-7, 7), "fp8_fnuz": (-7, 5), "bf8": (-12, 12), "bf8_fnuz": (-12, 12)}
_WIDE_SPREAD = (-20, 20)


class Recipe(NamedTuple):
    kind: int
    amplitudes: tuple[int, int] = (1, 1)
    addend_amplitude: int = 1
    period: int = 1
    strained: int = 0  # A or B
    spread: tuple[int, int] = (0, 0)
    shifts: tuple[int, int] = (0, 0)
    scale_shifts: tuple[int, int] = (0, 0)
    zeros: int = 0
    allowed: Allowance = Allowance()
    nonfinite: bool = False
    seed: int = 0
    aim: Finding | None = None  # what is wrong if a kernel fails on it, but not on the `control`
    control: Recipe | None = None

    @property
    def check(self) -> str:
        return self.aim.check if self.aim else "values" if self.kind == INTEGERS else "precision"

    @property
    def is_exact(self) -> bool:
        return not self.allowed.per_norm

    def seeded(self, seed: int) -> Recipe:
        return self._replace(seed=seed)

    def fields(self, out: DType) -> tuple[float, ...]:
        """As inputs.cuh's Recipe has them."""
        idle = 0.375 if out.format else min(largest(out) - 2, 1234567)
        # Neighbouring rows get far-apart terms, and any `period` of them get all.
        steps = range(round(0.618 * self.period), 2 * self.period)
        stagger = next(step for step in steps if math.gcd(step, self.period) == 1)
        terms = (*self.amplitudes, self.addend_amplitude, self.period, stagger)
        ranges = (self.strained, *self.spread, *self.shifts, *self.scale_shifts, self.zeros, self.nonfinite)
        return (self.seed, self.kind, *terms, *ranges, idle, *self.allowed)


def exact(problem: Gemm, compute: str | None, *, every_weight: bool = False) -> Recipe:
    """Integers, as many and as large as leaves every partial sum exact in the narrowest type in use.

    With `every_weight`, a B of four bits takes all its values, and A has fewer terms to make up for that.
    """
    element, out, capacity = problem.element("a"), problem.element("c"), capacity_of(problem, compute)
    addends = 3 if capacity >= 64 else 1
    least, most = scale_range(problem)
    units = [each for each in (problem.alpha * least, problem.beta, problem.bias) if each]
    quantum = min(map(_quantum, units), default=1.0)
    room = capacity * quantum - addends * (abs(problem.beta) + problem.bias)
    limit = room / abs(problem.alpha * most) if problem.alpha else math.inf if room >= 0 else 0
    in_range = not out.format or out.format.smallest_normal <= quantum <= out.format.largest / capacity
    is_exact = limit >= min(problem.k, 2) and room >= 0 and in_range
    # Where alpha or beta forces rounding, sums stay so small that one product still shows through it.
    limit = min(limit, capacity) if is_exact else capacity / 4 / most
    is_wide = not (element.format or is_quantized(problem, "a") or is_quantized(problem, "b"))
    amplitudes = (127, 3, 2, 1) if is_wide else (3, 2, 1)
    amplitude = next((each for each in amplitudes if _terms_within(limit, each) >= max(problem.k, 1)), 1)
    period = max(1, cdiv(problem.k, _terms_within(limit, amplitude)))
    recipe = Recipe(INTEGERS, (amplitude, amplitude), addends, period)
    if every_weight:
        reach = limit / (span(problem, "b") * (2 if problem.values("b") == "fp4" else 1))  # which has halves
        if terms := int(max(reach, (2 * reach / _DEVIATIONS) ** 2)):
            recipe = Recipe(INTEGERS, (1, EVERY_VALUE), addends, max(1, cdiv(problem.k, terms)))
    if is_exact:
        return recipe
    allowed = allowance_of(problem, compute, 16)
    return recipe._replace(allowed=allowed._replace(per_norm=max(allowed.per_norm, 8 * roundoff(out))))


def with_every_weight(recipe: Recipe, problem: Gemm, compute: str | None) -> Recipe:
    return exact(problem, compute, every_weight=True) if problem.values("b") in UNPACKED else recipe


def inexact(problem: Gemm, compute: str | None) -> list[Recipe]:
    """Short sums, which show how inputs and output are rounded, then a long one for the accumulator."""
    element, out = problem.element("a"), problem.element("c")
    strained = int(problem.n > problem.m and not (problem.b_dtype and element.format))
    factor = abs(problem.alpha) * (4 if problem.scales else 1) or 1
    if element.format is None and out.format is None:
        period = period_of_extremes(problem)
        return [Recipe(EXTREME, period=period, strained=strained)] if period else []
    amplitude = 127 if largest(out) > 2**20 else 7
    usual = {name: 1 if problem.element(name).format else amplitude for name in "ab"}
    sizes = [
        span(problem, name) / 2
        if is_quantized(problem, name) or problem.values(name) == "fp4"
        else usual[name]
        for name in "ab"
    ]
    # As in a real model, a quantized weight's scale brings it to about 1.
    lowered = -round(math.log2(sizes[1])) if problem.scales in ("group", "channel") else 0
    factor *= sizes[0] * sizes[1] * 2**lowered
    ceiling = min(largest(out), largest(dtypes.resolve("fp16")) if compute == "fp16" else 2.0**60)
    ceiling = math.sqrt(ceiling) if problem.gated else ceiling
    most_terms = max(1, int(min(ceiling / factor / 4, 2**20) ** 2))
    recipes = []
    for terms in sorted({max(1, min(each, problem.k, most_terms)) for each in (SHORT_SUM, problem.k)}):
        period = max(1, cdiv(problem.k, terms))
        allowed = allowance_of(problem, compute, cdiv(problem.k, period))
        recipes.append(
            Recipe(REAL, (amplitude,) * 2, 3, period, strained, scale_shifts=(0, lowered), allowed=allowed)
        )
    if element.format and problem.dtype != "fp4" and ceiling / factor > 2**12:
        lowest, highest = _SPREADS.get(element.name, _WIDE_SPREAD)
        narrow = _SPREADS["fp16"] if ceiling < 2**20 else _WIDE_SPREAD
        recipes[0] = recipes[0]._replace(spread=(max(lowest, narrow[0]), min(highest, narrow[1])))
    return recipes


def period_of_extremes(problem: Gemm) -> int:
    """That keeps a sum of the largest integer products within C's type; 0 if one is too many."""
    factor = abs(problem.alpha) * (4 if problem.scales else 1) or 1
    room = min(largest(problem.element("c")) / factor, 2**31 - 1) - 4 * (abs(problem.beta) + 1) / factor
    terms = int(room) // (128**2 * (2 if problem.zero_points else 1))
    return max(1, cdiv(problem.k, terms)) if terms > 0 else 0


def allowance_of(problem: Gemm, compute: str | None, terms: int) -> Allowance:
    """An epilogue may round the product to the output's type before it scales, adds to or activates it."""
    is_scaled = problem.alpha and _quantum(problem.alpha) != abs(problem.alpha)
    is_curved = problem.gated or problem.activation not in (None, "relu")
    rounds_again = problem.beta or problem.bias or is_scaled or is_curved
    allowed = allowance(problem.element("a"), compute, terms)
    if problem.b_dtype and problem.scales and problem.element("a").bits == 16:
        # B is scaled into A's type, which rounds it up to twice.
        allowed = allowed._replace(per_norm=allowed.per_norm + 6 * roundoff(problem.dtype))
    return allowed._replace(per_term=roundoff(problem.out_dtype) if rounds_again else 0.0)


def activation_slack(problem: Gemm) -> float:
    """As a share of the activation's argument. A GPU's tanh, which serves SiLU too, has 11 bits."""
    return 2.0**-16 if problem.activation == "gelu" else 2.0**-11


def capacity_of(problem: Gemm, compute: str | None) -> float:
    """Up to here, every integer survives the kernel."""
    element, out = problem.element("a"), problem.element("c")
    if element.format is None and out.format is None:
        return largest(out)
    of_output = 1 / roundoff(out) if out.format else largest(out)
    return min(
        of_output,
        _MOST_GATED if problem.gated else _MOST_EXACT,
        1 / roundoff("bf16") if compute == "bf16" else math.inf,
    )


def _terms_within(limit: float, amplitude: int) -> int:
    """How many products keep a sum within `limit`: for certain, or by their random signs."""
    mean_square = (amplitude + 1) * (2 * amplitude + 1) / 6
    return max(amplitude == 1, int(max(limit / amplitude**2, (limit / _DEVIATIONS / mean_square) ** 2)))


def _quantum(number: float) -> float:
    """The largest power of two that divides it."""
    numerator, denominator = abs(number).as_integer_ratio()
    return (numerator & -numerator) / denominator
