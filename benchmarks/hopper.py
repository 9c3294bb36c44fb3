"""Time the Hopper GEMM beside cuBLAS, on an H100 or H200, and print the tables of docs/hopper.md.

    python benchmarks/hopper.py [--seed 0] [--layers 48] [--modes bf16 fp8 ...] [--budget 0.05]

Both run in turns under one timer, on the same random operands, with L2 flushed before each call and with
the same accumulation. Ours is whatever `gpukernel_kernels.gemm` picks by itself. The seed draws layers
that no sweep holds. Every row is printed, and the exit status is 1 if a bar is missed.
"""

from __future__ import annotations

import argparse
import functools
import statistics
import sys
from typing import NamedTuple

from held_out import Shape, draw_layers, draw_ragged

from gpukernel import Gemm, Unsupported, open_device
from gpukernel.bench import cublas, time_calls
from gpukernel.check import random_operands
from gpukernel.device import Device
from gpukernel_kernels import gemm

UNALIGNED: list[Shape] = [(4095, 4097, 4099), (128, 50257, 1601)]
FOR_EACH_DTYPE: list[Shape] = [(128, 7168, 2048), (4096, 4096, 4096)]
RAGGED_LAYERS = 12
MEAN_BAR, WORST_BAR, UNALIGNED_BAR = 1.03, 0.90, 1.0
DTYPE_BARS = {"int8": 1.0, "tf32": 0.95, "fp32": 0.90, "fp64": 0.85}


class Mode(NamedTuple):
    dtype: str
    scales: str | None = None
    compute: str | None = None

    def problem(self, shape: Shape) -> Gemm:
        return Gemm(*shape, dtype=self.dtype, scales=self.scales)


MODES = {
    **{dtype: Mode(dtype) for dtype in ("bf16", "fp16", "int8", "fp32", "fp64")},
    "tf32": Mode("fp32", compute="tf32"),
    "fp8": Mode("fp8", "tensor"),
    "fp8-row": Mode("fp8", "row"),
    "fp8-block": Mode("fp8", "block"),
    "fp8-fast": Mode("fp8", "tensor", "fp8-fast"),
}


class Bar(NamedTuple):
    label: str
    speedup: float
    least: float


def measure(device: Device, shape: Shape, mode: Mode, budget: float) -> tuple[float, float] | None:
    """Our seconds and cuBLAS's, or None where cuBLAS refuses the problem."""
    problem = mode.problem(shape)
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
    return ours.median, theirs.median


def table(
    device: Device, title: str, shapes: list[Shape], names: list[str], budget: float
) -> dict[str, list[float]]:
    """Print a row for each shape, and return the speedups of each mode that cuBLAS has."""
    speedups: dict[str, list[float]] = {}
    print(f"{title}\n\n| M x N x K |" + "".join(f" {name}, µs | cuBLAS | speedup |" for name in names))
    print("|---|" + "--:|--:|--:|" * len(names))
    for shape in shapes:
        cells = [" x ".join(map(str, shape))]
        for name in names:
            if seconds := measure(device, shape, MODES[name], budget):
                ours, theirs = seconds
                speedups.setdefault(name, []).append(theirs / ours)
                cells += [f"{ours * 1e6:.1f}", f"{theirs * 1e6:.1f}", f"{theirs / ours:.2f}"]
            else:
                cells += ["", "refused", ""]
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
    return speedups


def bars(device: Device, seed: int, layers: int, names: list[str], budget: float) -> list[Bar]:
    timed, mean = functools.partial(table, device, budget=budget), statistics.geometric_mean
    drawn = timed("Held-out layers", draw_layers(seed, layers), names)
    ragged = timed("Held-out layers with ragged M and long K", draw_ragged(seed, RAGGED_LAYERS), names)
    unaligned = timed("Unaligned sizes", UNALIGNED, ["bf16"])
    others = timed("Other dtypes", FOR_EACH_DTYPE, list(DTYPE_BARS))
    return [
        *(
            Bar(f"{name}, mean of {len(each)} held-out layers", mean(each), MEAN_BAR)
            for name, each in drawn.items()
        ),
        *(
            Bar(
                f"{name}, the worst of those and the ragged ones", min(each + ragged.get(name, [])), WORST_BAR
            )
            for name, each in drawn.items()
        ),
        Bar("bf16, unaligned", mean(unaligned["bf16"]), UNALIGNED_BAR),
        *(Bar(name, mean(each), DTYPE_BARS[name]) for name, each in others.items()),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--layers", type=int, default=48, help="how many to draw")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=["bf16", "fp8"], help="for those layers")
    parser.add_argument("--budget", type=float, default=0.05, help="seconds of samples for each figure")
    options = parser.parse_args()
    device = open_device()
    if device.emulated or device.arch != "sm_90":
        parser.error(f"this needs an H100 or H200, not {device.name}")
    print(f"{device.name}, {device.info.driver}, cuBLAS {cublas(device).version}, seed {options.seed}\n")
    results = bars(device, options.seed, options.layers, options.modes, options.budget)
    print("| Problem | Speedup | Bar | |\n|---|--:|--:|---|")
    for label, speedup, least in results:
        print(f"| {label} | {speedup:.3f} | {least:.2f} | {'missed' if speedup < least else 'met'} |")
    return any(each.speedup < each.least for each in results)


if __name__ == "__main__":
    sys.exit(main())
