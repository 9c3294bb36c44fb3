"""What a benchmark returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NoReturn

from gpukernel.bench.gate import Comparison
from gpukernel.bench.roofline import Roofline
from gpukernel.bench.statistics import Interval, Timing
from gpukernel.core.errors import Unsupported
from gpukernel.core.problem import Problem


@dataclass(frozen=True)
class Baseline:
    """Another kernel, timed in turns with the one under test."""

    name: str
    timing: Timing
    speedup: Interval  # its time over that of the kernel under test


@dataclass(frozen=True)
class Benchmark:
    """How fast a kernel ran on a GPU. Rates are None where its work is not known."""

    name: str
    timing: Timing
    problem: Problem | None = None
    flops: int | None = None
    bytes_moved: int | None = None
    roofline: Roofline | None = None
    baseline: Baseline | None = None
    comparison: Comparison | None = None

    timed = True

    @property
    def median(self) -> float:
        """In seconds; `timing` has the interval."""
        return self.timing.median

    @property
    def throttled(self) -> bool:
        return self.timing.throttled

    @property
    def tflops(self) -> float | None:
        return self.flops / self.median / 1e12 if self.flops else None

    @property
    def gbps(self) -> float | None:
        """Gigabytes per second, counting each operand once."""
        return self.bytes_moved / self.median / 1e9 if self.bytes_moved else None

    @property
    def roofline_share(self) -> float | None:
        """The least time that this card's ceilings allow, over the time taken."""
        least = self.roofline.least_seconds(self.flops, self.bytes_moved) if self.roofline else None
        return least / self.median if least else None

    @property
    def speedup(self) -> Interval:
        """How many times faster than the baseline it is. Raises `Unsupported` if none was timed."""
        if self.baseline is None:
            raise Unsupported(f"no baseline was timed beside {self.name}")
        return self.baseline.speedup


class Untimed:
    """Stands in for a `Benchmark` where there is no GPU. Asking it for a figure raises `Unsupported`."""

    timed = False

    def __init__(self, name: str, reason: str) -> None:
        self.name = name
        self._reason = reason

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute.startswith("_") or attribute not in (*vars(Benchmark), *Benchmark.__annotations__):
            raise AttributeError(f"a Benchmark has no attribute {attribute!r}")
        raise Unsupported(self._reason)

    def __repr__(self) -> str:
        return f"<Benchmark of {self.name}: {self._reason}>"
