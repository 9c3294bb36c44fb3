"""Kernels that arrive already compiled: a cubin, PTX or an hsaco."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpukernel.compiler.records import VOID, Binary, Parameter, read_source
from gpukernel.compiler.symbols import find_symbol, parameter_of
from gpukernel.core import arch as archs
from gpukernel.core import elf
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError, Unsupported

_PTX_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*(?:\(([^)]*)\))?")
_PTX_PARAMETER = re.compile(r"(?:\.align\s+(\d+)\s+)?\.([bsuf])(\d+)\b[^\[]*(?:\[(\d+)\])?")
# The records of a cubin that describe one parameter: the first form, and the one for over 4 KiB of them.
_PARAMETER_RECORD, _WIDE_PARAMETER_RECORD = 0x17, 0x45
_Kernels = dict[str, list[Parameter]]


def read_kernel(path: Path, name: str, arch: Arch) -> Binary:
    """The kernel `name` in a file. Where its symbol has no types, only the sizes of arguments are checked."""
    try:
        binary, target, kernels = _read_ptx(path) if path.suffix == ".ptx" else _read_code_object(path)
    except (ValueError, KeyError, struct.error) as error:
        raise CompileError(f"{path} cannot be read as GPU code: {error}") from None
    if not _runs_on(binary.format, target, arch):
        raise Unsupported(f"{path.name} was built for {target}, which does not run on {arch}")
    symbol = find_symbol(name, kernels, str(path))
    return replace(binary, symbol=symbol.mangled, parameters=_typed(kernels[symbol.mangled], symbol.types))


def _runs_on(kind: str, target: str, arch: Arch) -> bool:
    built = archs.base_name(target)
    if kind == "hsaco" or target.endswith("a"):
        return built == arch.name
    if target.endswith("f"):
        return archs.matches(arch.name, target)
    # The driver compiles PTX for any later card; a cubin stays within its major version.
    return archs.matches(arch.name, f">={built}") and (kind == "ptx" or built[:-1] == arch.name[:-1])


def _typed(sized: Sequence[Parameter], types: Sequence[str] | None) -> tuple[Parameter, ...]:
    if types is None or len(types) != len(sized):
        return tuple(sized)
    named = ((each, parameter_of(name), name) for each, name in zip(sized, types, strict=True))
    return tuple(
        typed if typed and typed.size == each.size else replace(each, spelling=name)
        for each, typed, name in named
    )


def _opaque(size: int, alignment: int) -> Parameter:
    return Parameter("opaque", size, f"{size} bytes", alignment)


def _read_ptx(path: Path) -> tuple[Binary, str, _Kernels]:
    text = read_source(path)
    code = re.sub(r"//[^\n]*", "", text)
    target = re.search(r"\.target\s+(sm_\w+)", code)
    if target is None:
        raise ValueError("it has no .target line")
    kernels = {
        name: [_ptx_parameter(each) for each in parameters.split(",") if each.strip()]
        for name, parameters in _PTX_ENTRY.findall(code)
    }
    return Binary("ptx", text.encode(), "", (), VOID, assembly=text), target[1], kernels


def _ptx_parameter(declaration: str) -> Parameter:
    match = _PTX_PARAMETER.search(declaration)
    if match is None:
        raise ValueError(f"unknown parameter {declaration.strip()!r}")
    alignment, kind, size, count = match[1], match[2], int(match[3]) // 8, match[4]
    number = parameter_of({4: "float", 8: "double"}.get(size, "")) if kind == "f" and not count else None
    return number or _opaque(size * int(count or 1), int(alignment or size))


def _read_code_object(path: Path) -> tuple[Binary, str, _Kernels]:
    image = path.read_bytes()
    kind, target = elf.code_target(image)
    places = _cubin_places(image) if kind == "cubin" else _hsaco_places(image)
    kernels = {symbol: list(_at_places(each)) for symbol, each in places.items()}
    return Binary(kind, image, "", (), VOID), target, kernels


def _at_places(places: list[tuple[int, int]]) -> Iterator[Parameter]:
    """Parameters from offsets and sizes, each with the least alignment that explains its offset."""
    end = 0
    for offset, size in sorted(places):
        yield _opaque(size, 1 << (offset - end).bit_length())
        end = offset + size


def _cubin_places(image: bytes) -> dict[str, list[tuple[int, int]]]:
    contents = elf.sections(image)
    places: dict[str, list[tuple[int, int]]] = {}
    for symbol in elf.exported_functions(image, ".symtab"):
        if f".nv.constant0.{symbol}" not in contents:  # only a kernel has a bank of parameters
            continue
        places[symbol] = []
        for attribute, _, payload in elf.cuda_records(contents[f".nv.info.{symbol}"]):
            if attribute in (_PARAMETER_RECORD, _WIDE_PARAMETER_RECORD):
                offset, bits = struct.unpack_from("<6xHI", payload)
                places[symbol].append(
                    (offset, bits >> 18 if attribute == _PARAMETER_RECORD else bits & 0xFFFF)
                )
    return places


def _hsaco_places(image: bytes) -> dict[str, list[tuple[int, int]]]:
    from gpukernel.compiler.amd.output import kernel_metadata

    return {
        kernel[".name"]: [
            (each[".offset"], each[".size"])
            for each in kernel.get(".args", ())
            if not each[".value_kind"].startswith("hidden")
        ]
        for kernel in kernel_metadata(image).values()
    }
