"""Checks Python values against a real parameter list, and lays them out for the driver."""

from __future__ import annotations

import ctypes
import functools
import math
import numbers
import operator
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gpukernel.compiler.records import Parameter
from gpukernel.core import dtypes, journal
from gpukernel.core.errors import LaunchError
from gpukernel.core.races import NamedArray
from gpukernel.device import foreign
from gpukernel.device.array import Array
from gpukernel.device.backend import Frame
from gpukernel.device.transfers import scalar_bytes

if TYPE_CHECKING:
    from gpukernel.device.device import Device

Converter = Callable[[Any], Any]
_INTEGER_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}
_INTEGERS_BY_NAME = {"short": "int16", "int": "int32", "long": "int64", "long long": "int64"}
_STREAM_TYPES = ("CUstream_st *", "ihipStream_t *")
_ACCESSOR = re.compile(r"at::GenericPackedTensorAccessor<([^,]+), (\d+).*")
_OTHER_NAMES = {
    "__hip_bfloat16": "__nv_bfloat16",
    "c10::BFloat16": "__nv_bfloat16",
    "c10::Half": "__half",
    "c10::Float8_e4m3fn": "__nv_fp8_e4m3",
    "c10::Float8_e5m2": "__nv_fp8_e5m2",
}
# Sizes and counts are smaller than this, and 64-bit addresses are not: so swapped arguments show.
_LOWEST_ADDRESS = 2**32


class Signature:
    """The parameters of one entry point on one device."""

    def __init__(self, device: Device, name: str, parameters: Sequence[Parameter]) -> None:
        self._name = name
        self._parameters = parameters
        self._names_arrays = device.info.mode == "emulated"
        self._converters: list[Converter] = []
        self._offsets: list[int] = []
        layout, end = "<", 0
        for parameter in parameters:
            code, converter = _converter(device, parameter)
            gap = -end % parameter.alignment
            self._converters.append(converter)
            self._offsets.append(end + gap)
            layout += f"{gap}x{code}"
            end += gap + parameter.size
        self._layout = struct.Struct(layout)

    def new_frame(self) -> Frame:
        return Frame(self._layout.size, self._offsets)

    def pack(self, values: Sequence[object], frame: Frame) -> None:
        if len(values) != len(self._converters):
            raise LaunchError(self._wrong_count(len(values)))
        converted: list[object] = []
        try:
            for convert, value in zip(self._converters, values, strict=True):
                converted.append(convert(value))
        except (TypeError, ValueError) as error:
            index = len(converted)
            declared = _declaration(self._parameters[index])
            raise LaunchError(f"{self._name}: argument {index + 1} ({declared}): {error}") from None
        self._layout.pack_into(frame.arguments.packed, 0, *converted)
        if self._names_arrays:
            arrays = [
                named(parameter.name or f"argument {number}", value)
                for number, (parameter, value) in enumerate(zip(self._parameters, values, strict=True), 1)
                if isinstance(value, Array)
            ]
            frame.arguments = frame.arguments._replace(arrays=arrays)

    def stream_in(self, values: Sequence[object]) -> int:
        """The stream that a launcher is given, if it takes one."""
        pairs = zip(self._parameters, values, strict=True)
        return next(
            (foreign.stream_handle(value) for each, value in pairs if each.spelling in _STREAM_TYPES), 0
        )

    def _wrong_count(self, given: int) -> str:
        declared = [_declaration(parameter) for parameter in self._parameters]
        missing = f"; nothing was given for {', '.join(declared[given:])}" if given < len(declared) else ""
        return f"{self._name}({', '.join(declared)}) takes {len(declared)} arguments, not {given}{missing}"


def named(name: str, array: Array) -> NamedArray:
    return NamedArray(name, array.ptr, array.shape, array.strides, array.element.size)


def _declaration(parameter: Parameter) -> str:
    return f"{parameter.spelling} {parameter.name}".replace("* ", "*").strip()


def _converter(device: Device, parameter: Parameter) -> tuple[str, Converter]:
    """The `struct` code of a parameter, and what turns a value into one that the code takes."""
    bits = 8 * parameter.size
    match parameter.kind:
        case "pointer" if parameter.spelling in _STREAM_TYPES:
            return "Q", foreign.stream_handle
        case "pointer":
            return "Q", functools.partial(_address, device, parameter)
        case "bool":
            return "?", functools.partial(_integer, range(2))
        case "signed":
            allowed = range(-(2 ** (bits - 1)), 2 ** (bits - 1))
            return _INTEGER_CODES[parameter.size], functools.partial(_integer, allowed)
        case "unsigned":
            return _INTEGER_CODES[parameter.size].upper(), functools.partial(_integer, range(2**bits))
        case "float":
            return "f" if bits == 32 else "d", functools.partial(_real, dtypes.resolve(f"fp{bits}"))
        case "boxed":
            return "Q", operator.index
        case "struct" if accessor := _ACCESSOR.fullmatch(parameter.spelling):
            return f"{parameter.size}s", functools.partial(_accessor, device, parameter, accessor)
        case "opaque":
            return f"{parameter.size}s", functools.partial(_opaque, device, parameter.size)
        case _:
            return f"{parameter.size}s", functools.partial(_record, parameter)


@functools.cache
def _float_named(spelling: str) -> dtypes.DType | None:
    """The floating-point type that C++ spells so. A user's own struct of a like name is not one."""
    name = spelling.replace("const", "").strip()
    floats = (each for each in dtypes.DTYPES.values() if each.format)
    return next((each for each in floats if each.cuda_type == _OTHER_NAMES.get(name, name)), None)


@functools.cache
def _pointee(spelling: str) -> dtypes.DType | None:
    name = spelling.removesuffix("*").replace("const", "").strip()
    integer = _INTEGERS_BY_NAME.get(name.removeprefix("unsigned "))
    return dtypes.resolve("u" * name.startswith("unsigned") + integer) if integer else _float_named(name)


def _address(device: Device, parameter: Parameter | None, value: Any) -> int:
    array = value if type(value) is Array else device.wrap(value)
    if array is None:
        return _raw_address(value)
    if array.device is not device and not device.shares_memory_with(array.device):
        raise ValueError(f"the array is on {array.device!r}, not on {device!r}")
    element, pointee = array.element, parameter and _pointee(parameter.spelling)
    if not parameter or not pointee or (element.size, element.format) == (pointee.size, pointee.format):
        return array.ptr
    journal.record(journal.Reinterpreting(_declaration(parameter), pointee.name, array.ptr))
    # Integer and vector pointers are how kernels move raw bytes, and fp8 types are often only storage.
    if pointee.format and element.format and not (element.is_float8 and pointee.is_float8):
        raise TypeError(f"expected an array of {pointee}, not of {element} (pass its .ptr if that is meant)")
    return array.ptr


def _raw_address(value: Any) -> int:
    if value is None:
        return 0
    if isinstance(value, ctypes.c_void_p):
        return value.value or 0
    if _is_integer(value) and _LOWEST_ADDRESS <= value < 2**64:
        return operator.index(value)
    if type(value).__name__ in ("DeviceAllocation", "CUdeviceptr", "MemoryPointer"):
        return int(value)
    if getattr(value, "shape", ()) or isinstance(value, list | tuple):
        raise TypeError(f"a {type(value).__name__} is in host memory; pass device.array(...) of it")
    raise TypeError(f"expected a pointer (a device array, its address or None), not {_shown(value)}")


def _is_integer(value: object) -> bool:
    return isinstance(value, numbers.Integral) or type(value).__name__ in ("bool", "bool_")


def _integer(allowed: range, value: Any) -> int:
    if type(value) is not int:
        value = value.value if isinstance(value, ctypes._SimpleCData) else value
        if not _is_integer(value):
            raise TypeError(f"expected an integer, not {_shown(value)}")
        value = int(value)
    if value not in allowed:
        raise ValueError(f"{value} is out of its range, {allowed[0]} to {allowed[-1]}")
    return int(value)


def _real(element: dtypes.DType, value: Any) -> float:
    if type(value) is not float:
        value = value.value if isinstance(value, ctypes._SimpleCData) else value
        # ml_dtypes' scalars are not registered as numbers.
        if not isinstance(value, numbers.Real) and type(value).__module__ != "ml_dtypes":
            raise TypeError(f"expected a number, not {_shown(value)}")
    number = value if isinstance(value, int) else float(value)
    if element.format and element.format.largest < abs(number) < math.inf:
        raise ValueError(f"{value} is out of the range of {element}")
    return float(number)


def _record(parameter: Parameter, value: Any) -> bytes:
    if element := _float_named(parameter.spelling):
        return scalar_bytes(_real(element, value), element)
    return _exact_bytes(parameter.size, value, "a ctypes.Structure, a NumPy record, a tensor map or bytes")


def _accessor(device: Device, parameter: Parameter, spelled: re.Match[str], value: Any) -> bytes:
    """torch's `PackedTensorAccessor`: a pointer, the sizes and the strides."""
    array, axes = device.wrap(value), int(spelled[2])
    if array is None or array.ndim != axes:
        raise TypeError(f"expected a device array with {axes} axes, not {_shown(value)}")
    pointer = _address(device, replace(parameter, spelling=f"{spelled[1]} *"), array)
    index = "i" if parameter.size == 8 + 8 * axes else "q"
    return struct.pack(f"<Q{2 * axes}{index}", pointer, *array.shape, *array.stride())


def _opaque(device: Device, size: int, value: Any) -> bytes:
    """Where only the size is known, the value's own type decides."""
    if size == 8 and (value is None or device.wrap(value)):
        return _address(device, None, value).to_bytes(8, "little")
    if type(value) in (int, bool):
        allowed = range(-(2 ** (8 * size - 1)), 2 ** (8 * size))
        return _integer(allowed, value).to_bytes(size, "little", signed=value < 0)
    if type(value) is float and size in (4, 8):
        return scalar_bytes(value, dtypes.resolve(f"fp{8 * size}"))
    return _exact_bytes(size, value, "a number, an array or a struct")


def _exact_bytes(size: int, value: Any, wanted: str) -> bytes:
    try:
        content = value.tobytes() if hasattr(value, "tobytes") else memoryview(value).tobytes()
    except TypeError:
        raise TypeError(f"expected {size} bytes as {wanted}, not {_shown(value)}") from None
    if len(content) != size:
        raise ValueError(f"expected {size} bytes, but the {type(value).__name__} has {len(content)}")
    return bytes(content)


def _shown(value: object) -> str:
    if getattr(value, "shape", ()):
        return "an array"
    return f"the {type(value).__name__} {value!r:.60}"
