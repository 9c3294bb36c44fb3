"""The two ceilings of a card, measured once and kept in the cache folder."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpukernel.bench.cublas_api import DATA_TYPES
from gpukernel.bench.instruments import helper_kernel
from gpukernel.bench.timer import time_calls
from gpukernel.bench.vendor import cublas
from gpukernel.core import dtypes, settings
from gpukernel.core.errors import OutOfMemory, Unsupported
from gpukernel.core.files import write_atomically
from gpukernel.core.gemm import Gemm

if TYPE_CHECKING:
    from gpukernel.device import Device

_READ_BYTES = 2**31
_BLOCK, _BLOCKS_PER_MULTIPROCESSOR = 256, 8
_ROUNDS, _OPERATIONS_PER_ROUND = 200, 2 * 8 * 32


@dataclass(frozen=True)
class Roofline:
    """The most that a card was seen to do."""

    bandwidth: float  # bytes per second
    arithmetic: str | None = None  # a dtype, or tf32
    peak: float | None = None  # operations per second in that arithmetic, if it could be measured

    def least_seconds(self, flops: int | None, bytes_moved: int | None) -> float | None:
        """The time that the lower ceiling allows; None if one that matters is unknown."""
        if not bytes_moved or (flops and not self.peak):
            return None
        return max(bytes_moved / self.bandwidth, flops / self.peak if flops and self.peak else 0)


def roofline_of(device: Device, dtype: object = None, compute: str | None = None) -> Roofline | None:
    """None if the device has no memory to spare for measuring it."""
    try:
        bandwidth = _kept(device, "bandwidth")
    except OutOfMemory:
        return None
    if dtype is None:
        return Roofline(bandwidth)
    name = dtypes.name_of(dtype)
    arithmetic = "tf32" if (name, compute) == ("fp32", "tf32") else name
    try:
        return Roofline(bandwidth, arithmetic, _kept(device, arithmetic))
    except (OutOfMemory, Unsupported):
        return Roofline(bandwidth, arithmetic)


@functools.cache
def _kept(device: Device, ceiling: str) -> float:
    info = device.info
    card = hashlib.sha256(repr((info.name, info.uuid, info.driver)).encode()).hexdigest()[:16]
    path = settings.current().cache_dir / "rooflines-1" / f"{card}-{ceiling}"
    with contextlib.suppress(OSError, ValueError):
        if 0 < (rate := float(path.read_text())) < math.inf:
            return rate
    measure = {"bandwidth": _bandwidth, "fp32": _multiply_adds}.get(ceiling)
    rate = measure(device) if measure else _vendor_peak(device, ceiling)
    with contextlib.suppress(OSError):
        write_atomically(path, repr(rate), durable=False)
    return rate


def _best_rate(device: Device, amount: int, call: Callable[[], object]) -> float:
    (timing,) = time_calls(device, [call], budget=0.005, cold=False)
    return amount / timing.low


def _bandwidth(device: Device) -> float:
    vectors = min(_READ_BYTES, device.driver.free_memory() // 2) // 16
    if 16 * vectors < 4 * device.info.l2_cache:
        raise OutOfMemory("so little would measure the cache")
    memory = device.allocate(16 * vectors, internal=True)
    memory.view((4 * vectors,), "uint32").fill(0x01234567)
    grid = _BLOCKS_PER_MULTIPROCESSOR * device.info.multiprocessors
    read = helper_kernel(device, "read_all").bind(memory.ptr, vectors, grid=grid, block=_BLOCK)
    return _best_rate(device, memory.nbytes, read)


def _multiply_adds(device: Device) -> float:
    out = device.allocate(4, internal=True)
    grid = 2 * _BLOCKS_PER_MULTIPROCESSOR * device.info.multiprocessors
    launch = helper_kernel(device, "multiply_add").bind(out.ptr, 0.5, _ROUNDS, grid=grid, block=_BLOCK)
    return _best_rate(device, grid * _BLOCK * _ROUNDS * _OPERATIONS_PER_ROUND, launch)


def _vendor_peak(device: Device, arithmetic: str) -> float:
    """A large product of zeros, which draw too little power to be throttled."""
    # E5M2 cannot be multiplied by itself there, but runs at E4M3's rate.
    dtype = {"tf32": "fp32", "bf8": "fp8"}.get(arithmetic, arithmetic)
    if dtype not in DATA_TYPES:
        raise Unsupported(f"cuBLAS is not called with {dtype}")
    run = cublas(device, compute="tf32" if arithmetic == "tf32" else "fp8-fast")
    size = 4096 if dtype == "fp64" else 8192
    problem = Gemm(size, size, size, dtype=dtype)
    a, b, c = (
        device.allocate(size * size * dtypes.resolve(element).size, internal=True).view((size, size), element)
        for element in (dtype, dtype, problem.out_dtype)
    )
    a.fill(0)
    b.fill(0)
    return _best_rate(device, problem.flops, lambda: run(problem, a, b.T, c))
