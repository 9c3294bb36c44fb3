"""The same project's links to cuBLAS and the driver, and what its own build leaves behind."""

import subprocess
from pathlib import Path

import pytest

from gpukernel import Gemm, check_gemm, jit

HERE = Path(__file__).parent
PROBLEM = Gemm(48, 80, 64, dtype="fp16", layout="rcc")
pytestmark = pytest.mark.gpu_arch("sm_*")


def test_cublas_and_the_driver(device):
    if device.emulated or not pytest.importorskip("cuda.pathfinder").find_nvidia_header_directory("cublas"):
        pytest.skip("it needs cuBLAS, which the emulator cannot run")
    options = {"include_dirs": [HERE / "include"], "flags": ["-lcublas", "-lcuda"]}
    hgemm = device.function(HERE / "src/vendor.cu", "hgemm_cublas", **options)
    driver_version = device.function(HERE / "src/vendor.cu", "driver_version", **options)
    check_gemm(device, lambda p, a, b, c: hgemm(a, b, c, p.m, p.n, p.k), PROBLEM)
    assert driver_version() >= 12000


@pytest.mark.parametrize("kind", ["so", "cubin", "ptx"])
def test_a_prebuilt_file(gpu, tmp_path, kind):
    nvcc, built = Path(jit.get_nvcc_compiler()[0]), tmp_path / f"hgemm.{kind}"
    library = ["-shared", "-Xcompiler=-fPIC", f"-L{nvcc.parents[1]}/lib", "src/common.cu"]
    command = [nvcc, f"-arch={gpu.arch}", "-Iinclude", "src/hgemm.cu", "-o", built]
    subprocess.run([*command, *(library if kind == "so" else [f"-{kind}"])], cwd=HERE, check=True)

    hgemm = gpu.function(built, "demo::hgemm") if kind == "so" else gpu.kernel(built, "demo::hgemm_naive")
    launch = {} if kind == "so" else {"grid": (3, 5), "block": (16, 16)}
    check_gemm(gpu, lambda p, a, b, c: hgemm(a, b, c, p.m, p.n, p.k, **launch), PROBLEM, compute="fp16")
