"""Wraps the user's source so that its binary describes the entry point, and reads that description."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpukernel.compiler.declarations import split_signature
from gpukernel.compiler.records import Binary, Parameter, Request
from gpukernel.core.errors import CompileError

ENTRY_LABEL = "<entry point>"
# Taking the kernel's address instantiates it, and puts its mangled name in the assembly.
NAME_KERNEL = 'extern "C" { __device__ void* gpukernel_kernel_GK_INDEX = (void*)&GK_ENTRY; }'
_MARKER = b"gpukernel entry signature 2\0"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})
_COUNT = struct.Struct("<i")
_PARAMETER = struct.Struct("<iii120s")
_KINDS: tuple[Any, ...] = ("void", "bool", "signed", "unsigned", "float", "pointer", "struct", "boxed")


@functools.cache
def entry_header() -> str:
    return Path(__file__).with_name("entry.cuh").read_text()


def define_lines(request: Request) -> str:
    """The request's macros as text. As flags they would also hit the compiler's own first headers."""
    return "".join(f"#define {name} {value}\n" for name, value in request.defines)


def include_line(path: Path) -> str:
    """A header's name has no escapes."""
    if "\n" in str(path) or ('"' in str(path) and ">" in str(path)):
        raise ValueError(f"C++ cannot include {str(path)!r}; rename it")
    return f"#include <{path}>\n" if '"' in str(path) else f'#include "{path}"\n'


def expressions(request: Request) -> list[str]:
    """Each entry point in C++, where `overload_line` has come before."""
    name, parameters = split_signature(request.name)
    if not parameters:
        return [*request.names]
    pointer = (
        f"void (*){parameters}" if request.kind == "kernel" else f"GkOverload<void{parameters}>::gk_type"
    )
    return [f"*static_cast<{pointer}>({name})"]


def overload_line(request: Request) -> str:
    name, parameters = split_signature(request.name)
    return f"GPUKERNEL_OVERLOAD({name})\n" if parameters and request.kind == "function" else ""


def translation_unit(request: Request, *, on_host: bool, epilogue: str = "") -> bytes:
    """The text to compile, in which the user's lines keep their file and number.

    `on_host` is for an entry that is called on the CPU. It then exports `gpukernel_call` and
    `gpukernel_target`, as entry.cuh shows. An epilogue that has GK_ENTRY is repeated for each entry.
    """
    macro = "GPUKERNEL_HOST_ENTRY" if on_host else "GPUKERNEL_DEVICE_ENTRY"
    each, once = (epilogue, "") if "GK_ENTRY" in epilogue else ("", epilogue)
    entries = "".join(
        f"{macro}({index}, {_suffix(index)}, {name})\n"
        + each.replace("GK_INDEX", str(index)).replace("GK_ENTRY", name)
        for index, name in enumerate(expressions(request))
    )
    parts = [
        ("<gpukernel>", entry_header()),
        ("<defines>", define_lines(request)),
        ("<prelude>", request.prelude),
        (request.label, request.text),
        (ENTRY_LABEL, "#include <exception>\n" * on_host + overload_line(request) + entries + once),
    ]
    return _encoded("".join(f'#line 1 "{label.translate(_ESCAPES)}"\n{text}\n\n' for label, text in parts))


def write_unit(path: Path, request: Request, epilogue: str = NAME_KERNEL, *, on_host: bool = False) -> Path:
    path.write_bytes(translation_unit(request, on_host=on_host, epilogue=epilogue))
    return path


def write_source(path: Path, text: str) -> Path:
    path.write_bytes(_encoded(text))
    return path


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")  # a path need not be UTF-8


def _suffix(index: int) -> str:
    return f"_{index}" if index else ""


def with_siblings(request: Request, describe: Callable[[int], Binary]) -> Binary:
    """The request's binary, given what describes each of its `names` by index."""
    first, *others = map(describe, range(len(request.names)))
    lean = (replace(each, image=b"") if each.image == first.image else each for each in others)
    return replace(first, siblings=tuple(zip(request.siblings, lean, strict=True)))


def host_binary(request: Request, image: bytes) -> Binary:
    def describe(index: int) -> Binary:
        return Binary(
            "host", image, request.names[index], *read_signature(image, index), suffix=_suffix(index)
        )

    return with_siblings(request, describe)


def not_a_kernel(request: Request) -> CompileError:
    text = f"{request.name} in {request.label} is not a __global__ function"
    return CompileError(f"{text}; use device.function for a host launcher", cause="entry")


def read_signature(image: bytes, index: int = 0) -> tuple[tuple[Parameter, ...], Parameter]:
    """The parameters, still unnamed, and the result that an uncompressed binary describes."""
    marker = _MARKER + _COUNT.pack(index)
    start = image.find(marker)
    if start < 0:
        raise CompileError("the compiler's output lacks the entry's signature; is a flag compressing it?")
    (count,) = _COUNT.unpack_from(image, start + len(marker))
    first = start + len(marker) + _COUNT.size
    rows = _PARAMETER.iter_unpack(image[first : first + (count + 1) * _PARAMETER.size])
    result, *parameters = (
        Parameter(_KINDS[kind], size, _spelling(text), alignment) for kind, size, alignment, text in rows
    )
    return tuple(parameters), result


def _spelling(raw: bytes) -> str:
    text = raw.partition(b"\0")[0].decode(errors="replace").removeprefix("=").removesuffix("]")
    text = text.replace("__nv_bool", "bool")
    return re.sub(r"\s*\*", " *", re.sub(r"__restrict_*", "", text)).strip()
