"""Time the Hopper GEMM beside cuBLAS, on an H100 or H200, and print the tables of docs/hopper.md.

    python benchmarks/hopper.py [--modes bf16 fp8 ...] [--budget 0.1]

Both run in turns under one timer, on the same random operands, with L2 flushed before each call. Ours is
whatever `gpukernel_kernels.gemm` picks by itself. The exit status is 1 if a bar is missed.
"""

from __future__ import annotations

import argparse
import functools
import statistics
import sys
from typing import NamedTuple

from gpukernel import Gemm, Unsupported, open_device
from gpukernel.bench import cublas, time_calls
from gpukernel.check import random_operands
from gpukernel.device import Device
from gpukernel_kernels import gemm

Shape = tuple[int, int, int]

STANDARD: list[Shape] = [
    (1, 7168, 2048),
    (16, 7168, 2048),
    (64, 2112, 7168),
    (128, 1536, 7168),
    (128, 24576, 1536),
    (512, 5120, 25600),
    (2048, 2048, 2048),
    (4096, 7168, 2048),
    (4096, 51200, 5120),
    (4096, 4096, 4096),
    (8192, 8192, 8192),
]
# Drawn at random from the layers of the built-in models at tp 1, 4 and 8. Never tune on these.
HELD_OUT: list[Shape] = [
    (1, 6144, 3072),
    (4, 3584, 512),
    (8, 5120, 6400),
    (16, 16160, 7168),
    (32, 32064, 8192),
    (32, 8192, 2048),
    (64, 6144, 512),
    (64, 4096, 2048),
    (128, 2560, 8192),
    (128, 7168, 2304),
    (256, 9216, 7168),
    (256, 28672, 512),
    (512, 19360, 6144),
    (512, 32768, 512),
    (1024, 7168, 256),
    (2048, 5120, 1024),
    (2048, 4096, 7168),
    (4096, 512, 6144),
    (4096, 6144, 6144),
    (8192, 37984, 5120),
]
WORST_ALLOWED, HELD_OUT_MARGIN = 0.75, 0.05


class Mode(NamedTuple):
    dtype: str
    scales: str | None = None
    compute: str | None = None
    bar: float | None = None


MODES = {
    "bf16": Mode("bf16", bar=0.95),
    "fp8": Mode("fp8", "tensor", bar=0.90),
    "fp16": Mode("fp16"),
    "fp8-row": Mode("fp8", "row"),
    "fp8-block": Mode("fp8", "block"),
    "fp8-fast": Mode("fp8", "tensor", "fp8-fast"),
}


class Result(NamedTuple):
    ours: float  # seconds
    theirs: float

    @property
    def speedup(self) -> float:
        return self.theirs / self.ours


def measure(device: Device, shape: Shape, mode: Mode, budget: float) -> Result | None:
    """None where cuBLAS refuses the problem."""
    problem = Gemm(*shape, dtype=mode.dtype, scales=mode.scales)
    arrays = random_operands(device, problem)
    vendor = cublas(device, compute=mode.compute)
    try:
        calls = [
            functools.partial(gemm, problem, **arrays, compute=mode.compute),
            functools.partial(vendor, problem, **{**arrays, **vendor.prepare(problem, **arrays)}),
        ]
        calls[1]()
    except Unsupported:
        return None
    ours, theirs = time_calls(device, calls, budget=budget, min_samples=15)
    return Result(ours.median, theirs.median)


def table(device: Device, shapes: list[Shape], names: list[str], budget: float) -> dict[str, list[float]]:
    """Print a row for each shape, and return each mode's speedups."""
    speedups: dict[str, list[float]] = {name: [] for name in names}
    print("| M x N x K |" + "".join(f" {name}, µs | cuBLAS | speedup |" for name in names))
    print("|---|" + "--:|--:|--:|" * len(names))
    for shape in shapes:
        cells = [" x ".join(map(str, shape))]
        for name in names:
            if result := measure(device, shape, MODES[name], budget):
                speedups[name].append(result.speedup)
                cells += [f"{result.ours * 1e6:.1f}", f"{result.theirs * 1e6:.1f}", f"{result.speedup:.2f}"]
            else:
                cells += ["", "refused", ""]
        print(f"| {' | '.join(cells)} |", flush=True)
    means = (f" | | **{statistics.geometric_mean(each):.3f}** |" for each in speedups.values())
    print("| geometric mean |" + "".join(means), end="\n\n")
    return speedups


def misses(name: str, standard: list[float], held_out: list[float]) -> list[str]:
    bar, mean = MODES[name].bar, statistics.geometric_mean(standard)
    if bar is None:
        return []
    bars = {
        f"the mean is under {bar}": mean < bar,
        f"a shape is under {WORST_ALLOWED}": min(standard) < WORST_ALLOWED,
        f"the held-out mean is more than {HELD_OUT_MARGIN} lower": (
            statistics.geometric_mean(held_out) < mean - HELD_OUT_MARGIN
        ),
    }
    return [f"{name}: {text}" for text, missed in bars.items() if missed]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=["bf16", "fp8"])
    parser.add_argument("--budget", type=float, default=0.1, help="seconds of samples for each figure")
    options = parser.parse_args()
    device = open_device()
    if device.emulated or device.arch != "sm_90":
        parser.error(f"this needs an H100 or H200, not {device.name}")
    print(f"{device.name}, {device.info.driver}, cuBLAS {cublas(device).version}\n")
    standard, held_out = (table(device, each, options.modes, options.budget) for each in (STANDARD, HELD_OUT))
    missed = [text for name in options.modes for text in misses(name, standard[name], held_out[name])]
    print("\n".join(missed) or "No bar is missed.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
