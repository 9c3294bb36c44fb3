"""Loads the shared libraries that hold host functions, and calls into them."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gpukernel.compiler.records import Binary
from gpukernel.compiler.scratch import scratch_folder
from gpukernel.core.errors import CompileError, DeviceError
from gpukernel.device.backend import Arguments, HostCall

_libc = ctypes.CDLL(None)
_families: dict[str, dict[bytes, ctypes.CDLL]] = {}  # the libraries of each source, by image
_answers: list[Callable[[bytes, int, int], int | None]] = []
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int)
_python = _CALLBACK(lambda *arguments: _answers[-1](*arguments))
_HINTS = {
    "undefined symbol": "list every source, as in device.function([a, b], name), or add flags=['-lname']",
    "cannot open": "add that library's folder to LD_LIBRARY_PATH",
}
_OTHER_HINT = "it must be built for this machine, and TMPDIR be a folder where programs may run"
_UNSIGNED: dict[int, Any] = {1: ctypes.c_uint8, 2: ctypes.c_uint16, 4: ctypes.c_uint32, 8: ctypes.c_uint64}
_C_TYPES: dict[tuple[str, int], Any] = {
    ("signed", 1): ctypes.c_int8,
    ("signed", 2): ctypes.c_int16,
    ("signed", 4): ctypes.c_int32,
    ("float", 4): ctypes.c_float,
    ("float", 8): ctypes.c_double,
}


class _SymbolInfo(ctypes.Structure):
    """dlfcn.h's Dl_info."""

    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


def load_library(image: bytes, *, shared_symbols: bool = False) -> ctypes.CDLL:
    """Load a copy of its own, so that nothing that happens to the cache can touch it."""
    with scratch_folder() as scratch:
        # The loader knows libraries by path, and the folder's random name keeps this one apart.
        path = scratch / "kernel.so"
        path.write_bytes(image)
        return _open(path, ctypes.RTLD_GLOBAL if shared_symbols else ctypes.RTLD_LOCAL, "the compiled code")


def _open(path: Path, mode: int, label: str) -> ctypes.CDLL:
    """What was built on another machine looks for cuBLAS and its like where that one kept them."""
    tried = set()
    while True:
        try:
            return ctypes.CDLL(str(path), mode)
        except OSError as error:
            reason = str(error).removeprefix(f"{path}: ")
        from gpukernel.compiler.nvidia.install import library_dirs
        from gpukernel.compiler.symbols import demangled

        missing, is_missing, _ = reason.partition(": cannot open shared object file")
        found = [each for folder in library_dirs() if is_missing and (each := folder / missing).is_file()]
        if not found or missing in tried:
            hint = next((hint for words, hint in _HINTS.items() if words in reason), _OTHER_HINT)
            reason = re.sub(r"\b_Z\w+", lambda symbol: demangled(symbol[0]), reason)
            raise CompileError(f"{label} could not be loaded ({reason}); {hint}")
        tried.add(missing)
        _open(found[0], ctypes.RTLD_LOCAL, str(found[0]))


def library_call(library: Path, binary: Binary) -> HostCall:
    """What calls the symbol that `binary` describes in a user's library, with numbers and pointers."""
    function = _open(library.absolute(), ctypes.RTLD_LOCAL, str(library))[binary.symbol]
    function.restype = None
    types = [_C_TYPES.get((each.kind, each.size)) or _UNSIGNED[each.size] for each in binary.parameters]
    function.argtypes, addresses = types, ctypes.c_size_t * len(types)

    def call(arguments: Arguments, result: int) -> None:
        places = zip(types, addresses.from_address(arguments.pointers), strict=True)
        _in_order(function, *(kind.from_address(address) for kind, address in places))

    return call


def _in_order(function: Callable[..., object], *args: object) -> None:
    """Keep Python's output and the function's in order."""
    __tracebackhide__ = True
    sys.stdout.flush()
    try:
        function(*args)
    finally:
        _libc.fflush(None)


def calls_python(binary: Binary) -> bool:
    """Whether it was built against the stand-in for torch's headers."""
    return b"gpukernel_python\0" in binary.image


@contextlib.contextmanager
def answering(answer: Callable[[bytes, int, int], int | None]) -> Iterator[None]:
    """Meanwhile, such a library's calls go to `answer`."""
    _answers.append(answer)
    try:
        yield
    finally:
        _answers.pop()


def host_call(
    binary: Binary,
    family: str,
    check: Callable[[str], None] | None = None,
    through: Callable[..., None] | None = None,
) -> HostCall:
    """What calls the binary's entry. An error that the runtime then holds goes to `check`, or is raised.

    `through` makes the call instead, given the trampoline and its three arguments.

    A template's instance is built into a library of its own. Where the first of the same source has the
    function too, that copy is called, so that an `init` and a `run` see the same globals.
    """
    libraries, key = _families.setdefault(family, {}), hashlib.sha256(binary.image).digest()
    own = libraries[key] = libraries.get(key) or load_library(binary.image)
    if calls_python(binary):
        ctypes.c_void_p.in_dll(own, "gpukernel_python").value = ctypes.cast(_python, ctypes.c_void_p).value
    home = next(iter(libraries.values()))
    target = ctypes.c_void_p.in_dll(own, f"gpukernel_target{binary.suffix}")
    symbol = _exported_name(target)
    if symbol and hasattr(home, symbol):
        target = ctypes.cast(home[symbol], ctypes.c_void_p)
    else:
        home = own
    trampoline, last_error = own[f"gpukernel_call{binary.suffix}"], home.gpukernel_last_error
    trampoline.argtypes, trampoline.restype = [ctypes.c_void_p] * 3, None
    last_error.restype = ctypes.c_char_p
    invoke = functools.partial(through, trampoline) if through else trampoline

    def call(arguments: Arguments, result: int) -> None:
        last_error()  # HIP's runtime is shared, and since ROCm 7 it keeps other libraries' errors
        _in_order(invoke, target, arguments.pointers, result)
        error, thrown = last_error(), ctypes.c_char_p.from_address(result + 8).value
        if error and check:
            check(error.decode())
        if thrown is not None:
            raise RuntimeError(f"{binary.symbol} threw an exception: {thrown.decode(errors='replace')}")
        if error:
            raise DeviceError(f"the host function left a runtime error behind: {error.decode()}")

    return call


def _exported_name(target: ctypes.c_void_p) -> str | None:
    info = _SymbolInfo()
    found = _libc.dladdr(target, ctypes.byref(info))
    return info.name.decode() if found and info.name and info.address == target.value else None
