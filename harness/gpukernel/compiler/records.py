"""What goes into a compiler and what comes out."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from gpukernel.core.arch import Arch
from gpukernel.core.text import decode

EntryKind = Literal["kernel", "function"]
PathLike = str | os.PathLike[str]
Source = PathLike | Sequence[PathLike]

MAX_SOURCE_BYTES = 64 * 2**20
GPU_CODE_SUFFIXES = (".cubin", ".ptx", ".hsaco", ".co")
_MACRO_NAME = re.compile(r"[A-Za-z_]\w*(\([\w\s,.]*\))?")
_FILE_NAME = re.compile(r"[^\n;{}#()]+\.(cu|cuh|hip|h|hpp|c|cc|cpp|so|cubin|ptx|hsaco)")


@dataclass(frozen=True)
class Request:
    """One entry point of one source: a `__global__` kernel, or a host function."""

    kind: EntryKind
    name: str
    text: str
    path: Path | None = None  # where the text came from
    defines: tuple[tuple[str, str], ...] = ()
    include_dirs: tuple[Path, ...] = ()  # absolute; the source's own folder comes first
    flags: tuple[str, ...] = ()
    prelude: str = ""
    linked: tuple[Path, ...] = ()  # further sources, objects or libraries, for a host function
    siblings: tuple[str, ...] = ()  # other entry points of the source, to be described by the same compile

    @classmethod
    def of(
        cls,
        kind: EntryKind,
        source: Source,
        name: str,
        *,
        defines: Mapping[str, object] | None = None,
        include_dirs: Iterable[PathLike] = (),
        flags: Iterable[str] = (),
        prelude: str = "",
    ) -> Request:
        """Check and normalise the arguments of `Device.kernel` and `Device.function`."""
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_:][^\n;]*", name.strip()):
            raise ValueError(f"name must be a C++ name such as 'gemm' or 'gemm<128, 64>', not {name!r}")
        if not isinstance(prelude, str):
            raise TypeError(f"prelude must be source code in a str, not {prelude!r}")
        text, path, linked = _sources(source)
        if linked and kind == "kernel":
            raise ValueError("a kernel is built from one file; only device.function links several")
        folders = [_folder(each) for each in _several("include_dirs", include_dirs)]
        return cls(
            kind=kind,
            name=name.strip(),
            text=text,
            path=path,
            defines=_defines(defines),
            include_dirs=tuple(dict.fromkeys([path.parent, *folders] if path else folders)),
            flags=tuple(os.fspath(flag) for flag in _several("flags", flags)),
            prelude=prelude,
            linked=linked,
        )

    @cached_property
    def options(self) -> tuple[str, ...]:
        """The flags, each as one word in one spelling."""
        from gpukernel.compiler.flags import canonical  # late, like the compilers

        return tuple(canonical(self.flags))

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.siblings

    @property
    def subject(self) -> str:
        """What is being built, for messages."""
        return self.label if self.siblings else f"{self.name} from {self.label}"

    @property
    def label(self) -> str:
        """The file name that messages show."""
        return str(self.path) if self.path else "<source>"


@dataclass(frozen=True)
class Parameter:
    """One parameter of an entry point, or its result, as the compiler saw it."""

    # "opaque" is one of prebuilt code, of which only the size is known. "boxed" is a tensor or its like.
    kind: Literal["void", "bool", "signed", "unsigned", "float", "pointer", "struct", "opaque", "boxed"]
    size: int
    spelling: str  # of the type, such as "const float *"
    alignment: int
    name: str = ""


VOID = Parameter("void", 0, "void", 1)


@dataclass(frozen=True)
class Resources:
    """What one kernel needs of the GPU."""

    registers: int  # per thread
    spills: int  # bytes per thread written to memory for want of registers
    shared_memory: int  # static, in bytes per block
    stack: int = 0  # bytes of local memory per thread


class Read(NamedTuple):
    """A file that a compiler read, or a place where it would have found one."""

    path: str
    digest: str  # empty if there was no file
    version: str = ""  # spares reading it again
    is_installed: bool = False  # part of the system or a toolkit, which differ between machines


class Reads(NamedTuple):
    folders: tuple[str, ...] = ()  # the user's, by which files are found again after a move
    files: tuple[Read, ...] = ()


@dataclass(frozen=True)
class Binary:
    """Compiled code, and what a launch must know of it."""

    # "host" is a shared library for this CPU: a host function, or anything for the emulator.
    # "skip" is only in the cache, and has the reason for an image.
    format: Literal["cubin", "ptx", "hsaco", "host", "skip"]
    image: bytes
    symbol: str  # of a kernel, in the image
    parameters: tuple[Parameter, ...]
    result: Parameter
    resources: Resources | None = None  # only of a kernel for a real GPU
    assembly: str | None = None  # likewise
    suffix: str = ""  # of `gpukernel_call` and `gpukernel_target` in a host library that has several
    # By name. One with no image shares this one's.
    siblings: tuple[tuple[str, Binary], ...] = ()
    reads: Reads = field(default=Reads(), compare=False, repr=False)


class Tool(NamedTuple):
    """A line of `gpukernel info`."""

    name: str
    found: bool
    detail: str  # version and place, or how to get it


class Toolchain(Protocol):
    """Turns requests into binaries. The packages `nvidia`, `amd` and `emulator.source` are each one."""

    def identity(self) -> str:
        """Text that changes with the compiler's version or our headers. It is part of every cache key."""

    def compile_request(self, request: Request, arch: Arch) -> Binary:
        """Build `request`, or raise `CompileError` or `Unsupported`."""

    def tools(self) -> list[Tool]:
        """The compilers that this toolchain looks for. It never raises."""


def read_source(path: Path) -> str:
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise ValueError(f"{path} is larger than the limit for source files, {MAX_SOURCE_BYTES >> 20} MiB")
    return decode(path.read_bytes())


def as_path(source: Source) -> Path | None:
    """The file that `source` names, unless it is code or a list."""
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _FILE_NAME.fullmatch(source)):
        return _file(source)
    return None


def is_prebuilt(path: Path) -> bool:
    """Whether the file is compiled code, for a GPU or as a host library, and not source."""
    return path.suffix in GPU_CODE_SUFFIXES or ".so" in path.suffixes


def _sources(source: Source) -> tuple[str, Path | None, tuple[Path, ...]]:
    if path := as_path(source):
        return read_source(path), path, ()
    if isinstance(source, str):
        return source, None, ()
    if not isinstance(source, Sequence) or isinstance(source, bytes) or not source:
        raise TypeError(f"source must be a Path, the code itself, or a list of them, not {source!r}")
    text, path, _ = _sources(source[0])
    return text, path, tuple(_file(each) for each in source[1:])


def _file(name: PathLike) -> Path:
    path = Path(name).absolute()
    if not path.is_file():
        raise FileNotFoundError(f"there is no source file {path}")
    return path


def _folder(name: PathLike) -> Path:
    path = Path(name).absolute()
    if not path.is_dir():
        raise FileNotFoundError(f"include_dirs names {path}, which is not a folder")
    return path


def _several(argument: str, values: Iterable[PathLike]) -> list[PathLike]:
    if isinstance(values, str | os.PathLike):
        raise TypeError(f"{argument} must be a list; write [{values!r}]")
    return list(values)


def _defines(defines: Mapping[str, object] | None) -> tuple[tuple[str, str], ...]:
    if defines is None:
        return ()
    if not isinstance(defines, Mapping):
        raise TypeError(f"defines must be a dict such as {{'TILE': 16}}, not {defines!r}")
    pairs = []
    for name, value in defines.items():
        if not isinstance(name, str) or not _MACRO_NAME.fullmatch(name):
            raise ValueError(f"{name!r} in defines is not a macro's name")
        # As with -DNAME, no value means 1; and Python's True is not C++.
        text = "1" if value is None else str(int(value)) if isinstance(value, bool) else str(value)
        pairs.append((name, text.replace("\n", " \\\n")))
    return tuple(sorted(pairs))
