"""`python -m benchmarks.any_kernel.large`: the time and memory of checking large attention. Needs a card."""

import time

import torch
import torch.nn.functional as F

from gpukernel import KernelCheckError, check_kernel, open_device

SHAPE = (4, 32, 4096, 128)


def plain(q, k, v):
    return (q @ k.transpose(-1, -2) / q.shape[-1] ** 0.5).softmax(-1) @ v


def slipped(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, scale=1.02 / q.shape[-1] ** 0.5)


def main():
    device, flash = open_device(), F.scaled_dot_product_attention
    check_kernel(device, flash, plain, list(torch.randn(3, 1, 1, 64, 64, device="cuda").bfloat16()))
    inputs = [torch.randn(SHAPE, device="cuda").bfloat16() for _ in range(3)]
    print(f"bf16 attention of {SHAPE} on {device.name}")
    for name, run, reference in [
        ("right, against a formula", flash, plain),
        ("right, against torch's function", flash, flash),
        ("scale 2% off", slipped, plain),
    ]:
        torch.cuda.reset_peak_memory_stats()
        start, verdict = time.perf_counter(), "passed"
        try:
            check_kernel(device, run, reference, inputs, seed=0)
        except KernelCheckError as error:
            verdict = str(error).splitlines()[0]
        seconds, peak = time.perf_counter() - start, torch.cuda.max_memory_allocated() / 2**30
        print(f"{name}: {seconds:.2f} s, {peak:.1f} GiB of torch's memory; {verdict}", flush=True)


if __name__ == "__main__":
    main()
