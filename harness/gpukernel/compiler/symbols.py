"""Finds a function among the symbols of prebuilt code, and reads its parameters from a C++ symbol."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from gpukernel.compiler.declarations import split_parameters
from gpukernel.compiler.records import Parameter
from gpukernel.core.errors import CompileError

_SIZES = {"char": 1, "short": 2, "int": 4, "long": 8, "long long": 8}
_SCALARS = {
    **{name: Parameter("signed", size, name, size) for name, size in _SIZES.items()},
    **{f"unsigned {name}": Parameter("unsigned", n, f"unsigned {name}", n) for name, n in _SIZES.items()},
    "signed char": Parameter("signed", 1, "signed char", 1),
    "bool": Parameter("bool", 1, "bool", 1),
    "float": Parameter("float", 4, "float", 4),
    "double": Parameter("float", 8, "double", 8),
}
_MOST_NAMES_SHOWN = 12


class Symbol(NamedTuple):
    mangled: str
    name: str  # as the source would write it, with any template arguments
    types: tuple[str, ...] | None  # None for `extern "C"`, whose symbol does not tell


def find_symbol(wanted: str, symbols: Iterable[str], label: str) -> Symbol:
    """The one symbol that `wanted` names, in its C++ spelling or mangled."""
    known = [_read(symbol) for symbol in symbols]
    found = [each for each in known if wanted == each.mangled or _plain(wanted) == _plain(each.name)]
    if len(found) == 1:
        return found[0]
    if found:
        raise CompileError(
            f"{label} has several of {wanted}; name one of {', '.join(s.mangled for s in found)}"
        )
    stem = _plain(wanted).partition("<")[0].rpartition("::")[2]
    names = sorted({each.name for each in known}, key=lambda name: (stem not in name, len(name), name))
    shown = ", ".join(names[:_MOST_NAMES_SHOWN]) + (", ..." if len(names) > _MOST_NAMES_SHOWN else "")
    raise CompileError(f"{label} has no {wanted!r}; it has {shown or 'no entry point'}")


def parameter_of(type_name: str) -> Parameter | None:
    """A number or a pointer. The size of any other type is not in its name."""
    if type_name.endswith("*"):
        return Parameter("pointer", 8, re.sub(r"\s*\*", " *", type_name), 8)
    return _SCALARS.get(type_name)


def _read(symbol: str) -> Symbol:
    text = demangled(symbol).replace("(anonymous namespace)::", "")
    opening = next((m.start() for m in re.finditer(r"\(", text) if _balanced(text[: m.start()])), None)
    if opening is None:
        return Symbol(symbol, text, None)
    head = text[:opening]
    # A template's symbol starts with its result type.
    start = max((m.end() for m in re.finditer(" ", head) if _balanced(head[: m.start()])), default=0)
    types = tuple(each for each in split_parameters(text, opening + 1) if each)
    return Symbol(symbol, head[start:], types)


def _balanced(text: str) -> bool:
    return text.count("<") == text.count(">")


def _plain(name: str) -> str:
    """Without what a demangler adds to template arguments: `128u`, `(Layout)1`."""
    return re.sub(r"\s|\([\w: ]+\)|(?<=\d)[ul]+\b", "", name).removeprefix("::")


def demangled(symbol: str) -> str:
    library = _cxx_library()
    if library is None or not symbol.startswith("_Z"):
        return symbol
    address = library["__cxa_demangle"]
    address.restype = ctypes.c_void_p
    text = ctypes.c_void_p(address(symbol.encode(), None, None, ctypes.byref(ctypes.c_int())))
    if not text.value:
        return symbol
    try:
        return ctypes.string_at(text).decode()
    finally:
        library.free(text)


@functools.cache
def _cxx_library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None
