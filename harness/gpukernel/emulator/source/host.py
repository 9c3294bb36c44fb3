"""The host's C++ compiler, and the options under which it imitates a GPU."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from gpukernel.compiler import flags, headers
from gpukernel.compiler.programs import run_compiler
from gpukernel.compiler.records import Request
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError

GET_COMPILER = "install g++ 11 or newer (Debian and Ubuntu: apt install g++), or name yours in CXX"
HEADERS = Path(__file__).with_name("include")
TWINS = Path(__file__).parents[1] / "isa"
# Each library keeps its own symbols and statics, also beside an older build of the same source.
LIBRARY = ("-shared", "-fPIC", "-fno-gnu-unique", "-Wl,-Bsymbolic", "-pipe", "-w")
# Integers wrap and memory has no type, as on a GPU. A load stays where it was written, even if unused there.
SEMANTICS = (
    "-fwrapv",
    "-fno-strict-aliasing",
    "-fno-tree-sink",
    "-fno-delete-null-pointer-checks",
    "-fno-threadsafe-statics",
    "-fno-math-errno",
    "-fno-stack-protector",
    "-fno-semantic-interposition",
    "-flax-vector-conversions",
    *(f"-fno-builtin-ll{name}" for name in ("rint", "rintf", "round", "roundf")),  # functions.h has its own
)
# Each access first calls the engine, for volatiles and for the race detector, whose reports need its line.
INSTRUMENTATION = (
    "-fsanitize=alignment,return",
    "-gdwarf-4",  # addr2line names the wrong file from some of DWARF 5's tables
    "-g1",
    "-Wl,--build-id",
    "-fno-optimize-sibling-calls",
    "-fno-plt",  # a call for every access can ill afford a second jump
    "-fsanitize=thread",
    "--param=tsan-distinguish-volatile=1",
    "--param=tsan-instrument-func-entry-exit=0",
)
# Named, as the defaults would bring in the sanitizers' own libraries. Our runtime answers their calls.
SYSTEM_LIBRARIES = ("-nodefaultlibs", "-lstdc++", "-lm", "-lc", "-lgcc_s", "-lgcc")
_NEW_DIALECT = re.compile(r"-std=(c|gnu)\+\+2.")
_VENDOR_LIBRARY = re.compile(r"-l(cu|nv|hip|roc|amd).*")


def find() -> Path | None:
    found = (shutil.which(name) for name in (os.environ.get("CXX"), "g++", "c++") if name)
    return next((Path(each) for each in found if each and "clang" not in Path(each).resolve().name), None)


def program() -> Path:
    path = find()
    if path is None:
        raise CompileError(f"the emulator needs a C++ compiler, and none was found: {GET_COMPILER}")
    return path


def dialect(request: Request) -> str:
    asked = [flag for flag in _user_flags(request) if flag.startswith("-std=")]
    return asked[-1] if asked else "-std=gnu++17"


def preprocessor_options(request: Request, arch: Arch, sources: list[str], scratch: Path) -> list[str]:
    """The same for all of `sources`: they are HIP if one is."""
    is_cuda = headers.is_cuda_source(request) or not _reaches_hip(request, arch, sources, scratch)
    return [
        dialect(request),
        "-ftrack-macro-expansion=0",  # or what our macros expand to would count as a system header
        *(f"-D{macro}" for macro in _macros(arch, is_cuda)),
        *(f"-I{folder}" for folder in request.include_dirs),
        *(f"-isystem{folder}" for folder in (HEADERS, TWINS, headers.CUDA_HEADERS, headers.RUNTIME_HEADERS)),
        *headers.first_header(is_cuda=is_cuda),
        *_user_flags(request),
    ]


def _reaches_hip(request: Request, arch: Arch, sources: list[str], scratch: Path) -> bool:
    """Source for both vendors names HIP's headers under a condition, which may not hold for NVIDIA."""
    if arch.vendor == "amd":
        return True
    listing = [str(program()), "-M", "-MG", "-nostdinc", "-x", "c++", *_user_flags(request), *sources]
    listing += [f"-D{macro}" for macro in _macros(arch, is_cuda=True)]
    listing += [f"-I{folder}" for folder in (*request.include_dirs, scratch)]  # g++ insists on one
    try:
        return any(name.startswith("hip/") for name in run_compiler(request, "g++", listing, scratch).split())
    except CompileError:  # a condition needs one of the headers that are left out
        return True


def link_options(request: Request) -> list[str]:
    wanted = (flag for flag in flags.for_clang(request.options) if flags.LINK_FLAG.fullmatch(flag))
    options = [flag for flag in wanted if not _VENDOR_LIBRARY.fullmatch(flag)]
    return [*options, "-Wl,--trace"] if options else []


def _user_flags(request: Request) -> list[str]:
    """Those that say what the source means. How to optimise it for a GPU is of no use here."""
    options = request.options
    return [
        each for each in options if flags.PREPROCESSOR_FLAG.fullmatch(each) or _NEW_DIALECT.fullmatch(each)
    ]


def _macros(arch: Arch, is_cuda: bool) -> list[str]:
    is_amd, (major, minor, *_) = arch.vendor == "amd", arch.version
    limits = (major, minor, arch.lanes, arch.shared_memory, arch.static_shared_memory, arch.max_cluster)
    macros = [
        "GPUKERNEL_EMULATED",
        "GPUKERNEL_SOURCE_ENGINE",
        f"GPUKERNEL_AMD={is_amd:d}",
        f"GPUKERNEL_LANES={arch.lanes}",
        f'GPUKERNEL_MODULE="{arch}",{is_amd:d},{",".join(map(str, limits))}',
        *(["GPUKERNEL_CUDA_SOURCE"] if is_cuda else ["__HIPCC__", "__HIP_DEVICE_COMPILE__"]),
    ]
    if is_amd:
        vendor = ["__HIP__", "__HIP_PLATFORM_AMD__", "__AMDGCN__", "__AMDGPU__"]
        return [*macros, *vendor, f"__{arch}__", f"__GFX{major}__"]
    versions = [
        "__CUDACC_VER_MAJOR__=13",
        "__CUDACC_VER_MINOR__=0",
        "CUDART_VERSION=13000",
        "CUDA_VERSION=13000",
    ]
    return [*macros, "__CUDACC__", f"__CUDA_ARCH__={major}{minor}0", *versions]
