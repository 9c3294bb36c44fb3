"""`python -m benchmarks.races.cost`: a launch with the detector on, beside a plain one, on either engine.

Each kernel runs at the size of the larger default cases, and with over ten times that work. It needs no GPU.
"""

import concurrent.futures
import contextlib
import os
import resource
import sys
import time
from pathlib import Path

from gpukernel import Gemm, cdiv, open_device
from gpukernel.check import random_operands
from gpukernel.emulator import races
from gpukernel_kernels import gemm

SGEMM = Path(__file__).parents[2] / "examples" / "sgemm" / "sgemm.cu"
SIZES, ROUNDS, BAR = (256, 576), 5, 2


def sgemm(p, a, b, c):
    grid = (cdiv(p.n, 16), cdiv(p.m, 16))
    kernel = a.device.kernel(SGEMM, "sgemm")
    kernel(p.m, p.n, p.k, p.alpha, a, p.lda, b, p.ldb, p.beta, c, p.ldc, grid=grid, block=(16, 16))


KERNELS = {
    "sgemm": (sgemm, "sm_80", {"layout": "rrr"}),
    "general bf16": (gemm, "sm_80", {"dtype": "bf16"}),
    "Hopper bf16": (gemm, "sm_90", {"dtype": "bf16"}),
}


def measure(engine, name, size):
    """The least seconds of a plain launch and of a watched one, and the MiB that watching adds."""
    os.environ["GPUKERNEL_ENGINE"] = engine
    run, arch, options = KERNELS[name]
    device, problem = open_device("cpu", arch=arch), Gemm(size, size, size, **options)
    operands = random_operands(device, problem)

    def seconds(watch):
        start = time.perf_counter()
        with races.watching("races") if watch else contextlib.nullcontext():
            run(problem, **operands)
            device.synchronize()
        return time.perf_counter() - start

    seconds(False)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    plain, watched = map(min, zip(*[(seconds(False), seconds(True)) for _ in range(ROUNDS)], strict=True))
    return plain, watched, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main():
    # A watched launch runs on one core, so the plain one gets no more.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(
        "| Engine | Kernel | Size | Plain, ms | Watched | Ratio | More MiB |\n|---|---|--:|--:|--:|--:|--:|"
    )
    worst = 0
    for task in [(engine, name, size) for engine in ("ptx", "source") for name in KERNELS for size in SIZES]:
        with concurrent.futures.ProcessPoolExecutor(1) as pool:
            plain, watched, memory = pool.submit(measure, *task).result()
        worst = max(worst, watched / plain)
        figures = f"{plain * 1e3:.0f} | {watched * 1e3:.0f} | {watched / plain:.2f} | {memory:.0f}"
        print(f"| {' | '.join(map(str, task))}³ | {figures} |", flush=True)
    return worst > BAR


if __name__ == "__main__":
    sys.exit(main())
