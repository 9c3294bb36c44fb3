"""Puts every member of the Hopper family that `gemm` can pick through `check_gemm`.

    python benchmarks/hopper_members.py [--modes bf16 fp8 ...] [--jobs N]

A member is built in one way for a single wave and in another for several, so it gets a ragged problem of each
kind. Most of the time goes to compiling some 17,000 kernels. The exit status is 1 if a member fails.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import os
import sys
from collections import Counter
from collections.abc import Iterator

from hopper import MODES, Mode

from gpukernel import Gemm, check_gemm, open_device
from gpukernel.core.gemm import cdiv
from gpukernel.core.workers import run_tasks
from gpukernel_kernels import gemm
from gpukernel_kernels.hopper.choice import pool
from gpukernel_kernels.hopper.member import Member, tile_k

# The pool depends on a size through how many tiles cover it, and these sizes bring out every width.
SIZES = (*range(8, 520, 8), 1000, 2048, 5000, 65536)
K_STEPS = 37  # more than any ring has stages
WAVES = 2.3

Task = tuple[str, Member, Gemm]


def members(mode: Mode) -> list[Member]:
    shapes = itertools.chain.from_iterable(((size, 65536, 65536), (65536, size, 65536)) for size in SIZES)
    return sorted({each for shape in shapes for each in pool(mode.problem(shape), bool(mode.compute))})


def problems(member: Member, mode: Mode, sm_count: int) -> Iterator[Gemm]:
    k = K_STEPS * member.split_k * tile_k(mode.problem((1, 1, 1))) - 16
    for patches_x, patches_y in (2, 2), (5, cdiv(int(WAVES * member.at_once(sm_count)), 5)):
        sizes = patches_x * member.tile_x * member.cluster_x, patches_y * member.tile_y * member.cluster_y
        m, n = reversed(sizes) if member.swapped else sizes
        yield mode.problem((m - 3, n - 8, k))


def check(task: Task) -> bool:
    name, member, problem = task
    compute = MODES[name].compute
    run = functools.partial(gemm, config=member.config(problem), compute=compute)
    check_gemm(open_device(), run, problem, compute=compute)
    return True


def tasks(name: str, sm_count: int) -> list[Task]:
    mode = MODES[name]
    return [(name, each, problem) for each in members(mode) for problem in problems(each, mode, sm_count)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    usual = ["bf16", "fp8", "int8", "tf32", "fp32", "fp64"]
    parser.add_argument("--modes", nargs="+", choices=MODES, default=usual)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    device = open_device()
    if device.arch != "sm_90":
        parser.error(f"this needs sm_90, not {device.name}")
    failed = 0
    for name in options.modes:
        verdicts: Counter[bool] = Counter()
        chosen = tasks(name, device.info.multiprocessors)
        for outcome in run_tasks(check, chosen, workers=options.jobs, timeout=120):
            verdicts[bool(outcome.value)] += 1
            if not outcome.value:
                print(*outcome.task, outcome.error, flush=True)
        print(
            f"{name}: {len(chosen) // 2} members, {verdicts[True]} checks pass, {verdicts[False]} fail",
            flush=True,
        )
        failed += verdicts[False]
    return int(failed > 0)


if __name__ == "__main__":
    import hopper_members  # workers must be able to import `check`

    sys.exit(hopper_members.main())
