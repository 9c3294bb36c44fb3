"""Compiles device code without ROCm: with a stock clang, against our own headers."""

from __future__ import annotations

import platform
import re
from pathlib import Path

from gpukernel.compiler import headers
from gpukernel.compiler.amd import options, output
from gpukernel.compiler.amd.install import Clang
from gpukernel.compiler.entry import read_signature, with_siblings, write_unit
from gpukernel.compiler.programs import link_inputs, run_compiler
from gpukernel.compiler.records import Binary, Request
from gpukernel.compiler.scratch import scratch_folder
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError

_CODE_OBJECT_VERSION = "-mcode-object-version=5"  # our headers read its hidden arguments
_DEVICE_ONLY = ("-x", "hip", "--cuda-device-only", "-nogpulib", "-nogpuinc", _CODE_OBJECT_VERSION)
_LANGUAGE = ("-fdeclspec", "-mprintf-kind=buffered", "-D__HIP_PLATFORM_AMD__", "-Wno-undefined-internal")
_NAME_FUNCTION = "void* gpukernel_function_GK_INDEX() { return (void*)&GK_ENTRY; }"
# What a missing standard header leads to.
_UNDECLARED = re.compile(
    r"error: .*(undeclared|unknown type|no (member|template|type) named|no matching|reference to)"
)


def compile_kernel(clang: Clang, request: Request, arch: Arch) -> Binary:
    with scratch_folder() as scratch:
        unit = write_unit(scratch / "unit.hip", request)
        assembly = _compile(clang, request, arch, unit)
        image = _link(clang, request, arch, assembly)
        return output.binary_from_assembly(request, image, assembly.read_text(errors="replace"))


def compile_device_side(clang: Clang, request: Request, arch: Arch) -> Binary:
    """Check a host function, and build the kernels that it launches. The result cannot be called."""
    with scratch_folder() as scratch:
        unit = write_unit(scratch / "unit.hip", request, _NAME_FUNCTION)
        for other in link_inputs(request, scratch)[0]:
            if other.endswith(".cu"):
                _compile(clang, request, arch, Path(other))
        image = _link(clang, request, arch, _compile(clang, request, arch, unit))
    return with_siblings(request, lambda index: Binary("hsaco", image, "", *read_signature(image, index)))


def _compile(clang: Clang, request: Request, arch: Arch, unit: Path) -> Path:
    """Source to assembly."""
    assembly = unit.with_suffix(".s")
    command = [
        *clang.compiler,
        f"--target={platform.machine()}-linux-gnu",  # ziglang's default misses the system's headers
        *_DEVICE_ONLY,
        *_LANGUAGE,
        f"-DGPUKERNEL_LANES={64 if '-mwavefrontsize64' in request.flags else arch.lanes}",
        f"-isystem{headers.RUNTIME_HEADERS}",
        *_builtin_headers(clang),
        f"-idirafter{options.STANDARD_HEADERS}",
        *headers.first_header(is_cuda=headers.is_cuda_source(request)),
        *options.common_options(request, arch, unit.parent),
        *("-S", "-o", str(assembly), str(unit)),
    ]
    try:
        run_compiler(request, "clang", command, unit.parent)
    except CompileError as error:
        if not _UNDECLARED.search(error.log):
            raise
        run_compiler(request, "clang", [*command, "-DGPUKERNEL_HOST_HEADERS"], unit.parent)
    return assembly


def _builtin_headers(clang: Clang) -> list[str]:
    """ziglang keeps clang's own headers, such as stddef.h, where clang does not look."""
    folder = Path(clang.compiler[0]).with_name("lib")
    return [f"-resource-dir={folder}"] if (folder / "include" / "stddef.h").is_file() else []


def _link(clang: Clang, request: Request, arch: Arch, assembly: Path) -> bytes:
    scratch = assembly.parent
    relocatable, image = scratch / "unit.o", scratch / "unit.hsaco"
    machine = ["--target=amdgcn-amd-amdhsa", f"-mcpu={options.target(request, arch)}", _CODE_OBJECT_VERSION]
    machine += [flag for flag in request.flags if flag == "-mwavefrontsize64"]
    run_compiler(request, "clang", [*clang.compiler, *machine, "-c", "-o", relocatable, assembly], scratch)
    linking = ["-shared", "--no-undefined", "--gc-sections", "-o", str(image), str(relocatable)]
    run_compiler(request, "ld.lld", [*clang.linker, *linking], scratch)
    return image.read_bytes()
