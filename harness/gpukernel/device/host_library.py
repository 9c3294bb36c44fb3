"""Loads the shared libraries that hold host functions, and calls into them."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable

from gpukernel.compiler.programs import scratch_folder
from gpukernel.compiler.records import Binary
from gpukernel.core.errors import CompileError, DeviceError
from gpukernel.device.backend import Arguments, HostCall

_libc = ctypes.CDLL(None)
_first_of_family: dict[str, ctypes.CDLL] = {}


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
        try:
            return ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL if shared_symbols else ctypes.RTLD_LOCAL)
        except OSError as error:
            reason = str(error).removeprefix(f"{path}: ")
    hint = "set TMPDIR to a folder where programs may run"
    if "undefined symbol" in reason or "cannot open" in reason:
        hint = "list every source, as in device.function([a, b], name), or add a library: flags=['-lname']"
    raise CompileError(f"the compiled code could not be loaded ({reason}); {hint}")


def host_call(
    binary: Binary,
    family: str,
    check: Callable[[str], None] | None = None,
    through: Callable[..., None] | None = None,
) -> HostCall:
    """What calls the binary's entry. An error that the runtime then holds goes to `check`, or is raised.

    `through` makes the call instead, given the trampoline and its three arguments.

    Each entry is built into a library of its own. Where the first of the same source has the
    function too, that copy is called, so that an `init` and a `run` see the same globals.
    """
    own = load_library(binary.image)
    home, target = _first_of_family.setdefault(family, own), ctypes.c_void_p.in_dll(own, "gpukernel_target")
    symbol = _exported_name(target)
    if symbol and hasattr(home, symbol):
        target = ctypes.cast(home[symbol], ctypes.c_void_p)
    else:
        home = own
    trampoline, last_error = own.gpukernel_call, home.gpukernel_last_error
    trampoline.argtypes, trampoline.restype = [ctypes.c_void_p] * 3, None
    last_error.restype = ctypes.c_char_p
    invoke = functools.partial(through, trampoline) if through else trampoline

    def call(arguments: Arguments, result: int) -> None:
        sys.stdout.flush()  # so that Python's output and the function's stay in order
        try:
            invoke(target, arguments.pointers, result)
        finally:
            _libc.fflush(None)
        if error := last_error():
            if check:
                check(error.decode())
            raise DeviceError(f"the host function left a runtime error behind: {error.decode()}")

    return call


def _exported_name(target: ctypes.c_void_p) -> str | None:
    info = _SymbolInfo()
    found = _libc.dladdr(target, ctypes.byref(info))
    return info.name.decode() if found and info.name and info.address == target.value else None
