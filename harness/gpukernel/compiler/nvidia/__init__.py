"""NVIDIA's toolchain: NVRTC where it can, as it is several times faster, and nvcc for the rest."""

from __future__ import annotations

import re
from pathlib import Path

from gpukernel.compiler.headers import digest_of
from gpukernel.compiler.nvidia import install, nvcc, nvrtc
from gpukernel.compiler.programs import file_identity
from gpukernel.compiler.records import Binary, Request, Tool
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError

_UNKNOWN_TARGET = re.compile(r"invalid value for --gpu-architecture|Unsupported gpu architecture")
_NO_CUBLAS = re.compile(r"cublas\w*\.h: No such file")


def identity() -> str:
    programs = [file_identity(path) for path in (install.nvcc(), install.host_compiler()) if path]
    return repr((nvrtc.identity(), programs, digest_of(Path(__file__).parent)))


def compile_request(request: Request, arch: Arch) -> Binary:
    try:
        return (_compile_kernel if request.kind == "kernel" else nvcc.compile_function)(request, arch)
    except CompileError as error:
        if _UNKNOWN_TARGET.search(error.log):
            error.cause = "missing"
            raise error.with_hint(install.advice_on_the_target(arch)) from None
        if _NO_CUBLAS.search(error.log):
            raise error.with_hint(f"cuBLAS was not found: {install.GET_CUBLAS}") from None
        raise


def _compile_kernel(request: Request, arch: Arch) -> Binary:
    library = install.nvrtc(arch)
    if library is None:
        if not install.nvcc():
            raise CompileError(f"no NVIDIA compiler was found: {install.GET_NVRTC}", cause="missing")
        return nvcc.compile_kernel(request, arch)
    try:
        return nvrtc.compile_kernel(library, request, arch)
    except CompileError as error:
        if error.cause == "crash":
            raise
        # Only nvcc can tell whether the source is wrong or just needs the host's headers.
        if not (install.nvcc() and install.host_compiler()):
            if not nvrtc.HOST_CODE.search(error.log):
                raise
            error.cause = "missing"
            raise error.with_hint(f"Host code and host headers need nvcc: {install.GET_NVCC}") from None
    return nvcc.compile_kernel(request, arch)


def tools() -> list[Tool]:
    path, library = install.nvcc(), install.nvrtc()
    headers = [each for each in library.include_dirs if (each / "cuda_fp16.h").is_file()] if library else []
    return [
        Tool("NVRTC", bool(library), ".".join(map(str, library.version)) if library else install.GET_NVRTC),
        Tool("CUDA headers", bool(headers), str(headers[0]) if headers else install.GET_NVRTC),
        Tool("nvcc", bool(path), f"{nvcc.version(path)} at {path}" if path else install.GET_NVCC),
    ]
