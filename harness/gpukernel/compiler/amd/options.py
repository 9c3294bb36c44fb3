"""The options that hiprtc, hipcc and clang share: all three are clang underneath."""

from __future__ import annotations

from pathlib import Path

from gpukernel.compiler import flags, headers
from gpukernel.compiler.programs import clang_reporting
from gpukernel.compiler.records import Request
from gpukernel.core.arch import Arch

STANDARD_HEADERS = Path(__file__).with_name("include") / "standard"  # for a compiler with no C++ library


def common_options(request: Request, arch: Arch, scratch: Path) -> list[str]:
    """The user's flags come last, and so override ours."""
    return [
        f"--offload-arch={target(request, arch)}",
        *clang_reporting(scratch),
        "-O3",
        "-std=c++17",
        "-Wno-c++11-narrowing",  # nvcc and g++ only warn
        *(f"-I{folder}" for folder in request.include_dirs),
        f"-isystem{headers.CUDA_HEADERS}",
        *(["-DGPUKERNEL_CUDA_SOURCE"] if headers.is_cuda_source(request) else []),
        *(flag for flag in flags.for_clang(request.options) if not flags.LINK_FLAG.fullmatch(flag)),
    ]


def link_options(request: Request) -> list[str]:
    return [flag for flag in flags.for_clang(request.options) if flags.LINK_FLAG.fullmatch(flag)]


def target(request: Request, arch: Arch) -> str:
    """The device's target. Flags copied from a Makefile may add features to it, but not pick another card."""
    lists = (match[1] for flag in request.options if (match := flags.TARGET_FLAG.fullmatch(flag)))
    asked = (each for listed in lists for each in listed.split(","))
    return next((each for each in asked if each.partition(":")[0] == arch.name), arch.target)
