"""The PTX engine's toolchain: NVIDIA's own compilers, of whose output it keeps the PTX."""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path

from gpukernel.compiler import nvidia
from gpukernel.compiler.headers import digest_of, missing_vendor_header
from gpukernel.compiler.records import Binary, Request, Tool
from gpukernel.compiler.scratch import scratch_folder
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError
from gpukernel.core.files import write_atomically
from gpukernel.emulator import cudart
from gpukernel.emulator.ptx import absent_libraries, engine, unset


def identity() -> str:
    return repr(("ptx", nvidia.identity(), _own_text()))


@functools.cache
def _own_text() -> str:
    """Not the interpreter's, since PTX outlasts a change to it."""
    own = sorted(path for path in Path(__file__).parent.glob("*.*") if path.suffix in (".py", ".cuh"))
    return "".join(map(Path.read_text, own)) + digest_of(Path(cudart.__file__).parent)


def tools() -> list[Tool]:
    return nvidia.tools()


def compile_request(request: Request, arch: Arch) -> Binary:
    """A header of NVIDIA's libraries that is included, but neither installed nor used, blocks nothing."""
    try:
        return _compiled(request, arch)
    except CompileError as error:
        first = latest = error
    with scratch_folder() as absent:
        request = replace(request, flags=(*request.flags, f"-I{absent}"))
        while (header := missing_vendor_header(latest.log)) and not (absent / header).exists():
            if header.startswith("hip/"):  # the source engine has those
                raise latest
            write_atomically(absent / header, absent_libraries.stand_in(header, request), durable=False)
            try:
                return _compiled(request, arch)
            except CompileError as error:
                latest = error
    # An error in the source may be a stand-in's, but one in linking is not.
    raise first if latest.cause == "source" and "undefined reference" not in latest.log else latest


def _compiled(request: Request, arch: Arch) -> Binary:
    """An error is reported of the user's own text."""
    if (text := unset.with_garbage(request.text)) != request.text:
        try:
            return _compiled_as_is(replace(request, text=text), arch)
        except CompileError as error:
            if error.cause != "source":
                raise
    return _compiled_as_is(request, arch)


def _compiled_as_is(request: Request, arch: Arch) -> Binary:
    """The assembler runs too, since only it refuses all that a card would."""
    if request.kind == "function":
        return cudart.compile_function(request, arch)
    engine.CORE.prepare()
    options = [each for each in request.options if each not in ("-G", "-lineinfo")]
    binary = nvidia.compile_request(replace(request, flags=(*options, "-lineinfo")), arch)
    return replace(_as_ptx(binary), siblings=tuple((name, _as_ptx(each)) for name, each in binary.siblings))


def _as_ptx(binary: Binary) -> Binary:
    assert binary.assembly
    return replace(binary, format="ptx", image=binary.assembly.encode(), assembly=None)
