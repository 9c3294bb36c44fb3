"""Compiles device code in this process, with NVRTC."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpukernel.compiler.entry import compile_error, not_a_kernel, translation_unit
from gpukernel.compiler.nvidia import install, output
from gpukernel.compiler.programs import file_identity
from gpukernel.compiler.records import Binary, Request
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError

# The few standard headers that kernels include out of habit; NVRTC has none.
STAND_INS = Path(__file__).with_name("include")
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
        *(option for option in output.common_options(request) if not re.fullmatch(r"-O\d", option)),
        *(f"-I{folder}" for folder in (*install.include_dirs(), STAND_INS)),
    ]
    encoded = [option.encode() for option in options]
    (program,) = _checked(api.nvrtcCreateProgram(source, b"gpukernel.cu", 0, [], []))
    try:
        _checked(api.nvrtcAddNameExpression(program, expression))
        (status,) = api.nvrtcCompileProgram(program, len(encoded), encoded)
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
