"""Compiles source that has host code or host headers, with nvcc.

nvcc runs its steps through a shell, and splits its own options at commas. So no path or macro of the user's
is on its command line: they go to the host's compiler in response files.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpukernel.compiler import flags
from gpukernel.compiler.entry import host_binary, include_line, write_source, write_unit
from gpukernel.compiler.fingerprint import fingerprint
from gpukernel.compiler.nvidia import install, output
from gpukernel.compiler.programs import link_inputs, run_compiler, search_at_run_time
from gpukernel.compiler.records import Binary, Request
from gpukernel.compiler.scratch import plain_name, scratch_folder
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError

# Including one of these headers is taken as the wish to link its library.
_LIBRARY_OF_HEADER = {
    "cublas_v2.h": "cublas",
    "cublas.h": "cublas",
    "cublasLt.h": "cublasLt",
    "curand.h": "curand",
    "cusparse.h": "cusparse",
}
# Each library keeps its own symbols and statics, also beside an older build of the same source.
FOR_A_LIBRARY = "-Xcompiler=-fPIC,-fno-gnu-unique"
_STUBS = "-static-global-template-stub"
LAST_ERROR = "GPUKERNEL_LAST_ERROR(cuda)"


def program(arch: Arch | None = None) -> Path:
    path = install.nvcc(arch)
    if path is None or install.host_compiler() is None:
        text = f"host code needs nvcc, and {'g++, which nvcc calls,' if path else 'nvcc'} was not found"
        raise CompileError(f"{text}: {install.GET_NVCC}", cause="missing")
    return path


def version(path: Path) -> str:
    return ".".join(map(str, install.nvcc_version(path)))


def compile_kernel(request: Request, arch: Arch) -> Binary:
    with scratch_folder() as scratch:
        unit, cubin = write_unit(scratch / "unit.cu", request), scratch / "unit.cubin"
        options = ["-cubin", "-Xptxas=-v", "--keep", f"--keep-dir={scratch}", "-o", str(cubin), str(unit)]
        log = run_compiler(request, "nvcc", [*command(request, arch, scratch), *options], scratch)
        ptx = next(scratch.glob("*.ptx")).read_text(errors="replace")
        named = dict(re.findall(r"\bgpukernel_kernel_(\d+) = (?:generic\()?([\w$]+)", ptx))
        symbols = [named.get(str(index), "") for index in range(len(request.names))]
        return output.kernel_binary(request, cubin.read_bytes(), ptx, symbols, log)


def compile_function(request: Request, arch: Arch) -> Binary:
    with scratch_folder() as scratch:
        unit, library = (
            write_unit(scratch / "unit.cu", request, LAST_ERROR, on_host=True),
            scratch / "unit.so",
        )
        inputs, shared = link_inputs(request, scratch)
        # g++ gives the file's first word to the linker, and takes the rest as its own.
        linking = _response_file(
            scratch / "link", ["-Bsymbolic", "-Wl,--trace", *shared, *_libraries(request, arch)]
        )
        options = ["-shared", FOR_A_LIBRARY, f"-Xlinker=@{linking}", *optimisation(request)]
        options += [f"-L{plain_name(folder)}" for folder in install.library_dirs(arch)]  # for nvlink
        options += ["-o", str(library), str(unit), *inputs]
        run_compiler(request, "nvcc", [*command(request, arch, scratch), *options], scratch)
        return host_binary(request, library.read_bytes())


def optimisation(request: Request) -> list[str]:
    return [] if any(re.fullmatch(r"-O\d", option) for option in request.options) else ["-O2"]


def command(request: Request, arch: Arch, scratch: Path, *, ptx_only: bool = False) -> list[str]:
    """nvcc and its options, but for those of linking."""
    real = output.target(request, arch)
    virtual = real.replace("sm", "compute")
    own, hosts, first = [], [], []
    for option in output.common_options(request):
        if option.startswith("-include"):  # it must follow cuda_runtime.h, which only nvcc can arrange
            name = Path(option.removeprefix("-include"))
            first.append(include_line(name.absolute() if name.exists() else name))
        elif flags.PREPROCESSOR_FLAG.fullmatch(option):
            hosts.append(option)
        elif option.startswith("-Xcompiler="):
            hosts += option.partition("=")[2].split(",")
        elif not flags.LINK_FLAG.fullmatch(option):
            own.append(option)
    # Wheels keep headers such as cuBLAS's apart from a toolkit's nvcc.
    hosts += [f"-idirafter{folder.with_name('include')}" for folder in install.library_dirs(arch)]
    path = program(arch)
    if request.linked and install.nvcc_version(path) >= (13,) and not any(_STUBS in each for each in own):
        own.append(f"{_STUBS}=false")  # as up to CUDA 12, one source may launch another's kernel template
    return [
        str(plain_name(path.parents[1]) / path.parent.name / path.name),
        f"-gencode=arch={virtual},code={virtual if ptx_only else real}",
        "--expt-relaxed-constexpr",
        "--extended-lambda",
        f"-Xcompiler=@{_response_file(scratch / 'options', hosts)}",
        *(["-include", str(write_source(scratch / "gpukernel_first.h", "".join(first)))] if first else []),
        *own,
    ]


def _response_file(path: Path, words: Iterable[str]) -> Path:
    path.write_bytes(b"\n".join(re.sub(rb"([\s'\"\\])", rb"\\\1", os.fsencode(word)) for word in words))
    return path


def _libraries(request: Request, arch: Arch) -> Iterator[str]:
    """Link options that also work with wheels, which lack the unversioned names and the driver's stub."""
    folders = install.library_dirs(arch)
    given = [option for option in flags.for_clang(request.options) if flags.LINK_FLAG.fullmatch(option)]
    asked = [option[2:] for option in given if option.startswith("-l")]
    implied = [name for header, name in _LIBRARY_OF_HEADER.items() if header in fingerprint(request).outside]
    yield from (option for option in given if not option.startswith("-l"))
    yield from (option for folder in folders for option in search_at_run_time(folder))
    for name in dict.fromkeys(asked + implied):
        versions = [path for folder in folders for path in sorted(folder.glob(f"lib{name}.so*"))]
        # The driver is loaded by the time this runs, and the runtime is linked statically.
        if name not in ("cuda", "cudart") and (versions or name in asked):
            yield f"-l:{versions[0].name}" if versions else f"-l{name}"
