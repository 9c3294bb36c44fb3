"""The values that cross between a launcher and Python, as gpukernel_torch/tensor.h has them."""

from __future__ import annotations

import ctypes
import enum
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpukernel.core import dtypes
from gpukernel.device.array import Array

if TYPE_CHECKING:
    from gpukernel.device.device import Device

MOST_AXES = 16
Kind = enum.IntEnum("Kind", "none integer real boolean text integers options tensor list", start=0)
_DTYPES = {  # by c10::ScalarType
    **dict(enumerate("uint8 int8 int16 int32 int64 fp16 fp32 fp64".split())),
    9: "complex64",
    10: "complex128",
    11: "bool",
    15: "bf16",
    **dict(enumerate("bf8 fp8 bf8_fnuz fp8_fnuz uint16 uint32 uint64".split(), 23)),
}
_CODES = {name: code for code, name in _DTYPES.items()}


class Value(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int32) for name in ("kind", "dtype", "device", "count")),
        *((name, ctypes.c_int64) for name in ("references", "whole")),
        ("fraction", ctypes.c_double),
        ("data", ctypes.c_void_p),
        *((name, ctypes.c_int64 * MOST_AXES) for name in ("sizes", "strides")),
    )


class Options(NamedTuple):
    """A `TensorOptions`, a dtype or a device. None is what it leaves open."""

    dtype: str | None = None
    on_device: bool | None = None


class Boxes:
    """Keeps what the C++ side points to. A device tensor is an `Array`, and a host tensor NumPy's."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._held: dict[int, tuple[Value, object]] = {}

    def box(self, given: Any) -> int:
        value, kept = Value(), given
        if isinstance(given, bool | np.bool_):
            value.kind, value.whole = Kind.boolean, int(given)
        elif isinstance(given, numbers.Integral):
            value.kind, value.whole = Kind.integer, int(given)
        elif isinstance(given, numbers.Real):
            value.kind, value.fraction = Kind.real, float(given)
        elif isinstance(given, str):
            kept = ctypes.create_string_buffer(given.encode())
            value.kind, value.data = Kind.text, ctypes.addressof(kept)
        elif isinstance(given, list | tuple):
            kept = (ctypes.c_void_p * len(given))(*map(self.box, given))
            value.kind, value.count, value.data = Kind.list, len(given), ctypes.addressof(kept)
        elif type(given).__name__.lower().endswith("dtype") or isinstance(given, type):
            value.kind, value.dtype = Kind.options, _CODES[dtypes.resolve(given).name]
        elif given is not None:
            kept = self._describe(given, value)
        self._held[ctypes.addressof(value)] = value, kept
        return ctypes.addressof(value)

    def _describe(self, given: Any, value: Value) -> object:
        array = self._device.wrap(given)
        if array is None and not hasattr(given, "__array__"):
            raise TypeError(f"expected an array, a number, a str, a dtype or a list, not {given!r:.60}")
        tensor = np.asarray(given) if array is None else array
        if tensor.ndim > MOST_AXES:
            raise ValueError(f"a tensor may have at most {MOST_AXES} axes")
        element = dtypes.resolve(tensor.dtype)
        value.kind, value.dtype, value.device = Kind.tensor, _CODES[element.name], array is not None
        value.data = tensor.ptr if isinstance(tensor, Array) else tensor.ctypes.data
        value.count, value.sizes[: tensor.ndim] = tensor.ndim, tensor.shape
        value.strides[: tensor.ndim] = [each // element.size for each in tensor.strides]
        return tensor

    def unbox(self, address: int | None) -> Any:
        value = Value.from_address(address) if address else Value()
        match Kind(value.kind):
            case Kind.integer:
                return value.whole
            case Kind.real:
                return value.fraction
            case Kind.boolean:
                return bool(value.whole)
            case Kind.text:
                return ctypes.string_at(value.data).decode()
            case Kind.integers:
                return value.sizes[: value.count]
            case Kind.options:
                return Options(_DTYPES.get(value.dtype), None if value.device < 0 else bool(value.device))
            case Kind.tensor:
                return self._held[ctypes.addressof(value)][1]
            case Kind.list:
                return self.unbox_all(value.data, value.count)
        return None

    def unbox_all(self, pointers: int, count: int) -> Sequence[Any]:
        return [self.unbox(each) for each in (ctypes.c_void_p * count).from_address(pointers or 0)]

    def release(self) -> None:
        """After a call. A static variable may still hold a tensor, and touch it after Python has ended."""
        self._held = {address: each for address, each in self._held.items() if each[0].references}
        for value, _ in self._held.values():
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
