"""`gpukernel tune`: check and time a kernel family's configs over shapes."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from gpukernel.bench.plain import as_saved, sizes_of
from gpukernel.check.arithmetic import COMPUTES
from gpukernel.cli.arguments import non_negative, positive
from gpukernel.cli.progress import progress
from gpukernel.core.errors import CHECKS, Unsupported
from gpukernel.core.gemm import SCALE_KINDS, Gemm
from gpukernel.core.problem import Problem
from gpukernel.core.settings import shard_of
from gpukernel.device import open_device
from gpukernel.shapes import lists, model_gemms
from gpukernel.tuning import measuring, sweeps, winners
from gpukernel.tuning.family import Config, Family, key_of, load_family, problem_of, size_names

if TYPE_CHECKING:
    from gpukernel.tuning.search import Budget, Prior

Plan = dict[Problem, list[Config]]
OUR_FAMILY = "gpukernel_kernels:family"
_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "shapes",
        nargs="*",
        metavar="SHAPE",
        help="MxNxK or a family's own sizes, a file that lists them, or a profiling table or trace",
    )
    add(
        "--output",
        "-o",
        type=Path,
        required=True,
        metavar="FILE",
        help="the sweep (.jsonl); an existing one is continued",
    )
    add(
        "--family",
        default=OUR_FAMILY,
        metavar="FILE.py:NAME",
        help="a gpukernel.tuning.Family (default: our GEMM)",
    )
    add(
        "--layers",
        action="append",
        default=[],
        metavar="MODEL",
        help="add the GEMMs of a model, as `gpukernel shapes` names it",
    )
    add("--tp", type=positive, default=1, help="the model's tensor parallelism (default: 1)")
    add(
        "--tokens",
        type=positive,
        nargs="+",
        default=[1, 16, 128, 4096],
        metavar="N",
        help="the model's token counts",
    )
    add("--dtype", help="(default: bf16)")
    add("--layout", help="(default: rcr)")
    add("--scales", choices=SCALE_KINDS)
    add("--compute", choices=COMPUTES, help="as in check_gemm")
    add("--skip", choices=CHECKS, action="append", default=[], help="a check to leave out")
    add("--seed", type=non_negative, metavar="N")
    add(
        "--model", type=Path, metavar="FOLDER", help="a predictor, to start from or to time only its best few"
    )
    add("--top", type=positive, default=5, metavar="N", help="how many, without --budget (default: 5)")
    add(
        "--shard",
        type=_shard,
        default=(1, 1),
        metavar="INDEX/COUNT",
        help="this machine's part of the shapes",
    )
    add(
        "--jobs",
        "-j",
        type=positive,
        default=len(os.sched_getaffinity(0)),
        metavar="N",
        help="processes that compile",
    )
    add(
        "--timeout",
        type=positive,
        default=120,
        metavar="S",
        help="after which a kernel counts as hung (default: 120)",
    )
    add(
        "--budget",
        type=_budget,
        metavar="N",
        help="trials for each shape, such as 50 or 10%%; a model chooses them, and learns as it goes",
    )
    add(
        "--winners",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="write each shape's best config, as a table (.json) or as Triton configs (.py)",
    )
    add("--check-only", action="store_true", help="time nothing; this works on the emulator too")


def run(args: argparse.Namespace) -> int:
    family = load_family(args.family)
    problems, device = _problems(args, family), open_device()
    if device.info.mode != "hardware" and not args.check_only:
        raise Unsupported(
            "there is no GPU, and the emulator's times mean nothing; --check-only works without one"
        )
    if args.check_only and (args.budget or args.winners):
        raise ValueError("--budget and --winners need times, so they do not go with --check-only")
    if args.output.suffix == ".gz":
        raise ValueError("a sweep grows line by line, so name a .jsonl file and compress it afterwards")
    job = measuring.Job(args.family, args.compute, tuple(args.skip), args.seed, check_only=args.check_only)
    header = job.header(device)
    for path in args.winners:
        winners.check_destination(path, header)
    done = [
        each for each in sweeps.resumed(args.output, header) if args.check_only or each.status != "checked"
    ]
    sweeps.append(args.output, header, [])  # a path that cannot be written fails now
    total, rounds = _rounds(args, {each: family.configs_for(each, device) for each in problems}, done)
    print(
        f"{total} measurements to make on {device.name}, for {len(problems)} shapes; {len(done)} are done",
        flush=True,
    )

    builders = measuring.Builders(job, device.arch, args.jobs, args.timeout)

    def built(chosen: Plan, advance: Callable[[int], None] = lambda _: None) -> list[measuring.Task]:
        tasks = [measuring.Task(*each) for each in chosen.items()]
        if not device.emulated and args.jobs > 1:
            builders.build(tasks, advance)
        return tasks

    with contextlib.closing(builders):
        if args.budget:
            tasks: Iterable[measuring.Task] = itertools.chain.from_iterable(map(built, rounds))
        else:
            with progress("compiling", total) as advance, contextlib.closing(builders):
                tasks = built(next(rounds), advance)
        with progress("measuring", total) as advance:
            for batch in measuring.measure_all(job, tasks, args.timeout):
                sweeps.append(args.output, header, batch)
                done += batch
                advance(len(batch))
    sweep = sweeps.Sweep(header, done)
    status = _summarise(sweep)
    for path in args.winners:
        if not sweep.times():
            raise ValueError(f"no config was timed, so {path} is not written")
        winners.write(path, sweep)
    return status


def _rounds(
    args: argparse.Namespace, plan: Plan, done: list[sweeps.Measurement]
) -> tuple[int, Iterator[Plan]]:
    """How many measurements are left, and the configs of each round. Only a guided search has several."""
    prior = None
    if args.model:
        from gpukernel.predictor import Predictor

        if not all(isinstance(each, Gemm) for each in plan):
            raise ValueError("--model is for GEMMs; for other kernels, --budget learns from the sweep so far")
        prior = cast("Prior", Predictor(args.model).predict_many)
    if args.budget:
        from gpukernel.tuning.search import Search

        search = Search(plan, args.budget, args.seed or 0, prior)
        return search.remaining(done), search.rounds(done)
    known, left = {each.key for each in done}, {}
    for problem, configs in plan.items():
        if prior:
            rates = prior(problem, configs)
            configs = [
                configs[at] for at in sorted(range(len(configs)), key=lambda at: -rates[at])[: args.top]
            ]
        saved = as_saved(problem)
        left[problem] = [each for each in configs if (saved, key_of(each)) not in known]
    return sum(map(len, left.values())), iter([left])


def _problems(args: argparse.Namespace, family: Family) -> list[Problem]:
    is_gemms = not (family.problems or family.reference)
    for name in ("layers", "dtype", "layout", "scales"):
        if getattr(args, name) and not is_gemms:
            raise ValueError(f"--{name} describes GEMMs, but the family makes problems of its own")
    found = _gemms(args) if is_gemms else _own_problems(args.shapes, family)
    if not found:
        raise ValueError("give some shapes, as in 4096x4096x4096" + ", or --layers" * is_gemms)
    index, count = args.shard
    return [
        each
        for each in dict.fromkeys(found)
        if zlib.crc32(" ".join(map(str, sizes_of(each)[: 3 if is_gemms else None])).encode()) % count
        == index - 1
    ]


def _gemms(args: argparse.Namespace) -> list[Problem]:
    options = {"dtype": args.dtype or "bf16", "layout": args.layout or "rcr", "scales": args.scales}
    found: list[Problem] = []
    for model in args.layers:
        found += model_gemms(model, tp=args.tp, tokens=args.tokens, **options)
    for given in args.shapes:
        if Path(given[:255]).is_file():
            found += lists.listed_gemms(Path(given), **options)
        elif sizes := lists.parse_sizes(given):
            found.append(Gemm(**sizes, **options))
        else:
            raise ValueError(f"{given!r} is neither MxNxK nor a file")
    return found


def _own_problems(shapes: list[str], family: Family) -> list[Problem]:
    if not shapes and isinstance(family.problems, Sequence):
        return list(family.problems)
    if not shapes and family.reference and not size_names(family):
        return [problem_of(family)]
    return [problem_of(family, *sizes) for given in shapes for sizes in lists.listed_sizes(given)]


def _summarise(sweep: sweeps.Sweep) -> int:
    for best in winners.best_of(sweep)[:_SHOWN]:
        problem, seconds = best.problem, best.seconds or 1
        speed = (
            f"{problem.flops / seconds / 1e12:.4g} TFLOP/s" if problem.flops else f"{seconds * 1e6:.4g} us"
        )
        print(f"{problem.id}: {speed} with {best.config}")
    broken = [each for each in sweep.measurements if each.status in ("wrong", "crashed", "uncompilable")]
    for each in broken[:_SHOWN]:
        headline, *details = each.error.split("\n")
        cause = (line for line in details if line.lstrip().startswith("likely cause:"))
        print(f"{each.status.upper()} {each.problem.id} {each.config}: {headline}", *cause, sep="\n")
    counts = Counter(each.status for each in sweep.measurements)
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()) or "nothing to measure")
    return int(bool(broken))


def _budget(text: str) -> Budget:
    from gpukernel.tuning.search import Budget

    if not text.endswith("%"):
        return Budget(trials=positive(text))
    with contextlib.suppress(ValueError):
        if 0 < (share := float(text[:-1]) / 100) <= 1:
            return Budget(share=share)
    raise argparse.ArgumentTypeError(f"must be a count, or a share above 0% and up to 100%, not {text!r}")


def _shard(text: str) -> tuple[int, int]:
    try:
        return shard_of(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
