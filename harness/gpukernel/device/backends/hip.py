"""AMD's GPUs, through hip-python."""

from __future__ import annotations

import contextlib
import ctypes
import math
from typing import Any

from gpukernel.compiler.records import Binary
from gpukernel.core.arch import Arch
from gpukernel.core.errors import DeviceError, LaunchError, NoDevice, Unsupported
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
from gpukernel.device.backends.gpu import GpuBackend
from gpukernel.device.backends.hip_api import api, call, list_gpus
from gpukernel.device.host_library import host_call

__all__ = ["list_gpus", "open_backend"]

_NON_BLOCKING = 1
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3  # the marks in a launch's `extra`
_DIRECTIONS = {"upload": "HostToDevice", "download": "DeviceToHost", "within": "DeviceToDevice"}
_GUARD = 2**34


def open_backend(index: int, arch: Arch | None) -> Backend:
    gpus = list_gpus()
    if index >= len(gpus):
        raise NoDevice(f"there is no GPU {index}: {len(gpus)} of AMD's are visible")
    return HipBackend(gpus[index])


class HipBackend(GpuBackend):
    def __init__(self, info: DeviceInfo) -> None:
        self.info, self._hip = info, api()
        self._guarded: dict[int, contextlib.ExitStack] = {}
        self._images: list[bytes] = []  # the runtime may read a code object again, long after loading it
        paging = self._hip.hipDeviceAttribute_t.hipDeviceAttributeVirtualMemoryManagementSupported
        self._has_pages = bool(self._call(self._hip.hipDeviceGetAttribute, paging, info.index))

    def activate(self) -> None:
        call(self._hip.hipSetDevice, self.info.index)

    def _call(self, function: Any, *args: object) -> Any:
        self.activate()
        return call(function, *args)

    def allocate(self, nbytes: int) -> int:
        return int(self._call(self._hip.hipMalloc, nbytes))

    def allocate_guarded(self, nbytes: int) -> tuple[int, int]:
        hip = self._hip
        if not self._has_pages:
            return self._allocate_without_guards(nbytes)
        properties, access = hip.hipMemAllocationProp(), hip.hipMemAccessDesc()
        properties.type = hip.hipMemAllocationType.hipMemAllocationTypePinned
        access.flags = hip.hipMemAccessFlags.hipMemAccessFlagsProtReadWrite
        for location in (properties.location, access.location):
            location.type, location.id = hip.hipMemLocationType.hipMemLocationTypeDevice, self.info.index
        smallest = hip.hipMemAllocationGranularity_flags.hipMemAllocationGranularityMinimum
        size = nbytes + -nbytes % self._call(hip.hipMemGetAllocationGranularity, properties, smallest)
        with contextlib.ExitStack() as undo:
            pages = call(hip.hipMemCreate, size, properties, 0)
            undo.callback(call, hip.hipMemRelease, pages)
            reserved = int(call(hip.hipMemAddressReserve, size + 2 * _GUARD, 0, None, 0))
            undo.callback(call, hip.hipMemAddressFree, reserved, size + 2 * _GUARD)
            call(hip.hipMemMap, reserved + _GUARD, size, 0, pages, 0)
            undo.callback(call, hip.hipMemUnmap, reserved + _GUARD, size)
            call(hip.hipMemSetAccess, reserved + _GUARD, size, access, 1)
            self._guarded[reserved + _GUARD] = undo.pop_all()
        return reserved + _GUARD, size

    def free(self, address: int) -> None:
        if address in self._guarded:
            self.synchronize()  # unlike hipFree, unmapping does not wait
            self._guarded.pop(address).close()
        else:
            self._call(self._hip.hipFree, address)

    def free_memory(self) -> int:
        return int(self._call(self._hip.hipMemGetInfo)[0])

    def copy(self, transfer: Transfer, stream: int) -> None:
        hip = self._hip
        direction, to, source, width, rows, to_pitch, source_pitch = transfer
        kind = getattr(hip.hipMemcpyKind, f"hipMemcpy{_DIRECTIONS[direction]}")
        if rows == 1:
            self._call(hip.hipMemcpyAsync, to, source, width, kind, stream)
        else:
            self._call(hip.hipMemcpy2DAsync, to, to_pitch, source, source_pitch, width, rows, kind, stream)
        if direction != "within":
            self.synchronize(stream)

    def fill(self, address: int, pattern: bytes, count: int, stream: int) -> None:
        value = int.from_bytes(pattern, "little", signed=len(pattern) == 4)  # only that one takes an int
        self._call(getattr(self._hip, f"hipMemsetD{8 * len(pattern)}Async"), address, value, count, stream)

    def load_module(self, image: bytes) -> Any:
        module = self._call(self._hip.hipModuleLoadData, image)
        self._images.append(image)
        return module

    def load_kernel(self, binary: Binary) -> LoadedKernel:
        hip = self._hip
        function = self._call(
            hip.hipModuleGetFunction, self.load_module(binary.image), binary.symbol.encode()
        )
        max_threads, static_shared = (
            call(
                hip.hipFuncGetAttribute,
                getattr(hip.hipFunction_attribute, f"HIP_FUNC_ATTRIBUTE_{name}"),
                function,
            )
            for name in ("MAX_THREADS_PER_BLOCK", "SHARED_SIZE_BYTES")
        )
        return LoadedKernel(function, max_threads, static_shared)

    def load_function(self, binary: Binary, family: str) -> HostCall:
        if binary.format != "host":
            raise DeviceError(
                "a host function needs hipcc, which was not found: install ROCm's, and set ROCM_PATH"
            )
        return host_call(binary, family, check=lambda _: self.synchronize())

    def launch(self, kernel: LoadedKernel, launch: Launch, arguments: Arguments) -> None:
        if any(blocks * threads >= 2**32 for blocks, threads in zip(launch.grid, launch.block, strict=True)):
            raise LaunchError(
                f"grid={launch.grid} with block={launch.block} has 2^32 threads or more along an axis"
            )
        values, size = (
            (ctypes.c_char * len(arguments.packed)).from_buffer(arguments.packed),
            ctypes.c_size_t(len(arguments.packed)),
        )
        extra = (ctypes.c_void_p * 5)(
            _BUFFER_POINTER, ctypes.addressof(values), _BUFFER_SIZE, ctypes.addressof(size), _END
        )
        geometry = (*launch.grid, *launch.block, launch.shared, launch.stream)
        self._call(self._hip.hipModuleLaunchKernel, kernel.handle, *geometry, None, ctypes.addressof(extra))

    def resident_blocks(self, kernel: LoadedKernel, launch: Launch) -> int:
        occupancy = self._hip.hipModuleOccupancyMaxActiveBlocksPerMultiprocessor
        return (
            int(self._call(occupancy, kernel.handle, math.prod(launch.block), launch.shared))
            * self.info.multiprocessors
        )

    def encode_tensor_map(self, layout: TensorLayout) -> bytes:
        raise Unsupported("AMD's GPUs have no tensor maps")

    def synchronize(self, stream: int | None = None) -> None:
        if stream is None:
            self._call(self._hip.hipDeviceSynchronize)
        else:
            self._call(self._hip.hipStreamSynchronize, stream)

    def create_stream(self) -> int:
        return int(self._call(self._hip.hipStreamCreateWithFlags, _NON_BLOCKING))

    def destroy_stream(self, stream: int) -> None:
        self._call(self._hip.hipStreamDestroy, stream)

    def create_event(self) -> int:
        return int(self._call(self._hip.hipEventCreate))

    def destroy_event(self, event: int) -> None:
        self._call(self._hip.hipEventDestroy, event)

    def record_event(self, event: int, stream: int) -> None:
        self._call(self._hip.hipEventRecord, event, stream)

    def wait_event(self, event: int, stream: int) -> None:
        self._call(self._hip.hipStreamWaitEvent, stream, event, 0)

    def synchronize_event(self, event: int) -> None:
        self._call(self._hip.hipEventSynchronize, event)

    def elapsed_milliseconds(self, start: int, end: int) -> float:
        return float(self._call(self._hip.hipEventElapsedTime, start, end))
