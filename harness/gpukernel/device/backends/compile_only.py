"""A backend that runs nothing, so that tests can build their kernels for a GPU that is not there."""

from __future__ import annotations

import itertools

from gpukernel.compiler.records import Binary
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompiledOnly, Unsupported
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

_MEMORY = 2**40
_PAGE = 2**21


def open_backend(index: int, arch: Arch) -> Backend:
    return CompileOnlyBackend(arch)


class CompileOnlyBackend(GpuBackend):
    def __init__(self, arch: Arch) -> None:
        self.info = DeviceInfo(
            backend="compile-only",
            mode="compile-only",
            name=f"{arch} (compile only)",
            arch=arch,
            target=arch.name,
            multiprocessors=arch.multiprocessors,
            memory=_MEMORY,
            l2_cache=50 * 2**20,
        )
        self._handles = itertools.count(2**16)
        self._next_address = 2**44

    def activate(self) -> None:
        """There is only one."""

    def allocate(self, nbytes: int) -> int:
        return self.allocate_guarded(nbytes)[0]

    def allocate_guarded(self, nbytes: int) -> tuple[int, int]:
        address, size = self._next_address, nbytes + -nbytes % _PAGE
        self._next_address += size + _PAGE
        return address, size

    def free_memory(self) -> int:
        return _MEMORY

    def copy(self, transfer: Transfer, stream: int) -> None:
        if transfer.direction == "download":
            raise CompiledOnly

    def load_module(self, image: bytes) -> None:
        raise Unsupported("a compile-only run cannot load code")

    def load_kernel(self, binary: Binary) -> LoadedKernel:
        static_shared = binary.resources.shared_memory if binary.resources else 0
        return LoadedKernel(None, self.info.arch.max_threads, static_shared)

    def load_function(self, binary: Binary, family: str) -> HostCall:
        def call(arguments: Arguments, result: int) -> None:
            """Its result reads as zero, which launchers use for success."""

        return call

    def resident_blocks(self, kernel: LoadedKernel, launch: Launch) -> int:
        cluster_x, cluster_y, cluster_z = launch.cluster or (1, 1, 1)
        return self.info.multiprocessors - self.info.multiprocessors % (cluster_x * cluster_y * cluster_z)

    def encode_tensor_map(self, layout: TensorLayout) -> bytes:
        return bytes(128)

    def elapsed_milliseconds(self, start: int, end: int) -> float:
        raise CompiledOnly

    def _new_handle(self) -> int:
        return next(self._handles)

    def _nothing(self, *args: object, **kwargs: object) -> None:
        pass

    create_stream = create_event = _new_handle
    free = fill = launch = synchronize = _nothing
    destroy_stream = destroy_event = record_event = wait_event = synchronize_event = _nothing
