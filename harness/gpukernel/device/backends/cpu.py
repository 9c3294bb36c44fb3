"""The CPU emulator. Its runtime is in C++; see `gpukernel.emulator`."""

from __future__ import annotations

import ctypes
import functools
import math
import signal
import struct
from typing import Any

from gpukernel.compiler.records import Binary
from gpukernel.core.arch import Arch
from gpukernel.core.errors import DeviceError, DeviceFault, LaunchError, OutOfMemory, Unsupported
from gpukernel.device.backend import (
    Arguments,
    Backend,
    DeviceInfo,
    HostCall,
    Launch,
    LoadedKernel,
    TensorLayout,
    Transfer,
)
from gpukernel.device.host_library import host_call, load_library
from gpukernel.emulator.runtime import runtime_image

# In the order of interface.h's Failure, which goes on with unsupported, launch and interrupted.
_FAULT_KINDS: tuple[Any, ...] = (None, "address", "misaligned", "assert", "trap", "barrier", "other")
_UNSUPPORTED, _BAD_LAUNCH = len(_FAULT_KINDS), len(_FAULT_KINDS) + 1
_ACCESSES: tuple[Any, ...] = (None, "read", "write")
_STATUSES = {1: "invalid argument", 2: "out of memory", 9: "invalid configuration", 400: "invalid handle"}
_TENSOR_MAP = struct.Struct("<Q3I5I5Q5Q8x")  # as in twins.h
_MAX_RANK = 5


class _Fault(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_int),
        ("access", ctypes.c_int),
        ("address", ctypes.c_size_t),
        ("message", ctypes.c_char * 1024),
    )


class _Entry(ctypes.Structure):
    _fields_ = (
        ("module", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("call", ctypes.c_void_p),
        ("kernel", ctypes.c_void_p),
    )


def open_backend(index: int, arch: Arch) -> Backend:
    return CpuBackend(arch)


@functools.cache
def _runtime() -> ctypes.CDLL:
    return load_library(runtime_image(), shared_symbols=True)


@functools.cache
def _export(name: str, count: int) -> Any:
    """Every parameter is a word."""
    function = _runtime()[f"gpukernel_{name}"]
    function.argtypes = [ctypes.c_void_p] * count
    return function


def _call(name: str, *args: object) -> None:
    __tracebackhide__ = True
    status = _export(name, len(args))(*args)
    _raise_fault()
    if status:
        raise (OutOfMemory if status == 2 else DeviceError)(f"{name}: {_STATUSES[status]}")


def _result(name: str, *args: object) -> int:
    word = ctypes.c_size_t()
    _call(name, ctypes.byref(word), *args)
    return word.value


def _raise_fault() -> None:
    __tracebackhide__ = True
    fault = _Fault()
    if not _export("take_fault", 1)(ctypes.byref(fault)) & 0xFF:
        return
    message = fault.message.decode(errors="replace")
    if fault.kind < _UNSUPPORTED:
        kind, access = _FAULT_KINDS[fault.kind], _ACCESSES[fault.access]
        raise DeviceFault(message, kind=kind, address=fault.address or None, access=access)
    if fault.kind <= _BAD_LAUNCH:
        raise (Unsupported if fault.kind == _UNSUPPORTED else LaunchError)(message)
    signal.raise_signal(signal.SIGINT)  # the runtime took it, to leave the kernel
    raise DeviceError("the launch was interrupted")


class CpuBackend:
    def __init__(self, arch: Arch) -> None:
        multiprocessors, memory, _ = self._capacity()
        self.info = DeviceInfo(
            backend="cpu",
            mode="emulated",
            name="CPU emulator",
            arch=arch,
            target=arch.name,
            multiprocessors=multiprocessors,
            memory=memory,
            l2_cache=2**20,
        )

    def schedule(self, *, reverse: bool = False, shared_poison: int = 0xFFFFFFFF) -> None:
        """For later launches: the order of blocks and threads, and the word in unwritten shared memory."""
        _call("set_schedule", int(reverse), shared_poison)

    def _capacity(self) -> list[int]:
        words = [ctypes.c_size_t() for _ in range(3)]
        _call("capacity", *map(ctypes.byref, words))
        return [word.value for word in words]

    def activate(self) -> None:
        """There is only one."""

    def allocate(self, nbytes: int) -> int:
        return _result("allocate", ctypes.byref(ctypes.c_size_t(nbytes)), 0)

    def allocate_guarded(self, nbytes: int) -> tuple[int, int]:
        size = ctypes.c_size_t(nbytes)
        return _result("allocate", ctypes.byref(size), 1), size.value

    def free(self, address: int) -> None:
        _export("free", 1)(address)  # a finalizer calls this, and must not take a fault meant for another

    def free_memory(self) -> int:
        return self._capacity()[2]

    def copy(self, transfer: Transfer, stream: int) -> None:
        _, to, source, width, rows, to_pitch, source_pitch = transfer
        _call("copy", to, to_pitch, source, source_pitch, width, rows, stream)

    def fill(self, address: int, pattern: bytes, count: int, stream: int) -> None:
        _call("fill", address, pattern, len(pattern), count, stream)

    def load_module(self, image: bytes) -> None:
        raise Unsupported("the emulator needs source, and cannot load code that was compiled for a GPU")

    def load_kernel(self, binary: Binary) -> LoadedKernel:
        library = load_library(binary.image)
        module, kernel = (
            ctypes.c_void_p.in_dll(library, f"gpukernel_{name}") for name in ("module", "target")
        )
        call = ctypes.cast(library.gpukernel_call, ctypes.c_void_p)
        return LoadedKernel(
            _Entry(module, binary.symbol.encode(), call, kernel), self.info.arch.max_threads, 0
        )

    def load_function(self, binary: Binary, family: str) -> HostCall:
        def through_runtime(*call: object) -> None:
            __tracebackhide__ = True
            _call("call_launcher", *call)

        return host_call(binary, family, through=through_runtime)

    def launch(self, kernel: LoadedKernel, launch: Launch, arguments: Arguments) -> None:
        __tracebackhide__ = True
        sizes = struct.pack("9I", *launch.grid, *launch.block, *(launch.cluster or (1, 1, 1)))
        entry, values = ctypes.byref(kernel.handle), (arguments.pointers, len(arguments.packed))
        _call("launch", entry, sizes, launch.shared, launch.stream, *values)

    def resident_blocks(self, kernel: LoadedKernel, launch: Launch) -> int:
        return self.info.multiprocessors - self.info.multiprocessors % math.prod(launch.cluster or ())

    def encode_tensor_map(self, layout: TensorLayout) -> bytes:
        def padded(values: tuple[int, ...], filler: int) -> tuple[int, ...]:
            return (*values, *[filler] * (_MAX_RANK - len(values)))

        size = layout.element.size
        axes = (*padded(layout.box, 1), *padded(layout.sizes, 1), *padded((size, *layout.strides), 0))
        return _TENSOR_MAP.pack(layout.address, size, len(layout.sizes), layout.swizzle, *axes)

    def synchronize(self, stream: int | None = None) -> None:
        __tracebackhide__ = True
        if stream is None:
            _call("synchronize_device")
        else:
            _call("synchronize_stream", stream)

    def create_stream(self) -> int:
        return _result("create_stream")

    def destroy_stream(self, stream: int) -> None:
        _export("destroy_stream", 1)(stream)

    def create_event(self) -> int:
        return _result("create_event")

    def destroy_event(self, event: int) -> None:
        _export("destroy_event", 1)(event)

    def record_event(self, event: int, stream: int) -> None:
        _call("record_event", event, stream)

    def wait_event(self, event: int, stream: int) -> None:
        _call("wait_event", event, stream)

    def synchronize_event(self, event: int) -> None:
        _call("synchronize_event", event)

    def elapsed_milliseconds(self, start: int, end: int) -> float:
        milliseconds = ctypes.c_float()
        _call("elapsed", ctypes.byref(milliseconds), start, end)
        return milliseconds.value
