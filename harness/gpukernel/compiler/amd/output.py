"""What the AMD compilers are given and what they produce: code objects, metadata and assembly."""

from __future__ import annotations

import re
import struct
from typing import Any

from gpukernel.compiler.entry import not_a_kernel, read_signature, with_siblings
from gpukernel.compiler.records import Binary, Request, Resources
from gpukernel.core import elf

_NOTE = struct.Struct("<III")
_METADATA_NOTE = 32  # NT_AMDGPU_METADATA
_REGISTER_BYTES = 4


def kernel_metadata(image: bytes) -> dict[str, dict[str, Any]]:
    """What a code object says of each kernel, by symbol. LLVM's AMDGPU guide explains the keys."""
    import msgpack

    notes, position = elf.sections(image).get(".note", b""), 0
    while position + _NOTE.size <= len(notes):
        name_size, size, kind = _NOTE.unpack_from(notes, position)
        start = position + _NOTE.size + name_size + -name_size % 4
        if kind == _METADATA_NOTE:
            metadata = msgpack.unpackb(notes[start : start + size], unicode_errors="replace")
            return {kernel[".name"]: kernel for kernel in metadata["amdhsa.kernels"]}
        position = start + size + -size % 4
    return {}


def binary_from_assembly(request: Request, image: bytes, assembly: str) -> Binary:
    """For a unit that ended in `NAME_KERNEL`."""
    named = dict(re.findall(r"^gpukernel_kernel_(\d+):\s+\.quad\s+([\w$.]+)", assembly, re.MULTILINE))

    def describe(index: int) -> Binary:
        symbol = named.get(str(index), "")
        return kernel_binary(request, image, symbol, _code_of(symbol, assembly), index)

    return with_siblings(request, describe)


def kernel_binary(request: Request, image: bytes, symbol: str, assembly: str, index: int = 0) -> Binary:
    facts = kernel_metadata(image).get(symbol)
    if facts is None:
        raise not_a_kernel(request)
    resources = Resources(
        registers=facts[".vgpr_count"],
        spills=facts.get(".vgpr_spill_count", 0) * _REGISTER_BYTES,
        shared_memory=facts[".group_segment_fixed_size"],
        stack=facts[".private_segment_fixed_size"],
    )
    return Binary("hsaco", image, symbol, *read_signature(image, index), resources, assembly)


def _code_of(symbol: str, assembly: str) -> str:
    """The kernel and the functions that it calls, so that a search says something about this one."""
    function = re.compile(r"^\s*\.type\s+([\w$.]+),@function\n(.*?)^\.Lfunc_end", re.MULTILINE | re.DOTALL)
    bodies = {match[1]: match[2] for match in function.finditer(assembly)}
    reached = [symbol] if symbol in bodies else []
    for name in reached:
        called = dict.fromkeys(re.findall(r"([\w$.]+)@(?:rel32|gotpcrel)", bodies[name]))
        reached += [each for each in called if each in bodies and each not in reached]
    return "".join(re.split(r"\t\.section\s+\.rodata", bodies[name])[0] for name in reached)
