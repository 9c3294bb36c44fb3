"""Compiles device code in this process, with NVRTC."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpukernel.compiler import flags, reads
from gpukernel.compiler.diagnostics import compile_error
from gpukernel.compiler.entry import not_a_kernel, translation_unit
from gpukernel.compiler.nvidia import install, output
from gpukernel.compiler.programs import file_identity
from gpukernel.compiler.records import Binary, Request
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError

# The few standard headers that kernels include out of habit; NVRTC has none.
STAND_INS = Path(__file__).with_name("include")
_FOR_THE_HOST = re.compile(
    r"-O\d?|-g|-(Xcompiler|ccbin|cudart|default-stream|Xfatbin|Xnvlink)=.*"
    r"|--?(expt-[\w-]+|extended-lambda|forward-unknown-[\w-]+|Wno-deprecated-gpu-targets)"
)
HOST_CODE = re.compile(
    r"cannot open source file|host (function|variable)s? |execution space|namespace \"std\""
)


@functools.cache
def identity() -> str:
    """Names the library in use; empty if there is none."""
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return f"{version()} {file_identity(load_nvidia_dynamic_lib('nvrtc').abs_path)}"
    except (ImportError, RuntimeError, OSError):
        return ""


def version() -> str:
    _, major, minor = _api().nvrtcVersion()
    return f"{major}.{minor}"


def compile_kernel(request: Request, arch: Arch) -> Binary:
    api = _api()
    source = translation_unit(request, on_host=False).encode()
    expression = f"&{request.name}".encode()
    options = [
        f"--gpu-architecture={output.target(request, arch)}",
        "--ptxas-options=-v",
        "--no-cache",  # NVRTC's own would start the driver, and a hit there has no assembler's report
        *filter(None, map(_respelled, output.common_options(request))),
        *(f"-I{folder}" for folder in (*install.include_dirs(), STAND_INS)),
    ]
    (program,) = _checked(api.nvrtcCreateProgram(source, b"gpukernel.cu", 0, [], []))
    try:
        _checked(api.nvrtcAddNameExpression(program, expression))
        status = _compile(program, options)
        log = _text(_fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog))
        if status:
            raise compile_error(request, "NVRTC", log or status.name)
        (symbol,) = _checked(api.nvrtcGetLoweredName(program, expression))
        cubin = _fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
        ptx = _text(_fetch(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX))
    finally:
        _checked(api.nvrtcDestroyProgram(program))
    if f".entry {symbol.decode()}(" not in ptx:
        raise not_a_kernel(request)
    return output.kernel_binary(cubin, ptx, symbol.decode(), log)


def _respelled(option: str) -> str | None:
    if search := flags.SEARCH_FLAG.fullmatch(option):
        return f"-I{search[2]}"
    if option.startswith("-include"):
        return f"--pre-include={option.removeprefix('-include')}"
    return None if _FOR_THE_HOST.fullmatch(option) or flags.LINK_FLAG.fullmatch(option) else option


def _compile(program: Any, options: list[str]) -> Any:
    """NVRTC has no -M, but its front end, EDG's, can list each file that it enters."""
    with os.fdopen(os.memfd_create("listing"), "rb") as listing:
        encoded = [*map(os.fsencode, options), b"-Xcudafe=--list=/proc/self/fd/%d" % listing.fileno()]
        (status,) = _api().nvrtcCompileProgram(program, len(encoded), encoded)
        entered = [os.fsdecode(name) for name in re.findall(rb'(?m)^L \d+ "(.*)" 1$', listing.read())]
    reads.note(entered, is_whole=bool(status) or "__nv_name_map" in entered)  # NVRTC includes that last
    return status


def _api() -> Any:
    from cuda.bindings import nvrtc

    return nvrtc


def _checked(reply: tuple[Any, ...]) -> tuple[Any, ...]:
    if reply[0]:
        raise CompileError(f"NVRTC failed with {reply[0].name}")
    return reply[1:]


def _fetch(program: Any, get_size: Callable[..., Any], get: Callable[..., Any]) -> bytes:
    (size,) = _checked(get_size(program))
    content = bytearray(size)
    _checked(get(program, content))
    return bytes(content)


def _text(content: bytes) -> str:
    return content.rstrip(b"\0").decode(errors="replace")
