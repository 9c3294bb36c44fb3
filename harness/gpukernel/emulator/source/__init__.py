"""The emulator's toolchain: CUDA or HIP source becomes a library for this CPU."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Sequence
from pathlib import Path

from gpukernel.compiler import headers
from gpukernel.compiler.building import refuse_gpu_code
from gpukernel.compiler.entry import host_binary, write_source, write_unit
from gpukernel.compiler.programs import file_identity, link_inputs, run_compiler
from gpukernel.compiler.records import Binary, Request, Tool
from gpukernel.compiler.scratch import scratch_folder
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError, Unsupported
from gpukernel.core.files import write_atomically
from gpukernel.emulator.source import gaps, host
from gpukernel.emulator.source.rewriting import CLAMPED, UNSUPPORTED, rewrite

_UNWATCHED = "#pragma gpukernel unwatched"  # leaves out what finds races and misalignment, for speed
_EPILOGUE = """
GPUKERNEL_LAST_ERROR(hip)
extern "C" { GK_EXPORT const void* gpukernel_module = &gpukernel::emulator::module; }
"""
# A kernel's library keeps only what the kernel reaches, so that other kernels' assembly does not count.
_ONLY_THE_ENTRY = ("-fvisibility=hidden", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
_INLINE_ASSEMBLY = re.compile(re.escape(UNSUPPORTED).encode() + rb"inline [^\0]*")


class _ShiftsRefused(Exception):
    pass


def identity() -> str:
    compiler = host.find()
    folders = (Path(__file__).parents[1] / name for name in ("source", "isa", "runtime", "races"))
    return repr((compiler and file_identity(compiler), headers.digest_of(*folders, headers.INCLUDE)))


def tools() -> list[Tool]:
    compiler = host.find()
    return [Tool("C++ for the emulator", bool(compiler), str(compiler or host.GET_COMPILER))]


def compile_request(request: Request, arch: Arch) -> Binary:
    host.program()
    refuse_gpu_code(request.linked)
    try:
        image = _library(request, arch)
    except CompileError as error:
        raise gaps.explain(error, request, arch, functools.partial(_library, request, arch)) from None
    if request.kind == "kernel" and (found := _INLINE_ASSEMBLY.search(image)):
        reason = found[0].decode(errors="replace")
        # It may be a sibling's, so each is built alone.
        raise CompileError(reason, cause="entry") if request.siblings else Unsupported(reason)
    return host_binary(request, image)


def _library(request: Request, arch: Arch, absent: Sequence[str] = ()) -> bytes:
    """Shifts are rewritten unless that breaks the source, as for a bit-field or a class's own operator."""
    with contextlib.suppress(_ShiftsRefused):
        return _compiled(request, arch, absent, clamp_shifts=arch.vendor == "nvidia")
    return _compiled(request, arch, absent, clamp_shifts=False)


def _compiled(request: Request, arch: Arch, absent: Sequence[str], *, clamp_shifts: bool) -> bytes:
    compiler = str(host.program())
    with scratch_folder() as scratch:
        unit, library = write_unit(scratch / "unit.cu", request, _EPILOGUE, on_host=True), scratch / "unit.so"
        for header in absent:
            write_atomically(scratch / "absent" / header, "", durable=False)
        inputs, is_instrumented, has_shifts = [], False, False
        files, shared = link_inputs(request, scratch)
        sources = [name for name in (str(unit), *files) if name.endswith(".cu")]
        reading = [compiler, "-E", "-x", "c++", *host.preprocessor_options(request, arch, sources, scratch)]
        for name in (str(unit), *files):
            if name in sources:
                source, name = name, f"{name}.ii"
                run_compiler(
                    request, "g++", [*reading, f"-idirafter{scratch}/absent", source, "-o", name], scratch
                )
                text = Path(name).read_text(encoding="utf-8", errors="surrogateescape")
                rewritten = rewrite(text, clamp_shifts=clamp_shifts)
                has_shifts |= CLAMPED in rewritten.text
                write_source(Path(name), rewritten.text)
                is_instrumented |= rewritten.has_volatile or _UNWATCHED not in rewritten.text
            inputs.append(name)
        options = [host.dialect(request), "-O2", *host.LIBRARY, *host.SEMANTICS]
        options += host.INSTRUMENTATION if is_instrumented else ()
        options += _ONLY_THE_ENTRY if request.kind == "kernel" else ()
        libraries = [*shared, *host.link_options(request), *host.SYSTEM_LIBRARIES]
        try:
            run_compiler(request, "g++", [compiler, *options, *inputs, *libraries, "-o", library], scratch)
        except CompileError as error:
            if has_shifts and "error:" in str(error):
                raise _ShiftsRefused from None
            raise
        return library.read_bytes()
