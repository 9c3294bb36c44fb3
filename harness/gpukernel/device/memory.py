"""Ownership of device memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpukernel.device.array import Array
from gpukernel.device.streams import release_with

if TYPE_CHECKING:
    from gpukernel.device.device import Device


class Allocation:
    """Memory that lives until its last array is gone. A guarded one has unmapped pages on either side."""

    def __init__(self, device: Device, ptr: int, nbytes: int) -> None:
        self.device = device
        self.ptr = ptr
        self.nbytes = nbytes
        release_with(self, device.driver.free, ptr)

    def view(
        self, shape: Sequence[int], dtype: object, *, strides: Sequence[int] | None = None, offset: int = 0
    ) -> Array:
        """An array in this memory. `strides` and `offset` are in bytes."""
        whole = Array(self.device, self.ptr, (self.nbytes,), "uint8", owner=self)
        return whole.view(shape, dtype, strides=strides, offset=offset)
