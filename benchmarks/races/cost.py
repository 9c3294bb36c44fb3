"""`python -m benchmarks.races.cost`: a launch with the detector on, beside a plain one, on either engine.

Each kernel runs at the size of the larger default cases, and with over ten times that work. It needs no GPU.
A check tells the detector which arrays are inputs. `--gpukernel-races` cannot, so both are timed.
"""

import concurrent.futures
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
NAIVE = Path(__file__).with_name("naive.cu")
SIZES, ROUNDS, BAR = (256, 576), 5, 2


def sgemm(p, a, b, c):
    grid = (cdiv(p.n, 16), cdiv(p.m, 16))
    kernel = a.device.kernel(SGEMM, "sgemm")
    kernel(p.m, p.n, p.k, p.alpha, a, p.lda, b, p.ldb, p.beta, c, p.ldc, grid=grid, block=(16, 16))


def naive(p, a, b, c):
    a.device.kernel(NAIVE, "naive")(p.n, a, b, c, grid=(p.n // 16, p.n // 16), block=(16, 16))


KERNELS = {
    "naive": (naive, "sm_80", {"layout": "rrr"}),
    "sgemm": (sgemm, "sm_80", {"layout": "rrr"}),
    "general bf16": (gemm, "sm_80", {"dtype": "bf16"}),
    "Hopper bf16": (gemm, "sm_90", {"dtype": "bf16"}),
}
# On the source engine the Hopper GEMM's twins call `wait_until`, so it is not watched.
ENGINES = {"ptx": [*KERNELS], "source": ["naive", "sgemm", "general bf16"]}


def measure(engine, name, size):
    """The least seconds of a launch that is plain, in a check and watched alone; then the MiB that adds."""
    os.environ["GPUKERNEL_ENGINE"] = engine
    run, arch, options = KERNELS[name]
    device, problem = open_device("cpu", arch=arch), Gemm(size, size, size, **options)
    operands = random_operands(device, problem)

    inputs = [range(operands[name].ptr, operands[name].ptr + operands[name].span) for name in "ab"]
    ways = ("off", ()), ("races", inputs), ("races", ())

    def seconds(way):
        start = time.perf_counter()
        with races.watching(*way):
            run(problem, **operands)
            device.synchronize()
        return time.perf_counter() - start

    seconds(ways[0])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    least = [*map(min, zip(*[[*map(seconds, ways)] for _ in range(ROUNDS)], strict=True))]
    return *least, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main():
    # A watched launch runs on one core, so the plain one gets no more.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print("| Engine | Kernel | Size | Plain, ms | In a check | Alone | More MiB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    worst = 0
    for task in [
        (engine, name, size) for engine, names in ENGINES.items() for name in names for size in SIZES
    ]:
        with concurrent.futures.ProcessPoolExecutor(1) as pool:
            plain, checked, alone, memory = pool.submit(measure, *task).result()
        worst = max(worst, checked / plain, alone / plain)
        figures = f"{plain * 1e3:.0f} | {checked / plain:.2f} | {alone / plain:.2f} | {memory:.0f}"
        print(f"| {' | '.join(map(str, task))}³ | {figures} |", flush=True)
    return worst > BAR


if __name__ == "__main__":
    sys.exit(main())
