"""The few calls of cuBLASLt that the baseline needs, through ctypes. Numbers are from cublasLt.h."""

from __future__ import annotations

import ctypes
import functools
import sys
import weakref
from pathlib import Path
from typing import Any

from gpukernel.compiler.nvidia.install import library_dirs
from gpukernel.core.errors import DeviceError, OutOfMemory, Unsupported

_LIBRARY_NAMES = ("libcublasLt.so.13", "libcublasLt.so.12")
_ALLOC_FAILED, _INVALID_VALUE, _ARCH_MISMATCH, _NOT_SUPPORTED = 3, 7, 8, 15

DATA_TYPES = {"fp32": 0, "fp64": 1, "fp16": 2, "int8": 3, "int32": 10, "bf16": 14, "fp8": 28, "bf8": 29}
COMPUTE_TYPES = {"fp32": 68, "fp64": 70, "int32": 72, "tf32": 77}
SCALAR, OUTER_VECTOR, VECTOR_128, BLOCK_128 = 0, 3, 4, 5
EPILOGUE_BIAS = 4
REDUCE_IN_COMPUTE_TYPE = 2

_I32, _U64 = ctypes.c_int32, ctypes.c_uint64
_ATTRIBUTES: dict[str, tuple[int, Any]] = {
    # of a MatrixLayout
    "batch_count": (5, _I32),
    "batch_stride": (6, _U64),
    # of a MatmulDesc
    "transpose_a": (3, _I32),
    "transpose_b": (4, _I32),
    "epilogue": (7, _I32),
    "bias": (8, _U64),
    "bias_batch_stride": (10, _U64),
    "scale_a": (17, _U64),
    "scale_b": (18, _U64),
    "fast_accumulate": (25, ctypes.c_int8),
    "bias_type": (26, _I32),
    "scale_mode_a": (31, _I32),
    "scale_mode_b": (32, _I32),
    # of a MatmulPreference
    "workspace_bytes": (1, _U64),
    "reductions": (3, _I32),
    "alignment_a": (5, _I32),
    "alignment_b": (6, _I32),
    "alignment_c": (7, _I32),
    "alignment_d": (8, _I32),
}


class Heuristic(ctypes.Structure):
    """cublasLtMatmulHeuristicResult_t, which begins with the algorithm."""

    _fields_ = (
        ("algorithm", _U64 * 8),
        ("workspace_bytes", ctypes.c_size_t),
        ("state", ctypes.c_int),
        ("waves", ctypes.c_float),
        ("reserved", ctypes.c_int * 4),
    )


@functools.cache
def library() -> ctypes.CDLL:
    folders = [*library_dirs(), *(Path(entry, "nvidia", "cublas", "lib") for entry in sys.path)]
    for name in _LIBRARY_NAMES:
        for path in (*(folder / name for folder in folders if (folder / name).is_file()), name):
            try:
                loaded = ctypes.CDLL(str(path))
            except OSError:
                continue
            loaded.cublasLtGetVersion.restype = ctypes.c_size_t
            loaded.cublasLtGetStatusString.restype = ctypes.c_char_p
            return loaded
    raise Unsupported("cuBLAS was not found: install pytest-gpukernel[cublas], or set CUDA_HOME")


def version() -> str:
    number = library().cublasLtGetVersion()
    return f"{number // 10000}.{number // 100 % 100}.{number % 100}"


def call(name: str, *args: object) -> None:
    """Plain integers are passed as C's `int`; anything wider must come as a ctypes value."""
    status = getattr(library(), f"cublasLt{name}")(*args)
    if not status:
        return
    reason = library().cublasLtGetStatusString(status).decode()
    if status in (_INVALID_VALUE, _ARCH_MISMATCH, _NOT_SUPPORTED):
        raise Unsupported(reason)
    raise (OutOfMemory if status == _ALLOC_FAILED else DeviceError)(f"cublasLt{name}: {reason}")


class Descriptor:
    """A MatrixLayout, MatmulDesc or MatmulPreference, which ctypes passes as its handle."""

    def __init__(self, kind: str, *args: object, **attributes: int) -> None:
        self._as_parameter_ = handle = ctypes.c_void_p()
        call(f"{kind}Create", ctypes.byref(handle), *args)
        weakref.finalize(self, call, f"{kind}Destroy", handle).atexit = False
        for name, value in attributes.items():
            number, c_type = _ATTRIBUTES[name]
            size = ctypes.c_size_t(ctypes.sizeof(c_type))
            call(f"{kind}SetAttribute", handle, number, ctypes.byref(c_type(value)), size)
