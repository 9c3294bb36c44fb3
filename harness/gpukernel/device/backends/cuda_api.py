"""Starts NVIDIA's driver, lists its GPUs, and turns its return codes into errors."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpukernel.core import arch
from gpukernel.core.background import in_background
from gpukernel.core.errors import DeviceError, DeviceFault, NoDevice, OutOfMemory
from gpukernel.device.backend import DeviceInfo

_OLDEST_DRIVER = 12000  # runs the machine code of any CUDA 12 compiler
_OUT_OF_MEMORY, _NOT_INITIALIZED, _STUB_LIBRARY, _NO_DEVICE = 2, 3, 34, 100
# These leave the context dead. Codes are cuda.h's.
_FAULTS: dict[int, Any] = {
    700: "address",
    702: "other",
    710: "assert",
    714: "other",
    715: "trap",
    716: "misaligned",
    717: "address",
    718: "other",
    719: "trap",
    721: "other",
}
_LOSSES = (226, 810, 911)  # and so do these: the hardware, the MPS server or another device failed
_DEVICE_FILES = (
    "dev/nvidia[0-9]*",
    "dev/nvgpu",
    "dev/nvhost-gpu",
    "usr/lib/wsl/lib/libcuda.so.1",
)  # Jetson, WSL


@functools.cache
def api() -> Any:
    """cuda-bindings' driver module, once the driver is known to work."""
    started = in_background(_start_driver)  # it takes longer than the imports
    if not _has_device_files():
        started()  # most likely to say that there is no GPU
    try:
        from cuda.bindings import driver
    except ImportError as error:
        started()
        raise DeviceError(
            f"there is an NVIDIA GPU, but cuda-bindings cannot be imported ({error}): "
            "install pytest-gpukernel[cuda], or choose the cpu backend"
        ) from None
    importlib.import_module(f"{__package__}.cuda")  # and with it the compilers
    started()
    return driver


def call(function: Any, *args: object) -> Any:
    """Call the driver, and return its results without the status."""
    status, *results = function(*args)
    if status:
        raise error_for(int(status), function.__name__)
    return results[0] if len(results) == 1 else results


@contextlib.contextmanager
def outside_capture() -> Iterator[None]:
    """Let this thread allocate and wait, which is otherwise refused while a CUDA graph is being captured."""
    exchange = api().cuThreadExchangeStreamCaptureMode
    before = call(exchange, api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    try:
        yield
    finally:
        call(exchange, before)


def error_for(code: int, what: str) -> DeviceError:
    name, text = ctypes.c_char_p(), ctypes.c_char_p()
    _library().cuGetErrorName(code, ctypes.byref(name))
    _library().cuGetErrorString(code, ctypes.byref(text))
    reason = f"{(text.value or b'unknown error').decode()} ({(name.value or b'code %d' % code).decode()})"
    if code in _FAULTS:
        return DeviceFault(f"a kernel failed: {reason}", kind=_FAULTS[code])
    if code in _LOSSES:
        return DeviceFault(f"this process lost the GPU, which need not be a kernel's fault: {reason}")
    if code == _NOT_INITIALIZED:
        reason += "; CUDA cannot be used in a process that was forked after it had started"
    return (OutOfMemory if code == _OUT_OF_MEMORY else DeviceError)(f"{what}: {reason}")


@functools.cache
def list_gpus() -> tuple[DeviceInfo, ...]:
    """The driver applies CUDA_VISIBLE_DEVICES itself."""
    return tuple(_describe(index) for index in range(call(api().cuDeviceGetCount)))


def attribute(index: int, name: str) -> int:
    cu = api()
    code = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call(cu.cuDeviceGetAttribute, code, call(cu.cuDeviceGet, index)))


def milliseconds_between(start: int, end: int) -> float:
    """cuda-bindings 13 asks for a version of this call that drivers before CUDA 12.8 lack."""
    result = ctypes.c_float()
    if status := _library().cuEventElapsedTime(ctypes.byref(result), *map(ctypes.c_void_p, (start, end))):
        raise error_for(status, "cuEventElapsedTime")
    return result.value


def _describe(index: int) -> DeviceInfo:
    cu, figure = api(), functools.partial(attribute, index)
    device = call(cu.cuDeviceGet, index)
    target = f"sm_{figure('COMPUTE_CAPABILITY_MAJOR')}{figure('COMPUTE_CAPABILITY_MINOR')}"
    shared_memory = figure("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
    return DeviceInfo(
        backend="cuda",
        mode="hardware",
        name=call(cu.cuDeviceGetName, 256, device).partition(b"\0")[0].decode(),
        arch=arch.of_card(target, shared_memory=shared_memory, lanes=figure("WARP_SIZE")),
        target=target,
        multiprocessors=figure("MULTIPROCESSOR_COUNT"),
        memory=call(cu.cuDeviceTotalMem, device),
        l2_cache=figure("L2_CACHE_SIZE"),
        index=index,
        uuid=f"GPU-{uuid.UUID(bytes=bytes(call(cu.cuDeviceGetUuid, device).bytes))}",
        driver=_cuda_version(call(cu.cuDriverGetVersion)),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    # Global, so that host functions can call the driver without linking to it.
    return ctypes.CDLL("libcuda.so.1", mode=ctypes.RTLD_GLOBAL)


def _start_driver() -> None:
    """Through ctypes, which tells "no GPU" from "no bindings" and costs a machine with neither nothing."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    hidden = f"CUDA_VISIBLE_DEVICES={visible!r} leaves no NVIDIA GPU visible"
    if visible is not None and visible.strip()[:1] in ("", "-"):
        raise NoDevice(hidden)
    try:
        status = _library().cuInit(0)
    except OSError:
        status = _STUB_LIBRARY
    if status == _NO_DEVICE and visible is not None:
        raise NoDevice(hidden)
    if status and not _has_device_files():
        raise NoDevice("no NVIDIA GPU was found")
    if status:
        cause = (
            "libcuda.so.1 is missing or a stub" if status == _STUB_LIBRARY else error_for(status, "cuInit")
        )
        raise DeviceError(
            f"there is an NVIDIA GPU, but its driver does not start ({cause}): repair the driver "
            "(nvidia-smi must work; in a container, pass --gpus all), or choose the cpu backend"
        )
    version = ctypes.c_int()
    if _library().cuDriverGetVersion(ctypes.byref(version)) or version.value < _OLDEST_DRIVER:
        raise DeviceError(
            f"the NVIDIA driver supports {_cuda_version(version.value)}, but {_cuda_version(_OLDEST_DRIVER)} "
            "is needed: install driver 525 or newer, or choose the cpu backend"
        )


def _has_device_files() -> bool:
    return any(any(Path("/").glob(pattern)) for pattern in _DEVICE_FILES)


def _cuda_version(number: int) -> str:
    return f"CUDA {number // 1000}.{number % 1000 // 10}"
