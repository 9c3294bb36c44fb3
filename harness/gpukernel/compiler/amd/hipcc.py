"""Compiles source that has host code or host headers, with ROCm's hipcc."""

from __future__ import annotations

import re
from pathlib import Path

from gpukernel.compiler import headers
from gpukernel.compiler.amd import options, output
from gpukernel.compiler.entry import host_binary, write_unit
from gpukernel.compiler.fingerprint import fingerprint
from gpukernel.compiler.programs import link_inputs, run_compiler, search_at_run_time
from gpukernel.compiler.records import Binary, Request
from gpukernel.compiler.scratch import scratch_folder
from gpukernel.core.arch import Arch

# Including the header of one of these is taken as the wish to link it.
_LIBRARIES = ("hipblas", "hipblaslt", "hiprand", "hipsparse", "rocblas")
# Each library keeps its own symbols and statics, also beside an older build of the same source.
_SHARED_LIBRARY = ("-shared", "-fPIC", "-Wl,-Bsymbolic,--trace")
UNKNOWN_TARGET = re.compile(r"invalid target ID|unsupported HIP gpu architecture|ROCm device library for gfx")


def compile_kernel(program: Path, request: Request, arch: Arch) -> Binary:
    with scratch_folder() as scratch:
        unit = write_unit(scratch / "unit.hip", request)
        device_only = ["--cuda-device-only", "--no-gpu-bundle-output", "-save-temps=obj", "-c"]
        image = scratch / "unit.hsaco"
        command = [*_command(program, request, arch, scratch), *device_only, "-o", str(image), str(unit)]
        run_compiler(request, "hipcc", command, scratch)
        assembly = next(scratch.glob("*amdgcn*.s")).read_text(errors="replace")
        return output.binary_from_assembly(request, image.read_bytes(), assembly)


def compile_function(program: Path, request: Request, arch: Arch) -> Binary:
    headers = {Path(name).stem for name in fingerprint(request).outside}
    libraries = [*options.link_options(request), *(f"-l{name}" for name in _LIBRARIES if name in headers)]
    folder = program.resolve().parents[1] / "lib"
    with scratch_folder() as scratch:
        unit = write_unit(scratch / "unit.hip", request, "GPUKERNEL_LAST_ERROR(hip)", on_host=True)
        library = scratch / "unit.so"
        files, shared = link_inputs(request, scratch)
        # hipcc puts `-x hip` before a source, and that holds for every file after it.
        inputs = sorted([str(unit), *files], key=lambda name: name.endswith((".cu", ".hip")))
        command = [*_command(program, request, arch, scratch), *_SHARED_LIBRARY, "-Wl,--start-group"]
        command += [*inputs, "-Wl,--end-group", *shared, *search_at_run_time(folder), *libraries]
        run_compiler(request, "hipcc", [*command, "-o", library], scratch)
        image = library.read_bytes()
    return host_binary(request, image)


def _command(program: Path, request: Request, arch: Arch, scratch: Path) -> list[str]:
    return [
        str(program),
        *options.common_options(request, arch, scratch),
        *headers.first_header(is_cuda=headers.is_cuda_source(request)),
    ]
