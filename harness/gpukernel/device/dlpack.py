"""Exports an array through DLPack.

NumPy makes the capsule, for an array that it never reads, and we then correct its device and
dtype. The deleter is thus C code, which a ctypes callback could not safely be at shutdown.
"""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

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


class _TensorHead(ctypes.Structure):
    """The first fields of dlpack.h's DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


def device_of(info: DeviceInfo) -> tuple[int, int]:
    if info.mode == "emulated":
        return HOST
    return _CUDA if info.arch.vendor == "nvidia" else _ROCM, info.index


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
    name = _capsule_name(capsule)
    tensor = _TensorHead.from_address(_capsule_pointer(capsule, name) + _TENSOR_OFFSETS[name])
    tensor.device_type, tensor.device_id = device
    tensor.type_code = array.element.dlpack_code
    return capsule
