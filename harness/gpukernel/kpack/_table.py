"""The table of contents: what it says of the kernels, and the rules that it must keep."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from gpukernel.kpack._checksums import KERNELS_KEY, SEAL_KEY
from gpukernel.kpack._format import (
    MAX_KERNEL_BYTES,
    MAX_KERNELS,
    VERSION,
    check_limit,
    check_metadata,
    check_version,
    decode,
    encode,
    expect,
    field,
    naming,
    natural,
)
from gpukernel.kpack.errors import KpackError

Entry = dict[str, Any]
Toc = dict[str, dict[str, Entry]]

_LAYOUT_KEYS = ("compression_scheme", "blobs", "zstd_offset", "zstd_size", KERNELS_KEY, SEAL_KEY)


@dataclass(frozen=True)
class Label:
    """All that the table will say of a new kernel, but for its ordinal."""

    name: str
    arch: str
    kind: str
    size: int
    metadata: dict[str, Any] | None

    def enter(self, toc: Toc, ordinal: int) -> None:
        if self.arch in toc.get(self.name, ()):
            raise KpackError(f"Kernel already exists: {describe(self.name, self.arch)}")
        check_limit("the number of kernels", ordinal + 1, MAX_KERNELS)
        entry: Entry = {"type": self.kind, "ordinal": ordinal, "original_size": self.size}
        if self.metadata:
            entry["metadata"] = self.metadata
        toc.setdefault(self.name, {})[self.arch] = entry


def accept_kernel(
    name: str, arch: str, data: bytes, kind: str | None, metadata: dict[str, Any] | None
) -> tuple[Label, bytes]:
    """Check a new kernel now rather than at the end, and copy what the caller could still change."""
    if kind is None:
        kind = "cubin" if str(arch).startswith("sm_") else "hsaco"
    with naming(describe(name, arch)):
        for what, text in (("the name", name), ("the arch", arch), ("the kind", kind)):
            if not expect(text, str, what):
                raise KpackError(f"{what} is empty")
            if not text.isascii():
                encode(text)  # refuses the lone surrogates of an undecodable file name
        try:
            size = memoryview(data).nbytes
        except TypeError as error:
            raise KpackError(f"the code must be bytes, not {type(data).__name__}") from error
        check_limit("its size", size, MAX_KERNEL_BYTES)
        if metadata is not None:
            check_metadata(expect(metadata, dict, "metadata"))
            metadata = decode(encode(metadata))
    return Label(normal_name(name), arch, kind, size, metadata), bytes(data)


def normal_name(name: str) -> str:
    return name.replace("\\", "/")


def describe(name: str, arch: str) -> str:
    return f"kernel {name!r} for {arch!r}"


def entries(toc: Toc) -> Iterator[tuple[str, str, Entry]]:
    for name, by_arch in toc.items():
        for arch, entry in by_arch.items():
            yield name, arch, entry


def new_table(group_name: str, gfx_arch_family: str, gfx_arches: Iterable[str], toc: Toc) -> dict[str, Any]:
    """The keys that do not depend on the payload, in ROCm's order."""
    table = {
        "format_version": VERSION,
        "group_name": group_name,
        "gfx_arch_family": gfx_arch_family,
        "gfx_arches": gfx_arches if isinstance(gfx_arches, str) else list(gfx_arches),
        "toc": toc,
    }
    check_heading(table)
    return table


def without_layout(table: dict[str, Any]) -> dict[str, Any]:
    """What outlives a rewrite, other tools' keys included."""
    return {key: value for key, value in table.items() if key not in _LAYOUT_KEYS}


def check_heading(table: dict[str, Any]) -> None:
    check_version(field(table, "format_version", int))
    field(table, "group_name", str)
    field(table, "gfx_arch_family", str)
    for arch in field(table, "gfx_arches", list):
        expect(arch, str, "each of gfx_arches")


def check_entries(table: dict[str, Any], count: int, sizes: list[int] | None) -> None:
    """Hold the entries against a payload of `count` kernels, whose `sizes` are known if uncompressed."""
    ordinals = []
    for name, by_arch in field(table, "toc", dict).items():
        expect(name, str, "a kernel's name")
        for arch, entry in expect(by_arch, dict, f"the record of {name!r}").items():
            try:  # `naming` would double the time that a large table takes
                expect(arch, str, "the arch")
                ordinals.append(_check_entry(expect(entry, dict, "the entry"), count, sizes))
            except KpackError as error:
                raise KpackError(f"{describe(name, arch)}: {error}") from None
    check_limit("the number of entries", len(ordinals), MAX_KERNELS)
    # Shared code is legal, and so is code without a name. Both at once are what a changed ordinal leaves.
    if len(set(ordinals)) < min(len(ordinals), count):
        unused = min(set(range(count)).difference(ordinals))
        raise KpackError(f"two entries share an ordinal, while no entry has ordinal {unused}")


def _check_entry(entry: Entry, count: int, sizes: list[int] | None) -> int:
    ordinal = natural(entry, "ordinal")
    if ordinal >= count:
        raise KpackError(f"its ordinal is {ordinal:,}, but the payload holds {count:,} kernels")
    if "original_size" in entry:
        size = natural(entry, "original_size", MAX_KERNEL_BYTES)
        if sizes is not None and size != sizes[ordinal]:
            raise KpackError(f"its original_size is {size:,}, but its blob has {sizes[ordinal]:,} bytes")
    if "type" in entry:
        expect(entry["type"], str, "type")
    if "metadata" in entry:
        expect(entry["metadata"], dict, "metadata")
    return ordinal
