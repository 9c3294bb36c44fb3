"""Measure how many configs a second are validated and corrected.

    python benchmarks/configs.py [--count 50000] [--runs 3]

Each figure is the median over fresh processes of one pass in CPU time, so the rules' caches start empty.
`grid` is a shuffled sample of Composable Kernel's stress grid, of which 99% is invalid. `valid` and `broken`
are random configs of all targets, which hardly ever repeat a tile. The yardstick, timed in the same
process, is `dataclasses.replace`: the cost of merely copying a config. Exits 1 if a rate misses its target.
"""

from __future__ import annotations

import argparse
import dataclasses
import multiprocessing
import random
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from gpukernel.configs import KernelConfig, auto_correct_kernel_config, sampling, validate_kernel_config

TARGET_RATES = {"validate": 50_000, "validate dict": 50_000, "correct": 5_000}
GRID = {
    "gfx_arch": "gfx90a gfx942 gfx950 gfx1100 gfx1200 gfx1201",
    "dtype": "fp16 bf16 fp32 fp8 bf8 int8",
    "tile": "32x32x16 64x64x32 128x128x32 256x256x64 128x256x32 256x128x32 100x100x50 17x17x17 512x512x128",
    "wave": "1x1x1 1x2x1 2x1x1 2x2x1 1x4x1 4x1x1 2x4x1 4x2x1 3x3x1 5x5x1 1x1x2",
    "warp": "16x16x16 16x16x32 32x32x8 32x32x16 48x48x24 64x64x32",
    "pipeline": "compv3 compv4 flatmma invalid_pipeline",
    "scheduler": "intrawave interwave invalid_scheduler",
}


def grid_config(rng: random.Random) -> KernelConfig:
    fields: dict[str, Any] = {name: rng.choice(options.split()) for name, options in GRID.items()}
    fields |= dict.fromkeys(("dtype_a", "dtype_b", "dtype_c"), fields.pop("dtype"))
    for group in ("tile", "wave", "warp"):
        sizes = fields.pop(group).split("x")
        fields |= {f"{group}_{axis}": int(size) for axis, size in zip("mnk", sizes, strict=True)}
    return KernelConfig(**fields)


def draw(kind: str, count: int) -> list[KernelConfig]:
    rng, operations = random.Random(0), sampling.operations(None)
    if kind == "grid":
        return [grid_config(rng) for _ in range(count)]
    return [sampling.draw_gemm(rng.choice, operations, valid=kind == "valid") for _ in range(count)]


def rate(call: Callable[[Any], object], inputs: Sequence[object]) -> float:
    start = time.process_time()
    for each in inputs:
        try:  # noqa: SIM105 (a context manager would be timed too)
            call(each)
        except ValueError:  # the target lacks the dtype
            pass
    return len(inputs) / (time.process_time() - start)


def measure(job: str, configs: list[KernelConfig]) -> tuple[float, float]:
    """Configs a second for a job, and for the yardstick."""
    inputs = [dict(vars(each)) for each in configs] if job == "validate dict" else configs
    call = auto_correct_kernel_config if job == "correct" else validate_kernel_config
    return rate(call, inputs), rate(dataclasses.replace, configs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=50_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    print(f"{'job':<15}{'configs':<9}{'a second':>10}{'target':>9}{'time / copy':>13}")
    missed = False
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for kind in ("grid", "valid", "broken"):
            configs = draw(kind, args.count)
            for job, target in TARGET_RATES.items():
                runs = [pool.apply(measure, (job, configs)) for _ in range(args.runs)]
                ours = statistics.median(ours for ours, _ in runs)
                copies = statistics.median(copy / ours for ours, copy in runs)
                print(f"{job:<15}{kind:<9}{ours:>10,.0f}{target:>9,}{copies:>13.1f}", flush=True)
                missed |= ours < target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
