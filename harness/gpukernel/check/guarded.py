"""Arrays between unmapped pages, with known bytes all around them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

from gpukernel.check.tools import REGION
from gpukernel.core.dtypes import DType
from gpukernel.device import Array, Device
from gpukernel.device.array import dense_strides
from gpukernel.device.memory import Allocation

Placement = Literal["end", "start", "middle"]
Role = Literal["in", "out", "inout", "workspace"]
ALIGNMENT = 256
_MARGIN = 2**20  # on either side, where strays are to be let pass
_MOST_KEPT_BYTES, _MOST_KEPT = 2**29, 64


class _Pool:
    """Mapping pages takes longer than a check does, so the last few are kept."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._kept = [device.allocate(1, guarded=True, internal=True)]
        self._page = self._kept[0].nbytes
        device.pools.append(self._kept.clear)

    def take(self, nbytes: int) -> Allocation:
        size = max(nbytes + -nbytes % self._page, self._page)
        for index in reversed(range(len(self._kept))):
            if self._kept[index].nbytes == size:
                return self._kept.pop(index)
        return self._device.allocate(size, guarded=True, internal=True)

    def give_back(self, allocation: Allocation) -> None:
        if allocation.nbytes <= _MOST_KEPT_BYTES:
            self._kept.append(allocation)
        while len(self._kept) > _MOST_KEPT or sum(each.nbytes for each in self._kept) > _MOST_KEPT_BYTES:
            del self._kept[0]


pool_of = functools.cache(_Pool)


def poison_of(element: DType) -> int:
    """The byte that makes NaN of a float, and of an integer a value that no result has."""
    return 0xFF if element.format and element.format.specials != "fnuz" else 0x80


def layout_of(array: Array) -> dict[str, Any]:
    """For `Guarded`: the array's order of axes, and the padding of its rows if that is regular."""
    order = sorted(range(array.ndim), key=lambda axis: (-array.strides[axis], array.shape[axis] > 1))
    leading = None
    if array.ndim > 1 and array.strides[order[-1]] == array.element.size:
        leading = max(array.strides[order[-2]] // array.element.size, array.shape[order[-1]])
    return {"order": order, "leading": leading}


class Guarded:
    """An operand: `lines` runs of elements, each followed by its padding. `array` is set by `place`."""

    array: Array
    filler = 0  # the byte that it was last filled with
    _placement: Placement | None = None

    def __init__(
        self,
        device: Device,
        name: str,
        shape: Sequence[int],
        element: DType,
        role: Role = "in",
        *,
        order: Sequence[int] | None = None,
        leading: int | None = None,
        strides: Sequence[int] | None = None,
        misaligned: bool = False,
        margins: bool = False,
        zeroed: int = 0,
    ) -> None:
        """`order` lists the axes from the outermost in memory. `leading` is the room for the innermost.

        `strides`, in bytes, give any other layout; only its two ends then have borders.
        `zeroed` is how many of a workspace's first bytes start as zero, and must end so.
        """
        self.name, self.shape, self.element, self.role = name, tuple(shape), element, role
        axes = list(range(len(shape)) if order is None else order)
        *outer, inner = [shape[axis] for axis in axes] or [1]
        stored = dense_strides([*outer, inner if leading is None else leading], element.size)
        self._strides = [stored[axes.index(axis)] for axis in range(len(shape))]
        self.lines, self.width = math.prod(outer), inner * element.size
        self.pitch = self.width if leading is None or not inner else leading * element.size
        if self.pitch == self.width:
            self.lines, self.width, self.pitch = 1, self.lines * self.width, self.lines * self.width
        self.has_gaps, self.zeroed = strides is not None, zeroed
        if strides is not None:
            self._strides, self.lines = list(strides), 1
            self.width = self.pitch = Array(device, 0, shape, element, strides, owner=None).span
        self.extent = self.lines * self.pitch
        self._shift = element.size * misaligned
        self._pool = pool_of(device)
        self.memory = self._pool.take(self.extent + self._shift + 2 * _MARGIN * margins)
        self.place("middle" if margins else "end")

    @classmethod
    def like(cls, name: str, array: Array, role: Role = "in", *, margins: bool) -> Guarded:
        return cls(array.device, name, array.shape, array.element, role, margins=margins, **layout_of(array))

    def place(self, where: Placement) -> None:
        """As near to one of the guards as its alignment allows, or far from both."""
        if where == self._placement:
            return
        self._placement, room = where, self.memory.nbytes - self.extent - self._shift
        offset = {"end": room, "start": 0, "middle": room // 2}[where]
        self.offset = offset - offset % ALIGNMENT + self._shift
        address = self.memory.ptr + self.offset
        self.array = Array(
            self.memory.device, address, self.shape, self.element, self._strides, owner=self.memory
        )
        self.region = REGION.pack(
            self.memory.ptr, self.memory.nbytes, self.offset, self.lines, self.width, self.pitch
        )

    def fill_bytes(self, byte: int) -> None:
        """A huge leading dimension is mostly padding, which must stay untouched to stay cheap."""
        self.filler = byte
        lines, count = (self.lines, self.width) if self.pitch > 2**16 + 2 * self.width else (1, self.extent)
        for line in range(lines if count else 0):
            self.memory.device.driver.fill(self.array.ptr + line * self.pitch, bytes([byte]), count, 0)
        if self.zeroed:
            self.memory.device.driver.fill(self.array.ptr, bytes(1), self.zeroed, 0)

    @property
    def addresses(self) -> range:
        return range(self.array.ptr, self.array.ptr + self.extent)

    def describe(self, address: int) -> str:
        """Where an address lies, seen from this operand."""
        offset = address - self.array.ptr
        if offset < 0:
            return f"{-offset:,} bytes before {self.name}"
        if offset >= self.extent:
            past = offset - self.extent
            return (
                f"{past:,} bytes past the end of {self.name}" if past else f"just past the end of {self.name}"
            )
        if offset % self.pitch < self.width:
            return f"{offset:,} bytes into {self.name}"
        return f"in the padding after line {offset // self.pitch} of {self.name}"

    def distance(self, address: int) -> int:
        return max(self.array.ptr - address, address - self.array.ptr - self.extent, 0)

    def release(self) -> None:
        self._pool.give_back(self.memory)
        del self.memory, self.array  # an error's traceback may keep this object for long
