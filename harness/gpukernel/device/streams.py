"""Streams and events."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from gpukernel.core.errors import DeviceError
from gpukernel.device.foreign import stream_handle

if TYPE_CHECKING:
    from gpukernel.device.device import Device


def release_with(owner: object, release: Callable[[int], None], handle: int) -> None:
    """Give a handle back to the driver once `owner` is gone."""

    def finish(process: int = os.getpid()) -> None:
        # After a fault or a fork the driver refuses every call, and the handle goes with the process.
        with contextlib.suppress(DeviceError):
            if process == os.getpid():
                release(handle)

    weakref.finalize(owner, finish).atexit = False


class Stream:
    """A queue of work that does not wait for the default stream. `handle` is its `cudaStream_t`."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.handle = device.driver.create_stream()
        release_with(self, device.driver.destroy_stream, self.handle)

    def synchronize(self) -> None:
        """Wait until its work is done."""
        self.device.driver.synchronize(self.handle)

    def wait(self, event: Event) -> None:
        """Hold its later work until the event has happened."""
        self.device.driver.wait_event(event.handle, self.handle)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def __repr__(self) -> str:
        return f"<Stream {self.handle:#x} on {self.device.backend}>"


class Event:
    """A point in a stream, to wait for or to time."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.handle = device.driver.create_event()
        release_with(self, device.driver.destroy_event, self.handle)

    def record(self, stream: object = None) -> Event:
        """Place it after the work now in the stream."""
        self.device.driver.record_event(self.handle, stream_handle(stream))
        return self

    def synchronize(self) -> None:
        """Wait until it has happened."""
        self.device.driver.synchronize_event(self.handle)

    def seconds_since(self, start: Event) -> float:
        """Wait for it, and return the device's time from `start` to it."""
        self.synchronize()
        return self.device.driver.elapsed_milliseconds(start.handle, self.handle) / 1000
