"""Read an archive's file: the table at once, each kernel when it is asked for."""

from __future__ import annotations

import importlib
import itertools
import os
import threading
import weakref
from pathlib import Path
from typing import Any

from gpukernel.kpack._checksums import Checksums, check_seal, checksum
from gpukernel.kpack._format import (
    HEADER,
    LENGTH,
    MAGIC,
    MAX_KERNEL_BYTES,
    MAX_KERNELS,
    MAX_TABLE_BYTES,
    MAX_ZSTD_PAYLOAD_BYTES,
    PAYLOAD_START,
    PLAIN,
    ZSTD,
    check_limit,
    check_version,
    decode,
    expect,
    field,
    naming,
    natural,
)
from gpukernel.kpack._table import check_entries, check_heading
from gpukernel.kpack.errors import KpackError


class ArchiveInput:
    """An open archive, which threads may share.

    The file stays open, so that replacing it on disk cannot pair this table with another payload.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb", buffering=0)
        self.close = weakref.finalize(self, self._file.close)
        self._walk_lock = threading.Lock()
        # By ordinal. For zstd without checksums, only as far as the frames have been walked.
        self._offsets: list[int] = []
        self._sizes: list[int] = []
        try:
            with naming(path):
                self._load()
        except BaseException:
            self.close()
            raise

    def stored(self, ordinal: int) -> bytes:
        """A kernel as it lies in the payload, checked against its checksum if there is one."""
        if ordinal >= len(self._sizes):
            self._walk_to(ordinal)
        offset, size = self._offsets[ordinal], self._sizes[ordinal]
        if self.scheme == ZSTD and self._read_length(offset - LENGTH.size) != size:
            raise KpackError(f"its frame length at byte {offset - LENGTH.size} is damaged")
        stored = self._read(offset, size)
        if self.checksums and checksum(stored) != self.checksums.crc32[ordinal]:
            raise KpackError(f"checksum mismatch: bytes {offset} to {offset + size} are damaged")
        return stored

    def _load(self) -> None:
        file_size = os.fstat(self._file.fileno()).st_size
        header = self._read(0, min(file_size, PAYLOAD_START))
        with naming("header"):
            table_offset = _table_offset(header, file_size)
        with naming(f"table of contents at byte {table_offset}"):
            check_limit("its size", file_size - table_offset, MAX_TABLE_BYTES)
            packed = self._read(table_offset, file_size - table_offset)
            sealed = check_seal(header, packed)
            self.table: dict[str, Any] = expect(decode(packed), dict, "it")
            self.checksums = Checksums.from_table(self.table, sealed=sealed)
            check_heading(self.table)
            self.scheme = expect(self.table.get("compression_scheme", PLAIN), str, "compression_scheme")
            if self.scheme == PLAIN:
                self.count = self._locate_blobs(table_offset)
            elif self.scheme == ZSTD:
                self.count = self._locate_frames(table_offset)
                importlib.import_module("zstandard")  # a missing library shows here, not amid a launch
            else:
                raise KpackError(f"Unknown compression scheme: {self.scheme!r}")
            check_entries(self.table, self.count, self._sizes if self.scheme == PLAIN else None)

    def _locate_blobs(self, table_offset: int) -> int:
        for ordinal, blob in enumerate(field(self.table, "blobs", list)):
            expect(blob, dict, "each of blobs")
            offset, size = natural(blob, "offset"), natural(blob, "size", MAX_KERNEL_BYTES)
            _check_inside(f"blob {ordinal}", offset, size, table_offset)
            self._offsets.append(offset)
            self._sizes.append(size)
        if self.checksums and self.checksums.sizes != self._sizes:
            raise KpackError("its checksums are for other blobs")
        return len(self._sizes)

    def _locate_frames(self, table_offset: int) -> int:
        start = natural(self.table, "zstd_offset")
        size = natural(self.table, "zstd_size", MAX_ZSTD_PAYLOAD_BYTES)
        _check_inside("the zstd payload", start, size, table_offset)
        self._next_length, self._frames_end = start + LENGTH.size, start + size
        count = self._read_length(start)
        what = f"the kernel count at byte {start}"
        check_limit(what, count, MAX_KERNELS)
        if LENGTH.size * (count + 1) > size:
            raise KpackError(f"{what} is {count:,}, too many for a payload of {size:,} bytes")
        if self.checksums:
            self._sizes = self.checksums.sizes
            if count != len(self._sizes):
                raise KpackError(f"it lists {len(self._sizes):,} kernels, but {what} is {count:,}")
            steps = (LENGTH.size + frame for frame in self._sizes)
            self._offsets = list(itertools.accumulate(steps, initial=self._next_length + LENGTH.size))
            if self._offsets.pop() - LENGTH.size != self._frames_end:
                raise KpackError("its frame sizes do not add up to zstd_size")
        return count

    def _walk_to(self, ordinal: int) -> None:
        """Find a frame the only way that ROCm's own layout allows, by the lengths before it."""
        with self._walk_lock:
            while len(self._sizes) <= ordinal:
                size = self._read_length(self._next_length)
                offset = self._next_length + LENGTH.size
                spare = self._frames_end - offset - size
                if spare < 0 or (spare and len(self._sizes) == self.count - 1):
                    raise KpackError(f"the frame length at byte {self._next_length} does not fit the payload")
                self._offsets.append(offset)
                self._sizes.append(size)  # last, as `stored` goes by this list without the lock
                self._next_length = offset + size

    def _read_length(self, offset: int) -> int:
        return int.from_bytes(self._read(offset, LENGTH.size), "little")

    def _read(self, offset: int, size: int) -> bytes:
        if self._file.closed:
            raise KpackError("the archive has been closed")
        data = os.pread(self._file.fileno(), size, offset)
        while len(data) < size:  # one call gives 2 GiB at most
            more = os.pread(self._file.fileno(), size - len(data), offset + len(data))
            if not more:
                raise KpackError(f"the file ends before byte {offset + size}, so it is truncated")
            data += more
        return data


def _table_offset(header: bytes, file_size: int) -> int:
    if not MAGIC.startswith(header[: len(MAGIC)]):
        raise KpackError(
            f"Invalid magic number {header[: len(MAGIC)]!r}: a kpack archive starts with {MAGIC!r}"
        )
    if file_size < HEADER.size:
        raise KpackError(f"the file has only {file_size} bytes, so it is truncated")
    _, version, offset = HEADER.unpack_from(header)
    check_version(version)
    if not HEADER.size <= offset < file_size:
        raise KpackError(
            f"it puts the table at byte {offset} of {file_size}, so the file is truncated or damaged"
        )
    return int(offset)


def _check_inside(what: str, offset: int, size: int, table_offset: int) -> None:
    if offset < HEADER.size or offset + size > table_offset:
        raise KpackError(
            f"{what}, bytes {offset} to {offset + size}, is not between the header and the table"
        )
