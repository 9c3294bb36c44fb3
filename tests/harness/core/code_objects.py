"""Real code objects from the vendors' assemblers, which need no GPU."""

import functools
import importlib.metadata
import subprocess
import tempfile
from pathlib import Path

import pytest

from gpukernel.compiler.nvidia import install

_PTX = ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry noop() { ret; }\n"
_AMD_ASSEMBLY = ".text\ns_endpgm\n.bss\n.zero 65536\n"


def _tool(package, path):
    try:
        return importlib.metadata.distribution(package).locate_file(path)
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(f"{package} is not installed")


def _assemble(command, suffix, source):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in" + suffix).write_text(source)
        subprocess.run([*command, "in" + suffix, "-o", "out"], cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


@functools.cache
def code_object(target, amd_assembly=_AMD_ASSEMBLY):
    if target.startswith("sm_"):
        nvcc = install.nvcc() or pytest.skip("nvcc is not installed")
        return _assemble([nvcc.resolve().with_name("ptxas"), "-arch", target], ".ptx", _PTX)
    processor, *features = target.split(":")
    command = [_tool("ziglang", "ziglang/zig"), "clang", "-cc1as", "-triple", "amdgcn-amd-amdhsa"]
    command += ["-filetype", "obj", "-target-cpu", processor]
    for feature in features:
        command += ["-target-feature", feature[-1] + feature[:-1]]
    return _assemble(command, ".s", amd_assembly)
