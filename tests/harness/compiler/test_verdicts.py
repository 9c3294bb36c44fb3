"""A skip means a known gap in the emulator: never a dead compiler, and never a hidden mistake."""

import re
import shutil

import pytest

from gpukernel import CompileError, Unsupported
from gpukernel.compiler import nvidia
from gpukernel.compiler.building import build
from gpukernel.compiler.records import Request
from gpukernel.core import arch
from gpukernel.emulator import source as emulator

KERNEL = "__global__ void k(int* x) { *x = 1; }\n"
# Each is a way to run the real g++.
DEATHS = {
    "file size limit": 'ulimit -f 8; exec {gxx} "$@"',
    "killed cc1plus": """exec {gxx} -wrapper 'sh,-c,kill -9 $$' "$@" """,
    "crashed cc1plus": """exec {gxx} -wrapper 'sh,-c,kill -SEGV $$' "$@" """,
    "full disk": 'for a; do shift; case $a in *.ii) a=/dev/full;; esac; set -- "$@" "$a"; done; {gxx} "$@"',
    "no memory": 'ulimit -v 45000; exec {gxx} "$@"',
    "killed driver": "kill -9 $$",
    "silence": "exit 1",
}


def refusal(source):
    """A skip is caught too, which would otherwise skip this test."""
    with pytest.raises((CompileError, Unsupported)) as caught:
        build(Request.of("kernel", source, "k"), arch.resolve("sm_80"), tools=emulator)
    return caught.value


@pytest.mark.parametrize("death", DEATHS)
def test_a_compiler_that_dies_is_an_error_and_is_tried_again(death, tmp_path, monkeypatch, origins):
    wrapper, runs = tmp_path / "g++", tmp_path / "runs"
    wrapper.write_text(f"#!/bin/sh\necho >> {runs}\n{DEATHS[death].format(gxx=shutil.which('g++'))}\n")
    wrapper.chmod(0o755)
    monkeypatch.setenv("CXX", str(wrapper))
    for _ in range(2):
        runs.unlink(missing_ok=True)
        assert refusal(KERNEL).cause == "crash"
        assert runs.exists()


@pytest.fixture
def no_vendor(monkeypatch):
    monkeypatch.setattr(nvidia, "tools", list)


USES_CUB = """#include <cub/cub.cuh>
#include <cudnn.h>
__global__ void k(int* x) {
  typedef cub::BlockReduce<int,
                           32> Reduce;
  __shared__ typename Reduce::TempStorage storage;
  *x = Reduce(storage).Sum(*x);
}
"""


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (f"{USES_CUB}__device__ int f() {{ return 1 }}", r"<source>:9.*expected ';'"),
        ("#include <cudnn.h>\n__global__ void k(int* x) { *x = typo; }", "<source>:2.*typo"),
        (f'#include <nccl.h>\n#include "cuda_utils.h"\n{KERNEL}', "cuda_utils.h: No such file"),
    ],
    ids=["syntax", "name", "own header"],
)
def test_a_header_that_the_emulator_lacks_hides_no_mistake(source, words, no_vendor):
    assert re.search(words, refusal(source).diagnostic)


def test_a_header_that_the_vendor_lacks_too_hides_no_mistake():
    assert "expected" in refusal("#include <cudnn.h>\n__global__ void k(int* x) { *x = ; }").diagnostic


def test_an_absent_type_that_is_used_twice_is_no_mistake(no_vendor):
    uses = "void f() {\n cudnnHandle_t one;\n cudnnHandle_t other;\n}\n"
    assert type(refusal(f"#include <cudnn.h>\n{uses}{KERNEL}")) is Unsupported


def test_what_follows_from_such_a_header_is_no_mistake(no_vendor):
    skip = refusal(USES_CUB)
    assert (type(skip), str(skip)) == (Unsupported, "the emulator cannot run code that uses cub/cub.cuh")
