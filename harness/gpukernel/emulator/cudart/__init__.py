"""Host launchers for the PTX engine: nvcc builds them with the real headers, and we are their runtime."""

from __future__ import annotations

import ctypes
import functools
import re
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gpukernel.compiler.building import refuse_gpu_code
from gpukernel.compiler.entry import host_binary, write_source, write_unit
from gpukernel.compiler.nvidia import install, nvcc
from gpukernel.compiler.programs import file_identity, link_inputs, run_compiler
from gpukernel.compiler.records import Binary, Request
from gpukernel.compiler.scratch import scratch_folder
from gpukernel.core import elf
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError
from gpukernel.emulator.ptx import engine
from gpukernel.emulator.runtime import Library
from gpukernel.emulator.source import host

_VENDORS_FUNCTION = re.compile(
    r"(__cuda|cu(da|blas|rand|dnn|sparse|solver|fft|tensor)?|nv(rtc|ml|tx)|nccl)[A-Z]\w*"
)
_STUB = 'extern "C" int __wrap_{0}() {{ return gpukernel_cudart_lacks("{0}"); }}\n'
# The stand-in has one default stream, and reads PTX as text.
_DROPPED = re.compile(
    r"-default-stream=.*|-DCUDA_API_PER_THREAD_DEFAULT_STREAM\b.*|-Xfatbin=.*|-+compress-mode.*|-G"
)


def compile_function(request: Request, arch: Arch) -> Binary:
    refuse_gpu_code(request.linked)
    request = replace(request, flags=tuple(each for each in request.options if not _DROPPED.fullmatch(each)))
    with scratch_folder() as scratch:
        command = nvcc.command(request, arch, scratch, ptx_only=True)
        for library in (_stand_in(), engine.CORE):
            library.prepare()
        unit = write_unit(scratch / "unit.cu", request, nvcc.LAST_ERROR, on_host=True)
        inputs, shared = link_inputs(request, scratch)
        sources = [str(unit), *(name for name in inputs if name.endswith((".cu", ".c")))]
        options = ["-c", "-lineinfo", "--no-compress", nvcc.FOR_A_LIBRARY, f"-odir={scratch}"]
        run_compiler(request, "nvcc", [*command, *options, *nvcc.optimisation(request), *sources], scratch)
        objects = [re.sub(r"\.cu?$", ".o", name) for name in (str(unit), *inputs)]
        return host_binary(
            request, _linked(request, [*objects, *shared, *host.link_options(request)], scratch)
        )


def _linked(request: Request, inputs: list[str], scratch: Path) -> bytes:
    """Each of NVIDIA's functions leads to the stand-in's, or else to a stub that skips the test."""
    library = scratch / "unit.so"
    command = [str(install.host_compiler()), *host.LIBRARY, "-pthread", "-o", str(library), *inputs]
    run_compiler(request, "g++", command, scratch)
    wanted = [*filter(_VENDORS_FUNCTION.fullmatch, elf.imported_symbols(library.read_bytes()))]
    if lacking := [name for name in wanted if not hasattr(_stand_in().loaded, f"__wrap_{name}")]:
        stubs = 'extern "C" int gpukernel_cudart_lacks(const char*);\n' + "".join(map(_STUB.format, lacking))
        command.append(str(write_source(scratch / "stubs.cpp", stubs)))
    run_compiler(request, "g++", [*command, *(f"-Wl,--wrap={name}" for name in wanted)], scratch)
    return library.read_bytes()


def built(binary: Binary) -> bool:
    """Whether `compile_function` made this host library."""
    return b"__wrap_cudaGetLastError" in binary.image


def prepare(binary: Binary, arch: Arch) -> Callable[..., None]:
    """Call this before loading the library. Returns what its entries must be called through."""
    _stand_in().prepare()
    engine.load(binary.image)
    if b"cuTensorMapEncodeTiled" in binary.image:
        _ = engine.ASYNCHRONOUS.loaded
    gpu = ctypes.byref(engine.Gpu.of(arch))
    _stand_in().call("cudart_imitate", gpu)  # a static initialiser may ask about the device
    return functools.partial(_stand_in().call, "cudart_call", gpu)


def _stand_in() -> Library:
    """Built with the headers of the nvcc in use, whose structures differ between releases."""
    roots = (nvcc.program().resolve().parents[1], *(folder.parent for folder in install.library_dirs()))
    for header in (root / "include" / "cuda_runtime_api.h" for root in roots):
        if header.is_file():
            return _library(header.parent, zlib.crc32(file_identity(header).encode()))
    raise CompileError(f"CUDA's headers were not found: {install.GET_NVCC}", cause="missing")


@functools.cache
def _library(headers: Path, version: int) -> Library:
    options = f"-idirafter{headers}", f"-DGPUKERNEL_CUDA_HEADERS={version}", "-O1"
    return Library(Path(__file__).parent, flags=options, needs=engine.CORE)
