"""Records the exhaustive sweeps that `replay.py` reads. Needs a GPU.

    python benchmarks/tuning/record.py check cuda_family FOLDER
    python benchmarks/tuning/record.py time cuda_family FOLDER

`gpukernel tune` checks each config on each shape. To spare the card, this checks each on one ragged shape,
in several processes, and then times those that passed on all shapes. Both steps resume.
"""

import argparse
import functools
import importlib
import random
from pathlib import Path

from gpukernel.bench.timer import time_calls
from gpukernel.bench.workload import workload
from gpukernel.core.workers import run_tasks
from gpukernel.device import open_device
from gpukernel.tuning import measuring, sweeps

TOGETHER = 48
CONTENDER = 1.3  # times the best so far; such a config gets nine samples, and the others two


def recorded(path):
    return sweeps.read_sweep(path).measurements if path.exists() else []


def check(device, module, job, folder, jobs):
    path = folder / f"{module.__name__}.checked.jsonl"
    done = [each.config for each in recorded(path)]
    configs = [each for each in module.family.configs_for(module.RAGGED, device) if each not in done]
    random.Random(0).shuffle(configs)  # neighbours take equally long to compile
    tasks = [measuring.Task(module.RAGGED, [config]) for config in configs]
    work, header = functools.partial(measuring._measure_in_worker, job), job.header(device)
    for outcome in run_tasks(work, tasks, workers=jobs):
        sweeps.append(path, header, outcome.value or [])
        if not outcome.ok:
            print(outcome.task.configs, outcome.error, flush=True)


def time(device, module, job, folder):
    checked = recorded(folder / f"{module.__name__}.checked.jsonl")
    path, header = folder / f"{module.__name__}.jsonl", job.header(device)
    earlier = recorded(path)
    done = {each.key for each in earlier}
    for problem in module.PROBLEMS:
        wanted = [sweeps.Measurement(problem, each.config, each.status) for each in checked]
        wanted = [each for each in wanted if each.key not in done]
        sweeps.append(path, header, [each for each in wanted if each.status != "checked"])
        configs = [each.config for each in wanted if each.status == "checked"]
        best = min([each.seconds for each in earlier if each.problem == problem and each.seconds] or [1])
        # Each group is a cross-section of the space, so that a drifting clock favours no part of it.
        groups = -(-len(configs) // TOGETHER)
        with workload(device, problem) as operands:
            for group in (configs[start::groups] for start in range(groups)):
                calls = [operands.bind(*module.family.bound(each)) for each in group]
                seconds = dict(zip(calls, medians(device, calls, 2), strict=True))
                best = min(best, *seconds.values())
                if close := [call for call in calls if seconds[call] < CONTENDER * best]:
                    seconds |= zip(close, medians(device, close, 9), strict=True)
                pairs = zip(group, seconds.values(), strict=True)
                sweeps.append(path, header, [sweeps.Measurement(problem, c, "timed", s) for c, s in pairs])


def medians(device, calls, samples):
    return [each.median for each in time_calls(device, calls, budget=1e-5, min_samples=samples)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["check", "time"])
    parser.add_argument("family", choices=["cuda_family", "triton_family"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=4)
    args = parser.parse_args()
    job = measuring.Job(f"{args.family}:family", check_only=True)
    given = open_device(), importlib.import_module(args.family), job, args.folder
    check(*given, args.jobs) if args.step == "check" else time(*given)
