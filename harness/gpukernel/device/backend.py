"""The protocol behind `Device`: the few things that differ between drivers.

Addresses and handles are plain integers; stream 0 is the default stream. Arguments arrive
already checked. Every failure is a `DeviceError` or one of its kinds, or `Unsupported`.
A backend's module has `open_backend(index, arch) -> Backend`, which raises `NoDevice` where the
machine has no such GPU, and a plain `DeviceError` that names the fix where it has an unusable one.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from gpukernel.compiler.records import Binary, Request, Toolchain
from gpukernel.core.arch import Arch
from gpukernel.core.dtypes import DType
from gpukernel.core.journal import Dim3
from gpukernel.core.races import NamedArray, Race, Watch

_BUFFER_ALIGNMENT = 128


@dataclass(frozen=True)
class DeviceInfo:
    """What a device is and has."""

    backend: str
    mode: Literal["hardware", "emulated", "compile-only"]
    name: str
    arch: Arch  # with the limits on threads, grids and shared memory
    target: str  # the arch with its features, such as gfx90a:sramecc+:xnack-
    multiprocessors: int
    memory: int  # bytes
    l2_cache: int  # bytes
    index: int = 0  # among the visible GPUs
    uuid: str = ""
    driver: str = ""
    parallel: bool = True  # whether more threads do a job any sooner
    survives_faults: bool = False
    backed_memory: int | None = None  # where only touched pages cost anything, the bytes that may be touched


class Launch(NamedTuple):
    grid: Dim3
    block: Dim3
    shared: int
    stream: int
    cluster: Dim3 | None
    dependent: bool = False  # it may start before its predecessor ends


class Arguments(NamedTuple):
    """A call's values in host memory, in both forms that drivers take. Valid only during the call."""

    pointers: int  # address of an array that points to each value
    packed: memoryview  # the values, each at its natural alignment
    arrays: Sequence[NamedArray] = ()  # among them, on the emulator, for its messages


class Frame:
    """Host memory for one call's values."""

    def __init__(self, size: int, offsets: Sequence[int]) -> None:
        self._memory = ctypes.create_string_buffer(size + _BUFFER_ALIGNMENT)
        skip = -ctypes.addressof(self._memory) % _BUFFER_ALIGNMENT
        base = ctypes.addressof(self._memory) + skip
        self._pointers = (ctypes.c_void_p * (len(offsets) + 1))(*(base + offset for offset in offsets))
        packed = memoryview(self._memory).cast("B")[skip : skip + size]
        self.arguments = Arguments(ctypes.addressof(self._pointers), packed)


class LoadedKernel(NamedTuple):
    handle: Any
    max_threads: int  # per block, given its registers and launch bounds
    static_shared: int


class Transfer(NamedTuple):
    """A copy of `rows` runs of `width` bytes each."""

    direction: Literal["upload", "download", "within"]
    destination: int
    source: int
    width: int
    rows: int = 1
    destination_pitch: int = 0
    source_pitch: int = 0


class TensorLayout(NamedTuple):
    """What a tensor map describes. Axes run from the innermost outwards, as the hardware counts them."""

    address: int
    element: DType
    sizes: tuple[int, ...]
    strides: tuple[int, ...]  # bytes, for every axis but the innermost
    box: tuple[int, ...]
    swizzle: int  # 0, 32, 64 or 128 bytes
    l2_promotion: int  # 0, 64, 128 or 256 bytes
    fills_with_nan: bool = False  # outside the tensor, and not with zeros
    rounds_to_tf32: bool = False


# Takes the arguments and the address of 16 bytes for the result.
HostCall = Callable[[Arguments, int], None]


class Serving(Protocol):
    """How inference engines launch."""

    def graph_of(self, work: Callable[[], None], stream: int) -> AbstractContextManager[Callable[[], None]]:
        """Capture what `work` queues on the stream, and give a function that replays it there."""

    def precede(self, copies: Sequence[Transfer], stream: int) -> None:
        """Start a kernel that lets a dependent start at once, and makes up to eight copies much later."""


class Backend(Protocol):
    info: DeviceInfo
    serving: Serving | None = None

    def toolchain(self, request: Request, *, internal: bool = False) -> Toolchain | None:
        """What builds the request, where that is not the vendor's. `internal` marks the harness's own."""

    def compiler(self) -> str:
        """The name and version of the GPU's compiler, for the record."""

    def perturbed(self, *, reverse: bool, shared_word: int) -> AbstractContextManager[None]:
        """For the launches within: what unwritten shared memory holds and, if it can, the threads' order."""

    def watching(self, watch: Watch, inputs: Iterable[range]) -> AbstractContextManager[list[Race]]:
        """The data races of the work that is queued and waited for within, if it can see them.

        `inputs` are addresses that the work is expected only to read.
        """

    def hold_up(self, stream: int) -> None:
        """Delay the stream's later work, so that a missing wait for it shows."""

    def activate(self) -> None:
        """Make this the calling thread's device, which any library may have changed."""

    def allocate(self, nbytes: int) -> int:
        """At least one byte, aligned to 256."""

    def allocate_guarded(self, nbytes: int) -> tuple[int, int]:
        """The address and size of whole pages, with a wide unmapped range on either side."""

    def free(self, address: int) -> None:
        """Free memory of either kind, once the work that may use it is done."""

    def free_memory(self) -> int: ...

    def copy(self, transfer: Transfer, stream: int) -> None:
        """Copy in the stream's order. Host memory is free for other use on return."""

    def fill(self, address: int, pattern: bytes, count: int, stream: int) -> None:
        """Repeat a pattern of 1, 2 or 4 bytes, in the stream's order."""

    def load_module(self, image: bytes) -> Any:
        """Load a code object, or raise `DeviceError`."""

    def load_kernel(self, binary: Binary) -> LoadedKernel: ...

    def load_function(self, binary: Binary, family: str) -> HostCall:
        """`family` is the same for entries of one source, which share its global variables."""

    def launch(self, kernel: LoadedKernel, launch: Launch, arguments: Arguments) -> None:
        """Start a kernel, and opt in to large dynamic shared memory as needed."""

    def resident_blocks(self, kernel: LoadedKernel, launch: Launch) -> int:
        """How many blocks of this size, shared memory and cluster the whole device runs at once."""

    def encode_tensor_map(self, layout: TensorLayout) -> bytes:
        """The 128 bytes of a `CUtensorMap`."""

    def synchronize(self, stream: int | None = None) -> None:
        """Wait for one stream, or with None for all work on the device; flush device `printf`."""

    def create_stream(self) -> int:
        """A stream that does not wait for the default one."""

    def destroy_stream(self, stream: int) -> None: ...

    def create_event(self) -> int: ...

    def destroy_event(self, event: int) -> None: ...

    def record_event(self, event: int, stream: int) -> None: ...

    def wait_event(self, event: int, stream: int) -> None:
        """Make later work on the stream wait for the event."""

    def synchronize_event(self, event: int) -> None: ...

    def elapsed_milliseconds(self, start: int, end: int) -> float: ...
