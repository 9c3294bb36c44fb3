"""From a request to a binary: out of an archive, out of the cache, or through a compiler."""

from __future__ import annotations

import copy
import functools
import hashlib
import importlib
import itertools
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal, cast

from gpukernel.compiler import archive, flags, reads
from gpukernel.compiler.cache import Cache
from gpukernel.compiler.declarations import parameter_names
from gpukernel.compiler.diagnostics import crash
from gpukernel.compiler.entry import entry_header
from gpukernel.compiler.fingerprint import Fingerprint, fingerprint
from gpukernel.compiler.records import Binary, Reads, Request, Toolchain, read_source
from gpukernel.core import journal, settings
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError, Unsupported

TOOLCHAINS = ("nvidia", "amd")
Origin = Literal["compiler", "cache", "archive", "failed"]


def toolchain(name: str) -> Toolchain:
    return cast(Toolchain, importlib.import_module(f"gpukernel.compiler.{name}"))


@functools.cache
def compiler_of(vendor: str) -> str:
    """The name and version of the compiler that is tried first, for the record."""
    found = next((tool for tool in toolchain(vendor).tools() if tool.found), None)
    return f"{found.name} {found.detail.partition(' at ')[0]}" if found and found.detail[0] != "/" else ""


def build(request: Request, arch: Arch, *, tools: Toolchain | None = None) -> Binary:
    """The binary for `request` on `arch`, from its vendor's compiler, or else from an emulator's `tools`."""
    origin: Origin = "failed"
    journal.record(journal.Compiling(request.name, arch.name))
    try:
        inputs = fingerprint(request)
        name = f"{request.name}@{inputs.entry[:32]}"
        if tools:
            refuse_gpu_code(request.linked)
            binary, origin = _cached_or_compiled(request, inputs, arch, tools)
        else:
            binary, origin = _archived_or_built(request, inputs, arch, name)
            archive.offer(name, arch.name, binary)
    finally:
        journal.record(journal.Built(request.name, arch.name, origin))
    return binary


def is_current(binary: Binary) -> bool:
    """Whether a binary still holds for a request whose fingerprint has not changed."""
    return reads.unchanged(binary.reads, installed=False)


def refuse_gpu_code(paths: Iterable[Path]) -> None:
    """Such a library's launches would fail unseen with no GPU, and its kernels would get the blame."""
    for path in paths:
        if {".so", ".a", ".o"} & set(path.suffixes) and re.search(rb"\.(nv|hip)_fatbin\0", path.read_bytes()):
            raise Unsupported(f"the emulator needs source, and {path.name} is compiled for a GPU")


def _archived_or_built(request: Request, inputs: Fingerprint, arch: Arch, name: str) -> tuple[Binary, Origin]:
    path = settings.current().archive
    if path and (binary := archive.find(path, name, arch.name)):
        moved, is_current = reads.unchanged_elsewhere(binary.reads, inputs)
        if is_current:
            return replace(binary, reads=moved), "archive"
    try:
        return _cached_or_compiled(request, inputs, arch, toolchain(arch.vendor))
    except CompileError as error:
        if path is None:
            raise
        wanted = f"{request.name} for {arch} built from this source, these headers and these flags"
        raise error.with_hint(f"It had to be compiled, as {path} has no {wanted}.") from None


# Compilers are deterministic, so forty tests of one broken kernel need only one attempt.
_refusals: dict[str, tuple[CompileError | Unsupported, Reads]] = {}


def _cached_or_compiled(
    request: Request, inputs: Fingerprint, arch: Arch, tools: Toolchain
) -> tuple[Binary, Origin]:
    # The paths count too: they end up in assert messages and in a library's search path.
    paths = request.path, request.include_dirs, request.flags, request.linked, inputs.folders
    facts = inputs.entry, paths, arch, tools.identity(), entry_header()
    cache, key = Cache(), hashlib.sha256(ascii(facts).encode()).hexdigest()
    if key in _refusals and reads.unchanged(_refusals[key][1]):
        raise copy.copy(_refusals[key][0])
    with cache.building(key):
        if (binary := cache.get(key)) and reads.unchanged(binary.reads):
            return binary, "cache"
        with reads.reporting() as report:
            result = _attempt(request, arch, tools)
        named = (flags.SEARCH_FLAG.fullmatch(option) for option in request.options)
        search = [*map(str, request.include_dirs), *(match[2] for match in named if match)]
        watched, is_certain = reads.record(report, inputs, search)
        is_certain &= fingerprint(request) == inputs  # or a header was saved meanwhile
        if not isinstance(result, Binary):
            if is_certain and (isinstance(result, Unsupported) or result.cause in ("source", "entry")):
                _refusals[key] = copy.copy(result), watched
            raise result
        binary = replace(_with_names(result, request, inputs), reads=watched)
        if is_certain:
            cache.put(key, binary)
    return binary, "compiler"


def _attempt(request: Request, arch: Arch, tools: Toolchain) -> Binary | CompileError | Unsupported:
    try:
        return tools.compile_request(request, arch)
    except (CompileError, Unsupported) as error:
        return error
    except OSError as error:  # from a scratch file
        return crash(request, "the compiler", str(error))


def _with_names(binary: Binary, request: Request, inputs: Fingerprint) -> Binary:
    headers = (read_source(path) for path in inputs.headers if path.suffix not in (".so", ".a", ".o"))
    texts = itertools.chain((request.text, request.prelude), headers)
    names = parameter_names(request.name, len(binary.parameters), texts)
    named = (replace(each, name=name) for each, name in zip(binary.parameters, names, strict=True))
    return replace(binary, parameters=tuple(named))
