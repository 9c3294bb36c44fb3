"""Checks on a predictor's folder."""

from __future__ import annotations

import math
import os
import statistics
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpukernel.core.errors import GpuKernelError, Unsupported
from gpukernel.core.gemm import Gemm
from gpukernel.predictor import Predictor, PredictorWarning
from gpukernel.tuning import Family, measuring, scores, sweeps
from gpukernel.tuning.training import Shape, shapes_of

if TYPE_CHECKING:
    from gpukernel.device import Device

_PathLike = str | os.PathLike[str]
_FASTEST = 1e5  # TFLOP/s, far above any card


class ModelCheckError(GpuKernelError, AssertionError):
    """A model failed a check."""


def check_model(model_dir: _PathLike) -> None:
    """Check that a model loads, and predicts a plausible speed that is higher for a large problem."""
    __tracebackhide__ = True
    predictor = Predictor(model_dir)
    spans = predictor.spec.get("ranges", {})
    small, large = ({axis: spans.get(axis.upper(), (64, 4096))[end] for axis in "mnk"} for end in (0, 1))
    kernel = {
        name: values[0] if values else 1 for name, values in predictor.spec.get("parameters", {}).items()
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PredictorWarning)
        slow, fast = (predictor.predict_tflops(problem, kernel) for problem in (small, large))
    if not 0 <= slow < fast < _FASTEST:
        raise ModelCheckError(
            f"{model_dir} predicts {slow:.4g} TFLOP/s for {small}, and {fast:.4g} for {large}"
        )


def check_model_picks(
    model_dir: _PathLike, sweep: _PathLike, *, mean: float = 0.95, p10: float = 0.9
) -> dict[str, float]:
    """Check what share of the best speed its picks reach in a sweep, and return the figures."""
    __tracebackhide__ = True
    return _judge_picks(model_dir, shapes_of(sweeps.read_sweep(Path(sweep))), mean, p10)


def check_model_live(
    device: Device,
    model_dir: _PathLike,
    family: Family,
    problems: Iterable[Gemm],
    *,
    mean: float = 0.95,
    p10: float = 0.9,
) -> dict[str, float]:
    """Like `check_model_picks`, but it times every config of `family` on the GPU now."""
    __tracebackhide__ = True
    tasks = (measuring.Task(problem, family.configs_for(problem, device)) for problem in problems)
    return _judge_picks(model_dir, _measured(device, family, tasks), mean, p10)


def check_model_drift(
    device: Device, model_dir: _PathLike, family: Family, problems: Iterable[Gemm], *, tolerance: float = 0.1
) -> float:
    """Check that its three best picks still run as fast as it predicts, and return the median error."""
    __tracebackhide__ = True
    predictor, tasks = Predictor(model_dir), []
    for problem in problems:
        configs = family.configs_for(problem, device)
        best = np.argsort(predictor.predict_many(problem, configs))[::-1][:3]
        tasks.append(measuring.Task(problem, [configs[index] for index in best]))
    shapes = _measured(device, family, tasks)
    ratios = np.concatenate(
        [each.tflops / predictor.predict_many(each.problem, each.configs) for each in shapes]
    )
    drift = float(np.median(np.abs(ratios - 1)))
    if not drift <= tolerance:
        raise ModelCheckError(
            f"{model_dir} has drifted: its median error is {drift:.1%}, over {tolerance:.1%}, and kernels "
            f"run at {statistics.median(ratios):.0%} of the predicted speed. Tune and train again"
        )
    return drift


def _measured(device: Device, family: Family, tasks: Iterable[measuring.Task]) -> list[Shape]:
    __tracebackhide__ = True
    if device.info.mode != "hardware":
        raise Unsupported("a model is held to real times, which need a GPU")
    found = [each for task in tasks for each in measuring.measure(device, family, task, measuring.Job(""))]
    if broken := next((each for each in found if each.status in ("wrong", "uncompilable")), None):
        raise ModelCheckError(f"the config {broken.config} is {broken.status}: {broken.error}")
    return shapes_of(sweeps.Sweep(sweeps.Header("", device.name, device.arch, 0), found))


def _judge_picks(model_dir: _PathLike, shapes: Sequence[Shape], mean: float, p10: float) -> dict[str, Any]:
    __tracebackhide__ = True
    if not shapes:
        raise ModelCheckError("no config was timed, so there is nothing to hold the model to")
    predictor = Predictor(model_dir)
    reached = scores.of_picks(shapes, [predictor.predict_many(each.problem, each.configs) for each in shapes])
    figures = scores.summary(reached)
    if figures["mean"] < mean or figures["p10"] < p10 or math.isnan(figures["mean"]):
        worst = shapes[int(np.argmin(reached))].problem
        raise ModelCheckError(
            f"the picks of {model_dir} reach {figures['mean']:.1%} of the best on average and "
            f"{figures['p10']:.1%} at the tenth percentile, under {mean:.1%} and {p10:.1%}; "
            f"the worst is {figures['min']:.1%}, on {worst!r}"
        )
    return figures
