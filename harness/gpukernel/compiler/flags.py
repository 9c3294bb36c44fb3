"""Reads flags as a Makefile for nvcc or hipcc has them, and respells them for each compiler."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

TARGET_FLAG = re.compile(r"--(?:offload-arch|amdgpu-target)=(\S+)")
LINK_FLAG = re.compile(r"-l(?!ineinfo$|ink$|ib$).+|-L.+|-Wl,.+|-Xlinker=.+", re.DOTALL)
SEARCH_FLAG = re.compile(r"(-I|-isystem|-iquote|-idirafter)(.+)", re.DOTALL)
PREPROCESSOR_FLAG = re.compile(r"-(?:[DUI]|isystem|iquote|idirafter|include).+", re.DOTALL)

# Each option that takes a value, as it is spelled here, and its other names.
_VALUED = {
    "-I": "--include-path --include-directory",
    "-D": "--define-macro",
    "-U": "--undefine-macro",
    "-L": "--library-path",
    "-l": "--library",
    "-O": "--optimize",
    "-isystem": "--system-include",
    "-iquote": "",
    "-idirafter": "",
    "-include": "--pre-include --include",
    "-std=": "--std",
    "-arch=": "--gpu-architecture --arch",
    "-code=": "--gpu-code",
    "-gencode=": "--generate-code --gencode",
    "--offload-arch=": "--amdgpu-target",
    "-Xcompiler=": "--compiler-options --Xcompiler",
    "-Xlinker=": "--linker-options",
    "-Xptxas=": "--ptxas-options --Xptxas",
    "-Xcudafe=": "",
    "-Xfatbin=": "--fatbin-options",
    "-Xnvlink=": "--nvlink-options",
    "-ccbin=": "--compiler-bindir",
    "-cudart=": "--cudart",
    "-rdc=": "--relocatable-device-code",
    "--threads=": "-t",
    "-x=": "--x",
    "-o=": "--output-file",
    "-MF=": "-MT -MQ --dependency-output",
    **{f"-{name}=": f"--{name}" for name in ("maxrregcount", "diag-suppress", "default-stream")},
    **{f"-{name}=": f"--{name}" for name in ("ftz", "prec-div", "prec-sqrt", "fmad")},
}
_SPELLING = {name: own for own, others in _VALUED.items() for name in (own.rstrip("="), *others.split())}
_NAME_AND_VALUE = re.compile(r"(--?[A-Za-z][\w-]*)(?:(?:=|\s+)(.*))?", re.DOTALL)
# What to make, and where to put it, is not for the flags to say.
_IGNORED = re.compile(
    r"-(c|x=.*|o=.*|MF=.*|MM?D|MP|-?shared|-?cubin|-?ptx|-compile|-?keep|fPIC|m64|-threads=.*)"
)
_OLD_DIALECT = re.compile(r"-std=(c|gnu)\+\+(03|11)")  # entry.cuh needs C++14
# One test may run for both vendors, with flags that only nvcc knows.
_NVCC_ONLY = re.compile(
    r"-(arch|code|gencode|X(compiler|ptxas|cudafe|fatbin|nvlink)|ccbin|cudart|rdc|maxrregcount|diag-suppress"
    r"|default-stream|ftz|prec-div|prec-sqrt|fmad)=.*"
    r"|--?(lineinfo|generate-line-info|G|expt-[\w-]+|extended-lambda|restrict|extra-device-vectorization"
    r"|forward-unknown-[\w-]+|Wno-deprecated-gpu-targets|res-usage|resource-usage)"
)
_CLANG_SPELLINGS = {
    "-use_fast_math": ("-ffast-math", "-fno-finite-math-only"),  # nvcc's keeps infinities and NaNs
    "-fmad=false": ("-ffp-contract=off",),
    "-ftz=true": ("-fgpu-flush-denormals-to-zero",),
}


def canonical(flags: Iterable[str]) -> Iterator[str]:
    """Each option as one word with one value, under one name: `-Idir`, `-DA=1`, `-arch=sm_90`."""
    words = (word for flag in flags for word in _words(flag) if word)
    for word in words:
        match = _NAME_AND_VALUE.fullmatch(word)
        if match and match[1] in _SPELLING and word != "-O":
            name, value = _SPELLING[match[1]], match[2] or next(words, "")
            if not value:
                raise ValueError(f"the flag {word} needs a value")
            word = name + value
        if _OLD_DIALECT.fullmatch(word):
            yield "-std=c++14"
        elif not _IGNORED.fullmatch(word):
            yield from _unlisted(word)


def for_clang(options: Iterable[str]) -> Iterator[str]:
    """Canonical options for clang or g++, without those that name a target or that only nvcc knows."""
    for option in options:
        one_dash = option[option.startswith("--") :]
        if one_dash in _CLANG_SPELLINGS:
            yield from _CLANG_SPELLINGS[one_dash]
        elif option.startswith("-Xlinker="):
            yield f"-Wl,{option.partition('=')[2].replace(' ', ',')}"
        elif not (_NVCC_ONLY.fullmatch(option) or TARGET_FLAG.fullmatch(option)):
            yield option


def _words(flag: str) -> list[str]:
    """Several options in one string are taken apart. A path or a macro may have anything in it."""
    is_text = re.match(r"[^-]|-[DIL]|-i|-X|--(def|inc|pre-inc|sys|lib|comp|link|ptxas)", flag)
    return [flag] if is_text else re.split(r"\s+(?=-)", flag.strip())


def _unlisted(option: str) -> Iterator[str]:
    """nvcc takes lists, as in `-Ia,b`; and what it hands to the preprocessor holds for every compiler."""
    name, value = option[:2], option[2:]
    if option.startswith("-Xcompiler="):
        value = option.partition("=")[2].strip("'\"")
        if not PREPROCESSOR_FLAG.fullmatch(value) or not os.path.exists(value[2:]):  # noqa: PTH110
            value = re.sub(r",(?=-)|(?<=-isystem),|(?<=-include),|(?<=-I),", " ", value)
            inner = value.split() if "-Wl" not in value else option.partition("=")[2].split()
        else:
            inner = [value]
        for each in canonical(inner):
            is_common = PREPROCESSOR_FLAG.fullmatch(each) or LINK_FLAG.fullmatch(each)
            yield each if is_common else f"-Xcompiler={each}"
    elif _is_list(name, value):
        yield from (name + each for each in value.split(",") if each)
    else:
        yield option


def _is_list(name: str, value: str) -> bool:
    if name in ("-I", "-L"):
        return not os.path.isdir(value)  # noqa: PTH112 (Path raises on a name that is too long)
    # Not -DSHAPE=1,2 or -DARGS=a,b, whose commas belong to the value.
    macros = r"\w+(,\w+)*|(\w+,)*[A-Za-z_]\w*=[^,]*(,[A-Za-z_]\w*=[^,]*)*"
    return name in ("-U", "-l") or (name == "-D" and bool(re.fullmatch(macros, value)))
