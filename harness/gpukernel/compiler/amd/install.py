"""Finds ROCm's compilers, and a clang that can stand in for them."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from gpukernel.compiler.programs import ask

GET_CLANG = "install pytest-gpukernel[hip]"
GET_ROCM = "install ROCm (set ROCM_PATH)"
_DEFAULT_ROCM = Path("/opt/rocm")
_OLDEST_CLANG = 19  # has every builtin that our headers use
_NEWEST_CLANG = 30


class Clang(NamedTuple):
    """The commands of a clang that has the AMDGPU target, and of its linker."""

    compiler: tuple[str, ...]
    linker: tuple[str, ...]


def rocm_roots() -> list[Path]:
    """Where ROCm may be. A variable that names a place rules out the others."""
    for name in ("ROCM_PATH", "ROCM_HOME"):
        if os.environ.get(name):
            return [Path(os.environ[name])]
    wheels = [Path(entry, "_rocm_sdk_core") for entry in sys.path]
    on_path = [Path(found).resolve().parents[1] for found in [shutil.which("hipcc")] if found]
    return [root for root in (*wheels, _DEFAULT_ROCM, *on_path, Path(sys.prefix)) if root.is_dir()]


def hipcc() -> Path | None:
    programs = (root / "bin" / "hipcc" for root in rocm_roots())
    return next((program for program in programs if os.access(program, os.X_OK)), None)


def hiprtc() -> Path | None:
    """The library."""
    patterns = ("lib/libhiprtc.so*", "lib64/libhiprtc.so*", "lib/*-linux-gnu/libhiprtc.so*")
    found = (path for root in rocm_roots() for each in patterns for path in sorted(root.glob(each)))
    return next(found, None)


def clang() -> Clang | None:
    """The one in ziglang, which is the one that we test, else the system's."""
    package = importlib.util.find_spec("ziglang")
    if package and package.origin and (zig := Path(package.origin).with_name("zig")).is_file():
        return Clang((str(zig), "clang"), (str(zig), "ld.lld"))
    return _system_clang(os.environ.get("PATH"))


def clang_version(*command: str | Path) -> int:
    match = re.search(r"clang version (\d+)", ask(*command, "--version"))
    return int(match[1]) if match else 0


@functools.cache
def _system_clang(search_path: str | None) -> Clang | None:
    for suffix in (*(f"-{version}" for version in range(_NEWEST_CLANG, _OLDEST_CLANG - 1, -1)), ""):
        program = shutil.which(f"clang{suffix}", path=search_path)
        if program and clang_version(program) >= _OLDEST_CLANG and "amdgcn" in ask(program, "-print-targets"):
            linker = shutil.which(ask(program, "-print-prog-name=ld.lld").strip(), path=search_path)
            if linker:
                return Clang((program,), (linker,))
    return None
