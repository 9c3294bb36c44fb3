"""Builds the emulator's runtime, once for each compiler."""

from __future__ import annotations

import hashlib
from pathlib import Path

from gpukernel.compiler.cache import Cache
from gpukernel.compiler.programs import run_compiler, scratch_folder
from gpukernel.compiler.records import VOID, Binary, Request
from gpukernel.emulator import source
from gpukernel.emulator.source import host

_SOURCES = Path(__file__).parents[1]


def runtime_image() -> bytes:
    cache, key = Cache(), hashlib.sha256(f"runtime {source.identity()}".encode()).hexdigest()
    if binary := cache.get(key):
        return binary.image
    with cache.building(key):
        binary = cache.get(key)
        if binary is None:
            binary = Binary("host", _compiled(), "", (), VOID)
            cache.put(key, binary)
    return binary.image


def _compiled() -> bytes:
    with scratch_folder() as scratch:
        unit, library = scratch / "runtime.cpp", scratch / "runtime.so"
        unit.write_text("".join(f'#include "{path}"\n' for path in sorted(_SOURCES.rglob("*.cpp"))))
        # A shadow stack would object to switching stacks by hand.
        options = ["-std=gnu++17", "-O2", *host.LIBRARY, "-fvisibility=hidden", "-fcf-protection=none"]
        command = [str(host.program()), *options, str(unit), "-ldl", "-pthread", "-o", str(library)]
        run_compiler(Request("function", "the emulator's runtime", "", _SOURCES), "g++", command, scratch)
        return library.read_bytes()
