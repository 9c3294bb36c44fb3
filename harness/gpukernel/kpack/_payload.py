"""Lay kernels out in the payload, the part between the header and the table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, BinaryIO

from gpukernel.kpack._format import LENGTH, MAX_ZSTD_PAYLOAD_BYTES, ZSTD, check_limit


class PayloadWriter:
    """Appends stored kernels to a seekable file, from its current position."""

    def __init__(self, file: BinaryIO, scheme: str) -> None:
        self.sizes: list[int] = []
        self._file = file
        self._framed = scheme == ZSTD
        self._start = self._end = file.tell()
        if self._framed:
            self._end += file.write(LENGTH.pack(0))  # the count, known only at the end

    def extend(self, kernels: Sequence[bytes]) -> None:
        """In one write, as each makes the threads that compress hand the interpreter over."""
        sizes, parts = list(map(len, kernels)), kernels
        if self._framed:
            grown = self._end - self._start + LENGTH.size * len(sizes) + sum(sizes)
            check_limit("the size of the compressed payload", grown, MAX_ZSTD_PAYLOAD_BYTES)
            parts = [part for stored in kernels for part in (LENGTH.pack(len(stored)), stored)]
        self._end += self._file.write(b"".join(parts))
        self.sizes += sizes

    def finish(self) -> dict[str, Any]:
        """Return the fields by which the table locates the kernels."""
        if self._framed:
            self._file.seek(self._start)
            self._file.write(LENGTH.pack(len(self.sizes)))
            self._file.seek(self._end)
            return {"zstd_offset": self._start, "zstd_size": self._end - self._start}
        blobs, offset = [], self._start
        for size in self.sizes:
            blobs.append({"offset": offset, "size": size})
            offset += size
        return {"blobs": blobs}
