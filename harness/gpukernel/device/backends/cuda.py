"""NVIDIA's GPUs, through cuda-bindings, in the primary context that torch and CuPy also use."""

from __future__ import annotations

import ctypes
import functools
import math
from dataclasses import dataclass, replace
from typing import Any

from gpukernel.compiler.nvidia import install
from gpukernel.compiler.records import Binary
from gpukernel.core.arch import Arch
from gpukernel.core.background import in_background
from gpukernel.core.errors import DeviceError, NoDevice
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
from gpukernel.device.backends import cuda_pages
from gpukernel.device.backends.cuda_api import api, attribute, call, list_gpus, milliseconds_between
from gpukernel.device.backends.cuda_serving import CudaServing
from gpukernel.device.backends.gpu import GpuBackend
from gpukernel.device.host_library import host_call

__all__ = ["CudaBackend", "list_gpus", "open_backend"]

_NON_BLOCKING = 1
_TENSOR_MAP_TYPES = {"fp16": "FLOAT16", "bf16": "BFLOAT16", "fp32": "FLOAT32", "fp64": "FLOAT64"}


def open_backend(index: int, arch: Arch | None) -> Backend:
    return CudaBackend(gpu_at(index, arch))


def gpu_at(index: int, arch: Arch | None) -> DeviceInfo:
    """`arch` is given only to compile for the card's family."""
    gpus = list_gpus()
    if index >= len(gpus):
        raise NoDevice(f"there is no GPU {index}: {len(gpus)} of NVIDIA's are visible")
    return replace(gpus[index], arch=arch) if arch else gpus[index]


@dataclass
class CudaFunction:
    function: Any
    dynamic_shared: int  # what it may be launched with so far


class CudaBackend(GpuBackend):
    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        self._cu = cu = api()
        card = call(cu.cuDeviceGet, info.index)
        # Making it takes as long as compiling the first kernel, which need not wait.
        self._context = functools.cache(in_background(lambda: call(cu.cuDevicePrimaryCtxRetain, card)))
        self.serving = CudaServing(self)
        self._guarded: dict[int, int] = {}
        self._has_pages = bool(attribute(info.index, "VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED"))

    def activate(self) -> None:
        call(self._cu.cuCtxSetCurrent, self._context())

    def _call(self, function: Any, *args: object) -> Any:
        self.activate()
        return call(function, *args)

    def allocate(self, nbytes: int) -> int:
        return int(self._call(self._cu.cuMemAlloc, nbytes))

    def allocate_guarded(self, nbytes: int) -> tuple[int, int]:
        if not self._has_pages:
            return self._allocate_without_guards(nbytes)
        self.activate()
        address, size = cuda_pages.map_guarded(self.info.index, nbytes)
        self._guarded[address] = size
        return address, size

    def free(self, address: int) -> None:
        self.activate()
        if address in self._guarded:
            cuda_pages.unmap_guarded(address, self._guarded.pop(address))
        else:
            call(self._cu.cuMemFree, address)

    def free_memory(self) -> int:
        return int(self._call(self._cu.cuMemGetInfo)[0])

    def copy(self, transfer: Transfer, stream: int) -> None:
        # Copies to and from pageable memory are done with it when they return, even these.
        cu = self._cu
        if transfer.rows == 1:
            self._call(cu.cuMemcpyAsync, transfer.destination, transfer.source, transfer.width, stream)
            return
        rows = cu.CUDA_MEMCPY2D()
        host, device = cu.CUmemorytype.CU_MEMORYTYPE_HOST, cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
        if transfer.direction == "upload":
            rows.srcMemoryType, rows.srcHost = host, transfer.source
        else:
            rows.srcMemoryType, rows.srcDevice = device, transfer.source
        if transfer.direction == "download":
            rows.dstMemoryType, rows.dstHost = host, transfer.destination
        else:
            rows.dstMemoryType, rows.dstDevice = device, transfer.destination
        rows.srcPitch, rows.dstPitch = transfer.source_pitch, transfer.destination_pitch
        rows.WidthInBytes, rows.Height = transfer.width, transfer.rows
        self._call(cu.cuMemcpy2DAsync, rows, stream)

    def fill(self, address: int, pattern: bytes, count: int, stream: int) -> None:
        memset = getattr(self._cu, f"cuMemsetD{8 * len(pattern)}Async")
        self._call(memset, address, int.from_bytes(pattern, "little"), count, stream)

    def load_module(self, image: bytes) -> Any:
        try:
            return self._call(self._cu.cuModuleLoadData, image + b"\0")  # PTX must end in a zero
        except DeviceError as error:
            if type(error) is DeviceError and (advice := install.advice_on_the_driver()):
                raise DeviceError(f"{error}. {advice}") from None
            raise

    def load_kernel(self, binary: Binary) -> LoadedKernel:
        cu = self._cu
        function = self._call(cu.cuModuleGetFunction, self.load_module(binary.image), binary.symbol.encode())
        max_threads, static_shared, dynamic_shared = (
            call(
                cu.cuFuncGetAttribute, getattr(cu.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}"), function
            )
            for name in ("MAX_THREADS_PER_BLOCK", "SHARED_SIZE_BYTES", "MAX_DYNAMIC_SHARED_SIZE_BYTES")
        )
        return LoadedKernel(CudaFunction(function, dynamic_shared), max_threads, static_shared)

    def load_function(self, binary: Binary, family: str) -> HostCall:
        self.activate()
        # A fault is told from a refused launch by whether the context still answers.
        return host_call(binary, family, check=lambda _: self.synchronize())

    def launch(self, kernel: LoadedKernel, launch: Launch, arguments: Arguments) -> None:
        cu, function = self._cu, self._allowing(kernel, launch.shared)
        if launch.cluster or launch.dependent:
            self._call(cu.cuLaunchKernelEx, self._config(launch), function, arguments.pointers, 0)
        else:
            geometry = (*launch.grid, *launch.block, launch.shared)
            self._call(cu.cuLaunchKernel, function, *geometry, launch.stream, arguments.pointers, 0)

    def resident_blocks(self, kernel: LoadedKernel, launch: Launch) -> int:
        cu, function = self._cu, self._allowing(kernel, launch.shared)
        if launch.cluster:
            clusters = self._call(cu.cuOccupancyMaxActiveClusters, function, self._config(launch))
            return int(clusters) * math.prod(launch.cluster)
        occupancy = cu.cuOccupancyMaxActiveBlocksPerMultiprocessor
        each = self._call(occupancy, function, math.prod(launch.block), launch.shared)
        return int(each) * self.info.multiprocessors

    def _allowing(self, kernel: LoadedKernel, shared: int) -> Any:
        """The kernel's function, opted in to this much dynamic shared memory."""
        loaded: CudaFunction = kernel.handle
        if shared > loaded.dynamic_shared:
            limit = self._cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._call(self._cu.cuFuncSetAttribute, loaded.function, limit, shared)
            loaded.dynamic_shared = shared
        return loaded.function

    def _config(self, launch: Launch) -> Any:
        cu = self._cu
        config, attributes = cu.CUlaunchConfig(), []
        if launch.cluster:
            attributes.append(each := cu.CUlaunchAttribute())
            each.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
            each.value.clusterDim.x, each.value.clusterDim.y, each.value.clusterDim.z = launch.cluster
        if launch.dependent and self.info.arch.version >= (9, 0):
            attributes.append(each := cu.CUlaunchAttribute())
            each.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            each.value.programmaticStreamSerializationAllowed = 1
        config.gridDimX, config.gridDimY, config.gridDimZ = launch.grid
        config.blockDimX, config.blockDimY, config.blockDimZ = launch.block
        config.sharedMemBytes, config.hStream = launch.shared, launch.stream
        config.attrs, config.numAttrs = attributes, len(attributes)
        return config

    def encode_tensor_map(self, layout: TensorLayout) -> bytes:
        cu, element = self._cu, layout.element
        data_type = _TENSOR_MAP_TYPES.get(element.name, f"UINT{element.bits}")
        data_type = "TFLOAT32" if layout.rounds_to_tf32 else data_type
        swizzle = f"{layout.swizzle}B" if layout.swizzle else "NONE"
        promotion = f"L2_{layout.l2_promotion}B" if layout.l2_promotion else "NONE"
        encoded = self._call(
            cu.cuTensorMapEncodeTiled,
            getattr(cu.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{data_type}"),
            len(layout.sizes),
            layout.address,
            [cu.cuuint64_t(size) for size in layout.sizes],
            [cu.cuuint64_t(stride) for stride in layout.strides or (0,)],
            [cu.cuuint32_t(size) for size in layout.box],
            [cu.cuuint32_t(1)] * len(layout.box),
            cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(cu.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
            getattr(cu.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_{promotion}"),
            cu.CUtensorMapFloatOOBfill(int(layout.fills_with_nan)),
        )
        return ctypes.string_at(encoded.getPtr(), 128)

    def synchronize(self, stream: int | None = None) -> None:
        if stream is None:
            self._call(self._cu.cuCtxSynchronize)
        else:
            self._call(self._cu.cuStreamSynchronize, stream)

    def create_stream(self) -> int:
        return int(self._call(self._cu.cuStreamCreate, _NON_BLOCKING))

    def destroy_stream(self, stream: int) -> None:
        self._call(self._cu.cuStreamDestroy, stream)

    def create_event(self) -> int:
        return int(self._call(self._cu.cuEventCreate, 0))

    def destroy_event(self, event: int) -> None:
        self._call(self._cu.cuEventDestroy, event)

    def record_event(self, event: int, stream: int) -> None:
        self._call(self._cu.cuEventRecord, event, stream)

    def wait_event(self, event: int, stream: int) -> None:
        self._call(self._cu.cuStreamWaitEvent, stream, event, 0)

    def synchronize_event(self, event: int) -> None:
        self._call(self._cu.cuEventSynchronize, event)

    def elapsed_milliseconds(self, start: int, end: int) -> float:
        self.activate()
        return milliseconds_between(start, end)
