"""What the backends of real GPUs share: the vendor's compiler, and a kernel that perturbs a run."""

from __future__ import annotations

import contextlib
import functools
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpukernel.compiler.building import build, compiler_of
from gpukernel.compiler.records import Request
from gpukernel.core import journal
from gpukernel.core.races import Race, Watch
from gpukernel.device.backend import Backend, Frame, Launch, LoadedKernel

_PLAIN_PAGE = 4096
HOLD_CYCLES = 30_000_000  # some 20 ms: longer than a `run` takes to launch


class GpuBackend(Backend):
    def toolchain(self, request: Request, *, internal: bool = False) -> None:
        return None

    def compiler(self) -> str:
        return compiler_of(self.info.arch.vendor)

    @contextlib.contextmanager
    def perturbed(self, *, reverse: bool, shared_word: int) -> Iterator[None]:
        # Each block takes all of an SM's shared memory, so that they spread over every one.
        self._perturb(2 * self.info.multiprocessors, self.info.arch.shared_memory, 0, shared_word, 0)
        yield

    def watching(self, watch: Watch, inputs: Iterable[range]) -> contextlib.nullcontext[list[Race]]:
        return contextlib.nullcontext([])

    def hold_up(self, stream: int) -> None:
        self._perturb(1, 0, stream, 0, HOLD_CYCLES)

    def _allocate_without_guards(self, nbytes: int) -> tuple[int, int]:
        """For a driver with no virtual memory management, as on some virtual GPUs."""
        journal.record(
            journal.Remark(f"{self.info.name} has no guard pages, so unused stray reads go unseen")
        )
        return self.allocate(size := nbytes + -nbytes % _PLAIN_PAGE), size

    @functools.cached_property
    def _perturber(self) -> LoadedKernel:
        request = Request.of("kernel", Path(__file__).with_name("perturb.cu"), "perturb")
        return self.load_kernel(build(request, self.info.arch))

    def _perturb(self, blocks: int, shared: int, stream: int, word: int, cycles: int) -> None:
        launch = Launch((blocks, 1, 1), (256, 1, 1), shared, stream, None)
        self.launch(self._perturber, launch, _frame(word, shared // 4, cycles).arguments)


@functools.cache
def _frame(word: int, shared_words: int, cycles: int) -> Frame:
    frame = Frame(16, (0, 4, 8))
    struct.pack_into("<IIq", frame.arguments.packed, 0, word, shared_words, cycles)
    return frame
