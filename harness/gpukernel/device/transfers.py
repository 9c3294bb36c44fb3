"""Moves the elements of strided arrays, as few two-dimensional copies that skip the padding."""

from __future__ import annotations

import itertools
import numbers
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from gpukernel.core.dtypes import DType
from gpukernel.device import foreign
from gpukernel.device.backend import Transfer

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gpukernel.device.array import Array

_MAX_PITCH = 2**31 - 1  # of the drivers' two-dimensional copies
_STRUCT_CODES = {"fp64": "d", "fp32": "f", "fp16": "e"}


class _Axis(NamedTuple):
    size: int
    to_stride: int
    from_stride: int


def download(array: Array) -> NDArray[Any]:
    array.device.synchronize()
    host = _host_twin(array)
    _copy(array, "download", host.ctypes.data, host.strides, array.ptr, array.strides)
    return host


def assign(array: Array, source: object) -> None:
    if (other := array.device.wrap(source)) and other.device is array.device:
        _check_shape(array, other.shape)
        if other.element == array.element:
            array.device.synchronize()
            _copy(array, "within", array.ptr, array.strides, other.ptr, other.strides)
            return
    values = other.numpy() if other else foreign.as_numpy(source)
    _check_shape(array, values.shape)
    _upload(array, _converted(values, array.element))


def fill(array: Array, value: float) -> None:
    pattern = scalar_bytes(value, array.element)
    while len(pattern) > 1 and pattern[: len(pattern) // 2] == pattern[len(pattern) // 2 :]:
        pattern = pattern[: len(pattern) // 2]
    if array.span != array.nbytes or len(pattern) > 4:
        import numpy as np

        _upload(array, np.frombuffer(scalar_bytes(value, array.element), array.dtype).reshape(()))
    elif array.size:
        array.device.synchronize()
        array.device.driver.fill(array.ptr, pattern, array.nbytes // len(pattern), 0)
        array.device.synchronize()


def scalar_bytes(value: Any, element: DType) -> bytes:
    """One number as `element` stores it. Floats are rounded; an integer must fit."""
    if not isinstance(value, numbers.Number) and getattr(value, "shape", None) != ():
        raise TypeError(f"expected a number, not {value!r}")
    if element.kind in ("int", "uint"):
        try:
            if value == int(value):
                return int(value).to_bytes(element.size, "little", signed=element.kind == "int")
        except (OverflowError, ValueError):
            pass
        raise ValueError(f"{value!r} cannot be stored as {element}")
    if element.name in _STRUCT_CODES and element.format and not abs(value) > element.format.largest:
        return struct.pack("<" + _STRUCT_CODES[element.name], value)
    import numpy as np

    with np.errstate(over="ignore"):
        return np.asarray(value).astype(element.numpy).tobytes()


def _converted(values: NDArray[Any], element: DType) -> NDArray[Any]:
    import numpy as np

    if values.dtype == element.numpy:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(element.numpy)
    if element.kind in ("int", "uint", "bool") and not np.array_equal(converted, values):
        raise ValueError(f"the {values.dtype} values cannot all be stored as {element}")
    return converted


def _check_shape(array: Array, shape: tuple[int, ...]) -> None:
    if shape != array.shape:
        raise ValueError(f"cannot copy shape {shape} into an array of shape {array.shape}")


def _upload(array: Array, values: NDArray[Any]) -> None:
    host = values
    if values.shape != array.shape or values.strides != array.strides:
        host = _host_twin(array)
        host[...] = values
    array.device.synchronize()
    _copy(array, "upload", array.ptr, array.strides, host.ctypes.data, host.strides)


def _host_twin(array: Array) -> NDArray[Any]:
    """A dense host array whose axes lie in the same order."""
    import numpy as np

    order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
    dense = np.empty([array.shape[axis] for axis in order], array.dtype)
    return dense.transpose([order.index(axis) for axis in range(array.ndim)])


def _copy(
    array: Array,
    direction: Literal["upload", "download", "within"],
    destination: int,
    to_strides: tuple[int, ...],
    source: int,
    from_strides: tuple[int, ...],
) -> None:
    if not array.size:
        return
    axes = [_Axis(*each) for each in zip(array.shape, to_strides, from_strides, strict=True) if each[0] > 1]
    width, rows, outer = _plan(sorted(axes, key=lambda axis: axis.to_stride), array.element.size)
    for to_offset, from_offset in _offsets(outer):
        transfer = Transfer(direction, destination + to_offset, source + from_offset, width, *rows)
        array.device.driver.copy(transfer, 0)
    array.device.synchronize()


def _plan(axes: list[_Axis], width: int) -> tuple[int, _Axis, list[_Axis]]:
    """Split the axes, innermost first, into one dense run, the rows of a copy, and those to loop over."""
    while axes and axes[0].to_stride == axes[0].from_stride == width:
        width *= axes.pop(0).size
    fit = [axis for axis in axes if width <= min(axis[1:]) and max(axis[1:]) <= _MAX_PITCH]
    if not fit:
        return width, _Axis(1, width, width), axes
    rows = max(fit)
    axes.remove(rows)
    return width, rows, axes


def _offsets(axes: list[_Axis]) -> Iterator[tuple[int, int]]:
    for index in itertools.product(*(range(axis.size) for axis in axes)):
        steps = list(zip(index, axes, strict=True))
        yield sum(i * axis.to_stride for i, axis in steps), sum(i * axis.from_stride for i, axis in steps)
