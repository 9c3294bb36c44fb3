"""From saving a kernel to pytest's verdict on one 256^3 case, beside pytest with CuPy.

Run on an NVIDIA GPU, with CuPy installed: python benchmarks/edit_to_verdict.py

Each round changes the kernel, so both sides compile it. Each side loads only the plugins that its own
installation brings. A first round, not counted, fills the caches that outlast an edit.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 5
KERNEL = Path(__file__).parents[1] / "examples" / "sgemm" / "sgemm.cu"
OURS = """
from pathlib import Path
from gpukernel import Gemm, check_gemm

def test_sgemm(gpu):
    sgemm = gpu.kernel(Path("sgemm.cu"), "sgemm")

    def run(p, a, b, c):
        sgemm(p.m, p.n, p.k, p.alpha, a, p.lda, b, p.ldb, p.beta, c, p.ldc, grid=(16, 16), block=(16, 16))

    check_gemm(gpu, run, Gemm(256, 256, 256, layout="rrr"))
"""
CUPY = """
from pathlib import Path
import cupy
import numpy as np

def test_sgemm():
    sgemm = cupy.RawKernel(Path("sgemm.cu").read_text(), "sgemm")
    a, b = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
    c, n = cupy.empty((256, 256), np.float32), np.int32(256)
    arguments = (n, n, n, np.float32(1), cupy.asarray(a), n, cupy.asarray(b), n, np.float32(0), c, n)
    sgemm((16, 16), (16, 16), arguments)
    np.testing.assert_allclose(c.get(), a @ b, atol=1e-3)
"""
SIDES = {
    "gpukernel": (
        OURS,
        ["-p", "pytest_gpukernel.plugin", "-p", "xdist.plugin", "-p", "_hypothesis_pytestplugin"],
    ),
    "CuPy": (CUPY, []),
}


def verdict_seconds(folder, side):
    test, plugins = SIDES[side]
    (folder / f"test_{side}.py").write_text(test)
    edit = f"if (m == -{time.time_ns() % 10**9}) return;\n  float sum = 0;"
    (folder / "sgemm.cu").write_text(KERNEL.read_text().replace("float sum = 0;", edit))
    command = [sys.executable, "-m", "pytest", "-q", *plugins, f"test_{side}.py"]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if "1 passed" not in done.stdout:
        sys.exit(f"{side} did not pass:\n{done.stdout}{done.stderr}")
    return seconds


def main():
    with tempfile.TemporaryDirectory() as folder:
        rounds = [{side: verdict_seconds(Path(folder), side) for side in SIDES} for _ in range(ROUNDS + 1)]
    medians = {side: statistics.median(each[side] for each in rounds[1:]) for side in SIDES}
    for side, seconds in medians.items():
        print(f"{side:<10} {seconds:.2f} s (first run {rounds[0][side]:.2f} s)")
    ratio = medians["gpukernel"] / medians["CuPy"]
    print(f"gpukernel takes {ratio:.2f} of CuPy's time")
    return 0 if ratio <= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
