"""`Device`: memory, kernels and streams, written once over the `Backend` protocol.

The compilers are imported late, so that a GPU's driver can start meanwhile.
"""

from __future__ import annotations

import functools
import gc
import hashlib
import itertools
import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gpukernel.compiler.fingerprint import fingerprint
from gpukernel.compiler.records import (
    GPU_CODE_SUFFIXES,
    Binary,
    PathLike,
    Request,
    Source,
    as_path,
    is_prebuilt,
)
from gpukernel.core.errors import CompileError, DeviceFault, OutOfMemory, Unsupported
from gpukernel.device import foreign
from gpukernel.device.array import Array, array_element, checked_shape
from gpukernel.device.backend import Backend
from gpukernel.device.host_library import calls_python
from gpukernel.device.kernel import Function, Kernel
from gpukernel.device.memory import Allocation
from gpukernel.device.streams import Event, Stream
from gpukernel.device.tensor_map import TensorMap, tensor_layout


class Device:
    """A GPU, or an imitation of one. Get it from `open_device` or the `device` fixture."""

    def __init__(self, driver: Backend) -> None:
        self.driver = driver
        self.info = driver.info
        self.backend = driver.info.backend
        self.launches = 0  # of the user's kernels and host functions
        self.faulted = False  # whether `synchronize` or `lost` has told a caller of a fault
        # Each empties a pool of memory that is not in use.
        self.pools: list[Callable[[], None]] = []
        # Given the bytes that could not be had; returns whether to try again.
        self.wait_for_memory: Callable[[int], bool] | None = None
        self._serials = itertools.count()
        self._allocations: weakref.WeakValueDictionary[int, Allocation] = weakref.WeakValueDictionary()
        self._kernels: dict[Hashable, Kernel] = {}
        self._functions: dict[Hashable, Function] = {}

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def arch(self) -> str:
        """Such as `sm_90` or `gfx942`."""
        return self.info.arch.name

    @property
    def emulated(self) -> bool:
        """Whether kernels run on the CPU."""
        return self.info.mode == "emulated"

    @property
    def compile_only(self) -> bool:
        """Whether kernels are only built, and launches do nothing."""
        return self.info.mode == "compile-only"

    @property
    def lost(self) -> bool:
        """Whether a fault, anyone's, has ended this process's use of the GPU. It waits for running work."""
        if self.info.mode != "hardware":
            return False
        try:
            self.synchronize()
        except DeviceFault:
            return True
        return False

    def kernel(
        self,
        source: Source,
        name: str,
        *,
        defines: Mapping[str, object] | None = None,
        include_dirs: Iterable[PathLike] = (),
        flags: Iterable[str] = (),
        prelude: str = "",
    ) -> Kernel:
        """Compile and load a `__global__` function, from a `Path` or from the code itself.

        `name` may have template arguments. `prelude` is code to put before the source.
        A `.cubin`, `.ptx` or `.hsaco` file is loaded as it is.
        """
        __tracebackhide__ = True
        if (path := as_path(source)) and is_prebuilt(path):
            _refuse_options(path, defines, include_dirs, flags, prelude)
            return self._prebuilt_kernel(path, name)
        options: dict[str, Any] = {"include_dirs": include_dirs, "flags": flags, "prelude": prelude}
        return self.load_kernel(Request.of("kernel", source, name, defines=defines, **options))

    def function(
        self,
        source: Source,
        name: str,
        *,
        defines: Mapping[str, object] | None = None,
        include_dirs: Iterable[PathLike] = (),
        flags: Iterable[str] = (),
        prelude: str = "",
    ) -> Function:
        """Compile and load a host function, or take it from a prebuilt `.so`.

        A list of sources and libraries is linked; the first must declare the function.
        """
        __tracebackhide__ = True
        if (path := as_path(source)) and is_prebuilt(path):
            if not prelude:
                from gpukernel.device.library_function import LibraryFunction

                _refuse_options(path, defines, include_dirs, flags)
                return LibraryFunction(self, path, name)
            source = ["", path]  # the prelude declares it
        options: dict[str, Any] = {"include_dirs": include_dirs, "flags": flags, "prelude": prelude}
        request = Request.of("function", source, name, defines=defines, **options)
        inputs = fingerprint(request)
        key = inputs.entry, inputs.folders
        if key not in self._functions or not _is_current(self._functions[key].binary):
            self._functions[key] = self._load_function(request, inputs.source)
        return self._functions[key]

    def _load_function(self, request: Request, source: str) -> Function:
        __tracebackhide__ = True
        try:
            binary = self._build(request)
        except Unsupported:  # on a card, only the stand-in for torch's headers has gaps
            from gpukernel.device.extensions import through_torch

            if through_torch.is_possible(self):
                return through_torch.TorchFunction(self, request)
            raise
        unscanned = [each.digest for each in binary.reads.files if not each.is_installed]
        call = self.driver.load_function(binary, f"{self!r} {source} {unscanned}")
        if not calls_python(binary):
            return Function(self, request.name, binary, call)
        from gpukernel.device.extensions.launcher import TensorFunction

        return TensorFunction(self, request.name, binary, call)

    def load_kernel(self, request: Request, *, internal: bool = False) -> Kernel:
        """`internal` marks one of the harness's own, whose launches are not the user's."""
        __tracebackhide__ = True
        inputs = fingerprint(request)
        key: Hashable = inputs.entry, inputs.folders, internal
        if key not in self._kernels or not _is_current(self._kernels[key].binary):
            kernel = Kernel(self, request.name, self._build(request, internal=internal), internal=internal)
            if self.emulated:
                kernel.gpu_binary = functools.cache(functools.partial(self._build_for_gpu, request))
            self._kernels[key] = kernel
        return self._kernels[key]

    def load_module(self, image: bytes) -> None:
        """Load a cubin or an hsaco, or raise `DeviceError`."""
        self.driver.load_module(image)

    def empty(self, shape: int | Sequence[int], dtype: object) -> Array:
        """A row-major array whose elements are not set."""
        sizes, element = checked_shape(shape), array_element(dtype)
        return self.allocate(math.prod(sizes) * element.size).view(sizes, element)

    def array(self, host: object) -> Array:
        """A copy of `host` on the device: column-major if `host` is, otherwise row-major."""
        source = self.wrap(host) or foreign.as_numpy(host)
        element = source.element if isinstance(source, Array) else source.dtype
        if not isinstance(source, Array) and source.flags.f_contiguous and not source.flags.c_contiguous:
            array = self.empty(source.shape[::-1], element).T
        else:
            array = self.empty(source.shape, element)
        array.copy_from(source)
        return array

    def wrap(self, value: object) -> Array | None:
        """A view of another library's array on this device; None for anything else."""
        if isinstance(value, Array):
            return value
        layout = foreign.device_layout(self.info, value)
        return layout and Array(self, *layout[:4], owner=layout.owner)

    def tensor_map(
        self, array: object, box: Sequence[int], *, swizzle: int = 0, l2_promotion: int = 128
    ) -> TensorMap:
        """Describe `array` to Hopper's TMA, which then moves tiles of shape `box`.

        `box` follows the array's axes, of which the last must be contiguous. A kernel gives
        coordinates in the reverse order. `swizzle` and `l2_promotion` are in bytes.
        """
        view = self.wrap(array)
        if view is None:
            raise TypeError(f"a tensor map describes a device array, not a {type(array).__name__}")
        if self.info.arch.max_cluster == 1:
            raise Unsupported(f"tensor maps need sm_90 or later, not {self.arch}")
        return TensorMap(self.driver.encode_tensor_map(tensor_layout(view, box, swizzle, l2_promotion)))

    def stream(self) -> Stream:
        return Stream(self)

    def event(self) -> Event:
        return Event(self)

    def synchronize(self) -> None:
        """Wait for all work on the device, other libraries' too. A kernel's fault is raised here."""
        try:
            self.driver.synchronize()
        except DeviceFault:
            self.faulted = True
            raise

    def allocate(self, nbytes: int, *, guarded: bool = False, internal: bool = False) -> Allocation:
        """Raw memory. Guarded memory is rounded up to whole pages; `internal` memory is never a leak."""
        for attempt in itertools.count():
            try:
                ptr, size = self._allocate(max(nbytes, 1), guarded)
                break
            except OutOfMemory:
                if attempt == 0:
                    gc.collect()  # the traceback of an earlier error may hold arrays
                    self.trim()
                elif not (self.wait_for_memory and self.wait_for_memory(nbytes)):
                    raise
        allocation = Allocation(self, ptr, size)
        if not internal:
            self._allocations[next(self._serials)] = allocation
        return allocation

    def allocations(self) -> dict[int, int]:
        """The sizes of the memory that arrays still hold, by a serial number that only grows."""
        return {serial: allocation.nbytes for serial, allocation in self._allocations.items()}

    def trim(self) -> None:
        """Give pooled memory back to the driver."""
        for empty_pool in self.pools:
            empty_pool()

    def shares_memory_with(self, other: Device) -> bool:
        """Whether an address of `other` is good here, as between two drivers of one card."""
        return (self.info.mode, self.info.uuid) == (other.info.mode, other.info.uuid)

    def _allocate(self, nbytes: int, guarded: bool) -> tuple[int, int]:
        if nbytes > self.info.memory:
            raise OutOfMemory(f"{nbytes} bytes are more than all the memory of {self.name}")
        return self.driver.allocate_guarded(nbytes) if guarded else (self.driver.allocate(nbytes), nbytes)

    def _build(self, request: Request, *, internal: bool = False) -> Binary:
        from gpukernel.compiler.building import build

        try:
            return build(request, self.info.arch, tools=self.driver.toolchain(request, internal=internal))
        except CompileError as error:
            raise error.with_traceback(None) from None  # the compiler's message says it all

    def _prebuilt_kernel(self, path: Path, name: str) -> Kernel:
        from gpukernel.compiler import prebuilt

        if path.suffix not in GPU_CODE_SUFFIXES:
            raise ValueError(f"{path} is a host library; call its launcher through device.function")
        if self.emulated and path.suffix != ".ptx":
            raise Unsupported(f"the emulator needs source, and {path.name} is compiled for a GPU")
        key = f"{name} {hashlib.sha256(path.read_bytes()).hexdigest()}", False
        if key not in self._kernels:
            self._kernels[key] = Kernel(self, name, prebuilt.read_kernel(path, name, self.info.arch))
        return self._kernels[key]

    def _build_for_gpu(self, request: Request) -> Binary:
        from gpukernel.compiler.building import build, toolchain

        tools = toolchain(self.info.arch.vendor).tools()
        if not any(tool.found for tool in tools):
            raise Unsupported(f"resources and assembly need a compiler for {self.arch}: {tools[0].detail}")
        return build(request, self.info.arch)

    def __repr__(self) -> str:
        return f"<Device {self.backend}:{self.info.index} {self.name} ({self.arch})>"


def _is_current(binary: Binary) -> bool:
    """Whether a binary still holds for a request whose fingerprint has not changed."""
    from gpukernel.compiler import reads

    return reads.unchanged(binary.reads, installed=False)


def _refuse_options(path: Path, *options: object) -> None:
    if any(options):
        raise ValueError(f"{path.name} is already compiled, so defines, flags and includes cannot apply")
