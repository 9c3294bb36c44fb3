"""Turns flags written for nvcc or hipcc into those of a plain clang or g++."""

from __future__ import annotations

import re
from collections.abc import Iterator

TARGET_FLAG = re.compile(r"--(?:offload-arch|amdgpu-target)=(\S+)")
LINK_FLAG = re.compile(r"-[lL].+|-Wl,.+")
_OLD_DIALECT = re.compile(r"-std=(c|gnu)\+\+(03|11)")  # entry.cuh needs C++14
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


def for_clang(flags: tuple[str, ...]) -> Iterator[str]:
    """Without those that name a target, or that only nvcc knows."""
    remaining = iter(flags)
    for flag in remaining:
        if (option := _NVCC_OPTION.fullmatch(flag)) and not option[2]:
            flag = f"{flag}={next(remaining, '')}"
        one_dash = flag[flag.startswith("--") :]
        if one_dash in _CLANG_SPELLINGS:
            yield from _CLANG_SPELLINGS[one_dash]
        elif _OLD_DIALECT.fullmatch(one_dash):
            yield "-std=c++14"
        elif not (option or _NVCC_SWITCH.fullmatch(flag) or TARGET_FLAG.fullmatch(flag)):
            yield flag
