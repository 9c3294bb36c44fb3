"""Judges a floating-point result, in units of how far rounding moves it. See docs/any-kernel.md."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from gpukernel.contracts.reference.evaluation import Library, Result
from gpukernel.contracts.reference.rounding import Rounding, Sums
from gpukernel.core.dtypes import DType, FloatFormat

AMPLIFICATION = 4.0  # of the noise in the runs that look for jumps, and that set the limits
_REACH = 2.2  # deviations: about the furthest of 24 normal draws
_LARGEST, _RMS, _GROUP_RMS = 6.0, 0.9, 2.0  # the least limits, in deviations
_MARGIN = 1.4  # over the worst that the noise itself does
STANDARD_ERRORS = 5.5
_GROSS = 0.05  # of an element, or of a typical one
_CANCELLED = 1.25  # of a typical result, for an input of typical size
_MOST_CANCELLED = 8  # times that size
_LEAST_FOR_DIRECTION = 1024  # elements
_VISIBLE = 0.25  # deviations, by which a scale at its limit must move the result
_TINY = 1e-300


@dataclass
class Mismatch:
    """Its arrays are in the reference's library, and have the result's shape."""

    kind: Literal["elements", "bias", "scaled input", "group", "spread", "truncated", "repeated"]
    wrong: Any
    got: Any
    expected: Any
    deviation: Any = None  # None for integers
    excess: Any = None  # the errors, in deviations
    figure: float = 0.0  # the bias, or the root mean square of `excess`
    is_certain: bool = False  # no further run of the reference could excuse it
    culprit: str = ""  # the input that seems scaled


class _Statistics(NamedTuple):
    rms: float
    groups: list[float]  # the worst root mean square of each kind of group
    slope: float


class RealOutput:
    """Each noisy run that it is shown can only widen its tolerance, so a result may pass before the last."""

    def __init__(
        self, name: str, element: DType, result: Result, library: Library, rounding: Rounding
    ) -> None:
        self.name, self.element, self.library, self._rounding = name, element, library, rounding
        self._xp = xp = library.xp
        self.values, self.judged = library.doubles(result.values), result.judged
        self.shape = tuple(self.values.shape)
        self._counted = xp.isfinite(self.values)
        if self.judged is not None:
            self._counted &= self.judged
        self._finite = xp.where(self._counted, self.values, 0.0)
        self.typical, self._nearby = self._typical()
        self.sums, self.has_constant = Sums(), False
        self.negligible = 0.0  # an error that is never gross
        self._cancelled: Any = 0.0  # an error that no element is wrong by on its own
        self._reach: Any = 0.0
        self._amplified_reach: Any = 0.0
        self._amplified: list[_Statistics] = []

    def observe(self, values: Any, *, amplified: bool) -> None:
        """Take in the result of one noisy run."""
        xp, move = self._xp, values - self._finite
        move = xp.where(self._counted & xp.isfinite(move), move, 0.0)
        if not amplified:
            self._reach = abs(move).clip(min=self._reach)
            return
        self._amplified_reach = abs(move).clip(min=self._amplified_reach)
        deviation = self._smooth_deviation()
        move = xp.where(abs(move) < 2 * AMPLIFICATION * _LARGEST * deviation, move / AMPLIFICATION, 0.0)
        squares = (move / deviation) ** 2
        groups = [math.sqrt(float(each.max())) for each in self._group_means(squares)]
        rms = math.sqrt(self._mean(squares))
        self._amplified.append(_Statistics(rms, groups, self._slope(move, deviation)[0]))

    def expect(self, values: Any) -> None:
        """Other values that are as right, such as those of another order of ties."""
        self.values = values
        self._finite = self._xp.where(self._counted, values, 0.0)

    def allow_cancelling(self, sizes: Any) -> None:
        """An elementwise formula may add an input and take it off again, as x + softplus(-x) does."""
        if mean := self._mean(sizes := self._xp.where(self._xp.isfinite(sizes), sizes, 0.0)):
            allowed = (sizes / mean).clip(max=_MOST_CANCELLED) * (_CANCELLED * self.noise_floor())
            self._cancelled = allowed.clip(min=self._cancelled)

    def deviation(self) -> Any:
        smooth = self._smooth_deviation()
        if not self._amplified:
            return smooth
        # Four times the noise moves a smooth function about four times as far. A step is all or nothing.
        jumps = self._amplified_reach > 5 * AMPLIFICATION * self._reach
        return self._xp.where(jumps, (self._amplified_reach / 2).clip(min=smooth), smooth)

    def judge(self, result: Any, stored: DType, *, gross: bool = False) -> Mismatch | None:
        """`stored` is the type that the kernel rounded its result to."""
        xp, form, got = self._xp, stored.format, self.library.doubles(result).reshape(self.shape)
        assert form is not None
        errors, unbounded = self._errors(got, form, gross=gross)
        deviation, step = self.deviation(), _half_step(xp, self._finite, form)
        beyond = (abs(errors) - step).clip(min=0.0)  # rounding to the output's type needs no allowance
        excess = beyond / deviation
        wrong = (excess > _LARGEST) & (beyond > self._amplified_reach) & (beyond > self._cancelled)
        if gross:
            wrong &= beyond > _GROSS * abs(self._finite).clip(min=self._nearby) + self.negligible
        is_certain, count = bool(unbounded.any()), int((wrong := wrong | unbounded).sum())
        # A few elements that are just outside are often the tip of an error in all of them.
        is_marginal = not count or (count < 0.05 * self._count and float(excess.max()) < 4 * _LARGEST)
        if is_marginal and not (gross or is_certain) and math.prod(self.shape):
            found = self._truncation(errors, step) or self._bias(errors, xp.hypot(deviation, step / 2), step)
            if found := found or (not count and self._spread(excess.clip(max=_LARGEST) ** 2)):
                return Mismatch(found[0], found[1], got, self.values, deviation, excess, found[2])
        if not count:
            return None
        shown = xp.where(unbounded, math.inf, excess)
        return Mismatch("elements", wrong, got, self.values, deviation, shown, 0.0, is_certain)

    def judge_within(self, result: Any, stored: DType, rtol: float, atol: float) -> Mismatch | None:
        """As `torch.testing.assert_close` would, against the reference as it is or as it would be stored."""
        xp, form, got = self._xp, stored.format, self.library.doubles(result).reshape(self.shape)
        assert form is not None
        errors, unbounded = self._errors(got, form, flushes=False)
        allowed = atol + rtol * abs(self._finite)
        shift = _rounded(xp, self._finite, _half_step(xp, self._finite, form)) - self._finite
        wrong = unbounded | (xp.minimum(abs(errors), abs(errors - shift)) > allowed)
        if not bool(wrong.any()):
            return None
        deviation = (allowed / _LARGEST).clip(min=_TINY)
        excess = xp.where(unbounded, math.inf, abs(errors) / deviation)
        return Mismatch("elements", wrong, got, self.values, deviation, excess, 0.0, True)

    def judge_direction(self, result: Any, stored: DType, direction: Any) -> Mismatch | None:
        """Whether the errors are mostly a multiple of `direction`, larger than a rounded constant gives."""
        xp, form, got = self._xp, stored.format, self.library.doubles(result).reshape(self.shape)
        assert form is not None
        deviation, allowed = self.deviation(), _MARGIN * self._rounding.bias(self.sums, has_constant=True)
        errors, values = self._errors(got, form)[0] / deviation, self._finite / deviation
        whole = xp.where(self._counted & xp.isfinite(direction), direction, 0.0) / deviation
        # A scale of the result itself is for `_bias` to judge.
        norm = float((values**2).sum()) or math.inf
        along, rest = (each - values * (float((each * values).sum()) / norm) for each in (whole, errors))
        weight, power = self._mean(along**2), self._mean(rest**2)
        if self._count < _LEAST_FOR_DIRECTION or allowed**2 * weight < _VISIBLE**2:
            return None
        factor = self._mean(errors * along) / weight
        if abs(factor) < allowed or factor**2 * weight < power / 2:
            return None
        wrong = errors * along * factor > 0
        return Mismatch("scaled input", wrong, got, self.values, deviation, abs(errors), factor, True)

    def noise_floor(self) -> float:
        """The error that a typical element may have in any case."""
        return (
            _LARGEST
            * self._rounding.deviation(self._rounding.output_level(self.element), Sums())
            * self.typical
        )

    def is_blind(self) -> bool:
        """Whether rounding alone could account for most of the result's digits."""
        blurred = self.deviation() * _LARGEST > abs(self._finite).clip(min=self._nearby)
        return self.typical > 0 and self._mean(blurred * 1.0) > 0.5

    def _typical(self) -> tuple[float, Any]:
        """The usual size of an element, overall and in each row. Stand-ins for infinity do not count."""
        xp, sizes = self._xp, abs(self._finite)
        if not math.prod(self.shape):
            return 0.0, 0.0
        if (top := float(sizes.max())) >= 9e3:
            rest = xp.where(sizes < top / 2, sizes, 0.0)
            sizes = rest if 0 < float(rest.max()) < top / 2**7 else sizes
        typical = self._mean(sizes)
        least = typical / 8 if self.shape[-1] >= 32 else typical
        return typical, sizes.mean(axis=-1, keepdims=True).clip(min=least)

    def _smooth_deviation(self) -> Any:
        # Functions such as 1 + tanh(x) cancel, so small results carry the errors of typical ones.
        unit = self._rounding.deviation(self._rounding.output_level(self.element), self.sums)
        least = unit * self._xp.hypot(self._finite, self._nearby + 0 * self._finite[..., :1])
        return least.clip(min=self._reach / _REACH).clip(min=_TINY)

    def _errors(self, got: Any, form: FloatFormat, *, gross: bool = False, flushes: bool = True) -> Any:
        """The finite errors, and where a NaN or an infinity is on one side alone."""
        xp, values = self._xp, self.values
        errors = got - self._finite
        # Saturating instead of overflowing is the kernel's choice.
        near_top = abs(values) >= form.largest * (1 - 4 * form.unit_roundoff)
        at_top = (abs(got) >= form.largest) & (xp.sign(got) == xp.sign(values))
        is_fine = near_top & (at_top | (xp.isnan(got) & (form.specials != "ieee")))
        is_fine |= xp.isnan(got) & xp.isnan(values)
        # So is flushing a subnormal result, unless the whole result is that small.
        if flushes and (form.exponent_bits >= 8 or self.typical > 4 * form.smallest_normal):
            is_fine |= (got == 0) & (abs(values) < form.smallest_normal)
        if gross:
            is_fine |= ~self._counted
            # Where results come near the top of their type, its intermediates may pass it.
            if not self.element.is_float8:
                is_fine |= (abs(self._finite) > form.largest / 4).any()
        if self.judged is not None:
            is_fine |= ~self.judged
        is_finite = self._counted & xp.isfinite(errors)
        return xp.where(is_finite & ~is_fine, errors, 0.0), ~is_finite & ~is_fine

    def _truncation(self, errors: Any, step: Any) -> Any:
        """Cutting bits off moves no element far, and none away from zero."""
        if self.element.bits > 16:
            return None
        inward = -errors * self._xp.sign(self._finite) / step
        far = inward > 1.25
        count, outside = int(far.sum()), int(((inward < -0.25) | (inward > 2.25)).sum())
        if count < 32 + 50 * outside or count <= 0.1 * self._count:
            return None
        # A constant that was rounded down looks much the same, but leaves every element within half a step.
        rest = errors - self._slope(errors, step)[0] * self._finite
        return ("truncated", far, 0.0) if self._mean(1.0 * (abs(rest) > 1.05 * step)) > 0.025 else None

    def _bias(self, errors: Any, deviation: Any, step: Any) -> Any:
        """Rounding leans neither way, so the slope of the errors against the true values is near zero."""
        xp = self._xp
        slope, products, weights = self._slope(errors, deviation)
        allowed = self._rounding.bias(self.sums, has_constant=self.has_constant)
        if abs(slope) <= allowed:
            return None
        # Where few values differ, their own rounding does lean.
        own = self._slope(_rounded(xp, self._finite, step) - self._finite, deviation)[0]
        residuals, total = products - slope * weights, float(weights.sum())
        scatter = (residuals**2).sum() + ((self._finite / deviation) ** 2 * (step / deviation) ** 2).sum() / 3
        allowed += STANDARD_ERRORS * math.sqrt(float(scatter)) / total
        if self._amplified:
            allowed += self._shared_rounding(residuals, total)
        if min(abs(slope), abs(slope - own)) <= allowed:
            return None
        return "bias", errors * xp.sign(self._finite) * slope > 0, slope

    def _shared_rounding(self, residuals: Any, total: float) -> float:
        """A factor that a whole row shares, such as its 1 / sum, is rounded only once for all of it."""
        modelled = math.sqrt(sum(each.slope**2 for each in self._amplified) / len(self._amplified))
        level = max(map(self._rounding.output_level, self._rounding.operands))
        sums = [each.reshape(-1) for each in self._group_sums(residuals)]
        if (modelled > level / 2 and not self._rounding.compute) or not sums or len(sums[0]) < 8:
            return STANDARD_ERRORS * modelled
        # With many rows, the result itself shows how far they scatter.
        seen = max((5 + 60 / len(each)) * math.sqrt(float((each**2).sum())) / total for each in sums)
        # Large groups have nearly the same factor. If they round it at all, they lean together.
        apart, large = float((residuals**2).sum()), [each for each in sums if self._count >= 8192 * len(each)]
        shared = (
            math.sqrt(max([0, *((float((each**2).sum()) - apart) * len(each) for each in large)])) / total
        )
        return min(STANDARD_ERRORS * modelled, seen) + min(level, 4 * shared) * (not self.has_constant)

    def _spread(self, squares: Any) -> Any:
        noise = self._amplified or [_Statistics(0.0, [0.0] * (len(self.shape) + 1), 0.0)]
        rms = math.sqrt(self._mean(squares))
        if rms > max(_RMS + 3 / math.sqrt(self._count), _MARGIN * (max(each.rms for each in noise) - 0.3)):
            return "spread", squares > 1, rms
        for index, means in enumerate(self._group_means(squares)):
            members = math.prod(self.shape) / math.prod(means.shape)
            limit = max(
                _GROUP_RMS + 4 / math.sqrt(members), _MARGIN * max(each.groups[index] for each in noise)
            )
            if (worst := math.sqrt(float(means.max()))) > limit:
                return "group", (means > limit**2) & (squares > 1), worst
        return None

    def _slope(self, errors: Any, deviation: Any) -> tuple[float, Any, Any]:
        scaled = self._finite / deviation
        products, weights = scaled * (errors / deviation), scaled * scaled
        return float(products.sum()) / (float(weights.sum()) or math.inf), products, weights

    def _group_sums(self, values: Any) -> Iterator[Any]:
        """Over each row, and over all that share an index along one axis, such as a column or a head."""
        axes = [axis for axis, size in enumerate(self.shape) if size > 1]
        if len(axes) > 2:
            yield values.sum(axis=axes[-1], keepdims=True)
        for kept in axes if len(axes) > 1 else ():
            yield values.sum(axis=tuple(axis for axis in axes if axis != kept), keepdims=True)

    def _group_means(self, values: Any) -> Iterator[Any]:
        size = math.prod(self.shape)
        return (each * (math.prod(each.shape) / size) for each in self._group_sums(values))

    @property
    def _count(self) -> int:
        return max(int(self._counted.sum()), 1)

    def _mean(self, values: Any) -> float:
        return float(values.sum()) / self._count


def _half_step(xp: Any, values: Any, form: FloatFormat) -> Any:
    """Half the distance between neighbours of this format, at each value."""
    sizes = abs(values).clip(min=max(form.smallest_normal, _TINY))
    return sizes / xp.frexp(sizes)[0] * (form.unit_roundoff / 2)


def _rounded(xp: Any, values: Any, half_step: Any) -> Any:
    return xp.round(values / (2 * half_step)) * (2 * half_step)
