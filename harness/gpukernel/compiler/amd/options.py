"""The options that hiprtc, hipcc and clang share: all three are clang underneath."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from gpukernel.compiler.fingerprint import fingerprint
from gpukernel.compiler.records import Request
from gpukernel.core.arch import Arch

INCLUDE = Path(__file__).with_name("include")
RUNTIME_HEADERS = INCLUDE / "runtime"  # in place of ROCm's
CUDA_HEADERS = INCLUDE / "cuda"  # CUDA's names for HIP's things
STANDARD_HEADERS = INCLUDE / "standard"  # for a compiler that has no C++ library

_TARGET_FLAG = re.compile(r"--(?:offload-arch|amdgpu-target)=(\S+)")
_OLD_DIALECT = re.compile(r"-std=(c|gnu)\+\+(03|11)")  # entry.cuh needs C++14
_LINK_FLAG = re.compile(r"-[lL].+|-Wl,.+")
# One test may run for both vendors, with flags that only nvcc knows. These take a value.
_NVCC_OPTION = re.compile(
    r"--?(arch|gpu-architecture|code|gencode|generate-code|Xptxas|ptxas-options|Xcompiler|compiler-options"
    r"|Xcudafe|maxrregcount|diag-suppress|ccbin|rdc|ftz|prec-div|prec-sqrt|fmad)(=.*)?"
)
_NVCC_SWITCH = re.compile(
    r"--?(lineinfo|generate-line-info|G|expt-[\w-]+|extended-lambda|restrict|extra-device-vectorization)"
)
_CLANG_SPELLINGS = {
    "-use_fast_math": ("-ffast-math", "-fno-finite-math-only"),  # nvcc's keeps infinities and NaNs
    "-fmad=false": ("-ffp-contract=off",),
    "-ftz=true": ("-fgpu-flush-denormals-to-zero",),
}


def common_options(request: Request, arch: Arch) -> list[str]:
    """The user's flags come last, and so override ours."""
    flags = [flag for flag in _clang_flags(request.flags) if not _LINK_FLAG.fullmatch(flag)]
    return [
        f"--offload-arch={target(request, arch)}",
        "-O3",
        "-std=c++17",
        "-Wno-c++11-narrowing",  # nvcc and g++ only warn
        *(f"-I{folder}" for folder in request.include_dirs),
        f"-isystem{CUDA_HEADERS}",
        *(["-DGPUKERNEL_CUDA_SOURCE"] if is_cuda_source(request) else []),
        *flags,
    ]


def link_options(request: Request) -> list[str]:
    return [flag for flag in _clang_flags(request.flags) if _LINK_FLAG.fullmatch(flag)]


def first_header(request: Request) -> list[str]:
    """nvcc includes the runtime's header unasked, and sources count on that."""
    return ["-include", "cuda_runtime.h" if is_cuda_source(request) else "hip/hip_runtime.h"]


def is_cuda_source(request: Request) -> bool:
    return not any(name.startswith("hip/") for name in fingerprint(request).outside)


def target(request: Request, arch: Arch) -> str:
    """The device's target. Flags copied from a Makefile may add features to it, but not pick another card."""
    lists = (match[1] for flag in request.flags if (match := _TARGET_FLAG.fullmatch(flag)))
    asked = (each for listed in lists for each in listed.split(","))
    return next((each for each in asked if each.partition(":")[0] == arch.name), arch.target)


def _clang_flags(flags: tuple[str, ...]) -> Iterator[str]:
    remaining = iter(flags)
    for flag in remaining:
        if (option := _NVCC_OPTION.fullmatch(flag)) and not option[2]:
            flag = f"{flag}={next(remaining, '')}"
        one_dash = flag[flag.startswith("--") :]
        if one_dash in _CLANG_SPELLINGS:
            yield from _CLANG_SPELLINGS[one_dash]
        elif _OLD_DIALECT.fullmatch(one_dash):
            yield "-std=c++14"
        elif not (option or _NVCC_SWITCH.fullmatch(flag) or _TARGET_FLAG.fullmatch(flag)):
            yield flag
