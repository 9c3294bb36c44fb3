"""Scores `check_gemm` beside the usual checks on the fault zoo, on the emulator.

    python -m benchmarks.zoo [--seeds 100]

Every check gets the same problems: each kernel's `gemm_cases`. A usual check multiplies random reals, into a
zeroed C unless beta needs one, and compares with a float64 product. A crash counts as caught.
"""

import argparse
import sys
from collections import Counter

import numpy as np

from gpukernel import DeviceError, open_device
from gpukernel.check import random_operands
from gpukernel.core.workers import run_tasks
from tests.zoo.specimens import FAULTY, RIGHT

# torch.testing.assert_close's relative tolerances; its absolute one is 1e-5.
TORCH_RTOL = {"fp64": 1e-7, "fp32": 1.3e-6, "fp16": 1e-3, "bf16": 1.6e-2, "int32": 0}
USUAL = {
    "assert_close, its defaults": lambda got, want, dtype: np.allclose(got, want, TORCH_RTOL[dtype], 1e-5),
    "allclose, 1e-2": lambda got, want, dtype: np.allclose(got, want, 1e-2, 1e-2),
    "calc_diff under 1e-3": lambda got, want, dtype: (
        ((got - want) ** 2).sum() <= 1e-3 * (got**2 + want**2).sum()  # rearranged, to pass zeros
    ),
}


def product(problem, arrays):
    a, b = (arrays[name].numpy().astype(float) for name in "ab")
    if problem.scales:
        scale_a, scale_b = (arrays[name].numpy().astype(float) for name in ("scale_a", "scale_b"))
        if problem.scales == "block":
            scale_a = scale_a.repeat(128, -1)[..., : problem.k]
            scale_b = scale_b.repeat(128, -2).repeat(128, -1)[..., : problem.k, : problem.n]
        elif problem.scales == "row":
            scale_a, scale_b = scale_a.reshape(-1, 1), scale_b.reshape(1, -1)
        a, b = a * scale_a, b * scale_b
    kept = problem.beta * arrays["c"].numpy().astype(float)
    return problem.alpha * a @ b + kept + (arrays["bias"].numpy().astype(float) if problem.bias else 0)


def usual_complaints(specimen):
    device, found = open_device("cpu"), set()
    run = specimen.run_on(device)
    for problem in specimen.cases():
        arrays = random_operands(device, problem)
        want = product(problem, arrays).astype(arrays["c"].dtype).astype(float)
        for name in {"workspace", "" if problem.beta else "c"} & arrays.keys():
            arrays[name].fill(0)
        try:
            run(problem, **arrays, stream=device.stream() if problem.stream else None)
            got = arrays["c"].numpy().astype(float)
        except DeviceError:
            return set(USUAL)
        found |= {name for name, passes in USUAL.items() if not passes(got, want, problem.out_dtype)}
        if found == USUAL.keys():
            break
    return found


def score_fault(name):
    specimen = FAULTY[name]
    error = next(specimen.verdicts(open_device("cpu"), seed=0), None)
    marks = ["check_gemm"] * bool(error) + sorted(usual_complaints(specimen))
    if error and error.check == specimen.check:
        marks.append("by the expected check")
    if error and error.cause:
        marks.append("with the right cause" if error.cause in specimen.causes else "with a wrong cause")
    return marks


def score_right(task):
    name, seed = task
    error = next(RIGHT[name].verdicts(open_device("cpu"), seed), None)
    return ["check_gemm"] * bool(error) + sorted(() if seed else usual_complaints(RIGHT[name]))


def tally(score, tasks, workers):
    marks = Counter()
    for outcome in run_tasks(score, tasks, workers=workers, timeout=600):
        if outcome.value is None:
            sys.exit(f"{outcome.task}: {outcome.error}")
        marks.update(outcome.value)
    return marks


def main():
    from benchmarks import zoo  # workers find their function by its module's name

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=100, help="for check_gemm on each right kernel")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    caught = tally(zoo.score_fault, FAULTY, options.jobs)
    blamed = tally(
        zoo.score_right, [(name, seed) for name in RIGHT for seed in range(options.seeds)], options.jobs
    )
    print(f"| Check | Caught, of {len(FAULTY)} | Right kernels blamed, of {len(RIGHT)} |\n|---|--:|--:|")
    for name in ("check_gemm", *USUAL):
        print(f"| {name} | {caught[name]} | {blamed[name]} |")
    details = ("by the expected check", "with the right cause", "with a wrong cause")
    print(f"check_gemm, {options.seeds} seeds:", ", ".join(f"{caught[each]} {each}" for each in details))
    is_explained = caught[details[1]] >= 0.8 * len(FAULTY) and not caught[details[2]]
    return caught[details[0]] < len(FAULTY) or not is_explained or blamed["check_gemm"] > 0


if __name__ == "__main__":
    sys.exit(main())
