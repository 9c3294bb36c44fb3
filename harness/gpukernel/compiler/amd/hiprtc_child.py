"""One compilation with hiprtc, as a program: hiprtc crashes on a target that it does not know.

Run as `python hiprtc_child.py LIBRARY FOLDER EXPRESSION --offload-arch=A OPTION...`, it compiles
FOLDER/unit.hip and leaves `unit.hsaco`, `symbol` and `unit.s` there.
It imports nothing of ours, to start quickly.
"""

from __future__ import annotations

import ctypes
import os
import resource
import struct
import sys
from collections.abc import Iterator
from ctypes import CFUNCTYPE, byref, c_char_p, c_size_t, c_uint64, c_void_p
from pathlib import Path

_SYMBOL_TABLE, _FUNCTION = 2, 2  # ELF's SHT_SYMTAB and STT_FUNC


def compile_unit(library: str, folder: Path, expression: bytes, options: list[bytes]) -> tuple[bytes, bytes]:
    """The kernel's symbol, and the code object."""
    hiprtc, program, size = ctypes.CDLL(library), c_void_p(), c_size_t()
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
    return symbol.value or b"", fetch("Code")


def function_code(image: bytes, kernel: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The name and instructions of one kernel, and of each function that was not inlined."""
    table, count = struct.unpack_from("<40xQ12xH", image)
    sections = [struct.unpack_from("<4xI8xQQQI", image, table + 64 * index) for index in range(count)]
    _, _, start, size, link = next(section for section in sections if section[0] == _SYMBOL_TABLE)
    names = image[sections[link][2] :]
    symbols = {
        names[name : names.index(0, name)]: facts
        for name, *facts in struct.iter_unpack("<IBxHQQ", image[start : start + size])
    }
    for name, (kind, section, address, length) in sorted(symbols.items(), key=lambda each: each[0] != kernel):
        if name == kernel or (kind & 0xF == _FUNCTION and name + b".kd" not in symbols):
            offset = address - sections[section][1] + sections[section][2]
            yield name, image[offset : offset + length]


def disassemble(comgr: ctypes.CDLL, target: str, code: bytes) -> list[bytes]:
    """With the library that hiprtc compiles through, as hiprtc itself keeps no assembly."""
    lines: list[bytes] = []

    def read(address: int, to: int, wanted: int, _: int) -> int:
        part = code[address : address + wanted]
        ctypes.memmove(to, part, len(part))
        return len(part)

    callbacks = (
        CFUNCTYPE(c_uint64, c_uint64, c_void_p, c_uint64, c_void_p)(read),
        CFUNCTYPE(None, c_char_p, c_void_p)(lambda text, _: lines.append(text)),
        CFUNCTYPE(None, c_uint64, c_void_p)(lambda _address, _: None),
    )
    info, size, address = c_uint64(), c_uint64(), 0
    if comgr.amd_comgr_create_disassembly_info(
        f"amdgcn-amd-amdhsa--{target}".encode(), *callbacks, byref(info)
    ):
        sys.exit(f"comgr cannot disassemble for {target}")
    while address < len(code):
        failed = comgr.amd_comgr_disassemble_instruction(info, c_uint64(address), None, byref(size))
        address += 4 if failed else size.value
    return lines


def main(library: str, folder: str, expression: str, *options: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    symbol, image = compile_unit(
        library, Path(folder), os.fsencode(expression), list(map(os.fsencode, options))
    )
    comgr = ctypes.CDLL(str(min(Path(library).parent.glob("libamd_comgr.so*"))))
    target = options[0].partition("=")[2]
    lines = []
    for name, code in function_code(image, symbol):
        lines += [name + b":", *disassemble(comgr, target, code)]
    for file_name, content in {"symbol": symbol, "unit.hsaco": image, "unit.s": b"\n".join(lines)}.items():
        Path(folder, file_name).write_bytes(content)


if __name__ == "__main__":
    main(*sys.argv[1:])
