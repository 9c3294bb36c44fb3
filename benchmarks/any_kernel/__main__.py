"""`python -m benchmarks.any_kernel run results.jsonl`, then `... report results.jsonl`. Needs torch."""

import argparse
import functools
import itertools
import json
import re
import time
import traceback
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.any_kernel import cases, held_out, more_tuning, tuning
from gpukernel import KernelCheckError, check_backward, check_kernel, open_device

CHECKS = ("check_kernel", "assert_close", "allclose 1e-2", "twice the 16-bit reference")
HALVES = {"tuning": tuning.FAMILIES + more_tuning.FAMILIES, "held-out": held_out.FAMILIES}


def right_kernels():
    for half, families in HALVES.items():
        for family in families:
            passes = (False, True)[: 1 + family.has_backward]
            for is_backward, dtype, size in itertools.product(passes, family.dtypes, family.shapes):
                yield replace(family, half=half, dtype=dtype, size=size, is_backward=is_backward)


def slips():
    """Each slip of each formula, in every type and size that a kernel of its half has."""
    seen = set()
    for case in right_kernels():
        for slip in case.formula.backward if case.is_backward else case.formula.forward:
            key = (case.half, case.formula, case.options, case.dtype, case.size, slip)
            if key not in seen:
                seen.add(key)
                yield replace(case, slip=slip, is_compiled=False, needs_card=False)


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple) else (results,)


def evaluate(function, inputs, gradients, dtype=None):
    """The results, and then the inputs' gradients if the results' are given."""
    leaves = [
        each.to(dtype or each.dtype, copy=True).requires_grad_(bool(gradients))
        if each.is_floating_point()
        else each
        for each in inputs
    ]
    results = as_tuple(function(*leaves))
    if gradients:
        seeds = [seed.to(each.dtype) for seed, each in zip(gradients, results, strict=True)]
        results += torch.autograd.grad(results, [each for each in leaves if each.requires_grad], seeds)
    return [each.detach() for each in results]


def ours(device, case, inputs, seed, vary):
    """Our complaint, if any, and the outputs' gradients that the check drew, for the peers to have too."""
    gradients = {}

    def keep(index, gradient):
        gradients.setdefault(index, gradient.clone())  # what a hook returns replaces the gradient

    def run(*tensors):
        results = as_tuple(case.run(*tensors[: len(inputs)]))
        # A view has the gradient that is given, without what flows back from other outputs.
        results = tuple(each.view_as(each) for each in results)
        for index, each in enumerate(results if case.is_backward else ()):
            each.register_hook(functools.partial(keep, index))
        return results

    def reference(*tensors):
        return case.reference(*(each.contiguous() for each in tensors))  # no NumPy array gets past this

    try:
        (check_backward if case.is_backward else check_kernel)(
            device, run, reference, inputs, seed=seed, vary=vary
        )
        complaint = None
    except KernelCheckError as error:
        complaint = "\n".join(
            line for line in str(error).splitlines() if re.match(r"\S|  (likely|evid|worst|advice)", line)
        )
    return complaint, [gradients[index] for index in sorted(gradients)]


def peers(case, inputs, gradients):
    """Whether each complains."""
    got = evaluate(case.run, inputs, gradients)
    exact = evaluate(case.reference, inputs, gradients, torch.float64)
    rough = evaluate(case.reference, inputs, gradients)
    alarms = [False] * 3
    for result, truth, low in zip(got, exact, rough, strict=True):
        try:
            torch.testing.assert_close(result, truth.to(result.dtype))
        except AssertionError:
            alarms[0] = True
        alarms[1] |= not torch.allclose(result.double(), truth.double(), rtol=1e-2, atol=1e-2)
        error, allowed = ((each.double() - truth.double()).abs().max() for each in (result, low))
        alarms[2] |= not bool(error <= 2 * allowed)
    return alarms, exact


def size_of_slip(case, inputs, gradients, exact):
    """In steps of the type, and in exact arithmetic: overall, or a quarter of that of its worst element."""
    slipped = evaluate(
        lambda *given: case.formula(*given, **dict(case.options), slip=case.slip),
        inputs,
        gradients,
        torch.float64,
    )
    step, size = torch.finfo(cases.DTYPES[case.dtype]).eps, 0.0
    for wrong, right in zip(slipped, exact, strict=True):
        if not right.is_floating_point():
            size = max(size, 1e9 * bool((wrong != right).any()))
            continue
        errors, typical = (wrong - right).abs(), right.square().mean().sqrt()
        worst = (errors / right.abs().clamp(min=typical)).max()
        size = max(size, float(max(errors.square().mean().sqrt() / typical, worst / 4)) / step)
    return size


def trial(device, case, inputs, seed, vary):
    start = time.perf_counter()
    complaint, gradients = ours(device, case, inputs, seed, vary)
    record = {"seconds": round(time.perf_counter() - start, 3), "complaint": complaint}
    alarms, exact = peers(case, inputs, gradients)
    slip = size_of_slip(case, inputs, gradients, exact) if case.slip else None
    return record | {"alarms": [complaint is not None, *alarms], "slip": slip}


def run(options):
    device = open_device()
    place = torch.device("cpu" if device.emulated else "cuda")
    # Left on, cuBLAS may add split-K sums in 16 bits and cuDNN may use tf32. That is for `compute` to say.
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cudnn.allow_tf32 = False
    chosen = [
        case
        for case in (slips() if options.slips else right_kernels())
        if options.half in (None, case.half)
        and re.search(options.match, case.name)
        and not (case.needs_card and device.emulated)
    ]
    part, parts = map(int, options.part.split("/"))
    done = read([options.results]) if options.results.exists() else {}
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    with options.results.open("a") as results:
        for seed, case in itertools.product(seeds, chosen[part - 1 :: parts]):
            if (case.name, seed) in done:
                continue
            record = {"name": case.name, "half": case.half, "seed": seed, "device": device.name}
            try:
                record |= trial(device, case, case.inputs(seed, place), seed, options.vary)
            except Exception as error:  # such as a backend that this card lacks
                record["error"] = "".join(traceback.format_exception(error, limit=-6))
            print(json.dumps(record), file=results, flush=True)
            if device.lost:
                raise SystemExit(f"{case.name} ended this process's use of the card; run again to go on")


def read(paths):
    records = (json.loads(line) for path in paths for line in path.read_text().splitlines())
    return {(each["name"], each["seed"]): each for each in records}


def report(options):
    every = read(options.results)
    records = {key: each for key, each in every.items() if "error" not in each}
    errors = {each["name"]: each["error"] for each in every.values() if "error" in each}
    print(f"On {', '.join(sorted({each['device'] for each in records.values()}))}.\n")
    print(f"| Half | Cases | {' | '.join(CHECKS)} |\n|---|---|{'--:|' * len(CHECKS)}")
    for half in HALVES:
        own = [each for each in records.values() if each["half"] == half]
        kernels = defaultdict(list)
        for each in own:
            if each["slip"] is None:
                kernels[each["name"]].append(each["alarms"])
        seeds = min(map(len, kernels.values()), default=0)
        blamed = [[any(alarms) for alarms in zip(*each, strict=True)] for each in kernels.values()]
        slipped = [each for each in own if each["slip"] is not None]
        rows = {
            f"right kernels blamed on any of {seeds} seeds": blamed,
            "slips of a step or more caught": [each["alarms"] for each in slipped if each["slip"] >= 1],
            "smaller slips caught": [each["alarms"] for each in slipped if each["slip"] < 1],
        }
        for title, alarms in rows.items():
            counts = [f"{sum(each)} ({sum(each) / len(each):.1%})" for each in zip(*alarms, strict=True)]
            if alarms:
                print(f"| {half} | {title}, of {len(alarms)} | {' | '.join(counts)} |")
    loosened = [
        each
        for each in records.values()
        if each["slip"] is not None and "compute=" in (each["complaint"] or "")
    ]
    print(f"\nSlips that were told to loosen the check: {len(loosened)}")
    print(f"Cases that ended in an error, and have no verdict: {len(errors)}")
    for name, error in errors.items() if options.verbose else ():
        print(f"\n{name}\n{error}")
    for each in sorted(records.values(), key=lambda each: each["name"]) if options.verbose else ():
        if (each["slip"] is None and each["complaint"]) or each in loosened:
            print(f"\n{each['name']}, seed {each['seed']}\n{each['complaint']}")
        elif (each["slip"] or 0) >= 1 and not each["complaint"]:
            print(f"missed: {each['name']}, seed {each['seed']}, of {each['slip']:.2g} steps")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    running = commands.add_parser("run")
    running.add_argument("results", type=Path, help="a file to append to; what it has is not run again")
    running.add_argument("--slips", action="store_true", help="run the slips, not the right kernels")
    running.add_argument("--half", choices=HALVES)
    running.add_argument("--match", default="", help="a regular expression for the cases' names")
    running.add_argument("--seeds", type=int, default=20)
    running.add_argument("--first-seed", type=int, default=0)
    running.add_argument("--part", default="1/1", help="such as 2/4, for one of four processes")
    running.add_argument("--vary", action="store_true", help="count the varied inputs too")
    running.set_defaults(command=run)
    reporting = commands.add_parser("report")
    reporting.add_argument("results", type=Path, nargs="+")
    reporting.add_argument("-v", "--verbose", action="store_true", help="list false alarms and misses")
    reporting.set_defaults(command=report)
    options = parser.parse_args()
    options.command(options)


if __name__ == "__main__":
    main()
