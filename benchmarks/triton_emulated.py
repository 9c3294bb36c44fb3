"""A Triton matmul on our emulator, beside Triton's own interpreter. Needs torch and Triton, and no GPU."""

import argparse
import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

TILE = 128
BAR = 10


def seconds(size: int, arch: str | None) -> float:
    """The least of three runs, after one that compiles."""
    import torch

    sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "frameworks"))
    from triton_gemm import gemm

    from gpukernel import open_device
    from gpukernel.frameworks.hosting import triton_on

    # fp16, since the interpreter computes bf16 wrongly.
    a, b, c = (torch.randn(size, size).half() for _ in range(3))
    times = []
    with triton_on(open_device("cpu", arch=arch)) if arch else contextlib.nullcontext():
        for _ in range(4):
            start = time.perf_counter()
            gemm[size // TILE, size // TILE](a, b, c, *[size] * 6, tile=TILE, num_warps=8, num_stages=2)
            times.append(time.perf_counter() - start)
    torch.testing.assert_close(c.float(), a.float() @ b.float().T, atol=0.05, rtol=2e-3)
    return min(times[1:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024)
    parser.add_argument("--interpreted", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.interpreted:
        print(seconds(given.size, None))
        return 0
    command = [sys.executable, __file__, "--interpreted", f"--size={given.size}"]
    peer = float(subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "1"}))
    print(f"{given.size}³ on {len(os.sched_getaffinity(0))} cores. TRITON_INTERPRET=1: {peer:.2f} s")
    speedups = []
    for arch in ("sm_80", "sm_90"):
        ours = seconds(given.size, arch)
        speedups.append(peer / ours)
        print(f"emulated {arch}: {ours:.3f} s, {speedups[-1]:.1f} times its speed")
    return min(speedups) < BAR


if __name__ == "__main__":
    sys.exit(main())
