"""Tells a known gap in the source engine, which skips a test, from an error, which fails it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from gpukernel.compiler.building import toolchain
from gpukernel.compiler.headers import missing_vendor_header
from gpukernel.compiler.records import Request, read_source
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError, Unsupported
from gpukernel.emulator.source.rewriting import UNSUPPORTED

_LOCATED = re.compile(r"(.+?):(\d+):(?:\d+:)? (?:fatal )?[Ee]rror: (.*)")
_LACKING_NAME = re.compile(
    r"error: '((?:tex|surf)\w*[123]D\w*|(?:cuda|hip)(?:Graph|Texture|Surface)\w+|CU[a-z]\w+|cu[A-Z]\w+"
    r"|__builtin_amdgcn_\w+|__nv_\w+|__bf16)' (?:was not declared|does not name)"
)
_UNDECLARED = re.compile(
    r"not (been )?declared|(does not|nor) name|is not a (member|namespace|type|class)|incomplete type"
    r"|no arguments to|no member named|expected (class-name|type-specifier|nested-name|template-name)"
)
_SYNTAX = re.compile(r"expected|stray|missing terminating|unterminated|#error|invalid suffix")
_VENDORS_NAME = re.compile(r"'[^']*(cu|nv|nccl|rccl|hip|roc|thrust|tex|surf|::|__)|member of", re.IGNORECASE)


def explain(
    error: CompileError, request: Request, arch: Arch, build_without: Callable[[Sequence[str]], object]
) -> CompileError | Unsupported:
    """`build_without` builds again, with empty files for the headers that it is given."""
    if error.cause in ("entry", "crash") or not _LOCATED.match(error.diagnostic):
        return error
    name = _LACKING_NAME.search(error.log)
    lacking = missing_vendor_header(error.log) or (name and name[1])
    gap = Unsupported(f"{UNSUPPORTED}code that uses {lacking}")
    vendor = toolchain(arch.vendor)
    if any(tool.found for tool in vendor.tools()):  # the GPU's own compiler knows best
        try:
            vendor.compile_request(request, arch)
        except CompileError as own:
            if own.cause != "missing":
                return own
        else:
            if not lacking:
                gap = Unsupported(
                    f"{request.subject} compiles for {arch}, but not for the emulator: {error.diagnostic}"
                )
                gap.diagnostic = error.diagnostic
            return gap
    return (_other_error(error, request, build_without) or gap) if lacking else error


def _other_error(
    error: CompileError, request: Request, build_without: Callable[[Sequence[str]], object]
) -> CompileError | None:
    """A missing header ends a compile at once, and would hide every mistake after it."""
    absent: list[str] = []
    while (header := missing_vendor_header(error.log)) and header not in absent:
        absent.append(header)
        try:
            build_without(absent)
        except CompileError as further:
            error = further
        else:
            return None
    if error.cause != "source":
        return error
    if mistake := _first_mistake(error, request):
        return CompileError(f"g++ could not build {request.subject}:\n{mistake}", log=mistake)
    return None


def _first_mistake(error: CompileError, request: Request) -> str | None:
    """An error that does not follow from the vendor's declarations being absent."""
    excused: dict[str, range] = {}  # by file, the statement with the latest undeclared name
    undeclared: set[str] = set()  # g++ says so once in each function, and later only that it is lost
    for match in filter(None, map(_LOCATED.match, error.errors)):
        file, line, message = match[1], int(match[2]), match[3]
        if _UNDECLARED.search(message):
            # After the vendor's first name, others may be its too, or be declared in terms of it.
            if not excused and not _VENDORS_NAME.search(message.partition(";")[0]):
                return match[0]
            excused[file] = _statement(request, file, line)
            undeclared.update(re.findall(r"^'(\w+)'", message))
        elif _SYNTAX.match(message) and line not in excused.get(file, ()) and not file.startswith("<e"):
            words = re.findall(r"\w+", "".join(_lines(request, file)[line - 1 : line]))
            if undeclared.isdisjoint(words):
                return match[0]
    return None


def _lines(request: Request, file: str) -> list[str]:
    texts = {request.label: request.text, "<prelude>": request.prelude}
    return (texts.get(file) or (read_source(Path(file)) if Path(file).is_file() else "")).split("\n")


def _statement(request: Request, file: str, first: int) -> range:
    """The lines from `first` to the end of its statement, where g++ finds its feet again."""
    lines = enumerate(_lines(request, file)[first - 1 :], first)
    return range(first, next((number for number, line in lines if re.search("[;{]", line)), first) + 1)
