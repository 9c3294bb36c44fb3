"""`gpukernel stress`: test config validation, correction and expansion on random configs."""

from __future__ import annotations

import argparse
import os
import random
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

from gpukernel import configs
from gpukernel.cli.arguments import non_negative, positive
from gpukernel.cli.progress import progress
from gpukernel.configs.space import NoValidConfig, target_name
from gpukernel.core.errors import Unsupported
from gpukernel.stress import properties
from gpukernel.stress.findings import Finding, Status

_DEFAULT_ARCH = configs.KernelConfig.gfx_arch
_SHOWN_PER_CHECK = 5
_MOST_WORKERS = 16  # each holds a GPU context


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--arch",
        type=_target,
        help=f"a target, or all (default: {_DEFAULT_ARCH}; with --run, the GPU's if any)",
    )
    add(
        "--samples",
        type=positive,
        default=50,
        metavar="N",
        help="GEMMs, and as many convolutions (default: 50)",
    )
    add("--seed", type=non_negative, metavar="N", help="repeats a run (default: a new one)")
    add("--verbose", "-v", action="store_true", help="print every case")
    add("--compile", action="store_true", help="also build each GEMM, corrected if need be")
    add(
        "--run",
        action="store_true",
        help="also check each GEMM on the GPU, or emulated if that is not the target",
    )
    add("--jobs", "-j", type=positive, metavar="N", help="processes that build (default: one per core)")


def run(args: argparse.Namespace) -> int:
    seed = random.SystemRandom().randrange(10**6) if args.seed is None else args.seed
    arch = args.arch or _default_arch(args.run)
    print(f"Stress test: arch {arch}, {args.samples} samples, seed {seed}")
    counts: dict[str, Counter[Status]] = defaultdict(Counter)
    last_skip = ""
    for finding in _findings(args, arch, seed):
        tally = counts[finding.check]
        tally[finding.status] += 1
        last_skip = finding.detail if finding.status == "skipped" else last_skip
        if args.verbose or (finding.status != "passed" and tally[finding.status] <= _SHOWN_PER_CHECK):
            print(f"{finding.status.upper()} {finding.check}: {finding.case}")
            print(textwrap.indent(finding.detail, "    "), flush=True)
    _print_summary(counts)
    if failures := sum(tally["failed"] for tally in counts.values()):
        flags = " --run" if args.run else " --compile" * args.compile
        print(f"FAILED: {failures} broken, with seed {seed}. To repeat it:")
        print(f"    gpukernel stress --arch {arch} --samples {args.samples} --seed {seed}{flags}")
        return 1
    if not all(tally["passed"] for tally in counts.values()):
        raise Unsupported(f"no kernel could be built here: {last_skip}")
    print("All properties hold.")
    return 0


def _findings(args: argparse.Namespace, arch: str, seed: int) -> Iterator[Finding]:
    sound = []
    with progress("configs", args.samples) as advance:
        for case in properties.draw_cases(None if arch == "all" else arch, args.samples, seed):
            findings = list(properties.check_case(case))
            yield from findings
            if (args.compile or args.run) and all(each.status == "passed" for each in findings):
                sound.append(configs.auto_correct_kernel_config(case.gemm)[0])
            advance()
    yield from properties.check_dtype_table()
    if sound:
        yield from _build(sound, args, seed)


def _build(sound: Sequence[configs.KernelConfig], args: argparse.Namespace, seed: int) -> Iterator[Finding]:
    from gpukernel.stress.building import build_kernels
    from gpukernel_kernels import gemm

    workers = args.jobs or min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    with progress("kernels", len(sound)) as advance:
        for finding in build_kernels(gemm, sound, run=args.run, seed=seed, workers=workers):
            yield finding
            advance()


def _print_summary(counts: dict[str, Counter[Status]]) -> None:
    statuses, width = get_args(Status), max(map(len, counts))
    print("\n" + " " * width + "".join(f"{status:>9}" for status in statuses))
    for check, tally in counts.items():
        print(f"{check:<{width}}" + "".join(f"{tally[status]:>9}" for status in statuses))
    print()


def _default_arch(runs: bool) -> str:
    if not runs:
        return _DEFAULT_ARCH
    from gpukernel.stress.building import card_arch

    return card if (card := card_arch()) and card in configs.TARGETS else _DEFAULT_ARCH


def _target(text: str) -> str:
    try:
        return text if text == "all" else target_name(text)
    except NoValidConfig:
        raise argparse.ArgumentTypeError(f"{text!r} is none of {', '.join(configs.TARGETS)} or all") from None
