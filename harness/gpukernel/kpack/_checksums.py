"""Our addition to the format: two keys at the end of the table, which ROCm's readers pass over.

`KERNELS_KEY` holds a CRC-32 of each stored kernel. `SEAL_KEY` comes last, so the file ends with its value:
a SHA-256 of the header and of the table up to that value. Each key gives away the loss of the other, so
damage to one cannot make the archive pass for one without checksums.
"""

from __future__ import annotations

import hashlib
import zlib
from dataclasses import dataclass
from typing import Any

from gpukernel.kpack._format import check_version, encode, field, naming
from gpukernel.kpack.errors import KpackError

KERNELS_KEY = "gpukernel_checksums"
SEAL_KEY = "gpukernel_toc_sha256"

_SEAL_SIZE = 32
_SEAL_INTRO = b"\xb4" + SEAL_KEY.encode() + b"\xc4\x20"  # the key, then "32 bytes follow", in MessagePack


def checksum(stored: bytes) -> int:
    # Whoever can change a kernel can also seal the table again, so a slower hash would protect no better.
    return zlib.crc32(stored)


@dataclass(frozen=True)
class Checksums:
    """The size and the checksum of each kernel as stored, by ordinal."""

    sizes: list[int]
    crc32: list[int]

    @classmethod
    def from_table(cls, table: dict[str, Any], *, sealed: bool) -> Checksums | None:
        if not sealed:
            if KERNELS_KEY in table or SEAL_KEY in table:
                raise KpackError("it announces checksums, but its own checksum is not at its end")
            return None
        record = field(table, KERNELS_KEY, dict)
        with naming(KERNELS_KEY):
            check_version(field(record, "version", int))
            sizes, crc32 = field(record, "sizes", list), field(record, "crc32", list)
            if not all(type(size) is int and size >= 0 for size in sizes):
                raise KpackError("sizes must be integers from 0")
            if len(crc32) != len(sizes):
                raise KpackError(f"{len(crc32):,} checksums for {len(sizes):,} kernels")
        return cls(sizes, crc32)


def seal(header: bytes, table: dict[str, Any], checksums: Checksums) -> bytes:
    """Encode the table with both keys added."""
    record = {"version": 1, "sizes": checksums.sizes, "crc32": checksums.crc32}
    packed = encode({**table, KERNELS_KEY: record, SEAL_KEY: bytes(_SEAL_SIZE)})
    return packed[:-_SEAL_SIZE] + _seal_of(header, packed)


def check_seal(header: bytes, packed: bytes) -> bool:
    """Whether the encoded table is sealed. If so, neither it nor the header has changed since."""
    if not packed.endswith(_SEAL_INTRO, 0, -_SEAL_SIZE):
        return False
    if not packed.endswith(_seal_of(header, packed)):
        raise KpackError("checksum mismatch: the table or the header is damaged")
    return True


def _seal_of(header: bytes, packed: bytes) -> bytes:
    hasher = hashlib.sha256(header)
    hasher.update(memoryview(packed)[:-_SEAL_SIZE])
    return hasher.digest()
