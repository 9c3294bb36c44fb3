"""NVIDIA's toolchain: NVRTC where it can, as it is several times faster, and nvcc for the rest."""

from __future__ import annotations

from pathlib import Path

from gpukernel.compiler.headers import digest_of
from gpukernel.compiler.nvidia import install, nvcc, nvrtc
from gpukernel.compiler.programs import file_identity
from gpukernel.compiler.records import Binary, Request, Tool
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError


def identity() -> str:
    programs = [install.nvcc(), install.host_compiler(), *(f / "cuda_fp16.h" for f in _headers())]
    found = [file_identity(path) for path in programs if path and path.exists()]
    return repr((nvrtc.identity(), found, digest_of(Path(__file__).parent)))


def compile_request(request: Request, arch: Arch) -> Binary:
    if request.kind == "function":
        return nvcc.compile_function(request, arch)
    if not nvrtc.identity():
        if not install.nvcc():
            raise CompileError(f"no NVIDIA compiler was found: {install.GET_NVRTC}", cause="missing")
        return nvcc.compile_kernel(request, arch)
    try:
        return nvrtc.compile_kernel(request, arch)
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
    path, headers = install.nvcc(), _headers()
    return [
        Tool("NVRTC", bool(nvrtc.identity()), nvrtc.version() if nvrtc.identity() else install.GET_NVRTC),
        Tool("CUDA headers", bool(headers), str(headers[0]) if headers else install.GET_NVRTC),
        Tool("nvcc", bool(path), f"{nvcc.version(path)} at {path}" if path else install.GET_NVCC),
    ]


def _headers() -> list[Path]:
    return install.include_dirs() if nvrtc.identity() else []
