"""Put a whole archive into a file: header, payload, table."""

from __future__ import annotations

from typing import Any, BinaryIO

from gpukernel.kpack._checksums import Checksums, checksum, seal
from gpukernel.kpack._format import (
    HEADER,
    MAGIC,
    MAX_TABLE_BYTES,
    PAYLOAD_START,
    VERSION,
    check_limit,
    encode,
)
from gpukernel.kpack._payload import PayloadWriter


class ArchiveOutput:
    """Writes to an empty, seekable file."""

    def __init__(self, file: BinaryIO, scheme: str, *, checksums: bool) -> None:
        file.write(bytes(PAYLOAD_START))
        self._file = file
        self._scheme = scheme
        self._checksums = checksums
        self._payload = PayloadWriter(file, scheme)
        self._crc32: list[int] = []

    def append(self, stored: bytes) -> None:
        """Add the kernel with the next ordinal."""
        self.extend([stored], self.checksums_of([stored]))

    def checksums_of(self, kernels: list[bytes]) -> list[int]:
        """Any thread may call this."""
        return list(map(checksum, kernels)) if self._checksums else []

    def extend(self, kernels: list[bytes], checksums: list[int]) -> None:
        self._payload.extend(kernels)
        self._crc32 += checksums

    def finish(self, table: dict[str, Any]) -> None:
        table = {**table, "compression_scheme": self._scheme, **self._payload.finish()}
        header = HEADER.pack(MAGIC, VERSION, self._file.tell()).ljust(PAYLOAD_START, b"\0")
        checksums = Checksums(self._payload.sizes, self._crc32)
        packed = seal(header, table, checksums) if self._checksums else encode(table)
        check_limit("the size of the table of contents", len(packed), MAX_TABLE_BYTES)
        self._file.write(packed)
        self._file.seek(0)
        self._file.write(header)
