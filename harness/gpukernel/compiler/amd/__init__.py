"""AMD's toolchain: hiprtc where it can, hipcc for the rest, and a stock clang where ROCm cannot help."""

from __future__ import annotations

import re
from pathlib import Path

from gpukernel.compiler import headers
from gpukernel.compiler.amd import clang, hipcc, hiprtc, install
from gpukernel.compiler.programs import file_identity
from gpukernel.compiler.records import Binary, Request, Tool
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError

_NVIDIA_ONLY = re.compile(
    r"in asm|invalid instruction|nvcuda|'(mma\.h|cublas\w*\.h|cuda[\w/.]*|cub/.*|cutlass/.*)' file not found"
)


def identity() -> str:
    stand_in = install.clang()
    programs = [install.hiprtc(), install.hipcc(), stand_in.compiler[0] if stand_in else None]
    found = [file_identity(path) for path in programs if path]
    return repr((found, headers.digest_of(Path(__file__).parent, headers.INCLUDE)))


def compile_request(request: Request, arch: Arch) -> Binary:
    try:
        return _first_that_builds(request, arch)
    except CompileError as error:
        if not _NVIDIA_ONLY.search(error.log):
            raise
        error.cause = "missing"
        advice = 'guard it with #ifdef __CUDA_ARCH__, or mark its test gpu_arch("sm_*")'
        raise error.with_hint(f"This looks like code for NVIDIA alone: {advice}.") from None


def tools() -> list[Tool]:
    stand_in, library, program = install.clang(), install.hiprtc(), install.hipcc()
    where = stand_in and f"{install.clang_version(*stand_in.compiler)} at {stand_in.compiler[0]}"
    return [
        Tool("clang for AMD", bool(stand_in), where or install.GET_CLANG),
        Tool("hiprtc", bool(library), str(library.resolve()) if library else install.GET_ROCM),
        Tool("hipcc", bool(program), str(program or install.GET_ROCM)),
    ]


def _first_that_builds(request: Request, arch: Arch) -> Binary:
    is_kernel = request.kind == "kernel"
    remedy = f"{install.GET_CLANG}, or {install.GET_ROCM}"
    failure = CompileError(f"no compiler for {arch} was found: {remedy}", cause="missing")
    if is_kernel and (library := install.hiprtc()):
        try:
            return hiprtc.compile_kernel(library, request, arch)
        except CompileError as error:
            # Only the others can tell whether the source is wrong, or needs the host's headers.
            failure = error.with_hint(f"Host code, and newer targets, need clang: {install.GET_CLANG}")
    if program := install.hipcc():
        try:
            return (hipcc.compile_kernel if is_kernel else hipcc.compile_function)(program, request, arch)
        except CompileError as error:
            # What the user's own compiler refuses must not pass on the strength of our headers.
            if not hipcc.UNKNOWN_TARGET.search(error.log):
                raise
            failure = error
    if stand_in := install.clang():
        return (clang.compile_kernel if is_kernel else clang.compile_device_side)(stand_in, request, arch)
    raise failure
