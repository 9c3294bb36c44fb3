"""Times kernels on a GPU, and tells a real change in speed from noise."""

from gpukernel.bench.statistics import Interval, Timing, ratio
from gpukernel.bench.timer import time_calls
from gpukernel.bench.vendor import cublas

__all__ = ["Interval", "Timing", "cublas", "ratio", "time_calls"]
