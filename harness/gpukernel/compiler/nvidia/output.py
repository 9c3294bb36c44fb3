"""What NVRTC and nvcc share: their options, and the reading of what they produce."""

from __future__ import annotations

import re

from gpukernel.compiler.entry import not_a_kernel, read_signature, with_siblings
from gpukernel.compiler.records import Binary, Request, Resources
from gpukernel.core.arch import Arch

_TARGET_FLAG = re.compile(r"-(?:arch|code|gencode)=.*")


def common_options(request: Request) -> list[str]:
    given = [option for option in request.options if not _TARGET_FLAG.fullmatch(option)]
    dialect = [] if any(option.startswith("-std=") for option in given) else ["-std=c++17"]
    return [*dialect, *(f"-I{folder}" for folder in request.include_dirs), *given]


def target(request: Request, arch: Arch) -> str:
    """The device's target. Flags copied from a Makefile may pick a variant of it, but not another card."""
    named = " ".join(filter(_TARGET_FLAG.fullmatch, request.options))
    asked = (f"sm_{number}" for number in re.findall(r"(?:sm|compute)_(\d+[af])", named))
    return next((each for each in asked if each[:-1] == arch.name), arch.target)


def kernel_binary(request: Request, cubin: bytes, ptx: str, symbols: list[str], log: str) -> Binary:
    """`symbols` are those of the request's names, and `log` is the assembler's verbose output."""
    if any(f".entry {symbol}(" not in ptx for symbol in symbols):
        raise not_a_kernel(request)

    def describe(index: int) -> Binary:
        symbol, signature = symbols[index], read_signature(cubin, index)
        return Binary("cubin", cubin, symbol, *signature, _resources(symbol, log), _ptx_of(symbol, ptx))

    return with_siblings(request, describe)


def _resources(symbol: str, log: str) -> Resources:
    report = log.partition(f"Function properties for {symbol}\n")[2].partition("Compiling entry")[0]

    def figure(pattern: str) -> int:
        match = re.search(pattern, report)
        return int(match[1]) if match else 0

    return Resources(
        registers=figure(r"Used (\d+) registers"),
        spills=figure(r"(\d+) bytes spill stores"),
        shared_memory=figure(r"(\d+) bytes smem"),
        stack=figure(r"(\d+) bytes stack frame"),
    )


def _ptx_of(symbol: str, ptx: str) -> str:
    """The module less its other kernels, so that a search of it says something about this one."""
    kept, position = [], 0
    definition = (
        rf"^(?:\.\w+ )*\.entry (?!{re.escape(symbol)}\()[\w$]+\("  # a declaration breaks its line first
    )
    for other in re.finditer(definition, ptx, re.MULTILINE):
        kept.append(ptx[position : other.start()])
        position = _end_of_block(ptx, other.end())
    text = "".join(kept) + ptx[position:]
    return re.sub(r"^.*\bgpukernel_(?:signature|kernel)_\d+\b.*\n", "", text, flags=re.MULTILINE)


def _end_of_block(ptx: str, start: int) -> int:
    depth = 0
    for brace in re.compile("[{}]").finditer(ptx, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return len(ptx)
