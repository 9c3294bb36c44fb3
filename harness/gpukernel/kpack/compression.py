"""The two compression schemes, under the names that `rocm_kpack.compression` gives them."""

from __future__ import annotations

import copy
import io
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from gpukernel.kpack._format import MAX_KERNEL_BYTES, PLAIN, ZSTD, check_limit
from gpukernel.kpack._payload import PayloadWriter
from gpukernel.kpack.errors import KpackError

__all__ = [
    "CompressionInput",
    "Compressor",
    "NoOpCompressionInput",
    "NoOpCompressor",
    "ZstdCompressionInput",
    "ZstdCompressor",
]

_MAX_LEVEL = 22
_BEST_RATIO = 32768  # four bytes of zstd can stand for a whole 128 KiB block, and no more
_per_thread = threading.local()


class CompressionInput:
    """One kernel as a compressor has prepared it."""


@dataclass
class NoOpCompressionInput(CompressionInput):
    """A kernel that is stored as it is."""

    data: bytes = field(repr=False)


@dataclass
class ZstdCompressionInput(CompressionInput):
    """A kernel as one complete zstd frame."""

    kernel_id: str
    compressed_frame: bytes = field(repr=False)
    original_size: int


class Compressor(ABC):
    """A way to store kernels. It keeps no state, so threads and archives can share one."""

    SCHEME_NAME: ClassVar[str]

    @abstractmethod
    def prepare_kernel(self, kernel_data: bytes, kernel_id: str) -> CompressionInput:
        """Compress one kernel."""

    def finalize(self, inputs: Iterable[tuple[str, CompressionInput]]) -> tuple[bytes, dict[str, Any]]:
        """Join prepared kernels into a payload, and give the table's fields for it, with offsets from 0."""
        buffer = io.BytesIO()
        payload = PayloadWriter(buffer, self.SCHEME_NAME)
        for _, prepared in inputs:
            payload.extend([stored_bytes(prepared, self.SCHEME_NAME)])
        layout = payload.finish()
        return buffer.getvalue(), layout


class NoOpCompressor(Compressor):
    """Stores kernels uncompressed."""

    SCHEME_NAME = PLAIN

    def prepare_kernel(self, kernel_data: bytes, kernel_id: str) -> NoOpCompressionInput:
        return NoOpCompressionInput(kernel_data)


class ZstdCompressor(Compressor):
    """Compresses each kernel into a zstd frame of its own, at a level up to 22."""

    SCHEME_NAME = ZSTD

    def __init__(self, compression_level: int = 3) -> None:
        if not isinstance(compression_level, int) or compression_level > _MAX_LEVEL:
            raise KpackError(f"the zstd level must be an integer up to {_MAX_LEVEL}: {compression_level!r}")
        self.compression_level = compression_level
        self._frame_checksums = True  # these let ROCm's readers notice damage too

    def prepare_kernel(self, kernel_data: bytes, kernel_id: str) -> ZstdCompressionInput:
        import zstandard

        # A context is costly to set up and cannot be shared, so each thread keeps its latest.
        settings = (self.compression_level, self._frame_checksums)
        if getattr(_per_thread, "settings", None) != settings:
            _per_thread.context = zstandard.ZstdCompressor(level=settings[0], write_checksum=settings[1])
            _per_thread.settings = settings
        return ZstdCompressionInput(kernel_id, _per_thread.context.compress(kernel_data), len(kernel_data))


def for_archive(compressor: Compressor, *, checksums: bool) -> Compressor:
    """The compressor as an archive uses it. The caller's own object stays as it is."""
    scheme = getattr(compressor, "SCHEME_NAME", None)
    if not isinstance(compressor, Compressor) or scheme not in (PLAIN, ZSTD):
        raise KpackError(f"need a Compressor of scheme {PLAIN!r} or {ZSTD!r}, not {compressor!r}")
    if isinstance(compressor, ZstdCompressor) and not checksums:
        compressor = copy.copy(compressor)
        compressor._frame_checksums = False
    return compressor


def stored_bytes(prepared: CompressionInput, scheme: str) -> bytes:
    """What goes into the payload for a kernel."""
    if scheme == PLAIN and isinstance(prepared, NoOpCompressionInput):
        return prepared.data
    if scheme == ZSTD and isinstance(prepared, ZstdCompressionInput):
        return prepared.compressed_frame
    raise KpackError(f"the kernel was prepared by a compressor of another scheme than {scheme!r}")


def original_bytes(stored: bytes, scheme: str, size: int | None) -> bytes:
    """Undo `stored_bytes`. `size` is the table's claim, which is checked before any room is taken."""
    if scheme == PLAIN:
        return stored
    import zstandard

    try:
        stated = zstandard.frame_content_size(stored)
        if size is None:
            size = stated
        if size < 0:
            raise KpackError("neither the table nor the zstd frame gives its size")
        if stated not in (size, -1):
            raise KpackError(f"the table gives it {size:,} bytes, but its zstd frame {stated:,}")
        check_limit("its size", size, min(MAX_KERNEL_BYTES, len(stored) * _BEST_RATIO))
        data = zstandard.ZstdDecompressor().decompress(stored, max(size, 1), allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise KpackError(f"its zstd frame is damaged: {error}") from error
    if len(data) != size:
        raise KpackError(f"it unpacks to {len(data):,} bytes, not {size:,}")
    return data
