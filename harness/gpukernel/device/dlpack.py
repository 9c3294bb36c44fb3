"""Exports an array through DLPack, and reads other libraries' capsules.

NumPy makes the capsule, for an array that it never reads, and we then correct its device and
dtype. The deleter is thus C code, which a ctypes callback could not safely be at shutdown.
"""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpukernel.core.dtypes import DTYPES, DType
from gpukernel.device.backend import DeviceInfo

if TYPE_CHECKING:
    from gpukernel.device.array import Array

_CPU, _CUDA, _ROCM = 1, 2, 10
_ALIGNMENT = 256
HOST = (_CPU, 0)
_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """dlpack.h's DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def device_of(info: DeviceInfo) -> tuple[int, int]:
    if info.mode == "emulated":
        return HOST
    return _CUDA if info.arch.vendor == "nvidia" else _ROCM, info.index


def describe(capsule: Any) -> tuple[int, list[int], DType, list[int] | None]:
    """The address, shape, dtype and strides. The capsule stays unconsumed, and so frees the memory itself."""
    tensor = _tensor_in(capsule)
    kind = tensor.type_code, tensor.bits, tensor.lanes
    element = next((each for each in DTYPES.values() if (each.dlpack_code, each.bits, 1) == kind), None)
    if element is None:
        raise TypeError(f"no dtype has DLPack's code, bits and lanes {kind}")
    strides = [each * element.size for each in tensor.strides[: tensor.ndim]] if tensor.strides else None
    return (tensor.data or 0) + tensor.byte_offset, tensor.shape[: tensor.ndim], element, strides


def export(array: Array, max_version: Any) -> Any:
    return _capsule(array, array.ptr, array, device_of(array.device.info), max_version)


def export_zeros(array: Array, max_version: Any) -> Any:
    """Host memory with the array's shape, strides and alignment. It costs nothing until it is touched."""
    memory = np.zeros(array.span + _ALIGNMENT, np.uint8)
    address = memory.ctypes.data + (array.ptr - memory.ctypes.data) % _ALIGNMENT
    return _capsule(array, address, memory, HOST, max_version)


def _capsule(array: Array, address: int, owner: object, device: tuple[int, int], max_version: Any) -> Any:
    interface = {
        "version": 3,
        "data": (address, False),
        "shape": array.shape,
        "strides": array.strides,
        "typestr": f"<{'c' if array.element.kind == 'complex' else 'u'}{array.element.size}",
    }
    stand_in: Any = np.asarray(SimpleNamespace(__array_interface__=interface, keeps_alive=owner))
    versioned = max_version is not None and _HAS_VERSIONS
    capsule = stand_in.__dlpack__(max_version=max_version) if versioned else stand_in.__dlpack__()
    tensor = _tensor_in(capsule)
    tensor.device_type, tensor.device_id = device
    tensor.type_code = array.element.dlpack_code
    return capsule


def _tensor_in(capsule: Any) -> _Tensor:
    name = _capsule_name(capsule)
    return _Tensor.from_address(_capsule_pointer(capsule, name) + _TENSOR_OFFSETS[name])
