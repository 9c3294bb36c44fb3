"""`Array`: a typed, strided view of device memory."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gpukernel.core import dtypes
from gpukernel.core.errors import CompiledOnly
from gpukernel.device import transfers
from gpukernel.device.foreign import DEFAULT_STREAMS

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from gpukernel.device.device import Device

_UNORDERED = -1  # as a DLPack consumer's stream


class Array:
    """Device memory with a shape and a dtype. `strides` are in bytes, as in NumPy.

    torch, CuPy and others take it without a copy, through DLPack or `__cuda_array_interface__`.
    """

    __slots__ = ("__weakref__", "_owner", "device", "element", "ptr", "shape", "strides")

    def __init__(
        self,
        device: Device,
        ptr: int,
        shape: int | Sequence[int],
        dtype: object,
        strides: Sequence[int] | None = None,
        *,
        owner: object,
    ) -> None:
        self.device = device
        self.ptr = ptr
        self.shape = checked_shape(shape)
        self.element = array_element(dtype)
        self.strides = dense_strides(self.shape, self.element.size) if strides is None else tuple(strides)
        if len(self.strides) != len(self.shape) or any(s < 0 or s % self.element.size for s in self.strides):
            raise ValueError(f"strides {self.strides} do not suit {self.element} of shape {self.shape}")
        self._owner = owner

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.numpy

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes of its elements, without padding."""
        return self.size * self.element.size

    @property
    def span(self) -> int:
        """The bytes from its first element to the end of its last."""
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return last + self.element.size if self.size else 0

    @property
    def T(self) -> Array:
        """The same memory with the axes reversed."""
        return self.view(self.shape[::-1], strides=self.strides[::-1])

    def view(
        self,
        shape: int | Sequence[int],
        dtype: object = None,
        *,
        strides: Sequence[int] | None = None,
        offset: int = 0,
    ) -> Array:
        """Part of the same memory under another shape or dtype. `strides` and `offset` are in bytes."""
        element = self.element if dtype is None else dtype
        other = Array(self.device, self.ptr + offset, shape, element, strides, owner=self._owner)
        if other.size and not 0 <= offset <= self.span - other.span:
            raise ValueError(f"a view of {other.span} bytes at offset {offset} does not fit in {self.span}")
        return other

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> Array:
        """A view by integers and slices."""
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) > self.ndim:
            raise IndexError(f"{len(indices)} indices are too many for shape {self.shape}")
        shape, strides, offset = [], [], 0
        padded = (*indices, *[slice(None)] * (self.ndim - len(indices)))
        for each, size, stride in zip(padded, self.shape, self.strides, strict=True):
            chosen = range(size)[each]
            if isinstance(chosen, range):
                shape.append(len(chosen))
                strides.append(stride * chosen.step)
            offset += stride * (chosen.start if isinstance(chosen, range) else chosen)
        return self.view(shape, strides=strides, offset=offset)

    def numpy(self) -> NDArray[Any]:
        """A copy on the host, made once all work on the device is done."""
        return transfers.download(self)

    def copy_from(self, host: object) -> None:
        """Overwrite the elements with those of a host or device array of the same shape."""
        transfers.assign(self, host)

    def fill(self, value: float) -> None:
        """Set every element, and leave any padding alone."""
        transfers.fill(self, value)

    # These few are what Triton asks of a tensor, for its kernels, descriptors and autotuner.

    def data_ptr(self) -> int:
        return self.ptr

    def stride(self, axis: int | None = None) -> Any:
        """In elements, as torch has it."""
        steps = tuple(stride // self.element.size for stride in self.strides)
        return steps if axis is None else steps[axis]

    def zero_(self) -> None:
        self.fill(0)

    def clone(self) -> Array:
        return self.device.array(self)

    def copy_(self, source: object) -> None:
        self.copy_from(source)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device array cannot be read by NumPy without a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        from gpukernel.device import dlpack

        if self.device.compile_only:  # torch asks this first, and would then start CUDA
            raise CompiledOnly
        return dlpack.device_of(self.device.info)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        """Lets torch's functions take arrays, as in `torch.matmul(a, b, out=c)`."""

        def shared(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(shared, value))
            return sys.modules["torch"].from_dlpack(value) if isinstance(value, cls) else value

        return function(*map(shared, args), **{key: shared(each) for key, each in (kwargs or {}).items()})

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        from gpukernel.device import dlpack

        if copy or (dl_device is not None and dl_device != self.__dlpack_device__()):
            raise BufferError("a gpukernel array is only shared in place; .numpy() makes a copy")
        self._hand_over(is_ordered=stream in (None, _UNORDERED, *DEFAULT_STREAMS))
        return dlpack.export(self, max_version)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self._hand_over()
        dense = self.strides == dense_strides(self.shape, self.element.size)
        return {
            "version": 3,
            "data": (self.ptr if self.size else 0, False),
            "shape": self.shape,
            "strides": None if dense else self.strides,
            "typestr": self.dtype.str if self.element.in_numpy else f"<V{self.element.size}",
            "stream": None,
        }

    def _hand_over(self, *, is_ordered: bool = False) -> None:
        """Another library's streams know nothing of our launches on the default one."""
        if self.device.compile_only:
            raise CompiledOnly
        if self.device.emulated or not is_ordered:
            self.device.driver.synchronize(0)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True  # `if bias:` asks whether there is one

    def __repr__(self) -> str:
        return f"<Array {self.element}{list(self.shape)} at {self.ptr:#x} on {self.device.backend}>"


def checked_shape(shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if hasattr(shape, "__len__") else (shape,)))
    except TypeError:
        raise TypeError(f"shape must be an integer or a tuple of them, not {shape!r}") from None
    if any(size < 0 for size in sizes):
        raise ValueError(f"shape {sizes} has a negative size")
    return sizes


def array_element(dtype: object) -> dtypes.DType:
    element = dtypes.resolve(dtype)
    if not element.size:
        raise ValueError(f"an array cannot hold {element}; pack it into uint8")
    return element


def dense_strides(shape: Sequence[int], item_size: int) -> tuple[int, ...]:
    strides = []
    for size in reversed(shape):
        strides.append(item_size)
        item_size *= max(size, 1)
    return tuple(reversed(strides))
