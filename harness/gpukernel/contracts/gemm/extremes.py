"""The further inputs of `Gemm(extremes=True)`: the exact integers again, moved by powers of two."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from gpukernel.check.arithmetic import FP32_ROUNDOFF
from gpukernel.check.finding import Finding
from gpukernel.check.tools import largest
from gpukernel.contracts.gemm import formats, recipes
from gpukernel.contracts.gemm.recipes import Recipe
from gpukernel.core import dtypes
from gpukernel.core.dtypes import DType
from gpukernel.core.gemm import UNPACKED, Gemm

_LINES_AND_TILES, _WHOLE_OPERAND, _NEGATIVE = 1, 2, 3  # as in inputs.cuh
RANGE = "very small or large inputs are mishandled"
_WIDEST = 100  # as an exponent: kernels need some room below fp32's limits
# The exponents that scales of each type are moved to. Those of fp32 and bf16 lie just beyond fp16's.
_SCALE_EXPONENTS = {"fp16": (-12, 5), "fp8": (-9, 7), "mx": (-60, 60)}
_WIDE_SCALE_EXPONENTS = (-26, 26)
_FP16 = dtypes.resolve("fp16")


def has_extreme_alpha(problem: Gemm) -> bool:
    return bool(problem.alpha) and not 2.0**-14 <= abs(problem.alpha) <= largest(_FP16)


class Extremes:
    def __init__(self, problem: Gemm, compute: str | None, arch: str) -> None:
        self._problem, self._compute = problem, compute
        self._flushes_halves = arch == "gfx90a"  # as its matrix cores do, and so rocBLAS
        self._exact = recipes.exact(problem, compute)
        self._out = self._narrowest(problem.element("c"))

    def recipes(self) -> Iterator[Recipe]:
        if not has_extreme_alpha(self._problem):
            yield from self._zeros()
            yield from self._least()
            yield from filter(self._is_in_range, (*self._inputs(), *self._scales()))
        yield from self._limit()

    def _zeros(self) -> Iterator[Recipe]:
        cause = "zeros are mishandled"
        detail = "it is wrong once whole rows, columns and tiles are zero"
        yield self._aimed(Finding("values", cause, detail), zeros=_LINES_AND_TILES)
        for index, name in enumerate("AB"):
            aim = Finding("values", cause, f"it is wrong once all of {name} is zero")
            yield self._aimed(aim, zeros=_WHOLE_OPERAND, strained=index)
        if (form := self._problem.element("a").format) and form.specials != "fnuz":
            aim = Finding("values", "negative zero is mishandled", "it is right until some inputs are -0")
            yield self._aimed(aim, zeros=_NEGATIVE)

    def _least(self) -> Iterator[Recipe]:
        p = self._problem
        if p.dtype in ("int8", "int4") and (period := recipes.period_of_extremes(p)):
            allowed = recipes.allowance_of(p, self._compute, p.k)
            allowed = allowed._replace(per_sum=(8 + p.k / (p.scale_depth or p.k or 1)) * FP32_ROUNDOFF)
            detail = "it is right until both inputs hold their least value: look for too narrow a sum"
            check = "precision" if self._out.format else "values"  # an integer result is not rounded
            aim = Finding(check, "-128 is mishandled" if p.dtype == "int8" else None, detail)
            recipe = Recipe(recipes.LEAST, period=period, aim=aim, control=self._exact)
            yield recipe._replace(allowed=allowed) if self._out.format else recipe

    def _inputs(self) -> Iterator[Recipe]:
        for index, name in enumerate("ab"):
            element, (low, high) = self._problem.element(name), self._room("ba"[index])
            if not element.format or self._problem.values(name) in UNPACKED:
                continue
            normal, top = 1 - element.format.bias, self._top(name, 3)
            spreads = {f"{name.upper()} holds values of 2^{top} and more": (top, top)}
            # Wider types may flush theirs, as fast math does.
            if element.is_float8 or (element is _FP16 and not self._flushes_halves):
                spreads[f"{name.upper()} holds subnormals"] = (
                    normal - element.format.mantissa_bits,
                    normal - 2,
                )
            for what, spread in spreads.items():
                other = min(max(-spread[0], low), high)
                shifts = (0, other) if name == "a" else (other, 0)
                yield self._moved(f"it is wrong once {what}", strained=index, spread=spread, shifts=shifts)

    def _scales(self) -> Iterator[Recipe]:
        p = self._problem
        kind = (
            "mx"
            if p.scales == "mx" and self._compute != "fp16"
            else self._narrowest(formats.scale_type(p)).name
        )
        low, high = _SCALE_EXPONENTS.get(kind, _WIDE_SCALE_EXPONENTS)
        both = ((low, high), (high, low), (low // 2, low // 2), (high // 3 + 1, high // 3 + 1))
        for pair in both if formats.has_scales(p, "a") else ((0, low), (0, high)) if p.scales else ():
            sizes = " and ".join(f"2^{each}" for each in pair if each)
            recipe = self._moved(
                f"it is wrong on scales near {sizes}", scale_shifts=pair, shifts=self._shared(-sum(pair))
            )
            assert recipe.aim is not None
            yield recipe._replace(aim=recipe.aim._replace(cause="very small or large scales are mishandled"))

    def _limit(self) -> Iterator[Recipe]:
        """Single products of up to 3 x 5, so that results reach 15/16 of the limit and no sum passes it."""
        p = self._problem
        if not self._out.format or p.gated or not p.k or not p.alpha:
            return
        most = 15 * max(1, abs(p.alpha)) * (4 if p.scales == "tensor" else formats.scale_range(p)[1])
        most *= 1 if p.activation in (None, "relu") else 2  # cuBLAS halves x * (1 + tanh) only afterwards
        wanted = math.floor(math.log2(min(largest(self._out), largest(dtypes.resolve("fp32"))) / most))
        shifts = self._shared(wanted)
        is_stretched = (
            formats.has_scales(p, "a") and formats.scale_type(p).bits == 32 and self._compute != "fp16"
        )
        rest = min(max(wanted - sum(shifts), -24), 24) * is_stretched
        when = f"with alpha = {p.alpha:g}, on" if has_extreme_alpha(p) else "on large"
        aim = Finding("precision", RANGE, f"it is wrong {when} results that {p.out_dtype} still holds")
        control = self._exact._replace(amplitudes=(3, 5), addend_amplitude=0, period=p.k)
        if sum(shifts) + rest <= wanted:
            yield control._replace(shifts=shifts, scale_shifts=(rest, 0), aim=aim, control=control)

    def _aimed(self, aim: Finding, **changes: Any) -> Recipe:
        return self._exact._replace(aim=aim, control=self._exact, **changes)

    def _moved(self, detail: str, **changes: Any) -> Recipe:
        """C and the bias are zero, as a sum with them would round."""
        return self._aimed(Finding("precision", RANGE, detail), addend_amplitude=0, **changes)

    def _is_in_range(self, recipe: Recipe) -> bool:
        """Whether C's type holds every sum, before and after alpha, as a normal number."""
        p, form = self._problem, self._out.format
        low, high = (each + sum(recipe.shifts) + sum(recipe.scale_shifts) for each in recipe.spread)
        if not form:
            return low == high == 0
        most = min(recipes.capacity_of(p, self._compute), 4 * p.k * math.prod(recipe.amplitudes)) * 2.0**high
        return (
            form.smallest_normal <= 2.0**low * min(1, abs(p.alpha))
            and most * max(1, 1 / abs(p.alpha)) <= form.largest
        )

    def _shared(self, exponent: int) -> tuple[int, int]:
        """Shifts of A and B that come as near to it as their types allow."""
        (low_a, high_a), (low_b, high_b) = self._room("a"), self._room("b")
        of_b = min(max(exponent // 2, low_b), high_b)
        of_a = min(max(exponent - of_b, low_a), high_a)
        return of_a, min(max(exponent - of_a, low_b), high_b)

    def _room(self, name: str) -> tuple[int, int]:
        """The shifts that leave integers up to 5 normal. A B that is widened to A's type stays as it is."""
        p, form = self._problem, self._narrowest(self._problem.element(name)).format
        if not form or p.values(name) in UNPACKED or (name == "b" and p.b_dtype):
            return 0, 0
        return max(1 - form.bias, -_WIDEST), self._top(name, 5)

    def _top(self, name: str, amplitude: int) -> int:
        p = self._problem
        most = min(
            largest(self._narrowest(p.element(name))), largest(p.element("a")) / (2 if p.b_dtype else 1)
        )
        return min(math.floor(math.log2(most / amplitude)), _WIDEST)

    def _narrowest(self, element: DType) -> DType:
        """With `compute="fp16"`, anything may pass through that type."""
        return _FP16 if self._compute == "fp16" and element.format and largest(element) > 2**16 else element
