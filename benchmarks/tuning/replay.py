"""Guided tuning beside random search and Optuna's TPE, replayed on exhaustive sweeps. Needs no GPU.

Each gets the same trials for each shape, and starts from nothing. The figure is the speed of the best config
that it found, over that of the best in the sweep.
"""

import argparse
import random
from pathlib import Path

import numpy as np

from gpukernel.tuning import sweeps
from gpukernel.tuning.family import key_of
from gpukernel.tuning.search import Budget, Search


def guided(recorded, budget, seed):
    done, plan = (
        [],
        {problem: [each.config for each in found.values()] for problem, found in recorded.items()},
    )
    for chosen in Search(plan, budget, seed).rounds(done):
        done += [recorded[problem][key_of(each)] for problem, configs in chosen.items() for each in configs]
    return done


def guided_alone(recorded, budget, seed):
    """Each shape on its own, as the peers have it."""
    shapes = enumerate(recorded.items())
    return [
        each for at, (problem, found) in shapes for each in guided({problem: found}, budget, 100 * seed + at)
    ]


def at_random(recorded, budget, seed):
    chance = random.Random(seed)
    return [
        each
        for found in recorded.values()
        for each in chance.sample(list(found.values()), budget.of(len(found)))
    ]


def tpe(recorded, budget, seed):
    shapes = enumerate(recorded.values())
    return [each for at, found in shapes for each in tpe_on(found, budget.of(len(found)), 100 * seed + at)]


def tpe_on(found, trials, seed):
    """Values are ordered. A repeat, or a point that the family lacks, costs it no trial."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    configs = [each.config for each in found.values()]
    values = {name: sorted({each[name] for each in configs}) for name in configs[0]}
    study, tried = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)), {}
    while len(tried) < trials:
        trial = study.ask()
        key = key_of({name: each[trial.suggest_int(name, 0, len(each) - 1)] for name, each in values.items()})
        if key in found:
            tried[key] = found[key]
        study.tell(trial, (key in found and found[key].seconds) or float("inf"))
        if len(study.trials) > 4 * trials:  # it only repeats itself by now, so the rest are drawn at random
            others = [each for each in found if each not in tried]
            tried |= {each: found[each] for each in random.Random(seed).sample(others, trials - len(tried))}
    return list(tried.values())


STRATEGIES = {"guided": guided, "alone": guided_alone, "tpe": tpe, "random": at_random}


def load(path):
    sweep, recorded = sweeps.read_sweep(path), {}
    for each in sweep.latest():
        recorded.setdefault(each.problem, {})[key_of(each.config)] = each
    return sweep.header, recorded


def shares(recorded, done, budget):
    for problem, found in recorded.items():
        tried = [each for each in done if each.problem == problem]
        assert len(tried) == budget.of(len(found))
        yield min(each.seconds or np.inf for each in found.values()) / min(
            each.seconds or np.inf for each in tried
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sweeps", nargs="*", type=Path, default=sorted(Path(__file__).parent.glob("*.jsonl.gz"))
    )
    parser.add_argument("--percent", type=float, nargs="+", default=[10])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=STRATEGIES, default=list(STRATEGIES))
    args = parser.parse_args()
    for path in args.sweeps:
        header, recorded = load(path)
        configs = next(iter(recorded.values())).values()
        timed = sum(each.status == "timed" for each in configs)
        print(f"{path.name}: {len(recorded)} shapes x {len(configs)} configs ({timed} fit) on {header.card}")
        for percent in args.percent:
            budget = Budget(share=percent / 100)
            for name in args.only:
                runs = (STRATEGIES[name](recorded, budget, seed) for seed in range(args.seeds))
                reached = [each for done in runs for each in shares(recorded, done, budget)]
                print(
                    f"  {percent:g}% {name:<7} mean {np.mean(reached):.1%}, "
                    f"tenth percentile {np.percentile(reached, 10):.1%}, least {min(reached):.1%}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
