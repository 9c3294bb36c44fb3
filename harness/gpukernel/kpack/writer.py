"""Write an archive of any size on all cores, in bounded memory."""

from __future__ import annotations

import contextlib
import os
import threading
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO, NamedTuple

from gpukernel.core.files import atomic_writer
from gpukernel.kpack import _table
from gpukernel.kpack._format import PathLike, naming
from gpukernel.kpack._output import ArchiveOutput
from gpukernel.kpack.compression import Compressor, ZstdCompressor, for_archive, stored_bytes
from gpukernel.kpack.errors import KpackError

__all__ = ["KpackWriter"]

# Small kernels go to a thread together, since each hand-over costs as much as compressing one.
_BATCH_BYTES = 1 << 19
_BATCH_KERNELS = 1024
_QUEUE_BYTES_PER_WORKER = 3 << 20
_SYNC_BYTES = 4 << 20

_Batch = list[tuple[str, bytes]]


class _Job(NamedTuple):
    stored: Future[tuple[list[bytes], list[int]]]
    input_bytes: int


class KpackWriter:
    """Streams kernels into an archive, which appears at `path` when the `with` block ends without an error.

    The default compressor is zstd at level 3. Without `gfx_arches`, the archive declares the targets that
    were added; with them, another target is an error. The file does not depend on the number of `workers`.
    """

    def __init__(
        self,
        path: PathLike,
        group_name: str,
        gfx_arch_family: str,
        gfx_arches: Iterable[str] | None = None,
        *,
        compressor: Compressor | None = None,
        checksums: bool = True,
        workers: int | None = None,
    ) -> None:
        if workers is not None and workers < 1:
            raise KpackError(f"workers must be at least 1, not {workers}")
        self._path = path
        self._open_ended = gfx_arches is None
        self._table = _table.new_table(group_name, gfx_arch_family, gfx_arches or (), {})
        self._compressor = for_archive(compressor or ZstdCompressor(), checksums=checksums)
        self._checksums = checksums
        self._workers = workers or len(os.sched_getaffinity(0))
        self._lock = threading.Lock()
        self._resources: contextlib.ExitStack | None = None
        self._used = False
        self._failure: BaseException | None = None
        self._count = 0
        self._batch: _Batch = []
        self._batch_bytes = 0
        self._pending: deque[_Job] = deque()

    def __enter__(self) -> KpackWriter:
        if self._used:
            raise RuntimeError("a KpackWriter writes one archive: make a new one")
        self._used = True
        _keep_heap_warm()
        with contextlib.ExitStack() as resources:
            file = resources.enter_context(atomic_writer(self._path))
            self._output = ArchiveOutput(file, self._compressor.SCHEME_NAME, checksums=self._checksums)
            self._sync = _BackgroundSync(file, resources.enter_context(ThreadPoolExecutor(1)))
            self._pool = ThreadPoolExecutor(self._workers, thread_name_prefix="kpack")
            resources.callback(self._pool.shutdown, cancel_futures=True)
            self._resources = resources.pop_all()
        return self

    def add(
        self,
        name: str,
        arch: str,
        data: bytes,
        metadata: dict[str, Any] | None = None,
        *,
        kind: str | None = None,
    ) -> None:
        """Add a kernel, from any thread; this waits while the workers are busy.

        `kind` is its entry's `type`: by default `cubin` for sm_*, else `hsaco`. A kernel that is refused
        leaves the writer usable.
        """
        label, data = _table.accept_kernel(name, arch, data, kind, metadata)
        with self._lock:
            if self._resources is None:
                raise RuntimeError("KpackWriter.add works only inside the writer's `with` block")
            declared = self._table["gfx_arches"]
            if arch not in declared and not self._open_ended:
                raise KpackError(f"{_table.describe(name, arch)}: the archive declares only {declared}")
            label.enter(self._table["toc"], self._count)
            self._count += 1
            if arch not in declared:
                declared.append(arch)
            self._batch.append((f"{label.name}@{arch}", data))
            self._batch_bytes += len(data)
            if self._batch_bytes >= _BATCH_BYTES or len(self._batch) >= _BATCH_KERNELS:
                self._flush(last=False)

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: Any) -> None:
        with self._lock:
            resources, self._resources = self._resources, None
            if resources is None:
                return
            if error is not None:
                resources.__exit__(kind, error, traceback)
                return
            with resources:
                self._flush(last=True)
                self._sync.wait()
                with naming(self._path):
                    self._output.finish(self._table)

    def _flush(self, *, last: bool) -> None:
        """Hand the batch over, and write those that are finished or must be waited for."""
        if self._failure is not None:
            raise KpackError(f"{self._path} cannot be completed after: {self._failure!r}") from self._failure
        try:
            self._pending.append(_Job(self._pool.submit(self._compress, self._batch), self._batch_bytes))
            self._batch, self._batch_bytes = [], 0
            while self._pending and (last or self._pending[0].stored.done() or self._is_full()):
                with naming(self._path):
                    self._output.extend(*self._pending.popleft().stored.result())
                self._sync.keep_up()
        except BaseException as error:
            self._failure = error  # kernels are lost, so a caller who carries on must get no archive
            raise

    def _is_full(self) -> bool:
        """However large the kernels, each worker gets one."""
        queued = sum(job.input_bytes for job in self._pending)
        return len(self._pending) > self._workers and queued > self._workers * _QUEUE_BYTES_PER_WORKER

    def _compress(self, batch: _Batch) -> tuple[list[bytes], list[int]]:
        prepare, scheme = self._compressor.prepare_kernel, self._compressor.SCHEME_NAME
        stored = [stored_bytes(prepare(data, kernel_id), scheme) for kernel_id, data in batch]
        return stored, self._output.checksums_of(stored)


def _keep_heap_warm() -> None:
    """Stop glibc from handing each batch's memory back to the system, only to fault it in again.

    It keeps twice the largest block that was ever freed. This one is never touched, so it costs nothing.
    """
    bytes(16 * _BATCH_BYTES)


class _BackgroundSync:
    """Keeps the disk busy while the cores are, so that the final sync has little left to wait for."""

    def __init__(self, file: BinaryIO, thread: ThreadPoolExecutor) -> None:
        self._file = file
        self._thread = thread
        self._running: Future[None] | None = None
        self._position = 0

    def keep_up(self) -> None:
        idle = self._running is None or self._running.done()
        if idle and self._file.tell() - self._position >= _SYNC_BYTES:
            self.wait()
            self._position = self._file.tell()
            self._running = self._thread.submit(os.fdatasync, self._file.fileno())

    def wait(self) -> None:
        """Raise what the disk has reported: it does so only once, so the final sync would not."""
        if self._running is not None:
            self._running.result()
