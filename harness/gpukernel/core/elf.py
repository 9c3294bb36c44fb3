"""Read ELF files: sections, symbols, and the target of an AMD hsaco or an NVIDIA cubin.

The header constants are those of LLVM's `BinaryFormat/ELF.h`.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import Literal, NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64-bit, little-endian
_HEADER = struct.Struct("<8xB9xH20xQI6xHHH")
_SECTION = struct.Struct("<II16xQQI20x")
_SYMBOL = struct.Struct("<IBxH16x")
_STT_FUNC = 2
_SHT_NULL, _SHT_NOBITS = 0, 8
_SHN_XINDEX = 0xFFFF
_EM_CUDA, _EM_AMDGPU = 190, 224

_AMD_PROCESSORS = {
    0x20: "600", 0x21: "601", 0x22: "700", 0x23: "701", 0x24: "702", 0x25: "703", 0x26: "704",
    0x28: "801", 0x29: "802", 0x2A: "803", 0x2B: "810", 0x2C: "900", 0x2D: "902", 0x2E: "904",
    0x2F: "906", 0x30: "908", 0x31: "909", 0x32: "90c", 0x33: "1010", 0x34: "1011", 0x35: "1012",
    0x36: "1030", 0x37: "1031", 0x38: "1032", 0x39: "1033", 0x3A: "602", 0x3B: "705", 0x3C: "805",
    0x3D: "1035", 0x3E: "1034", 0x3F: "90a", 0x40: "940", 0x41: "1100", 0x42: "1013", 0x43: "1150",
    0x44: "1103", 0x45: "1036", 0x46: "1101", 0x47: "1102", 0x48: "1200", 0x49: "1250", 0x4A: "1151",
    0x4B: "941", 0x4C: "942", 0x4E: "1201", 0x4F: "950", 0x51: "9-generic", 0x52: "10-1-generic",
    0x53: "10-3-generic", 0x54: "11-generic", 0x55: "1152", 0x58: "1153", 0x59: "12-generic",
    0x5A: "1251", 0x5B: "12-5-generic", 0x5F: "9-4-generic",
}  # fmt: skip
_AMD_ABI_V4 = 2
_AMD_FEATURE_SIGNS = {2: "-", 3: "+"}  # 0 is "unsupported" and 1 is "any"

_CUDA_ABI_V2 = 8
_CUDA_SPECIFIC_V1, _CUDA_SPECIFIC_V2 = 0x800, 0x8
_CUDA_SIZED_RECORD = 4
_CUDA_SPECIFIC_RECORD = 9


class CodeTarget(NamedTuple):
    """What a code object was compiled for."""

    kind: Literal["hsaco", "cubin"]
    arch: str
    """Such as `gfx942:sramecc+:xnack-` or `sm_90a`. A family target (`sm_100f`) reads as its base."""


class _Header(NamedTuple):
    abi_version: int
    machine: int
    table_offset: int
    flags: int
    row_size: int
    rows: int
    names_row: int


class _Section(NamedTuple):
    name_offset: int
    type: int
    offset: int
    size: int
    link: int


def sections(image: bytes) -> dict[str, bytes]:
    """Each section's contents by name; those that take no room in the file, like `.bss`, are empty.

    Raises `ValueError` if the image is not a whole 64-bit little-endian ELF file.
    """
    header = _header(image)
    if not header.table_offset:
        return {}

    def row(index: int) -> _Section:
        start = header.table_offset + index * header.row_size
        return _Section._make(_SECTION.unpack(_span(image, start, _SECTION.size)))

    if header.row_size < _SECTION.size:
        raise ValueError(f"damaged ELF file: section headers of {header.row_size} bytes")
    # Counts too large for the file header stand in the first section header.
    table = [row(index) for index in range(header.rows or row(0).size)]
    names_row = row(row(0).link if header.names_row == _SHN_XINDEX else header.names_row)
    names = _span(image, names_row.offset, names_row.size)
    found = {}
    for section in table:
        if section.type != _SHT_NULL:
            name = names[section.name_offset : names.find(b"\0", section.name_offset)]
            contents = b"" if section.type == _SHT_NOBITS else _span(image, section.offset, section.size)
            found[name.decode(errors="replace")] = contents
    return found


def code_target(image: bytes) -> CodeTarget:
    """The target that a code object states. Raises `ValueError` for anything but an hsaco or a cubin."""
    header = _header(image)
    if header.machine == _EM_AMDGPU:
        return CodeTarget("hsaco", ":".join([_amd_processor(image, header), *_amd_features(header)]))
    if header.machine == _EM_CUDA:
        return CodeTarget("cubin", _cuda_arch(image, header))
    raise ValueError(f"not GPU code: the ELF file is for machine type {header.machine}")


def exported_functions(image: bytes, table: Literal[".symtab", ".dynsym"]) -> list[str]:
    """The functions that one of the symbol tables defines."""
    return [name for name, kind, section in _symbols(image, table) if kind & 0xF == _STT_FUNC and section]


def imported_symbols(image: bytes) -> list[str]:
    """What a shared library leaves to others."""
    return [name for name, _, section in _symbols(image, ".dynsym") if not section]


def _symbols(image: bytes, table: str) -> Iterator[tuple[str, int, int]]:
    contents = sections(image)
    rows, names = contents.get(table, b""), contents.get(".dynstr" if table == ".dynsym" else ".strtab", b"")
    for name, kind, section in _SYMBOL.iter_unpack(rows[: len(rows) - len(rows) % _SYMBOL.size]):
        yield names[name : names.find(b"\0", name)].decode(errors="replace"), kind, section


def cuda_records(section: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The attribute, value and payload of each record in one of a cubin's `.nv` sections."""
    position = 0
    while position + 4 <= len(section):
        form, attribute, value = struct.unpack_from("<BBH", section, position)
        end = position + 4 + (value if form == _CUDA_SIZED_RECORD else 0)
        yield attribute, value, section[position + 4 : end]
        position = end


def _header(image: bytes) -> _Header:
    if image[: len(_MAGIC)] != _MAGIC:
        raise ValueError(f"not a 64-bit ELF file: it starts with {bytes(image[:8])!r}")
    return _Header._make(_HEADER.unpack(_span(image, 0, _HEADER.size)))


def _span(image: bytes, offset: int, size: int) -> bytes:
    if offset + size > len(image):
        raise ValueError(f"truncated ELF file: it has {len(image)} bytes and refers to byte {offset + size}")
    return image[offset : offset + size]


def _amd_processor(image: bytes, header: _Header) -> str:
    number = header.flags & 0xFF
    if number in _AMD_PROCESSORS:
        return "gfx" + _AMD_PROCESSORS[number]
    # A processor newer than the table still spells its name in the metadata note.
    if named := re.search(rb"amdgcn-amd-amdhsa--(gfx[0-9a-z-]+)", sections(image).get(".note", b"")):
        return named[1].decode()
    raise ValueError(f"unknown AMD processor number {number:#x} in the ELF header")


def _amd_features(header: _Header) -> list[str]:
    if header.abi_version < _AMD_ABI_V4:
        # One bit each, which cannot tell "off" from "unsupported".
        return [name for name, bit in (("sramecc+", 0x200), ("xnack+", 0x100)) if header.flags & bit]
    states = {"sramecc": header.flags >> 10 & 3, "xnack": header.flags >> 8 & 3}
    return [name + _AMD_FEATURE_SIGNS[state] for name, state in states.items() if state in _AMD_FEATURE_SIGNS]


def _cuda_arch(image: bytes, header: _Header) -> str:
    if header.abi_version < _CUDA_ABI_V2:
        number, specific = header.flags & 0xFF, header.flags & _CUDA_SPECIFIC_V1
    else:
        number = header.flags >> 8 & 0xFF
        specific = header.flags & _CUDA_SPECIFIC_V2 or _declares_specific(sections(image))
    return f"sm_{number}a" if specific else f"sm_{number}"


def _declares_specific(contents: dict[str, bytes]) -> bool:
    """CUDA 13 leaves the header's flag clear, and marks an `a` target by a record in `.nv.compat`."""
    records = cuda_records(contents.get(".nv.compat", b""))
    return any(attribute == _CUDA_SPECIFIC_RECORD and value for attribute, value, _ in records)
