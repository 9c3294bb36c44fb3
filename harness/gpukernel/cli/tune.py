"""`gpukernel tune`: check and time a kernel family's configs over shapes."""

from __future__ import annotations

import argparse
import os
import zlib
from collections import Counter
from pathlib import Path

from gpukernel.check.arithmetic import COMPUTES
from gpukernel.cli.arguments import non_negative, positive
from gpukernel.cli.progress import progress
from gpukernel.core.errors import CHECKS, Unsupported
from gpukernel.core.gemm import SCALE_KINDS, Gemm
from gpukernel.core.settings import shard_of
from gpukernel.device import Device, open_device
from gpukernel.tuning import measuring, sweeps
from gpukernel.tuning.family import Config, key_of, load_family

OUR_FAMILY = "gpukernel_kernels:family"
_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "shapes",
        nargs="*",
        metavar="SHAPE",
        help="MxNxK, or a file that lists them, or a profiling table or trace",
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
    add("--dtype", default="bf16", help="(default: bf16)")
    add("--layout", default="rcr", help="(default: rcr)")
    add("--scales", choices=SCALE_KINDS)
    add("--compute", choices=COMPUTES, help="as in check_gemm")
    add("--skip", choices=CHECKS, action="append", default=[], help="a check to leave out")
    add("--seed", type=non_negative, metavar="N")
    add("--model", type=Path, metavar="FOLDER", help="a predictor, so that only its best few are timed")
    add("--top", type=positive, default=5, metavar="N", help="how many that is (default: 5)")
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
    add("--check-only", action="store_true", help="time nothing; this works on the emulator too")


def run(args: argparse.Namespace) -> int:
    problems, device = _problems(args), open_device()
    if device.info.mode != "hardware" and not args.check_only:
        raise Unsupported(
            "there is no GPU, and the emulator's times mean nothing; --check-only works without one"
        )
    if args.output.suffix == ".gz":
        raise ValueError("a sweep grows line by line, so name a .jsonl file and compress it afterwards")
    job = measuring.Job(args.family, args.compute, tuple(args.skip), args.seed, check_only=args.check_only)
    header, done = job.header(device), []
    if args.output.exists() and args.output.stat().st_size:
        earlier = sweeps.read_sweep(args.output)
        sweeps.require_same(header, earlier.header, f"{args.output} is another sweep")
        done = [each for each in earlier.measurements if args.check_only or each.status != "checked"]
    known = {each.key for each in done}
    planned = ((problem, _configs(args, problem, device)) for problem in problems)
    tasks = [
        measuring.Task(problem, [each for each in configs if (problem, key_of(each)) not in known])
        for problem, configs in planned
    ]
    total = sum(len(task.configs) for task in tasks)
    print(
        f"{total} measurements to make on {device.name}, for {len(problems)} shapes; {len(done)} are done",
        flush=True,
    )
    if not device.driver.toolchain:
        with progress("compiling", total) as advance:
            measuring.build_all(job, tasks, device.arch, args.jobs, advance)
    with progress("measuring", total) as advance:
        for batch in measuring.measure_all(job, tasks, args.timeout):
            sweeps.append(args.output, header, batch)
            done += batch
            advance(len(batch))
    return _summarise(sweeps.Sweep(header, done))


def _problems(args: argparse.Namespace) -> list[Gemm]:
    from gpukernel.shapes import lists, model_gemms

    options = {"dtype": args.dtype, "layout": args.layout, "scales": args.scales}
    found = [
        each
        for model in args.layers
        for each in model_gemms(model, tp=args.tp, tokens=args.tokens, **options)
    ]
    for given in args.shapes:
        if Path(given[:255]).is_file():
            found += lists.listed_gemms(Path(given), **options)
        elif sizes := lists.parse_sizes(given):
            found.append(Gemm(**sizes, **options))
        else:
            raise ValueError(f"{given!r} is neither MxNxK nor a file")
    if not found:
        raise ValueError("give some shapes, as in 4096x4096x4096, or --layers")
    index, count = args.shard
    return [
        each
        for each in dict.fromkeys(found)
        if zlib.crc32(f"{each.m} {each.n} {each.k}".encode()) % count == index - 1
    ]


def _configs(args: argparse.Namespace, problem: Gemm, device: Device) -> list[Config]:
    configs = load_family(args.family).configs_for(problem, device)
    if args.model is None:
        return configs
    from gpukernel.predictor import Predictor

    if not isinstance(args.model, Predictor):
        args.model = Predictor(args.model)
    rates = args.model.predict_many(problem, configs)
    return [
        configs[index] for index in sorted(range(len(configs)), key=lambda index: -rates[index])[: args.top]
    ]


def _summarise(sweep: sweeps.Sweep) -> int:
    for problem, timed in list(sweep.times().items())[:_SHOWN]:
        best = min(timed, key=lambda each: each.seconds or 0)
        print(f"{problem.id}: {problem.flops / (best.seconds or 1) / 1e12:.4g} TFLOP/s with {best.config}")
    broken = [each for each in sweep.measurements if each.status in ("wrong", "crashed", "uncompilable")]
    for each in broken[:_SHOWN]:
        headline, *details = each.error.split("\n")
        cause = (line for line in details if line.lstrip().startswith("likely cause:"))
        print(f"{each.status.upper()} {each.problem.id} {each.config}: {headline}", *cause, sep="\n")
    counts = Counter(each.status for each in sweep.measurements)
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()) or "nothing to measure")
    return int(bool(broken))


def _shard(text: str) -> tuple[int, int]:
    try:
        return shard_of(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
