"""`Kernel` and `Function`: compiled entry points that can be called."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from gpukernel.compiler.records import Binary, Parameter, Resources
from gpukernel.core import journal
from gpukernel.core.errors import Unsupported
from gpukernel.device.arguments import Signature
from gpukernel.device.array import Array
from gpukernel.device.backend import Frame, HostCall, Launch
from gpukernel.device.foreign import DEFAULT_STREAMS, producing_stream, stream_handle
from gpukernel.device.geometry import checked_launch

if TYPE_CHECKING:
    from gpukernel.device.device import Device

Dims = int | Sequence[int]
_PLAIN = (Array, int, float)


class _Entry:
    def __init__(self, device: Device, name: str, binary: Binary, *, internal: bool = False) -> None:
        self.device = device
        self.name = name
        self.binary = binary
        self._internal = internal
        self._signature = Signature(device, name, binary.parameters)
        self._frames = threading.local()

    def _frame(self) -> Frame:
        """This thread's, which holds the arguments until its next call."""
        frame: Frame | None = getattr(self._frames, "frame", None)
        if frame is None:
            frame = self._frames.frame = self._signature.new_frame()
        return frame

    def _packed(self, args: Sequence[object]) -> Frame:
        frame = self._frame()
        self._signature.pack(args, frame)
        return frame

    def _follow_producers(self, args: Sequence[object], stream: int) -> None:
        """Order `stream` after the work that other libraries have queued for their arrays."""
        info = self.device.info
        for value in args if info.mode == "hardware" else ():
            if type(value) in _PLAIN or (producer := producing_stream(info, value)) in (None, stream):
                continue
            # The default stream is left alone while another is captured, which waiting for it would break.
            if producer not in DEFAULT_STREAMS:
                event = self.device.event().record(producer)
                self.device.driver.wait_event(event.handle, stream)

    def _announce(self, launch: Launch | None = None) -> None:
        grid, block, shared = launch[:3] if launch else (None, None, 0)
        journal.record(journal.Launching(self.name, self.device.backend, grid, block, shared, self._internal))
        self.device.launches += not self._internal

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} on {self.device!r}>"


class Kernel(_Entry):
    """A `__global__` function, loaded on a device."""

    def __init__(self, device: Device, name: str, binary: Binary, *, internal: bool = False) -> None:
        super().__init__(device, name, binary, internal=internal)
        self._loaded = device.driver.load_kernel(binary)

    def __call__(
        self,
        *args: object,
        grid: Dims,
        block: Dims,
        shared: int = 0,
        stream: object = None,
        cluster: Dims | None = None,
        dependent: bool = False,
    ) -> None:
        """Launch it, without waiting. `shared` is the dynamic shared memory in bytes.

        `dependent` asks for a programmatic dependent launch, where the device has them.
        """
        __tracebackhide__ = True
        frame, launch = self._packed(args), self._checked(grid, block, shared, cluster)
        self._follow_producers(args, stream_handle(stream))
        self._start(launch._replace(dependent=True) if dependent else launch, frame, stream)

    def bind(
        self, *args: object, grid: Dims, block: Dims, shared: int = 0, cluster: Dims | None = None
    ) -> Callable[..., None]:
        """Check and pack a launch once, and return `launch(stream=None)`.

        It holds the arrays' addresses, but does not keep the arrays alive.
        """
        frame = self._signature.new_frame()
        self._signature.pack(args, frame)
        launch = self._checked(grid, block, shared, cluster)
        return lambda stream=None: self._start(launch, frame, stream)

    def start_packed(self, packed: bytes, launch: Launch) -> None:
        """For the harness's own kernels: nothing is checked. `packed` has the arguments, or their start."""
        frame = self._frame()
        frame.arguments.packed[: len(packed)] = packed
        self._start(launch, frame, None)

    def resident_blocks(self, *, block: Dims, shared: int = 0, cluster: Dims | None = None) -> int:
        """How many such blocks the whole device runs at once: the grid for a persistent kernel."""
        launch = self._checked(1 if cluster is None else cluster, block, shared, cluster)
        return self.device.driver.resident_blocks(self._loaded, launch)

    @property
    def resources(self) -> Resources:
        """Its registers, spills, static shared memory and stack."""
        return self._for_the_gpu().resources or self._lacks("resources")

    @property
    def assembly(self) -> str:
        """Its PTX on NVIDIA, or its machine instructions on AMD."""
        return self._for_the_gpu().assembly or self._lacks("assembly")

    # Set by an emulated device: builds the same source for the GPU that it imitates.
    gpu_binary: Callable[[], Binary] | None = None

    def _for_the_gpu(self) -> Binary:
        return self.gpu_binary() if self.gpu_binary else self.binary

    def _lacks(self, what: str) -> Any:
        raise Unsupported(f"{self.name} is prebuilt, and its {what} cannot be read")

    def _checked(self, grid: Dims, block: Dims, shared: int, cluster: Dims | None) -> Launch:
        return checked_launch(self.name, self.device.info.arch, self._loaded, grid, block, shared, cluster)

    def _start(self, launch: Launch, frame: Frame, stream: object) -> None:
        if stream is not None:
            launch = launch._replace(stream=stream_handle(stream))
        self._announce(launch)
        self.device.driver.launch(self._loaded, launch, frame.arguments)


class Function(_Entry):
    """A host function that launches kernels itself."""

    def __init__(self, device: Device, name: str, binary: Binary, call: HostCall) -> None:
        super().__init__(device, name, binary)
        self._call = call

    def __call__(self, *args: object) -> Any:
        """Call it, and return its result if that is a number or a pointer."""
        __tracebackhide__ = True
        frame, result = self._packed(args), ctypes.create_string_buffer(16)
        self._follow_producers(args, self._signature.stream_in(args))
        self._announce()
        self.device.driver.activate()
        self._call(frame.arguments, ctypes.addressof(result))
        return _decoded(self.binary.result, result.raw)


def _decoded(result: Parameter, raw: bytes) -> bool | int | float | None:
    if result.kind == "float":
        return (ctypes.c_float if result.size == 4 else ctypes.c_double).from_buffer_copy(raw).value
    if result.kind in ("void", "struct"):
        return None
    number = int.from_bytes(raw[: result.size], "little", signed=result.kind == "signed")
    return bool(number) if result.kind == "bool" else number
