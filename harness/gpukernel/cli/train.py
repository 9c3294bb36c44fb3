"""`gpukernel train`: turn sweeps into a predictor's folder."""

from __future__ import annotations

import argparse
import hashlib
from pathlib import Path

from gpukernel.cli.arguments import positive
from gpukernel.predictor import folder
from gpukernel.tuning import scores, sweeps
from gpukernel.tuning.training import DEFAULT_TREES, Trainer, shapes_of


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sweeps", nargs="+", type=Path, metavar="SWEEP", help="files from `gpukernel tune`, gzipped or not")
    add("--output", "-o", type=Path, required=True, metavar="FOLDER")
    add("--again", type=Path, metavar="SWEEP", help="some of the shapes measured again, to report the noise")
    add("--trees", type=positive, default=DEFAULT_TREES, metavar="N", help="(default: %(default)s)")


def run(args: argparse.Namespace) -> int:
    if (args.output / folder.SPEC).exists() and "gpukernel_version" not in folder.read_spec(args.output):
        raise ValueError(f"{args.output} holds a model that was not trained here; name another folder")
    sweep = sweeps.read_sweeps(args.sweeps)
    header, shapes = sweep.header, shapes_of(sweep)
    if sweep.times() and not shapes:
        raise ValueError(
            "a saved model is for ungrouped GEMMs; for other kernels, `tune --budget` learns from the sweep"
        )
    trainer = Trainer(shapes, {"num_cus": header.multiprocessors}, args.trees)
    predictions = trainer.held_out()
    picks = {
        "model": scores.of_picks(shapes, predictions),
        "first_config": scores.of_first_configs(shapes),
        "best_single_config": scores.of_best_single_config(shapes),
        "another_sweep": scores.of_another_sweep(shapes, shapes_of(sweeps.read_sweep(args.again)))
        if args.again
        else [],
    }
    efficiency = {name: scores.summary(each) for name, each in picks.items() if each}
    error = scores.error([each.tflops for each in shapes], predictions)
    data = [
        {"file": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()} for path in args.sweeps
    ]
    manifest = {**vars(header), "data": data, "efficiency": efficiency, "relative_error": error}
    trainer.write(args.output, {"arch": header.arch}, manifest)
    print(
        f"{args.output}: {len(shapes)} shapes on {header.card}. Share of the best speed, on held-out shapes:"
    )
    for name, each in efficiency.items():
        print(
            f"  {name.replace('_', ' '):<20} mean {each['mean']:.1%}, "
            f"tenth percentile {each['p10']:.1%}, least {each['min']:.1%}"
        )
    print(f"The median error of a prediction is {error['median']:.1%}.")
    return 0
