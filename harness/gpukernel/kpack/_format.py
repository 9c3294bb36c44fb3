"""The constants and limits of the format, and guarded MessagePack."""

from __future__ import annotations

import contextlib
import os
import reprlib
import struct
from collections.abc import Iterator
from typing import Any, TypeVar

import msgpack

from gpukernel.kpack.errors import KpackError

PathLike = str | os.PathLike[str]

MAGIC = b"KPAK"
VERSION = 1
HEADER = struct.Struct("<4sIQ")
PAYLOAD_START = 64
LENGTH = struct.Struct("<I")
PLAIN, ZSTD = "none", "zstd-per-kernel"

# The first three are those of ROCm's runtime, so that it can load whatever is written here.
MAX_KERNELS = 1 << 20
MAX_KERNEL_BYTES = 4 << 30
MAX_ZSTD_PAYLOAD_BYTES = 4 << 30
MAX_TABLE_BYTES = 256 << 20
MAX_METADATA_DEPTH = 64

_KIND_NAMES = {int: "an integer", str: "text", bytes: "bytes", list: "a list", dict: "a map"}
_T = TypeVar("_T")


@contextlib.contextmanager
def naming(place: object) -> Iterator[None]:
    """Put the file or the place before the message of any `KpackError` from the block."""
    try:
        yield
    except KpackError as error:
        error.args = (f"{place}: {error}",)
        raise


def check_limit(what: str, amount: int, limit: int) -> None:
    if amount > limit:
        raise KpackError(f"{what} is {amount:,}, over the limit of {limit:,}")


def expect(value: object, kind: type[_T], what: str) -> _T:
    if not isinstance(value, kind) or isinstance(value, bool):
        raise KpackError(f"{what} must be {_KIND_NAMES[kind]}, not {reprlib.repr(value)}")
    return value


def field(record: dict[str, Any], key: str, kind: type[_T]) -> _T:
    if key not in record:
        raise KpackError(f"{key} is missing")
    return expect(record[key], kind, key)


def natural(record: dict[str, Any], key: str, limit: int = 2**64) -> int:
    """A field that is a size, a count or an offset."""
    value = record.get(key)
    if type(value) is int and 0 <= value <= limit:
        return value
    raise KpackError(f"{key} must be from 0 to {limit:,}, not {field(record, key, int):,}")


def check_version(version: int) -> None:
    if version != VERSION:
        raise KpackError(f"Unsupported format version: {version} (this release reads version {VERSION})")


def encode(value: object) -> bytes:
    try:
        packed: bytes = msgpack.packb(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise KpackError(f"cannot be stored as MessagePack: {error}") from error
    return packed


def decode(packed: bytes) -> Any:
    try:
        # A dry run allocates nothing, and proves that each stated length is backed by bytes.
        scanner = msgpack.Unpacker(max_buffer_size=len(packed))
        scanner.feed(packed)
        scanner.skip()
        if scanner.tell() != len(packed):
            raise ValueError(f"{len(packed) - scanner.tell():,} bytes follow its end")
        del scanner
        return msgpack.unpackb(
            packed, strict_map_key=False, max_array_len=MAX_KERNELS, max_map_len=MAX_KERNELS
        )
    except msgpack.OutOfData as error:
        raise KpackError("it ends early, so the file is truncated or damaged") from error
    except (msgpack.UnpackException, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise KpackError(f"not valid MessagePack: {str(error) or type(error).__name__}") from error


def check_metadata(value: object, depth: int = 0) -> None:
    """Refuse what ROCm's Python reader, or ours, could not decode again."""
    if not isinstance(value, dict | list | tuple):
        return
    check_limit("the nesting depth of metadata", depth + 1, MAX_METADATA_DEPTH)
    check_limit("the length of a list or map in metadata", len(value), MAX_KERNELS)
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str | bytes):
                raise KpackError(f"metadata key {reprlib.repr(key)} is not text, which ROCm's reader needs")
    for item in value.values() if isinstance(value, dict) else value:
        check_metadata(item, depth + 1)
