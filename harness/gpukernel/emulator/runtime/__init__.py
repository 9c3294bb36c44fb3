"""The emulator's C++ libraries, the runtime's and each engine's: built on first use, cached, and called."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gpukernel.compiler.cache import Cache
from gpukernel.compiler.entry import include_line, write_source
from gpukernel.compiler.headers import digest_of
from gpukernel.compiler.programs import file_identity, run_compiler
from gpukernel.compiler.records import VOID, Binary, Request
from gpukernel.compiler.scratch import scratch_folder
from gpukernel.core.background import in_background
from gpukernel.core.errors import (
    CompileError,
    DeviceError,
    DeviceFault,
    LaunchError,
    OutOfMemory,
    Unsupported,
)
from gpukernel.emulator.source import host

_HERE = Path(__file__).parent
# A shadow stack, and a fortified longjmp, would object to switching stacks by hand.
_OPTIONS = ("-std=gnu++17", "-O2", "-fvisibility=hidden", "-fcf-protection=none", "-U_FORTIFY_SOURCE")
# In the order of host.h's Failure.
_FAULTS: tuple[Any, ...] = (None, "address", "misaligned", "assert", "trap", "barrier", "other")
_REFUSALS = (Unsupported, LaunchError, None, CompileError)
_ACCESSES: tuple[Any, ...] = (None, "read", "write")
_STATUSES = {
    1: "invalid argument",
    2: "out of memory",
    9: "invalid configuration",
    400: "invalid handle",
    500: "the module has no such name",
}


class _Fault(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_int),
        ("access", ctypes.c_int),
        ("in_shared", ctypes.c_bool),
        ("address", ctypes.c_size_t),
        ("message", ctypes.c_char * 1024),
    )


class Library:
    """The .cpp files of some folders. It exports `gpukernel_<name>`, whose parameters are words."""

    def __init__(self, *folders: Path, flags: Sequence[str] = (), needs: Library | None = None) -> None:
        """`needs` has symbols that it uses, beside the runtime's."""
        self._folders, self._flags, self._needs = folders, flags, needs
        self._building: dict[int, Callable[[], bytes]] = {}  # by process, as a fork has no threads
        self._exports: dict[str, Any] = {}

    def prepare(self) -> None:
        """Start to build it, beside other work."""
        if "loaded" not in vars(self) and os.getpid() not in self._building:
            self._building[os.getpid()] = in_background(self._image)

    @functools.cached_property
    def loaded(self) -> ctypes.CDLL:
        self.prepare()
        image = self._building.pop(os.getpid())
        if self is not RUNTIME:
            _ = (self._needs or RUNTIME).loaded
        with scratch_folder() as scratch:
            (scratch / "library.so").write_bytes(image())
            return ctypes.CDLL(str(scratch / "library.so"), ctypes.RTLD_GLOBAL)

    def export(self, name: str, count: int) -> Any:
        if name not in self._exports:
            function = self.loaded[f"gpukernel_{name}"]
            function.argtypes = [ctypes.c_void_p] * count
            self._exports[name] = function
        return self._exports[name]

    def call(self, name: str, *args: object) -> None:
        """Raises a fault of any kernel that has run meanwhile, or the status that the function returns."""
        __tracebackhide__ = True
        status = self.export(name, len(args))(*args)
        raise_fault()
        if status:
            raise (OutOfMemory if status == 2 else DeviceError)(f"{name}: {_STATUSES[status]}")

    def result(self, name: str, *args: object) -> int:
        """What the function stores through its first parameter."""
        word = ctypes.c_size_t()
        self.call(name, ctypes.byref(word), *args)
        return word.value

    def _image(self) -> bytes:
        headers = [path.read_bytes() for path in sorted(_HERE.parent.rglob("*.h"))]
        facts = (_OPTIONS, self._flags, file_identity(host.program()), digest_of(*self._folders), headers)
        cache, key = Cache(), hashlib.sha256(repr(facts).encode()).hexdigest()
        if not (binary := cache.get(key)):
            with cache.building(key):
                if not (binary := cache.get(key)):
                    cache.put(key, binary := Binary("host", self._compiled(), "", (), VOID))
        return binary.image

    def _compiled(self) -> bytes:
        with scratch_folder() as scratch:
            unit, library = scratch / "unit.cpp", scratch / "unit.so"
            sources = (path for folder in self._folders for path in sorted(folder.glob("*.cpp")))
            write_source(unit, "".join(map(include_line, sources)))
            options = [*_OPTIONS, *host.LIBRARY, *self._flags, str(unit), "-ldl", "-pthread"]
            request = Request("function", "the emulator", "", self._folders[0])
            run_compiler(request, "g++", [host.program(), *options, "-o", library], scratch)
            return library.read_bytes()


RUNTIME = Library(_HERE, _HERE.with_name("races"))


def raise_fault() -> None:
    __tracebackhide__ = True
    fault = _Fault()
    if not RUNTIME.export("take_fault", 1)(ctypes.byref(fault)) & 0xFF:
        return
    message = fault.message.decode(errors="replace")
    if fault.kind < len(_FAULTS):
        kind, access, address = _FAULTS[fault.kind], _ACCESSES[fault.access], fault.address or None
        raise DeviceFault(message, kind=kind, address=address, access=access, in_shared=fault.in_shared)
    if refusal := _REFUSALS[fault.kind - len(_FAULTS)]:
        raise refusal(message)
    signal.raise_signal(signal.SIGINT)  # the runtime took it, to leave the kernel
    raise DeviceError("the launch was interrupted")
