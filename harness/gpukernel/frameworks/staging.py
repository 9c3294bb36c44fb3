"""Lends CPU tensors to a launch on the emulator, between guard pages, so that a stray access is a fault."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from gpukernel.core.errors import DeviceFault
from gpukernel.core.races import NamedArray
from gpukernel.device import Array, Device
from gpukernel.device.arguments import named
from gpukernel.emulator import races
from gpukernel.emulator.runtime import RUNTIME

_ALIGNMENT = 16  # that a kernel may have been compiled for
_POISON = 0xFF
_Bytes = np.ndarray[Any, np.dtype[np.uint8]]


class _Span(NamedTuple):
    start: int
    stop: int
    name: str


@contextlib.contextmanager
def staged(device: Device, tensors: Mapping[str, Any], *, movable: bool) -> Iterator[Callable[[int], int]]:
    """Gives a function from a host address to the kernel's, and waits for the kernel when the block ends.

    Tensors are not `movable` for a kernel that makes pointers of integers, or integers of pointers.
    """
    __tracebackhide__ = True
    spans = sorted(filter(None, (_span(name, tensor) for name, tensor in tensors.items())))
    on_host = [each for each in spans if not RUNTIME.result("owns", each.start)]
    copies = [_Copy(device, each) for each in _merged(on_host)] if movable else []

    def moved(address: int) -> int:
        return next((address + each.shift for each in reversed(copies) if each.holds(address)), address)

    races.name_arrays(filter(None, (_named(name, tensor, moved) for name, tensor in tensors.items())))
    try:
        yield moved
        device.synchronize()  # torch reads CPU tensors without waiting
        for each in copies:
            each.write_back()
    except DeviceFault as fault:
        if fault.address and not fault.in_shared and spans:
            places = [_Span(moved(start), moved(start) + stop - start, name) for start, stop, name in spans]
            fault.args = (f"{fault}\nThe address is {_nearest(fault.address, places)}.",)
        raise


class _Copy:
    """Ends as near to its guard page as the alignment allows. The rest of its pages is poison."""

    def __init__(self, device: Device, span: _Span) -> None:
        self._span, size = span, span.stop - span.start
        self._memory = device.allocate(size + _ALIGNMENT, guarded=True, internal=True)
        stop = self._memory.nbytes - -span.stop % _ALIGNMENT
        self._inside = slice(stop - size, stop)
        self.shift = self._memory.ptr + stop - span.stop
        self._pages, self._host = _bytes(self._memory.ptr, self._memory.nbytes), _bytes(span.start, size)
        self._pages[: stop - size] = self._pages[stop:] = _POISON
        self._pages[self._inside] = self._host

    def holds(self, address: int) -> bool:
        return self._span.start <= address <= self._span.stop

    def write_back(self) -> None:
        for first, stop in ((0, self._inside.start), (self._inside.stop, len(self._pages))):
            if (written := np.flatnonzero(self._pages[first:stop] != _POISON)).size:
                address = self._memory.ptr + first + int(written[0])
                raise DeviceFault("illegal address: write", kind="address", address=address, access="write")
        if not np.array_equal(self._host, self._pages[self._inside]):  # an input may be mapped read-only
            self._host[:] = self._pages[self._inside]


def _bytes(address: int, count: int) -> _Bytes:
    return np.asarray((ctypes.c_uint8 * count).from_address(address), np.uint8)


def _span(name: str, tensor: Any) -> _Span | None:
    """All that a view's pointer may reach."""
    tensor = getattr(tensor, "base", tensor)  # of Triton's `reinterpret`
    if isinstance(tensor, Array):
        return _Span(tensor.ptr, tensor.ptr + tensor.span, name)
    if not hasattr(tensor, "untyped_storage") or not (storage := tensor.untyped_storage()).nbytes():
        return None
    return _Span(storage.data_ptr(), storage.data_ptr() + storage.nbytes(), name)


def _named(name: str, tensor: Any, moved: Callable[[int], int]) -> NamedArray | None:
    tensor = getattr(tensor, "base", tensor)
    if isinstance(tensor, Array):
        return named(name, tensor)
    if not hasattr(tensor, "untyped_storage"):
        return None
    size = tensor.element_size()
    return NamedArray(
        name, moved(tensor.data_ptr()), tensor.shape, [size * each for each in tensor.stride()], size
    )


def _merged(spans: list[_Span]) -> list[_Span]:
    """Tensors that share memory go on sharing it."""
    merged: list[_Span] = []
    for each in spans:
        if merged and each.start < merged[-1].stop:
            merged[-1] = merged[-1]._replace(stop=max(merged[-1].stop, each.stop))
        else:
            merged.append(each)
    return merged


def _nearest(address: int, spans: list[_Span]) -> str:
    start, stop, name = min(spans, key=lambda each: max(each.start - address, address - each.stop + 1))
    if address < start:
        return f"{start - address} bytes before {name}"
    return (
        f"{address - stop} bytes past the end of {name}"
        if address >= stop
        else f"byte {address - start} of {name}"
    )
