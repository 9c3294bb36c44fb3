"""Medians and ratios with intervals that assume nothing about the shape of the noise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

_Z95 = 1.96
THROTTLED_BELOW = 0.98  # of the full clock rate


@dataclass(frozen=True)
class Interval:
    """An estimate, and the bounds that hold the true value 95 times in 100."""

    value: float
    low: float
    high: float

    @property
    def spread(self) -> float:
        """The farther bound's distance from the estimate, as a fraction of the estimate."""
        return max(self.high - self.value, self.value - self.low) / self.value


def median_interval(samples: Sequence[float]) -> Interval:
    """The median between two order statistics. Under eight samples, those are the extremes."""
    ordered, count = sorted(samples), len(samples)
    outside = max(0, math.floor((count + 1 - _Z95 * math.sqrt(count)) / 2) - 1)
    middle = (ordered[count // 2] + ordered[(count - 1) // 2]) / 2
    return Interval(middle, ordered[outside], ordered[-1 - outside])


@dataclass(frozen=True)
class Timing:
    """How long one call takes on the device, in seconds."""

    median: float
    low: float  # the median's 95% interval
    high: float
    count: int = 0  # of samples
    clock: float | None = None  # Hz, while the samples were taken
    full_clock: float | None = None  # Hz, of the card at rest
    synchronous: bool = False  # the call waits for the device, so its host time is included
    samples: tuple[float, ...] = field(default=(), repr=False, compare=False)

    def __post_init__(self) -> None:
        if not 0 < self.low <= self.median <= self.high:
            raise ValueError("a time must be positive, and lie between its low and high")

    @classmethod
    def of(
        cls,
        samples: Sequence[float],
        *,
        clock: float | None = None,
        full_clock: float | None = None,
        synchronous: bool = False,
    ) -> Timing:
        middle, count = median_interval(samples), len(samples)
        return cls(
            middle.value, middle.low, middle.high, count, clock, full_clock, synchronous, tuple(samples)
        )

    @property
    def throttled(self) -> bool:
        """Whether the card ran below its full clock rate, as it does at its power or heat limit."""
        return bool(self.clock and self.full_clock and self.clock < THROTTLED_BELOW * self.full_clock)


def ratio(numerator: Timing, denominator: Timing) -> Interval:
    """One time over another from the same `time_calls`, taken round by round so that drift cancels."""
    rounds = zip(numerator.samples, denominator.samples, strict=False)
    return median_interval([top / bottom for top, bottom in rounds])
