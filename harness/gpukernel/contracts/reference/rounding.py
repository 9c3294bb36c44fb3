"""How much a right kernel may round. docs/any-kernel.md derives these sizes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpukernel.check.arithmetic import FP32_ROUNDOFF, TF32_STEP, roundoff
from gpukernel.core.dtypes import DType

COMPUTES = ("fp32", "tf32", "fp8-fast", "fp16", "bf16", "fp8")
_FP16, _BF16 = roundoff("fp16"), roundoff("bf16")
# The unit roundoff of intermediates, and of sums, that each declaration allows. tf32 may truncate.
_DECLARED = {
    "tf32": (TF32_STEP, 0.0),
    "fp8-fast": (_FP16, _FP16),
    "fp16": (_FP16, _FP16),
    "bf16": (_BF16, _BF16),
    "fp8": (roundoff("fp8"), 0.0),
}
_UNIFORM = 1 / math.sqrt(3)  # the deviation of an error that is uniform within one roundoff
_FUNCTION_ERROR = 8  # roundoffs, for fast intrinsics and for constants
_LONGEST_TRUNCATED_SUM = 2**16
_MOST_RANKINGS = 8
# The root of the roundings for each element of a scan, with a margin. Along a contiguous axis a tree over 32
# elements has 5 / 32. Along any other, a thread walks the whole way alone.
_CARRIED_IN_TREE, _CARRIED_ALONE = 0.5, 1.3


class Sums(NamedTuple):
    terms: int = 1  # of the longest
    products: int = 0  # of the longest whose errors may share a sign, as a tensor core's do


@dataclass(frozen=True)
class Rounding:
    """A value's level is the unit roundoff of the coarsest operand that it came from, or 0."""

    compute: str | None
    operands: frozenset[DType]

    @classmethod
    def of(cls, compute: str | None, operands: Iterable[DType]) -> Rounding:
        return cls(compute, frozenset(each for each in operands if each.format))

    @property
    def unit(self) -> float:
        """The roundoff of sums and of functions."""
        is_double = not self.compute and {each.name for each in self.operands} == {"fp64"}
        return roundoff("fp64") if is_double else FP32_ROUNDOFF

    def level(self, element: DType) -> float:
        if not element.format:
            return 0.0
        # 8-bit floats are for storage: what is computed from them is held in 16 bits at least.
        own = 0.0 if self.compute == "fp32" else min(element.format.unit_roundoff, _BF16)
        return max(own, self.unit, self._declared[0])

    def output_level(self, element: DType) -> float:
        """Of what is rounded last before it is stored as `element`."""
        return self.level(element) if not element.is_float8 else max(self.unit, self._declared[0])

    def deviation(self, level: float, sums: Sums) -> float:
        """Relative to a value that is summed from so many terms."""
        root = math.sqrt(max(sums.terms - 1, 0))
        fine = self.unit * (_FUNCTION_ERROR + root + self._truncated(sums) / 2)
        return math.hypot(fine, level * _UNIFORM, self._declared[1] * root / 3 * bool(level))

    def bias(self, sums: Sums, *, has_constant: bool) -> float:
        """The share by which a whole result may be too large or too small."""
        level = max(map(self.output_level, self.operands), default=0.0)
        level = max(level, _BF16 * any(each.is_float8 for each in self.operands) * (self.compute != "fp32"))
        rounded = 2 * level if self.compute == "tf32" else min(level, _BF16) * (1.0 if has_constant else 0.1)
        terms = sums.terms
        stalled = self._declared[1] * min(terms / 64, 2 * math.sqrt(terms))  # small terms leave no trace
        return max(rounded, stalled) + self.unit * (32 + 2 * math.sqrt(terms) + 2 * self._truncated(sums))

    def weaker(self) -> list[str]:
        """The declarations that allow more, and mean something for these operands; the mildest first."""
        names = {each.name for each in self.operands}
        means = {"tf32": "fp32" in names, "fp8": any(each.is_float8 for each in self.operands)}
        means |= {"fp32": self.unit < FP32_ROUNDOFF, "fp8-fast": False, "fp16": "bf16" not in names}
        later = COMPUTES[COMPUTES.index(self.compute) + 1 :] if self.compute else COMPUTES
        return [each for each in later if means.get(each, True)] if names else []

    @property
    def _declared(self) -> tuple[float, float]:
        return _DECLARED.get(self.compute or "", (0.0, 0.0))

    def _truncated(self, sums: Sums) -> float:
        """Tensor cores cut their sums off, so these errors share a sign. fp32 gets there as three tf32s."""
        return min(sums.products, _LONGEST_TRUNCATED_SUM) / 16 * (self.unit == FP32_ROUNDOFF)


@dataclass
class Trace:
    """One run of the reference: the noise that it gets, and what it was seen to do."""

    rounding: Rounding
    seed: int = 0
    gain: float = 0.0  # in deviations
    sums: Sums = field(default_factory=Sums)
    is_followed: bool = True  # from its inputs to its results
    makes_indices: bool = False  # out of floats
    rankings: list[Any] = field(default_factory=list)  # the arrays that it sorts or searches

    def input_noise(self, level: float) -> float:
        """A nudge of its terms moves a sum as far as the rounding of its partial sums does."""
        return self.gain * self.rounding.deviation(level, self.sums)

    def noise(self, level: float, terms: int, is_product: bool) -> tuple[float, float]:
        """For a computed value: its relative size, and the value under which that size is absolute."""
        sums = Sums(terms, terms * is_product)
        if not self.gain:
            self.sums = Sums(*map(max, self.sums, sums))
        return self.gain * self.rounding.deviation(level, sums), 2.0**-14 * (level == _FP16)

    def carry_noise(self, level: float, is_contiguous: bool) -> float:
        """A scan may carry its running total on as it stores it, so each total passes its rounding on."""
        carried = _CARRIED_IN_TREE if is_contiguous else _CARRIED_ALONE
        return self.gain * level * _UNIFORM * carried * (level >= _FP16)

    def rank(self, keys: Any) -> None:
        self.rankings = [*self.rankings[1 - _MOST_RANKINGS :], keys]
