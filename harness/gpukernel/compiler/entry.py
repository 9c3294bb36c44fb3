"""Wraps the user's source so that its binary describes the entry point, and reads that description."""

from __future__ import annotations

import functools
import json
import re
import struct
from pathlib import Path
from typing import Any

from gpukernel.compiler.records import Parameter, Request
from gpukernel.core.errors import CompileError

ENTRY_LABEL = "<entry point>"
# Taking the kernel's address instantiates it, and puts its mangled name in the assembly.
NAME_KERNEL = 'extern "C" { __device__ void* gpukernel_kernel = (void*)&GK_ENTRY; }'
_MARKER = b"gpukernel entry signature 1\0"
_COUNT = struct.Struct("<i")
_PARAMETER = struct.Struct("<iii120s")
_KINDS: tuple[Any, ...] = ("void", "bool", "signed", "unsigned", "float", "pointer", "struct")


@functools.cache
def entry_header() -> str:
    return Path(__file__).with_name("entry.cuh").read_text()


def define_lines(request: Request) -> str:
    """The request's macros as text. As flags they would also hit the compiler's own first headers."""
    return "".join(f"#define {name} {value}\n" for name, value in request.defines)


def translation_unit(request: Request, *, on_host: bool, epilogue: str = "") -> str:
    """The text to compile, in which the user's lines keep their file and number.

    `on_host` is for an entry that is called on the CPU. It then exports `gpukernel_call` and
    `gpukernel_target`, as entry.cuh shows.
    """
    macro = "GPUKERNEL_HOST_ENTRY" if on_host else "GPUKERNEL_DEVICE_ENTRY"
    parts = {
        "<gpukernel>": entry_header(),
        "<defines>": define_lines(request),
        "<prelude>": request.prelude,
        request.label: request.text,
        ENTRY_LABEL: f"{macro}({request.name})\n{epilogue}",
    }
    quoted = functools.partial(json.dumps, ensure_ascii=False)
    return "".join(f"#line 1 {quoted(label)}\n{text}\n\n" for label, text in parts.items())


def write_unit(path: Path, request: Request, epilogue: str = NAME_KERNEL, *, on_host: bool = False) -> Path:
    epilogue = epilogue.replace("GK_ENTRY", request.name)
    path.write_text(translation_unit(request, on_host=on_host, epilogue=epilogue), encoding="utf-8")
    return path


def not_a_kernel(request: Request) -> CompileError:
    text = f"{request.name} in {request.label} is not a __global__ function"
    return CompileError(f"{text}; use device.function for a host launcher", cause="entry")


def read_signature(image: bytes) -> tuple[tuple[Parameter, ...], Parameter]:
    """The parameters, still unnamed, and the result that an uncompressed binary describes."""
    start = image.find(_MARKER)
    if start < 0:
        raise CompileError("the compiler's output lacks the entry's signature; is a flag compressing it?")
    (count,) = _COUNT.unpack_from(image, start + len(_MARKER))
    first = start + len(_MARKER) + _COUNT.size
    rows = _PARAMETER.iter_unpack(image[first : first + (count + 1) * _PARAMETER.size])
    result, *parameters = (
        Parameter(_KINDS[kind], size, _spelling(text), alignment) for kind, size, alignment, text in rows
    )
    return tuple(parameters), result


def _spelling(raw: bytes) -> str:
    text = raw.partition(b"\0")[0].decode(errors="replace").removeprefix("=").removesuffix("]")
    text = text.replace("__nv_bool", "bool")
    return re.sub(r"\s*\*", " *", re.sub(r"__restrict_*", "", text)).strip()
