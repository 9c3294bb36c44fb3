"""One compilation with hiprtc, as a program: hiprtc crashes on a target that it does not know.

Run as `python hiprtc_child.py LIBRARY FOLDER EXPRESSION OPTION...`, it compiles FOLDER/unit.hip
and leaves `unit.hsaco`, `symbol` and `unit.s` there. It imports nothing of ours, to start quickly.
"""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import CFUNCTYPE, byref, c_char_p, c_size_t, c_uint64, c_void_p
from pathlib import Path


def compile_unit(library: Path, folder: Path, expression: bytes, options: list[bytes]) -> None:
    hiprtc, program, size = ctypes.CDLL(str(library)), c_void_p(), c_size_t()
    hiprtc.hiprtcGetErrorString.restype = c_char_p

    def check(status: int) -> None:
        if status:
            sys.exit(hiprtc.hiprtcGetErrorString(status).decode())

    def fetch(what: str) -> bytes:
        check(hiprtc[f"hiprtcGet{what}Size"](program, byref(size)))
        content = ctypes.create_string_buffer(size.value)
        if size.value:
            check(hiprtc[f"hiprtcGet{what}"](program, content))
        return content.raw

    source = (folder / "unit.hip").read_bytes()
    check(hiprtc.hiprtcCreateProgram(byref(program), source, b"unit.hip", 0, None, None))
    check(hiprtc.hiprtcAddNameExpression(program, expression))
    status = hiprtc.hiprtcCompileProgram(program, len(options), (c_char_p * len(options))(*options))
    sys.stdout.buffer.write(fetch("ProgramLog").rstrip(b"\0"))
    sys.stdout.flush()
    check(status)
    symbol = c_char_p()
    check(hiprtc.hiprtcGetLoweredName(program, expression, byref(symbol)))
    (folder / "symbol").write_bytes(symbol.value or b"")
    (folder / "unit.hsaco").write_bytes(fetch("Code"))
