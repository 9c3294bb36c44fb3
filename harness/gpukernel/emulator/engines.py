"""Chooses the engine for a piece of source, as the toolchain that builds for it."""

from __future__ import annotations

import re

from gpukernel.compiler import headers
from gpukernel.compiler.fingerprint import fingerprint
from gpukernel.compiler.nvidia import install
from gpukernel.compiler.records import Binary, Request, Tool, Toolchain
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError, Unsupported
from gpukernel.emulator import source
from gpukernel.emulator.ptx import toolchain as ptx
from gpukernel.emulator.ptx.engine import CORE
from gpukernel.emulator.runtime import RUNTIME
from gpukernel.emulator.source.engine import ENGINE

_TWIN = "GPUKERNEL_EMULATED"
# After a condition or within a header, only NVIDIA's compiler can tell whether HIP's header is reached.
_PLAINLY_HIP = re.compile(r'[^#]*(?:#[ \t]*include[^#]*)*?#[ \t]*include[ \t]*[<"]hip/')
# The first release of CUDA that compiles for each major version of GPU, where that is later than 12.0.
_FIRST_RELEASE = {10: (12, 8), 12: (12, 8)}


def toolchain_for(request: Request, arch: Arch, engine: str) -> Toolchain:
    if engine == "ptx" and arch.vendor != "nvidia":
        raise Unsupported(f"the PTX engine cannot imitate {arch}, which has no PTX")
    if engine != "auto":
        return ptx if engine == "ptx" else source
    if arch.vendor != "nvidia" or _PLAINLY_HIP.match(request.text) or _has_twins(request):
        return source
    if request.kind == "kernel" and (nvrtc := install.nvrtc()):
        release = nvrtc.version
    elif nvcc := install.nvcc():
        release = install.nvcc_version(nvcc)
    else:
        return source
    return _PtxOrElseSource() if release >= _FIRST_RELEASE.get(arch.version[0], ()) else source


def prepare(arch: Arch, engine: str) -> None:
    """Start to build the libraries that a first test will wait for, side by side."""
    RUNTIME.prepare()
    if arch.vendor == "nvidia" and engine != "source" and install.nvrtc():
        CORE.prepare()
    ENGINE.prepare()  # the checks' own kernels always run on it


def _has_twins(request: Request) -> bool:
    return any(_TWIN in text for text in (request.text, request.prelude, *fingerprint(request).texts()))


class _PtxOrElseSource:
    """Source that needs a compiler or a header that is not installed is left to the source engine."""

    def identity(self) -> str:
        return ptx.identity() + source.identity()

    def tools(self) -> list[Tool]:
        return ptx.tools()

    def compile_request(self, request: Request, arch: Arch) -> Binary:
        try:
            return ptx.compile_request(request, arch)
        except CompileError as error:
            if error.cause != "missing" and not headers.missing_vendor_header(error.log):
                raise
        return source.compile_request(request, arch)
