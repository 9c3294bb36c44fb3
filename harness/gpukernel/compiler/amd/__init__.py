"""AMD's toolchain."""

from __future__ import annotations

import hashlib
from pathlib import Path

from gpukernel.compiler.amd import clang, install
from gpukernel.compiler.records import Binary, Request, Tool
from gpukernel.core.arch import Arch
from gpukernel.core.errors import CompileError


def identity() -> str:
    paths = sorted(p for p in Path(__file__).parent.rglob("*") if p.is_file() and p.suffix != ".pyc")
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def compile_request(request: Request, arch: Arch) -> Binary:
    found = install.clang()
    if not found:
        raise CompileError(f"no AMD compiler was found: {install.GET_CLANG}")
    return (clang.compile_kernel if request.kind == "kernel" else clang.compile_device_side)(found, request, arch)


def tools() -> list[Tool]:
    return [Tool("clang", bool(install.clang()), install.GET_CLANG)]
