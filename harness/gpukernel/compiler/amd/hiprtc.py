"""Compiles device code with ROCm's hiprtc, in a child process."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

from gpukernel.compiler import headers
from gpukernel.compiler.amd import options, output
from gpukernel.compiler.entry import expressions, write_unit
from gpukernel.compiler.programs import run_compiler
from gpukernel.compiler.records import Binary, Request
from gpukernel.compiler.scratch import scratch_folder
from gpukernel.core.arch import Arch

_CHILD = Path(__file__).with_name("hiprtc_child.py")


def compile_kernel(library: Path, request: Request, arch: Arch) -> Binary:
    request = replace(request, siblings=())  # the child disassembles one kernel
    # The C library's headers clash with hiprtc's built-in one, so ours come first.
    # Packages of the runtime alone have no HIP headers; ours then supply bfloat16 and fp8.
    folders = (options.STANDARD_HEADERS, library.parents[1] / "include", headers.RUNTIME_HEADERS)
    arguments = [
        *(f"-isystem{folder}" for folder in folders),
        *headers.first_header(is_cuda=headers.is_cuda_source(request)),
        *("-include", "stdint.h", "-include", "assert.h", "-include", "math.h"),
    ]
    with scratch_folder() as scratch:
        write_unit(scratch / "unit.hip", request, "")
        name = expressions(request)[0].replace(")", ") ")  # hiprtc cuts up a name that ends in a bracket
        child = [sys.executable, "-I", "-S", str(_CHILD), str(library), str(scratch), name]
        child += options.common_options(request, arch, scratch)
        run_compiler(request, "hiprtc", [*child, *arguments], scratch)
        symbol, assembly = ((scratch / name).read_text(errors="replace") for name in ("symbol", "unit.s"))
        return output.kernel_binary(request, (scratch / "unit.hsaco").read_bytes(), symbol, assembly)
