"""The same project's links to cuBLAS and the driver, and what its own build leaves behind."""

import subprocess
from pathlib import Path

import pytest

from gpukernel import Gemm, check_gemm, jit
from gpukernel.bench import cublas

HERE = Path(__file__).parent
PROBLEM = Gemm(48, 80, 64, dtype="fp16", layout="rcc")
pytestmark = pytest.mark.gpu_arch("sm_*")


def test_cublas_and_the_driver(gpu):
    cublas(gpu)  # skips where cuBLAS is not installed
    options = {"include_dirs": [HERE / "include"], "flags": ["-lcublas", "-lcuda"]}
    hgemm = gpu.function(HERE / "src/vendor.cu", "hgemm_cublas", **options)
    check_gemm(gpu, lambda p, a, b, c: hgemm(a, b, c, p.m, p.n, p.k), PROBLEM)
    assert gpu.function(HERE / "src/vendor.cu", "driver_version", **options)() >= 12000


@pytest.mark.parametrize("kind", ["so", "cubin", "ptx"])
def test_a_prebuilt_file(gpu, tmp_path, kind):
    nvcc, built = Path(jit.get_nvcc_compiler()[0]), tmp_path / f"hgemm.{kind}"
    library = ["-shared", "-Xcompiler=-fPIC", f"-L{nvcc.parents[1]}/lib", "src/common.cu"]
    command = [nvcc, f"-arch={gpu.arch}", "-Iinclude", "src/hgemm.cu", "-o", built]
    subprocess.run([*command, *(library if kind == "so" else [f"-{kind}"])], cwd=HERE, check=True)

    hgemm = gpu.function(built, "demo::hgemm") if kind == "so" else gpu.kernel(built, "demo::hgemm_naive")
    launch = {} if kind == "so" else {"grid": (3, 5), "block": (16, 16)}
    check_gemm(gpu, lambda p, a, b, c: hgemm(a, b, c, p.m, p.n, p.k, **launch), PROBLEM, compute="fp16")
