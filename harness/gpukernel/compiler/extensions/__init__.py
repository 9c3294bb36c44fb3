"""Builds the source of a torch extension against a small stand-in for torch's headers.

The real ones take minutes to compile, need torch, and lead to a CUDA that the emulator is not.
"""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from gpukernel.compiler.declarations import COMMENT_OR_STRING
from gpukernel.compiler.extensions.pruning import pruned
from gpukernel.compiler.fingerprint import Fingerprint
from gpukernel.compiler.headers import digest_of
from gpukernel.compiler.records import Binary, Request, Toolchain
from gpukernel.compiler.scratch import scratch_folder
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError, Unsupported

_HOME = Path(__file__).parent
_TORCHS_HEADER = re.compile(r"(torch|ATen|c10|THC)(/[\w-]+)+\.\w+")
_PYTHONS_HEADER = re.compile(r"pybind11(/[\w-]+)+\.h|Python\.h")
_OF_THE_STANDARD = "atomic bitset chrono deque list map set thread unordered_set variant".split()
# What torch's headers bring along, by the names that show a need. To include it all would take seconds.
_BROUGHT = {
    "cublas_v2.h": r"cublasHandle_t|cublas[A-Z]\w*[Gg]emm\w*",
    "cublasLt.h": r"cublasLt[A-Z]\w+",
    "cusparse.h": r"cusparse[A-Z]\w+",
    "mutex": r"std::(mutex|lock_guard|call_once)",
    **{name: f"std::{name}" for name in _OF_THE_STANDARD},
}
_AFTER_THE_LINE = re.compile(r"((?<=\d):\d+)?: error.*", re.DOTALL)
_SCOPE = r"(?:torch|at|c10|caffe2|py|pybind11)\b"
# As nvcc, g++ and clang say that a name is not there.
_LACKING = re.compile(
    rf"""(?:namespace|class) ["']{_SCOPE}.* has no member|is not a member of ["']{_SCOPE}"""
    rf"""|(?:no (?:member|type|template) named .*)? in (?:namespace )?'{_SCOPE}"""
    rf"""|'{_SCOPE}.*has not been declared"""
    rf"""|name followed by "::".*\n.*\b{_SCOPE}::\w+::"""
    r"""|["'](?:AT|TORCH|C10|THC)_\w+["'] (?:is undefined|was not declared)"""
    r"""|undeclared identifier '(AT|TORCH|C10)_"""
)


def identity(inputs: Fingerprint) -> str:
    """Empty unless the source includes headers of torch's that its own folders lack."""
    return digest_of(_HOME) if any(map(_TORCHS_HEADER.fullmatch, inputs.outside)) else ""


def compile_request(tools: Toolchain, request: Request, inputs: Fingerprint, arch: Arch) -> Binary:
    text = pruned(request)
    common = f"#include <gpukernel_torch/all.h>\n{_brought_along(text, inputs)}"
    with scratch_folder() as scratch:
        for name in inputs.outside:
            if _TORCHS_HEADER.fullmatch(name) or _PYTHONS_HEADER.fullmatch(name):
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                # Sources that do not include such a header often define its names themselves.
                own = f"#include <by_name/{name}>\n" * (_HOME / "include" / "by_name" / name).is_file()
                (scratch / name).write_text(common + own)
        folders = (*request.include_dirs, scratch, _HOME / "include")
        try:
            return tools.compile_request(replace(request, text=text, include_dirs=folders), arch)
        except CompileError as error:
            if request.siblings and error.cause == "source":  # it may lie in a function that one alone needs
                error.cause = "entry"
            elif _is_a_gap(error):
                text = f"{request.subject} uses more of torch than the stand-in for its headers has"
                raise Unsupported(f"{text}: {_with_source(error, error.diagnostic)}") from None
            raise


def _brought_along(text: str, inputs: Fingerprint) -> str:
    code = COMMENT_OR_STRING.sub(" ", "\n".join([text, *inputs.texts()]))
    needed = (name for name, sign in _BROUGHT.items() if re.search(rf"\b(?:{sign})\b", code))
    return "\n".join(["#ifndef __CUDACC_RTC__", *(f"#include <{name}>" for name in needed), "#endif\n"])


def _with_source(error: CompileError, diagnostic: str) -> str:
    return "\n".join(error.log[error.log.index(diagnostic) :].splitlines()[:2])


def _is_a_gap(error: CompileError) -> bool:
    """Other errors may follow from a name that we lack, but bad syntax on another line does not."""
    with_source = (_with_source(error, each) for each in error.errors)
    lines = {_AFTER_THE_LINE.sub("", each) for each in with_source if _LACKING.search(each)}
    mistakes = {_AFTER_THE_LINE.sub("", each) for each in error.errors if "error: expected" in each}
    return _AFTER_THE_LINE.sub("", error.diagnostic) in lines and mistakes <= lines
