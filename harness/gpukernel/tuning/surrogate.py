"""The model that guides a search: boosted trees on a family's own parameters, fitted anew each round."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from numpy.typing import NDArray

from gpukernel.tuning.family import Config

Numbers = NDArray[np.float64]
Rows = NDArray[np.int64]

_MOST_PAIRED = 10  # parameters; their pairs' features grow with the square
_MODELS, _TREES = 3, 60
_SETTINGS = {
    "objective": "l2",
    "learning_rate": 0.15,
    "num_leaves": 15,
    "min_data_in_leaf": 2,
    "min_data_in_bin": 1,
    "feature_fraction": 0.3,
    "extra_trees": True,
    "max_bin": 31,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}
_LEAST_EVIDENCE, _OPTIMISM, _LOCAL_SHARE = 8, 1.0, 0.34


@dataclass(frozen=True)
class Space:
    """One problem's configs, a row each."""

    features: Numbers
    levels: Numbers  # each parameter's place among its values
    prior: Numbers | None  # the share of the best speed that a given model expects

    @classmethod
    def of_all(
        cls, sizes: Sequence[Sequence[int]], configs: Sequence[list[Config]], rates: Sequence[Any] | None
    ) -> list[Space]:
        """The features have one meaning across the problems."""
        rows = [config for each in configs for config in each]
        owners = np.repeat(np.arange(len(configs)), [len(each) for each in configs])
        columns = [
            _column([row.get(name) for row in rows]) for name in sorted({key for row in rows for key in row})
        ]
        columns = [each for each in columns if np.ptp(each[0])] or [(np.zeros(len(rows)), False)]
        extents = np.log2(np.maximum(list(itertools.zip_longest(*sizes, fillvalue=1)), 1)).reshape(
            -1, len(sizes)
        )
        axes = [each[owners] for each in extents if np.ptp(each)]
        table = [values for values, _ in columns] + axes
        table += _combined([values for values, is_size in columns if is_size][:_MOST_PAIRED], axes[:4])
        priors = [np.array(each) / max(*each, 1e-30) for each in rates] if rates else None
        features = np.column_stack(table + ([np.concatenate(priors)] if priors else []))
        levels = np.column_stack([np.unique(values, return_inverse=True)[1] for values, _ in columns])
        return [
            cls(
                features[owners == index],
                levels[owners == index].astype(float),
                priors[index] if priors else None,
            )
            for index in range(len(configs))
        ]


class Evidence(NamedTuple):
    space: Space
    rows: Rows  # of the configs that were tried
    seconds: Numbers  # infinite where one failed
    wanted: int  # how many to choose now


def choose(evidence: Sequence[Evidence], random: np.random.Generator, progress: float) -> list[list[int]]:
    """For each problem, the rows to time next. `progress` runs from 0 to 1 over the search."""
    known = [each for each in evidence if np.isfinite(each.seconds).any()]
    models = _fit(known, random) if sum(len(each.rows) for each in known) >= _LEAST_EVIDENCE else []
    return [_pick(each, models, random, progress) if each.wanted else [] for each in evidence]


def _fit(evidence: Sequence[Evidence], random: np.random.Generator) -> list[lightgbm.Booster]:
    table = np.vstack([each.space.features[each.rows] for each in evidence])
    # As a share of the best speed so far, since how slow the slow ones are hardly matters.
    target = np.concatenate([each.seconds.min() / each.seconds for each in evidence])
    data = lightgbm.Dataset(table, target, params=_SETTINGS, free_raw_data=False)
    seeds = random.integers(2**31, size=_MODELS)
    return [lightgbm.train({**_SETTINGS, "seed": int(seed)}, data, _TREES) for seed in seeds]


def _pick(
    known: Evidence, models: list[lightgbm.Booster], random: np.random.Generator, progress: float
) -> list[int]:
    space = known.space
    if models:
        guesses = np.array([model.predict(space.features, num_threads=1) for model in models])
        merit = guesses.mean(0) + _OPTIMISM * guesses.std(0)
    else:
        merit = random.random(len(space.features)) if space.prior is None else space.prior.copy()
    merit = merit + 1e-9 * random.random(len(merit))
    merit[known.rows] = -np.inf
    near = np.zeros(len(merit), bool)
    if models and len(known.rows):
        near = (space.levels != space.levels[known.rows[np.argmin(known.seconds)]]).sum(1) == 1
    picks: list[int] = []
    for _ in range(known.wanted):
        is_local = random.random() < _LOCAL_SHARE and np.isfinite(merit[near]).any()
        picks.append(int(np.argmax(np.where(near, merit, -np.inf) if is_local else merit)))
        merit[picks[-1]] = -np.inf
    return picks


def _column(values: list[Any]) -> tuple[Numbers, bool]:
    """And whether it may be a size, in which case it is given as a logarithm."""
    if all(isinstance(each, int | float) for each in values):
        numbers = np.array(values, float)
        return (np.log2(numbers), True) if numbers.min() > 0 else (numbers, False)
    return np.unique([str(each) for each in values], return_inverse=True)[1].astype(float), False


def _combined(parameters: list[Numbers], axes: list[Numbers]) -> list[Numbers]:
    """Products and ratios, which trees cannot work out: a tile's area, a warp's share, the tiles in all."""
    pairs = [one + other for one, other in itertools.combinations(parameters, 2)]
    found = pairs + [one - other for one, other in itertools.combinations(parameters, 2)]
    found += [axis - each for axis in axes for each in parameters]
    return found + [one + other - pair for one, other in itertools.combinations(axes, 2) for pair in pairs]
