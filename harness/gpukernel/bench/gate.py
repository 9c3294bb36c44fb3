"""Tells a change in speed from noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gpukernel.bench.statistics import Interval, Timing

Verdict = Literal["same", "faster", "slower", "undecided", "new", "not compared"]
DEFAULT_THRESHOLD = 0.03

# Sampling cannot see these, as they hold for a whole measurement.
_CALIBRATION_ERROR = 1e-7  # seconds
_PLACEMENT_ERROR = 5e-7  # seconds by which two processes differ, as their operands lie elsewhere
_CLOCK_ERROR = 0.02  # beside a busy H200's steady kernel, readings of the clock differ by up to 1.7%


@dataclass(frozen=True)
class Comparison:
    """How a time stands to a saved one."""

    verdict: Verdict
    change: Interval | None = None  # the time now over the saved time
    saved: Timing | None = None
    reason: str = ""


def compare(saved: Timing, now: Timing, threshold: float = DEFAULT_THRESHOLD) -> Comparison:
    """A verdict needs the whole interval on one side of the threshold, whatever the clocks explain."""
    change = Interval(
        now.median / saved.median,
        max(now.low - _CALIBRATION_ERROR, 0) / saved.high,
        (now.high + _CALIBRATION_ERROR) / saved.low,
    )
    # A kernel bound by arithmetic follows the clock and one bound by memory does not: allow for both.
    clocks = now.clock / saved.clock if now.clock and saved.clock else 1.0
    clocks = 1.0 if abs(clocks - 1) < _CLOCK_ERROR else clocks
    low, high = change.low * min(clocks, 1), change.high * max(clocks, 1)
    limit = 1 + threshold
    placement = _PLACEMENT_ERROR / saved.median
    if low - placement > limit:
        return Comparison("slower", change, saved)
    if high + placement < 1 / limit:
        return Comparison("faster", change, saved)
    if low >= 1 / limit and high <= limit:
        return Comparison("same", change, saved)
    reason = "the interval includes the threshold"
    if clocks != 1 and now.clock and saved.clock:
        reason = f"the clock ran at {now.clock / 1e6:.0f} MHz, against {saved.clock / 1e6:.0f} MHz when saved"
    return Comparison("undecided", change, saved, reason)
