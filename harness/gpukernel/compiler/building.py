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

from gpukernel.compiler import archive, extensions, flags, reads
from gpukernel.compiler.cache import Cache
from gpukernel.compiler.declarations import entry_points, parameter_names
from gpukernel.compiler.diagnostics import crash
from gpukernel.compiler.entry import entry_header
from gpukernel.compiler.fingerprint import Fingerprint, fingerprint
from gpukernel.compiler.records import VOID, Binary, Reads, Request, Toolchain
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
            binary, origin = _cached_or_compiled(request, inputs, arch, tools)
        else:
            binary, origin = _archived_or_built(request, inputs, arch, name)
            archive.offer(name, arch.name, binary)
    finally:
        journal.record(journal.Built(request.name, arch.name, origin))
    return binary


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


def _cached_or_compiled(
    request: Request, inputs: Fingerprint, arch: Arch, tools: Toolchain
) -> tuple[Binary, Origin]:
    """One compile serves every entry point that the source plainly defines."""
    # The paths count too: they end up in assert messages and in a library's search path.
    paths = request.path, request.include_dirs, request.flags, request.linked, inputs.folders
    facts = (
        inputs.source,
        request.kind,
        paths,
        arch,
        tools.identity(),
        entry_header(),
        extensions.identity(inputs),
    )
    names = _entry_points(request.text, request.kind)
    if len(names) > 1 and request.name in names:
        together = replace(request, name=names[0], siblings=names[1:])
        unit, origin = _fetched(together, inputs, arch, tools, facts)
        found = dict([(names[0], unit), *unit.siblings]).get(request.name)
        if unit.image and found and found.format == unit.format:
            return replace(found, image=found.image or unit.image, siblings=(), reads=unit.reads), origin
    return _fetched(request, inputs, arch, tools, facts)


@functools.lru_cache(maxsize=16)
def _entry_points(text: str, kind: str) -> tuple[str, ...]:
    return tuple(entry_points(text, kernels=kind == "kernel"))


# Compilers are deterministic, so forty tests of one broken kernel need only one attempt.
_errors: dict[str, tuple[CompileError, Reads]] = {}


def _fetched(
    request: Request, inputs: Fingerprint, arch: Arch, tools: Toolchain, facts: object
) -> tuple[Binary, Origin]:
    cache, key = Cache(), hashlib.sha256(ascii((facts, request.names)).encode()).hexdigest()
    if key in _errors and reads.unchanged(_errors[key][1]):
        raise copy.copy(_errors[key][0])
    origin: Origin = "cache"
    with cache.building(key):
        binary = cache.get(key)
        if not (binary and reads.unchanged(binary.reads) and _skip_holds(binary, arch)):
            with reads.reporting() as report:
                result, origin = _attempt(request, inputs, arch, tools), "compiler"
            named = (flags.SEARCH_FLAG.fullmatch(option) for option in request.options)
            search = [*map(str, request.include_dirs), *(match[2] for match in named if match)]
            watched, is_certain = reads.record(report, inputs, search)
            is_certain &= fingerprint(request).source == inputs.source  # or a header was saved meanwhile
            if isinstance(result, CompileError):
                if is_certain and result.cause in ("source", "entry"):
                    _errors[key] = copy.copy(result), watched
                raise result
            binary = replace(result, reads=watched)
            if is_certain:
                cache.put(key, binary)
    if binary.format == "skip":
        skip = Unsupported(binary.image.decode())
        skip.diagnostic = binary.assembly or ""
        raise skip
    return binary, origin


def _skip_holds(binary: Binary, arch: Arch) -> bool:
    """The vendor's compiler had a say in a skip, if there was one."""
    return binary.format != "skip" or binary.symbol == toolchain(arch.vendor).identity()


def _attempt(request: Request, inputs: Fingerprint, arch: Arch, tools: Toolchain) -> Binary | CompileError:
    try:
        if extensions.identity(inputs):
            binary = extensions.compile_request(tools, request, inputs, arch)
        else:
            binary = tools.compile_request(request, arch)
    except Unsupported as skip:
        reason, judge = str(skip).encode(errors="replace"), toolchain(arch.vendor).identity()
        return Binary("skip", reason, judge, (), VOID, assembly=skip.diagnostic)
    except CompileError as error:
        # An empty binary records that these entry points must be built one by one.
        return Binary("host", b"", "", (), VOID) if request.siblings and error.cause == "entry" else error
    except OSError as error:  # from a scratch file
        return crash(request, "the compiler", str(error))
    siblings = tuple((name, _with_names(each, name, request, inputs)) for name, each in binary.siblings)
    return replace(_with_names(binary, request.name, request, inputs), siblings=siblings)


def _with_names(binary: Binary, entry: str, request: Request, inputs: Fingerprint) -> Binary:
    texts = itertools.chain((request.text, request.prelude), inputs.texts())
    names = parameter_names(entry, len(binary.parameters), texts)
    named = (replace(each, name=name) for each, name in zip(binary.parameters, names, strict=True))
    return replace(binary, parameters=tuple(named))
