"""The timer's tools on one device: events, a cache flush, a hold on a stream and a clock probe."""

from __future__ import annotations

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from gpukernel.compiler.records import Request

if TYPE_CHECKING:
    from gpukernel.device import Device, Event, Kernel
    from gpukernel.device.memory import Allocation

_SOURCE = Path(__file__).with_name("instruments.cu")
_SHORT_SPIN, _LONG_SPIN = 10_000, 60_000  # cycles
_ASSUMED_CLOCK = 2e9  # Hz, for deadlines
_CALIBRATION_ROUNDS = 9
# As much as Triton's timer clears, so that a card at its power limit gets the same pauses from both.
# AMD's drivers report the L2 of one chiplet, and not the 256 MiB cache behind it.
_LEAST_FLUSH = {"nvidia": 256 * 10**6, "amd": 2**29}
_CLEARED_PER_BLOCK = 4096  # bytes
# Of what events add to a kernel's cycles, NVIDIA's profiler counts this much as the kernel's (on an H200).
_EMPTY_KERNEL = 0.25e-6


@functools.cache
def instruments_of(device: Device) -> Instruments:
    return Instruments(device)


def helper_kernel(device: Device, name: str) -> Kernel:
    return device.load_kernel(Request.of("kernel", _SOURCE, name), internal=True)


def build_instruments(device: Device) -> None:
    """So that an archive from a compile-only run has them."""
    for name in ("spin", "hold", "clear", "read_all", "multiply_add"):
        helper_kernel(device, name)


class Instruments:
    """Streams are the driver's handles here."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._spin, self._hold = helper_kernel(device, "spin"), helper_kernel(device, "hold")
        self._clear = helper_kernel(device, "clear")
        self._released = device.allocate(4, internal=True)
        self._releasing = device.stream()
        self._ticket = 0
        self._release()
        self._flushed: Allocation | None = None
        self._events: list[Event] = []
        self._spans = 0
        self.full_clock = 0.0
        device.pools.append(self._free_flush_memory)
        device.synchronize()
        event_gap, self._spin_overhead = self._calibrate()
        self.overhead = max(event_gap, self._spin_overhead - _EMPTY_KERNEL)

    def span(self, call: Callable[[], object], stream: int) -> int:
        """Queue `call` between two events, and return its place in the next `collect()`."""
        first = 2 * self._spans
        while len(self._events) < first + 2:
            self._events.append(self.device.event())
        record = self.device.driver.record_event
        record(self._events[first].handle, stream)
        call()
        record(self._events[first + 1].handle, stream)
        self._spans += 1
        return self._spans - 1

    def collect(self) -> list[float]:
        """Wait for the device, and return the seconds of each span since the last time."""
        events, self._spans = self._events[: 2 * self._spans], 0
        self.device.synchronize()
        elapsed = self.device.driver.elapsed_milliseconds
        pairs = zip(events[::2], events[1::2], strict=True)
        return [elapsed(start.handle, end.handle) / 1000 for start, end in pairs]

    @contextlib.contextmanager
    def held(self, stream: int, deadline: float) -> Iterator[None]:
        """Keep the stream from starting its work until the block ends, or about `deadline` seconds pass."""
        self._ticket += 1
        cycles = int(deadline * (self.full_clock or _ASSUMED_CLOCK))
        self._hold(self._released.ptr, self._ticket, cycles, grid=1, block=1, stream=stream)
        try:
            yield
        finally:
            self._release()

    def flush(self, stream: int) -> None:
        """Push everything out of the caches."""
        if self._flushed is None:
            size = max(2 * self.device.info.l2_cache, _LEAST_FLUSH[self.device.info.arch.vendor])
            self._flushed = self.device.allocate(size, internal=True)
        blocks = self._flushed.nbytes // _CLEARED_PER_BLOCK
        self._clear(self._flushed.ptr, grid=blocks, block=_CLEARED_PER_BLOCK // 32, stream=stream)

    def probe(self, stream: int, cycles: int = _LONG_SPIN) -> int:
        """Queue a span whose length `clock()` turns into the clock rate."""
        return self.span(lambda: self._spin(cycles, grid=1, block=1, stream=stream), stream)

    def clock(self, probe_seconds: float) -> float:
        return _LONG_SPIN / max(probe_seconds - self._spin_overhead, _EMPTY_KERNEL)

    def rest(self) -> None:
        """Leave the card idle until it is back at its full clock rate, or has had its chance."""
        for _ in range(10):
            time.sleep(0.03)
            with self.held(0, 0.01):
                self.probe(0)
            if self.clock(self.collect()[0]) > 0.995 * self.full_clock:
                return

    def _release(self) -> None:
        ticket = self._ticket.to_bytes(4, "little")
        self.device.driver.fill(self._released.ptr, ticket, 1, self._releasing.handle)

    def _calibrate(self) -> tuple[float, float]:
        self._spin(_LONG_SPIN, grid=1, block=1)
        with self.held(0, 0.02):
            for _ in range(_CALIBRATION_ROUNDS):
                self.span(lambda: None, 0)
                self.probe(0, _SHORT_SPIN)
                self.probe(0, _LONG_SPIN)
        seconds = self.collect()
        gap, short, long = (statistics.median(seconds[kind::3]) for kind in range(3))
        self.full_clock = (_LONG_SPIN - _SHORT_SPIN) / (long - short)
        return gap, short - _SHORT_SPIN / self.full_clock

    def _free_flush_memory(self) -> None:
        self._flushed = None
