"""Paths and macros reach each compiler as they are, whatever is in them."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from gpukernel.compiler import amd
from gpukernel.compiler.building import build
from gpukernel.compiler.nvidia import install
from gpukernel.compiler.records import Request
from gpukernel.core import arch
from gpukernel.device.host_library import load_library
from gpukernel.emulator import source as emulator

ODD = os.fsdecode(b'My O\'Brien a,b `touch ran` $(touch ran) $HOME;#& caf\xe9 \xc3\xa9 "q" \\n')
TEXT = "a,b `touch ran` $HOME 'c'"
KERNEL = """#include "beside.h"
#include <far.h>
static_assert(BESIDE + FAR + FIRST == 6 && sizeof(TEXT) == 26, "");
__global__ void k(int* x) { *x = 1; }
"""


@pytest.fixture
def odd(tmp_path, monkeypatch, origins):
    folder = tmp_path / ODD
    for name in ("include", "tmp", "lib"):
        (folder / name).mkdir(parents=True)
    (folder / "beside.h").write_text("#define BESIDE 1\n")
    (folder / "include" / "far.h").write_text("#define FAR 2\n")
    (folder / "include" / "first.h").write_text("#define FIRST 3\n")
    (folder / "k.cu").write_text(KERNEL)
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "tmp"))
    monkeypatch.chdir(tmp_path)
    yield folder
    assert not list(tmp_path.rglob("ran"))


def flags(folder):
    return [f"-I{folder}/include", f'-DTEXT="{TEXT}"', "-include", "first.h"]


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_a_kernel_in_an_odd_folder(odd, target, monkeypatch):
    if not (install.nvrtc() if target == "sm_80" else amd.install.clang()):
        pytest.skip(f"no compiler for {target} is installed")
    monkeypatch.setattr(install, "nvcc", lambda: None)
    assert build(Request.of("kernel", odd / "k.cu", "k", flags=flags(odd)), arch.resolve(target)).resources


@pytest.mark.parametrize("compiler", ["nvcc", "g++"])
def test_a_launcher_with_its_libraries_and_its_toolkit_in_one(odd, compiler, monkeypatch):
    if compiler == "nvcc":
        if not install.nvcc():
            pytest.skip("nvcc is not installed")
        (odd / "toolkit").symlink_to(install.nvcc().parents[1])
        monkeypatch.setenv("CUDA_HOME", str(odd / "toolkit"))
    else:
        from gpukernel.emulator.source.engine import ENGINE

        assert ENGINE.loaded
    for name, kind in (("libone.so", "-shared"), ("two.o", "-c")):
        code = f'extern "C" int {Path(name).stem}() {{ return 10; }}'
        command = ["g++", kind, "-fPIC", "-xc++", "-", "-o", odd / "lib" / name]
        subprocess.run(command, input=code, text=True, check=True)
    (odd / "three.c").write_text('#include "beside.h"\nint three(void) { return BESIDE; }')
    total = 'extern "C" { int libone(), two(), three(); int total() { return libone() + two() + three(); } }'
    (odd / "k.cu").write_text(KERNEL + total)
    files = [odd / "k.cu", odd / "lib" / "libone.so", odd / "lib" / "two.o", odd / "three.c"]
    if compiler == "g++":  # which takes C for C++
        (odd / "three.c").write_text('extern "C" int three() { return 1; }')
    request = Request.of("function", files, "total", flags=flags(odd))
    binary = build(request, arch.resolve("sm_80"), tools=emulator if compiler == "g++" else None)
    assert load_library(binary.image).total() == 21
