"""NVRTC as a program, which can be stopped, and can crash, without taking pytest along.

`python nvrtc_child.py LIBRARY` answers each job on its input with a result on its output, both marshalled.
It imports nothing of ours and little else, to start quickly.
"""

from __future__ import annotations

import ctypes
import marshal
import os
import resource
import sys
from ctypes import byref, c_char_p, c_size_t, c_void_p

_ROOM_FOR_A_LISTING = 2**28


def compile_unit(
    nvrtc: ctypes.CDLL, source: bytes, names: list[bytes], options: list[bytes]
) -> dict[str, object]:
    program, size, symbol = c_void_p(), c_size_t(), c_char_p()

    def fetch(what: str) -> bytes:
        nvrtc[f"nvrtcGet{what}Size"](program, byref(size))
        content = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{what}"](program, content)
        return content.raw

    def lowered(name: bytes) -> bytes | None:
        nvrtc.nvrtcGetLoweredName(program, name, byref(symbol))
        return symbol.value

    nvrtc.nvrtcCreateProgram(byref(program), source, b"gpukernel.cu", 0, None, None)
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name)
    status, entered = compile_and_list(nvrtc, program, options)
    result: dict[str, object] = {
        "status": status,
        "entered": entered,
        "log": fetch("ProgramLog").rstrip(b"\0"),
    }
    if status:
        result["log"] = result["log"] or nvrtc.nvrtcGetErrorString(status)
    else:
        result |= {
            "symbols": [*map(lowered, names)],
            "cubin": fetch("CUBIN"),
            "ptx": fetch("PTX").rstrip(b"\0"),
        }
    nvrtc.nvrtcDestroyProgram(byref(program))
    return result


def compile_and_list(nvrtc: ctypes.CDLL, program: c_void_p, options: list[bytes]) -> tuple[int, list[bytes]]:
    """NVRTC has no -M, but its front end, EDG's, can list each file that it enters, among all their lines."""
    with os.fdopen(os.memfd_create("listing"), "r+b") as listing:
        if not 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < _ROOM_FOR_A_LISTING:
            options = [*options, b"-Xcudafe=--list=/proc/self/fd/%d" % listing.fileno()]
        status = nvrtc.nvrtcCompileProgram(program, len(options), (c_char_p * len(options))(*options))
        ctypes.CDLL(None).fflush(None)  # after a fatal error, it is left open
        lines = [line for line in listing if line.startswith(b"L ") and line.endswith(b'" 1\n')]
        listing.truncate(0)
    return status, [line[line.index(b'"') + 1 : -4] for line in lines]


def main(library: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] < 0:  # or includes without end would fill the memory
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 * _ROOM_FOR_A_LISTING, -1))
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    folder, _, _ = library.rpartition("/")
    for name in os.listdir(folder):  # noqa: PTH208 (pathlib is slow to import)
        if name.startswith("libnvrtc-builtins.so."):  # which NVRTC seeks by name alone
            ctypes.CDLL(f"{folder}/{name}")
    nvrtc = ctypes.CDLL(library)
    nvrtc.nvrtcGetErrorString.restype = c_char_p
    jobs = os.fdopen(0, "rb")
    while jobs.peek(1):
        cwd, *job = marshal.load(jobs)
        os.chdir(cwd)
        marshal.dump(compile_unit(nvrtc, *job), results)
        results.flush()


if __name__ == "__main__":
    main(sys.argv[1])
