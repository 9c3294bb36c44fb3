"""Finds and opens devices. Each is opened once in a process."""

from __future__ import annotations

import functools
import importlib
import threading
from types import ModuleType

from gpukernel.core import arch as archs
from gpukernel.core import settings
from gpukernel.core.errors import DeviceError, NoDevice
from gpukernel.device.backend import DeviceInfo
from gpukernel.device.device import Device

GPU_BACKENDS = ("cuda", "hip")  # in the order that `auto` tries them
DEFAULT_IMITATION = "sm_80"
_devices: dict[tuple[object, ...], Device] = {}
_lock = threading.RLock()


def open_device(
    backend: str = "auto", *, index: int = 0, arch: str | None = None, engine: str | None = None
) -> Device:
    """Open a GPU through `cuda`, `pycuda` or `hip`, or the emulator (`cpu`).

    `auto` takes a GPU if there is one, else the emulator; a GPU that is there but unusable is an
    error. `index` counts the visible GPUs. `arch` is the GPU that the emulator imitates, and on a
    real card must be its own. `engine` is how the emulator runs kernels: `auto`, `ptx` or `source`.
    """
    current = settings.current()
    backend = current.backend if backend == "auto" else backend
    if backend not in settings.BACKENDS:
        raise ValueError(f"unknown backend {backend!r}; use one of {', '.join(settings.BACKENDS)}")
    if isinstance(index, bool) or not isinstance(index, int) or index < 0:
        raise ValueError(f"index must be a non-negative integer, not {index!r}")
    if (engine := engine or current.engine) not in settings.ENGINES:
        raise ValueError(f"unknown engine {engine!r}; use one of {', '.join(settings.ENGINES)}")
    if backend == "auto":
        backend = next((name for name in GPU_BACKENDS if visible_gpus(name)), "cpu")
    if backend == "cpu":
        if index:
            raise NoDevice(f"there is no GPU {index}, and the emulator has only index 0")
        imitated = archs.resolve(arch or current.arch or DEFAULT_IMITATION)
        return _opened("cpu", 0, imitated.full_name, engine)
    device = _opened(backend, index, None)
    if arch and archs.base_name(arch) != device.arch:
        raise DeviceError(
            f"{arch} was asked for, but GPU {index} is {device.name} ({device.arch}); "
            f"use the cpu backend to imitate {arch}"
        )
    is_for_a_family = arch and device.arch in archs.ARCHS and archs.resolve(arch).is_family_target
    return _opened(backend, index, f"{device.arch}f") if is_for_a_family else device


def open_compile_only(arch: str) -> Device:
    """A device that builds kernels for `arch` and runs nothing."""
    return _opened("compile_only", 0, archs.resolve(arch).full_name)


def visible_gpus(backend: str = "auto") -> list[DeviceInfo]:
    """The GPUs that this process may use. It starts the driver, but makes no context."""
    if backend == "auto":
        return next((found for name in GPU_BACKENDS if (found := visible_gpus(name))), [])
    return [] if backend == "cpu" else list(_listed(backend))


@functools.cache  # to find none takes milliseconds, which every test would pay
def _listed(backend: str) -> tuple[DeviceInfo, ...]:
    try:
        # cuda_api starts the driver first, and imports the backend meanwhile.
        return tuple(backend_module("cuda_api" if backend == "cuda" else backend).list_gpus())
    except NoDevice:
        return ()


def opened_devices() -> list[Device]:
    """The devices of this process, the one last asked for at the end."""
    return list(_devices.values())


def backend_module(name: str) -> ModuleType:
    return importlib.import_module(f"gpukernel.device.backends.{name}")


def _opened(backend: str, index: int, arch: str | None, *options: str) -> Device:
    key = backend, index, arch, options
    with _lock:
        device = _devices.pop(key, None)
        if device is None:
            module = backend_module(backend)
            device = Device(module.open_backend(index, arch and archs.resolve(arch), *options))
        _devices[key] = device
    return device
