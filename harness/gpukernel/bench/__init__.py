"""Times kernels on a GPU, and tells a real change in speed from noise."""

from typing import TYPE_CHECKING

from gpukernel.core.lazy import lazy_attributes

if TYPE_CHECKING:
    from gpukernel.bench.records import Benchmark
    from gpukernel.bench.running import benchmark
    from gpukernel.bench.statistics import Interval, Timing, ratio
    from gpukernel.bench.timer import time_calls
    from gpukernel.bench.vendor import cublas

__all__ = ["Benchmark", "Interval", "Timing", "benchmark", "cublas", "ratio", "time_calls"]

__getattr__ = lazy_attributes(
    __name__,
    {
        **dict.fromkeys(("Interval", "Timing", "ratio"), "gpukernel.bench.statistics"),
        "Benchmark": "gpukernel.bench.records",
        "benchmark": "gpukernel.bench.running",
        "cublas": "gpukernel.bench.vendor",
        "time_calls": "gpukernel.bench.timer",
    },
)
