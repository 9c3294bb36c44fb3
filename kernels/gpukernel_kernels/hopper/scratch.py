"""Device memory that a launch needs beside its operands. Work on one stream runs in order, and shares it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Sequence

from gpukernel.device import Device
from gpukernel.device.backends.cuda_api import outside_capture
from gpukernel.device.foreign import stream_handle
from gpukernel.device.memory import Allocation
from gpukernel_kernels._launch import Launch

_STREAM_PER_THREAD = 2  # one handle, which names another stream in each thread

_held: dict[tuple[Device, tuple[int, int], str], list[Allocation]] = {}
_lock = threading.RLock()  # keeps the steps of one launch together in their stream


def on_each_stream(bind: Callable[[int], Sequence[Launch]]) -> Launch:
    """A launch that has `bind` make its steps anew for each stream."""
    bound: dict[tuple[int, int], Sequence[Launch]] = {}

    def launch(stream: object = None) -> None:
        queue = _queue_of(stream_handle(stream))
        with _lock:
            if queue not in bound:
                bound[queue] = bind(queue[0])
            for step in bound[queue]:
                step(stream)

    return launch


def scratch(device: Device, stream: int, purpose: str, nbytes: int, *, zeros: int = 0) -> Allocation:
    """At least `nbytes`. The first `zeros` bytes start as zero, and each launch must leave them so.

    Outgrown memory stays, since launches and CUDA graphs hold its address. Doubling bounds the waste.
    """
    held = _held.setdefault((device, _queue_of(stream), purpose), [])
    if not held or held[-1].nbytes < nbytes:
        with outside_capture() if device.info.mode == "hardware" else contextlib.nullcontext():
            memory = device.allocate(max(nbytes, 2 * held[-1].nbytes if held else 0), internal=True)
            if zeros:
                aside = device.stream()  # the launch's own stream may be recording a graph
                device.driver.fill(memory.ptr, b"\0", zeros, aside.handle)
                aside.synchronize()
        held.append(memory)
    return held[-1]


def _queue_of(stream: int) -> tuple[int, int]:
    return stream, threading.get_ident() if stream == _STREAM_PER_THREAD else 0
