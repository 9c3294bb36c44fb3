"""Headers that no scan of `#include` lines can find. Only the compiler knows that it read them."""

import shutil

import numpy as np
import pytest

from gpukernel import CompileError, open_device
from gpukernel.compiler import amd, archive, flags
from gpukernel.compiler.building import build
from gpukernel.compiler.nvidia import install, nvrtc
from gpukernel.compiler.records import Request
from gpukernel.core import arch, journal, settings
from gpukernel.emulator import source as emulator

HEADERS = {"A": "cfg/a.h", "B": "src/b.tpp", "C": "host dir/c.h", "D": "second/d.h"}
SOURCE = """
#include CFG
#define IMPLEMENTATION "b.tpp"
#include IMPLEMENTATION
#include <c.h>
#include <d.h>
__global__ void k(int* x) { *x = A + B + C + D; }
int total() { return A + B + C + D; }
"""
needs_nvrtc = pytest.mark.skipif(not nvrtc.identity(), reason="NVRTC is not installed")


class Project:
    def __init__(self, root):
        self.root = root

    def write(self, name, text):
        (self.root / name).parent.mkdir(exist_ok=True, parents=True)
        (self.root / name).write_text(text)

    def set(self, macro, value):
        self.write(HEADERS[macro], f"#define {macro} {value}\n")

    def options(self):
        return {"flags": ['-DCFG="../cfg/a.h"', "-Xcompiler=-Ihost dir", "-Ifirst,second"]}

    def build(self, target="sm_80", tools=None, **options):
        request = Request.of("kernel", self.root / "src/k.cu", "k", **self.options(), **options)
        return build(request, arch.resolve(target), tools=tools)


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path / "project")
    project.write("src/k.cu", SOURCE.replace("int total", "// "))
    for macro in HEADERS:
        project.set(macro, 1000)
    monkeypatch.chdir(project.root)
    return project


@pytest.mark.parametrize("compiler", ["NVRTC", "nvcc", "clang", "g++"])
def test_each_compiler_says_what_it_read(compiler, project, origins):
    found = {"NVRTC": nvrtc.identity(), "nvcc": install.nvcc(), "clang": amd.install.clang(), "g++": True}
    if not found[compiler]:
        pytest.skip(f"{compiler} is not installed")
    how = {
        "nvcc": {"prelude": "#include <cstdlib>"},
        "clang": {"target": "gfx942"},
        "g++": {"tools": emulator},
    }.get(compiler, {})
    first = project.build(**how)
    watched = {each.path.rpartition("/")[2] for each in first.reads.files if each.digest}
    assert watched >= {"a.h", "b.tpp", "c.h", "d.h"}
    assert project.build(**how) == first
    project.set("C", 2000)
    assert project.build(**how).image != first.image
    assert origins == ["compiler", "cache", "compiler"]


@needs_nvrtc
def test_an_edit_to_any_of_them_is_seen(project, origins):
    for count, macro in enumerate(HEADERS):
        assert str(4000 + count) in project.build().assembly
        project.set(macro, 1001)
    assert "4004" in project.build().assembly
    project.write("first/d.h", "#define D 2001")
    assert "5004" in project.build().assembly


@needs_nvrtc
def test_mending_one_ends_a_remembered_error(project, origins):
    project.set("A", "unknown")
    with pytest.raises(CompileError, match="unknown"):
        project.build()
    project.set("A", 1)
    assert "3001" in project.build().assembly


def test_a_device_does_not_keep_the_old_code(project):
    device, path = open_device("cpu", engine="source"), project.root / "src/k.cu"
    project.write("src/k.cu", SOURCE)
    x = device.empty(1, np.int32)
    for value in (1, 2):
        project.set("B", value)
        device.kernel(path, "k", **project.options())(x, grid=1, block=1)
        assert x.numpy()[0] == device.function(path, "total", **project.options())() == 3000 + value


@needs_nvrtc
def test_an_archive_follows_them_when_the_project_moves(project, tmp_path, monkeypatch, origins):
    entries = []
    with journal.listening(entries.append):
        project.build()
    (entry,) = (each for each in entries if isinstance(each, journal.Archivable))
    archive.write_archive(tmp_path / "k.kpack", [(entry.name, entry.arch, entry[2]())])
    moved = Project(shutil.copytree(project.root, tmp_path / "moved"))
    monkeypatch.chdir(moved.root)
    with settings.override(archive=tmp_path / "k.kpack"):
        assert "4000" in moved.build().assembly
        moved.set("A", 1007)
        assert "4007" in moved.build().assembly
    assert origins == ["compiler", "archive", "compiler"]


@pytest.mark.parametrize(
    ("given", "read"),
    [
        (["-I", "a", "--include-path=b,c", "-isystem", "my dir"], ["-Ia", "-Ib", "-Ic", "-isystemmy dir"]),
        (
            ["-Xcompiler", "-fPIC,-Wall,-Ia", "-Xcompiler=-isystem,b"],
            ["-Xcompiler=-Wall", "-Ia", "-isystemb"],
        ),
        (["-D", "A=1,B=2", "-DSHAPE=1,2", "-DSAY=a -b"], ["-DA=1", "-DB=2", "-DSHAPE=1,2", "-DSAY=a -b"]),
        (["-O3 -arch native -MMD", "-MF", "k.d", "--std", "c++20"], ["-O3", "-arch=native", "-std=c++20"]),
        (["-gencode", "arch=compute_90,code=sm_90"], ["-gencode=arch=compute_90,code=sm_90"]),
    ],
)
def test_flags_read_as_nvcc_reads_them(given, read):
    assert list(flags.canonical(given)) == read
