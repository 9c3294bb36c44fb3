"""How good picks are. Efficiency is the speed of the config picked, over that of the best one measured."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpukernel.tuning.family import key_of

if TYPE_CHECKING:
    from gpukernel.tuning.training import Numbers, Shape


def summary(efficiencies: Sequence[float]) -> dict[str, float]:
    figures = {
        "mean": np.mean(efficiencies),
        "p10": np.percentile(efficiencies, 10),
        "min": np.min(efficiencies),
    }
    return {**{name: round(float(value), 4) for name, value in figures.items()}, "shapes": len(efficiencies)}


def of_picks(shapes: Sequence[Shape], predictions: Sequence[Any]) -> list[float]:
    pairs = zip(shapes, predictions, strict=True)
    return [float(each.tflops[np.argmax(predicted)] / each.tflops.max()) for each, predicted in pairs]


def of_first_configs(shapes: Sequence[Shape]) -> list[float]:
    """Our family lists its rule of thumb's pick first."""
    return [float(each.tflops[0] / each.tflops.max()) for each in shapes]


def of_best_single_config(shapes: Sequence[Shape]) -> list[float]:
    """Where it was no candidate, it counts as the slowest that was, which flatters it."""
    floors = [float(each.tflops.min() / each.tflops.max()) for each in shapes]
    by_config: defaultdict[str, list[float]] = defaultdict(floors.copy)
    for index, each in enumerate(shapes):
        for config, rate in zip(each.configs, each.tflops, strict=True):
            by_config[key_of(config)][index] = float(rate / each.tflops.max())
    return max(by_config.values(), key=sum)


def of_another_sweep(shapes: Sequence[Shape], again: Sequence[Shape]) -> list[float]:
    """What timing every config achieves: one sweep's best, as another measured it."""
    winners = {each.problem: key_of(each.configs[int(np.argmax(each.tflops))]) for each in shapes}
    return [
        float(rate / each.tflops.max())
        for each in again
        for config, rate in zip(each.configs, each.tflops, strict=True)
        if key_of(config) == winners.get(each.problem)
    ]


def error(measured: Sequence[Numbers], predicted: Sequence[Any]) -> dict[str, float]:
    relative = np.abs(np.concatenate(predicted) / np.concatenate(measured) - 1)
    return {"median": round(float(np.median(relative)), 4), "mean": round(float(np.mean(relative)), 4)}
