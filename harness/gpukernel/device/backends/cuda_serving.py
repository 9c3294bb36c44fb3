"""How inference engines launch on NVIDIA's GPUs: from graphs, and as programmatic dependents."""

from __future__ import annotations

import contextlib
import functools
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gpukernel.compiler.building import build
from gpukernel.compiler.records import Request
from gpukernel.core.errors import DeviceError
from gpukernel.device.backend import Backend, Frame, Launch, LoadedKernel, Transfer
from gpukernel.device.backends.cuda_api import api, call
from gpukernel.device.backends.gpu import HOLD_CYCLES

_COPY = struct.Struct("<3Q")  # as in predecessor.cu
_COPIES_BYTES = 8 * _COPY.size


class CudaServing:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @contextlib.contextmanager
    def graph_of(self, work: Callable[[], None], stream: int) -> Iterator[Callable[[], None]]:
        cu = api()
        self._backend.activate()
        # Relaxed, since torch's allocator does not know of this capture, and may need more memory.
        call(cu.cuStreamBeginCapture, stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        with contextlib.ExitStack() as cleanup:
            try:
                work()
            except BaseException:
                with contextlib.suppress(DeviceError):
                    call(cu.cuGraphDestroy, call(cu.cuStreamEndCapture, stream))
                raise
            cleanup.callback(cu.cuGraphDestroy, graph := call(cu.cuStreamEndCapture, stream))
            cleanup.callback(cu.cuGraphExecDestroy, ready := call(cu.cuGraphInstantiate, graph, 0))
            yield lambda: call(cu.cuGraphLaunch, ready, stream)

    def precede(self, copies: Sequence[Transfer], stream: int) -> None:
        frame = Frame(_COPIES_BYTES + 8, (0, _COPIES_BYTES))
        packed = b"".join(_COPY.pack(each.destination, each.source, each.width) for each in copies)
        frame.arguments.packed[:] = packed.ljust(_COPIES_BYTES, b"\0") + struct.pack("<q", HOLD_CYCLES)
        # So few blocks leave the SMs free for the dependent.
        self._backend.launch(
            self._predecessor, Launch((4, 1, 1), (256, 1, 1), 0, stream, None), frame.arguments
        )

    @functools.cached_property
    def _predecessor(self) -> LoadedKernel:
        request = Request.of("kernel", Path(__file__).with_name("predecessor.cu"), "predecessor")
        return self._backend.load_kernel(build(request, self._backend.info.arch))
