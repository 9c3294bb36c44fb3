"""Compiles source that has host code or host headers, with nvcc."""

from __future__ import annotations

import functools
import re
from pathlib import Path

from gpukernel.compiler.entry import not_a_kernel, read_signature, write_unit
from gpukernel.compiler.fingerprint import fingerprint
from gpukernel.compiler.nvidia import install, output
from gpukernel.compiler.programs import ask, link_inputs, run_compiler, scratch_folder
from gpukernel.compiler.records import Binary, Request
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
_SHARED_LIBRARY = ("-shared", "-Xcompiler=-fPIC,-fno-gnu-unique", "-Xlinker=-Bsymbolic,--trace")


def program() -> Path:
    path = install.nvcc()
    if path is None or install.host_compiler() is None:
        text = f"host code needs nvcc, and {'g++, which nvcc calls,' if path else 'nvcc'} was not found"
        raise CompileError(f"{text}: {install.GET_NVCC}", cause="missing")
    return path


@functools.cache
def version(path: Path) -> str:
    match = re.search(r"release (\d+\.\d+)", ask(path, "--version"))
    return match[1] if match else "unknown"


def compile_kernel(request: Request, arch: Arch) -> Binary:
    with scratch_folder() as scratch:
        unit, cubin = write_unit(scratch / "unit.cu", request), scratch / "unit.cubin"
        options = ["-cubin", "-Xptxas=-v", "--keep", f"--keep-dir={scratch}", "-o", str(cubin), str(unit)]
        log = run_compiler(request, "nvcc", [*_command(request, arch), *options], scratch)
        ptx = next(scratch.glob("*.ptx")).read_text(errors="replace")
        symbol = re.search(r"\bgpukernel_kernel = (?:generic\()?([\w$]+)", ptx)
        if symbol is None or f".entry {symbol[1]}(" not in ptx:
            raise not_a_kernel(request)
        return output.kernel_binary(cubin.read_bytes(), ptx, symbol[1], log)


def compile_function(request: Request, arch: Arch) -> Binary:
    with scratch_folder() as scratch:
        unit = write_unit(scratch / "unit.cu", request, "GPUKERNEL_LAST_ERROR(cuda)", on_host=True)
        library = scratch / "unit.so"
        optimise = [] if any(re.match(r"-O\d?$", flag) for flag in request.options) else ["-O2"]
        inputs = [str(unit), *link_inputs(request, scratch, linker_prefix="-Xlinker=")]
        options = [*_SHARED_LIBRARY, *optimise, "-o", str(library), *inputs, *_libraries(request)]
        run_compiler(request, "nvcc", [*_command(request, arch), *options], scratch)
        image = library.read_bytes()
    return Binary("host", image, "", *read_signature(image))


def _command(request: Request, arch: Arch) -> list[str]:
    target = output.target(request, arch)
    # Wheels keep headers such as cuBLAS's apart from a toolkit's nvcc.
    headers = (folder.with_name("include") for folder in install.library_dirs())
    return [
        str(program()),
        f"-gencode=arch={target.replace('sm', 'compute')},code={target}",
        "--expt-relaxed-constexpr",
        "--extended-lambda",
        *(
            word
            for option in output.common_options(request)
            if not re.match(r"-l(?!ineinfo)", option)
            for word in re.split(r"(?<=^-isystem)|(?<=^-include)", option)
        ),
        *(f"-Xcompiler=-idirafter,{folder}" for folder in dict.fromkeys(headers)),
    ]


def _libraries(request: Request) -> list[str]:
    """Link options that also work with wheels, which lack the unversioned names and the driver's stub."""
    folders = install.library_dirs()
    asked = [flag[2:] for flag in request.options if re.match(r"-l(?!ineinfo)", flag)]
    implied = [name for header, name in _LIBRARY_OF_HEADER.items() if header in fingerprint(request).outside]
    options = [option for folder in folders for option in (f"-L{folder}", f"-Xlinker=-rpath,{folder}")]
    for name in dict.fromkeys(asked + implied):
        versions = [path for folder in folders for path in sorted(folder.glob(f"lib{name}.so*"))]
        # The driver is loaded by the time this runs, and the runtime is linked statically.
        if name not in ("cuda", "cudart") and (versions or name in asked):
            options.append(f"-l:{versions[0].name}" if versions else f"-l{name}")
    return options
