"""What a whole `check_gemm` costs, beside the usual torch test of the same kernel. Needs a GPU and torch.

    python benchmarks/check_cost.py

The usual test draws random inputs, multiplies them, and compares with a float64 product by `assert_close`.
"""

import resource
import statistics
import sys
import time

import torch

from gpukernel import Gemm, check_gemm, open_device

SIZES, LARGE, ROUNDS = (256, 4096, 8192), 16384, 15


def matmul(p, a, b, c):
    torch.matmul(torch.from_dlpack(a), torch.from_dlpack(b), out=torch.from_dlpack(c))


def usual_test(size):
    a, b = torch.randn(2, size, size, dtype=torch.bfloat16, device="cuda")
    torch.testing.assert_close(a @ b.T, (a.double() @ b.T.double()).bfloat16(), rtol=0.02, atol=1)


def seconds(call):
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def memory(device):
    """The most device memory in use as a multiple of the operands', and the growth on the host in MiB."""
    torch.cuda.empty_cache()
    device.trim()
    free, host = [device.driver.free_memory()], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def run(*arguments):
        matmul(*arguments)
        free.append(device.driver.free_memory())

    check_gemm(device, run, Gemm(LARGE, LARGE, LARGE, dtype="bf16"))
    return (free[0] - min(free)) / (6 * LARGE**2), (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - host
    ) / 1024


def main():
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    device, ratios = open_device("cuda"), {}
    print(device.name)
    for size in SIZES:
        problem = Gemm(size, size, size, dtype="bf16")
        sides = (
            lambda problem=problem: check_gemm(device, matmul, problem),
            lambda size=size: usual_test(size),
        )
        rounds = [[seconds(side) for side in sides] for _ in range(ROUNDS)]
        ours, theirs = map(statistics.median, zip(*rounds[1:], strict=True))
        ratios[size] = ours / theirs
        print(
            f"{size}^3: check_gemm {ours * 1e3:.2f} ms, torch {theirs * 1e3:.2f} ms, ratio {ratios[size]:.2f}"
        )
    on_device, on_host = memory(device)
    print(f"{LARGE}^3: {on_device:.2f} times the operands on the device, {on_host:.0f} MiB more on the host")
    return ratios[256] > 1.5 or ratios[4096] > 0.75 or on_device > 2


if __name__ == "__main__":
    sys.exit(main())
