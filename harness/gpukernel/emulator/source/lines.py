"""Finds the user's source line of an instruction that the source engine compiled."""

from __future__ import annotations

import ctypes
import functools
import re
import shutil
import subprocess
from pathlib import Path

from gpukernel.compiler.scratch import scratch_folder

_OUR_HEADERS = (str(Path(__file__).parents[2]), "/usr/include/c++/")
_HEAD = 1024  # a library's first bytes hold its build id, and loading leaves them as they are
_images: dict[bytes, bytes] = {}


def remember(image: bytes) -> None:
    _images[image[:_HEAD]] = image


@functools.lru_cache(1024)
def locate(file: str, line: int) -> tuple[str, int]:
    """The source engine knows an instruction by its library's address, and its offset from there."""
    if not re.fullmatch(r"0x[0-9a-f]+", file):
        return file, line
    image, program = _images.get(ctypes.string_at(int(file, 16), _HEAD)), shutil.which("addr2line")
    frames = _frames(program, image, line) if image and program else []
    users = (frame for frame in frames if not frame[0].startswith(_OUR_HEADERS))
    return next(users, frames[-1] if frames else ("offset", line))


def _frames(addr2line: str, image: bytes, offset: int) -> list[tuple[str, int]]:
    """From the innermost inlined function outwards."""
    with scratch_folder() as scratch:
        (scratch / "kernel.so").write_bytes(image)
        command = [addr2line, "--inlines", "-e", str(scratch / "kernel.so"), hex(offset)]
        printed = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    # A label such as <source> is taken for a file in the compiler's working folder.
    return [
        (re.sub(r".*/(?=<\w+>$)", "", file), int(line)) for file, line in re.findall(r"(.+):(\d+)", printed)
    ]
