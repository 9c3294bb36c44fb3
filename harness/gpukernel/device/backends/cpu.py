"""The CPU emulator. Its runtime is in C++; see `gpukernel.emulator`."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import struct
from collections.abc import Iterable, Iterator

from gpukernel.compiler.records import Binary, Request, Toolchain
from gpukernel.core.arch import Arch
from gpukernel.core.errors import LaunchError, Unsupported
from gpukernel.core.races import Race, Watch
from gpukernel.device.backend import (
    Arguments,
    Backend,
    DeviceInfo,
    HostCall,
    Launch,
    LoadedKernel,
    Serving,
    TensorLayout,
    Transfer,
)
from gpukernel.device.host_library import host_call, load_library
from gpukernel.emulator import cudart, engines, races, source
from gpukernel.emulator.ptx import engine as ptx_engine
from gpukernel.emulator.runtime import RUNTIME
from gpukernel.emulator.source import engine, lines

_MAX_RANK = 5
# As CUtensorMapDataType counts them.
_TENSOR_MAP_TYPES = {
    name: code
    for code, name in enumerate(
        ["uint8", "uint16", "uint32", "int32", "uint64", "int64", "fp16", "fp32", "fp64", "bf16"]
    )
}
_TENSOR_MAP_TF32 = 11


class _TensorMap(ctypes.Structure):
    """As in twins.h and tensor_maps.cpp."""

    _fields_ = (
        ("address", ctypes.c_uint64),
        *((name, ctypes.c_uint32) for name in ("element_bytes", "rank", "swizzle")),
        ("box", ctypes.c_uint32 * _MAX_RANK),
        *((name, ctypes.c_uint64 * _MAX_RANK) for name in ("sizes", "strides")),
        *((name, ctypes.c_uint8) for name in ("data_type", "interleave", "fills_with_nan")),
    )


def open_backend(index: int, arch: Arch, engine: str = "auto") -> Backend:
    return CpuBackend(arch, engine)


def _run(name: str, *args: object) -> None:
    """A call of the runtime's during which kernels may run."""
    __tracebackhide__ = True
    with races.running():
        RUNTIME.call(name, *args)


def _watched(call: HostCall, arguments: Arguments, result: int) -> None:
    __tracebackhide__ = True
    with races.running(arguments.arrays):
        call(arguments, result)


class CpuBackend:
    serving: Serving | None = None

    def __init__(self, arch: Arch, engine: str = "auto") -> None:
        self.engine = engine
        engines.prepare(arch, engine)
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
            parallel=False,
            survives_faults=True,
            backed_memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2,
        )

    def toolchain(self, request: Request, *, internal: bool = False) -> Toolchain:
        """The checks' own kernels are long loops in one thread, which compiled code does best."""
        return source if internal else engines.toolchain_for(request, self.info.arch, self.engine)

    def compiler(self) -> str:
        return ""

    def schedule(self, *, reverse: bool = False, shared_poison: int = 0xFFFFFFFF) -> None:
        """For later launches: the order of blocks and threads, and the word in unwritten shared memory."""
        RUNTIME.call("set_schedule", int(reverse), shared_poison)

    @contextlib.contextmanager
    def perturbed(self, *, reverse: bool, shared_word: int) -> Iterator[None]:
        self.schedule(reverse=reverse, shared_poison=shared_word)
        try:
            yield
        finally:
            self.schedule()

    def watching(
        self, watch: Watch, inputs: Iterable[range]
    ) -> contextlib.AbstractContextManager[list[Race]]:
        return races.watching(watch, inputs)

    def hold_up(self, stream: int) -> None:
        """Its streams run as late as they may already."""

    def _capacity(self) -> list[int]:
        words = [ctypes.c_size_t() for _ in range(3)]
        RUNTIME.call("capacity", *map(ctypes.byref, words))
        return [word.value for word in words]

    def activate(self) -> None:
        """There is only one."""

    def allocate(self, nbytes: int) -> int:
        return RUNTIME.result("allocate", ctypes.byref(ctypes.c_size_t(nbytes)), 0)

    def allocate_guarded(self, nbytes: int) -> tuple[int, int]:
        size = ctypes.c_size_t(nbytes)
        return RUNTIME.result("allocate", ctypes.byref(size), 1), size.value

    def free(self, address: int) -> None:
        # A finalizer calls this, and must not take a fault meant for another.
        RUNTIME.export("free", 1)(address)

    def free_memory(self) -> int:
        return self._capacity()[2]

    def copy(self, transfer: Transfer, stream: int) -> None:
        _, to, start, width, rows, to_pitch, source_pitch = transfer
        _run("copy", to, to_pitch, start, source_pitch, width, rows, stream)

    def fill(self, address: int, pattern: bytes, count: int, stream: int) -> None:
        _run("fill", address, pattern, len(pattern), count, stream)

    def load_module(self, image: bytes) -> None:
        raise Unsupported("the emulator needs source, and cannot load code that was compiled for a GPU")

    def load_kernel(self, binary: Binary) -> LoadedKernel:
        if binary.format == "ptx":
            kernel = ptx_engine.decode(
                binary.image, binary.symbol, f"<PTX of {binary.symbol}>", self.info.arch
            )
            if (sizes := tuple(each.size for each in binary.parameters)) != kernel.parameter_sizes:
                raise LaunchError(f"{binary.symbol} takes {kernel.parameter_sizes} bytes, not {sizes}")
            return LoadedKernel(kernel.launch, kernel.max_threads, kernel.static_shared)
        _ = engine.ENGINE.loaded
        lines.remember(binary.image)
        start = engine.launcher(load_library(binary.image), binary)
        return LoadedKernel(start, self.info.arch.max_threads, 0)

    def load_function(self, binary: Binary, family: str) -> HostCall:
        if cudart.built(binary):
            through = cudart.prepare(binary, self.info.arch)
        else:
            _ = engine.ENGINE.loaded
            lines.remember(binary.image)
            through = functools.partial(RUNTIME.call, "call_launcher")
        return functools.partial(_watched, host_call(binary, family, through=through))

    def launch(self, kernel: LoadedKernel, launch: Launch, arguments: Arguments) -> None:
        __tracebackhide__ = True
        sizes = struct.pack("9I", *launch.grid, *launch.block, *(launch.cluster or (1, 1, 1)))
        with races.running(arguments.arrays):
            kernel.handle(sizes, launch.shared, launch.stream, arguments.pointers, len(arguments.packed))

    def resident_blocks(self, kernel: LoadedKernel, launch: Launch) -> int:
        return self.info.multiprocessors - self.info.multiprocessors % math.prod(launch.cluster or ())

    def encode_tensor_map(self, layout: TensorLayout) -> bytes:
        ones, size = (1,) * (_MAX_RANK - len(layout.sizes)), layout.element.size
        axes = (*layout.box, *ones), (*layout.sizes, *ones), (size, *layout.strides)
        data_type = _TENSOR_MAP_TYPES.get(layout.element.name, _TENSOR_MAP_TYPES[f"uint{8 * size}"])
        data_type = _TENSOR_MAP_TF32 if layout.rounds_to_tf32 else data_type
        first = layout.address, size, len(layout.sizes), layout.swizzle
        return bytes(_TensorMap(*first, *axes, data_type, 0, layout.fills_with_nan))

    def synchronize(self, stream: int | None = None) -> None:
        __tracebackhide__ = True
        if stream is None:
            _run("synchronize_device")
            races.forget_arrays()
        else:
            _run("synchronize_stream", stream)

    def create_stream(self) -> int:
        return RUNTIME.result("create_stream")

    def destroy_stream(self, stream: int) -> None:
        RUNTIME.export("destroy_stream", 1)(stream)

    def create_event(self) -> int:
        return RUNTIME.result("create_event")

    def destroy_event(self, event: int) -> None:
        RUNTIME.export("destroy_event", 1)(event)

    def record_event(self, event: int, stream: int) -> None:
        RUNTIME.call("record_event", event, stream)

    def wait_event(self, event: int, stream: int) -> None:
        RUNTIME.call("wait_event", event, stream)

    def synchronize_event(self, event: int) -> None:
        _run("synchronize_event", event)

    def elapsed_milliseconds(self, start: int, end: int) -> float:
        milliseconds = ctypes.c_float()
        RUNTIME.call("elapsed", ctypes.byref(milliseconds), start, end)
        return milliseconds.value
