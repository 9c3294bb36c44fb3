"""NVIDIA's GPUs, through pycuda.

Memory, copies, modules, launches and streams go through pycuda. What it lacks (guard
pages, clusters, tensor maps, events' handles, other libraries' streams) is inherited from the `cuda` backend,
which shares the primary context.
"""

from __future__ import annotations

import atexit
import ctypes
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from gpukernel.compiler.records import Binary
from gpukernel.core.arch import Arch
from gpukernel.core.errors import DeviceError, OutOfMemory
from gpukernel.device.backend import Arguments, Backend, DeviceInfo, Launch, LoadedKernel, Transfer
from gpukernel.device.backends.cuda import CudaBackend, CudaFunction, gpu_at
from gpukernel.device.backends.cuda_api import list_gpus

__all__ = ["list_gpus", "open_backend"]

_NON_BLOCKING = 1
_LARGEST_PLAIN_ALIGNMENT = 16  # past it, the driver places a parameter otherwise than C would


def open_backend(index: int, arch: Arch | None) -> Backend:
    info = replace(gpu_at(index, arch), backend="pycuda")
    try:
        import pycuda.driver
    except Exception as error:  # a broken build raises all sorts
        raise DeviceError(f"pycuda cannot be imported ({error}): install pytest-gpukernel[pycuda]") from None
    return PycudaBackend(info, pycuda.driver)


@dataclass
class _Function(CudaFunction):
    own: Any = None  # pycuda's, where it can launch the kernel


class PycudaBackend(CudaBackend):
    def __init__(self, info: DeviceInfo, driver: Any) -> None:
        super().__init__(info)
        self._py = driver
        self._objects: dict[int, Any] = {}  # pycuda frees each when it is dropped
        driver.init()
        self._own_context = driver.Device(info.index).retain_primary_context()
        # pycuda keeps a stack of contexts for each thread, and aborts when one ends unless that is empty.
        self._own_context.push()
        atexit.register(self._leave, self._own_context)

    def _leave(self, context: Any) -> None:
        if not self._faulted():
            self._objects.clear()
        context.pop()

    def _faulted(self) -> bool:
        return bool(self._cu.cuCtxSynchronize()[0])

    def _run(self, function: Callable[..., Any], *args: object) -> Any:
        self.activate()
        is_visitor = self._py.Context.get_current() is None
        if is_visitor:
            self._own_context.push()
        try:
            return function(*args)
        except self._py.MemoryError as error:
            raise OutOfMemory(str(error)) from None
        except self._py.Error as error:
            reason = str(error)
        finally:
            if is_visitor:
                self._own_context.pop()
        super().synchronize()  # pycuda's errors have no code; this raises a fault as one
        raise DeviceError(reason)

    def _keep(self, handle: int, thing: object) -> int:
        self._objects[handle] = thing
        return handle

    def _knows(self, stream: int) -> bool:
        return not stream or stream in self._objects

    def allocate(self, nbytes: int) -> int:
        memory = self._run(self._py.mem_alloc, nbytes)
        return self._keep(int(memory), memory)

    def free(self, address: int) -> None:
        if address not in self._objects:
            super().free(address)
        elif not self._faulted():  # or pycuda would warn of each failed clean-up
            self._run(self._objects.pop(address).free)

    def copy(self, transfer: Transfer, stream: int) -> None:
        direction, destination, source, width, rows, *_ = transfer
        queue = self._objects.get(stream)
        if rows > 1 or not self._knows(stream):
            super().copy(transfer, stream)
        elif direction == "upload":
            self._run(self._py.memcpy_htod_async, destination, _host_bytes(source, width), queue)
        elif direction == "download":
            self._run(self._py.memcpy_dtoh_async, _host_bytes(destination, width), source, queue)
        else:
            self._run(self._py.memcpy_dtod_async, destination, source, width, queue)

    def load_kernel(self, binary: Binary) -> LoadedKernel:
        loaded = super().load_kernel(binary)
        function = _Function(loaded.handle.function, loaded.handle.dynamic_shared)
        if all(each.alignment <= _LARGEST_PLAIN_ALIGNMENT for each in binary.parameters):
            module = self._run(self._py.module_from_buffer, binary.image + b"\0")
            function.own = self._run(module.get_function, binary.symbol)
            limit = self._py.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._run(function.own.set_attribute, limit, self.info.arch.shared_memory - loaded.static_shared)
        return loaded._replace(handle=function)

    def launch(self, kernel: LoadedKernel, launch: Launch, arguments: Arguments) -> None:
        if kernel.handle.own is None or launch.cluster or launch.dependent or not self._knows(launch.stream):
            super().launch(kernel, launch, arguments)
            return
        # Function.__call__ would check and pack the arguments again, and ends in this call.
        start, queue = kernel.handle.own._launch_kernel, self._objects.get(launch.stream)
        self._run(start, launch.grid, launch.block, arguments.packed, launch.shared, queue)

    def synchronize(self, stream: int | None = None) -> None:
        if stream is None:
            self._run(self._py.Context.synchronize)
        else:
            super().synchronize(stream)

    def create_stream(self) -> int:
        stream = self._run(self._py.Stream, _NON_BLOCKING)
        return self._keep(stream.handle, stream)

    def destroy_stream(self, stream: int) -> None:
        if not self._faulted():
            del self._objects[stream]


def _host_bytes(address: int, size: int) -> Any:
    return (ctypes.c_char * size).from_address(address)
