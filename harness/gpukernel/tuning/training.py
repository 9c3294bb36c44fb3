"""Fits a model to measurements, scores it on shapes that it has not seen, and writes its folder."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from numpy.typing import NDArray

from gpukernel.configs import wgmma
from gpukernel.core.files import write_atomically
from gpukernel.core.gemm import Gemm
from gpukernel.predictor import folder
from gpukernel.predictor.features import features
from gpukernel.predictor.predictor import RANGED, feature_table
from gpukernel.predictor.requests import is_standard, kernel_columns, problem_facts
from gpukernel.tuning.family import Config
from gpukernel.tuning.sweeps import Sweep

Numbers = NDArray[np.float64]
FOLDS, DEFAULT_TREES = 5, 300
# A pick is only as good as the differences within a shape, so the shape's own level is mostly left for later.
_LEVEL_WEIGHT, _LEVEL_TREES = 0.03, 40
_LARGEST_PULL = 0.06  # a larger error is mostly a measurement's noise
_SETTINGS = {
    "learning_rate": 0.09,
    "num_leaves": 63,
    "feature_fraction": 0.25,
    "lambda_l2": 1.0,
    "max_bin": 127,
    "seed": 0,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


class Shape(NamedTuple):
    problem: Gemm
    configs: list[Config]
    tflops: Numbers


def shapes_of(sweep: Sweep) -> list[Shape]:
    return [
        Shape(
            problem,
            [each.config for each in timed],
            np.array([problem.flops / 1e12 / (each.seconds or 1) for each in timed]),
        )
        for problem, timed in sweep.times().items()
        if isinstance(problem, Gemm) and problem.flops
    ]


@dataclass
class Trainer:
    shapes: Sequence[Shape]
    hardware: Mapping[str, float]
    trees: int = DEFAULT_TREES
    spec: dict[str, Any] = field(init=False)

    def __post_init__(self) -> None:
        pairs = sorted(
            {(each.problem.n, each.problem.k) for each in self.shapes},
            key=lambda pair: zlib.crc32(b"%d %d" % pair),
        )
        if len(pairs) < 2:
            raise ValueError(
                f"training needs times for at least two (N, K) pairs, to hold one out, not {len(pairs)}"
            )
        if len(kinds := {each.problem.dtype for each in self.shapes}) > 1:
            raise ValueError(f"a model is for one dtype, but the sweeps have {' and '.join(sorted(kinds))}")
        # Shapes that differ only in M are near duplicates, and must stay on one side.
        fold_of = {pair: index % FOLDS for index, pair in enumerate(pairs)}
        self._folds = np.array([fold_of[each.problem.n, each.problem.k] for each in self.shapes])
        self._owners = np.repeat(np.arange(len(self.shapes)), [len(each.configs) for each in self.shapes])
        parameters = _parameters_of([config for each in self.shapes for config in each.configs])
        found = [
            features(problem_facts(each.problem, ""), kernel_columns(each.configs, parameters), self.hardware)
            for each in self.shapes
        ]
        names = list(found[0])
        table = np.vstack(
            [
                feature_table(facts, names, len(each.configs))
                for facts, each in zip(found, self.shapes, strict=True)
            ]
        )
        columns = dict(zip(names, table.T, strict=True))
        pipelines = {config.get("pipeline") for each in self.shapes for config in each.configs}
        has_ring = parameters is None and pipelines == {wgmma.PIPELINE}
        scale = "ring_estimate" if has_ring else "estimate"
        kept = [
            name for name in names if np.ptp(columns[name]) and (has_ring or not name.startswith("ring_"))
        ]
        self._table, self._scale = np.column_stack([columns[name] for name in kept]), columns[scale]
        self._of_problem = [index for index, name in enumerate(kept) if not np.ndim(found[0][name])]
        self.spec = {
            "gpukernel_version": folder.FORMAT_VERSION,
            "op_type": "gemm_universal",
            "dtype": kinds.pop(),
            "targets": ["tflops"],
            "relative_to": scale,
            "feature_names": kept,
            "hardware": dict(self.hardware),
            "parameters": parameters,
            "ranges": {
                name: [columns[name].min(), columns[name].max()] for name in RANGED if name in columns
            },
            "params": {**_SETTINGS, "n_estimators": self.trees},
        }

    def held_out(self) -> list[Numbers]:
        """Each shape's predictions, by a model that saw no shape with its N and K."""
        predicted = np.empty(len(self._table))
        for fold in np.unique(self._folds):
            unseen = self._folds[self._owners] == fold
            predicted[unseen] = np.exp(self._fit(~unseen).predict(self._table[unseen])) * self._scale[unseen]
        return np.split(predicted, np.flatnonzero(np.diff(self._owners)) + 1)

    def write(self, destination: Path, facts: Mapping[str, Any], manifest: Mapping[str, Any]) -> None:
        """The model is fitted to all the data. `facts` join the spec."""
        text = self._fit(np.ones(len(self._table), bool)).model_to_string()
        pairs = len({(each.problem.n, each.problem.k) for each in self.shapes})
        sizes = {"data_rows": len(self._table), "unique_shapes": len(self.shapes), "unique_nk_pairs": pairs}
        split = f"{min(FOLDS, pairs)} folds by (N, K); every score is of shapes that were held out"
        write_atomically(destination / "model_tflops.lgbm.gz", gzip.compress(text.encode(), mtime=0))
        (destination / "model_tflops.lgbm").unlink(missing_ok=True)
        for name, content in (
            (folder.SPEC, {**facts, **self.spec}),
            (folder.MANIFEST, {**sizes, "split": split, **manifest}),
        ):
            write_atomically(destination / name, json.dumps(content, indent=1) + "\n")

    def _fit(self, rows: NDArray[np.bool_]) -> lightgbm.Booster:
        rates = np.concatenate([each.tflops for each in self.shapes])
        # Configs near the best decide a pick. How bad the bad ones are hardly matters.
        weights = np.concatenate([0.05 + (each.tflops / each.tflops.max()) ** 6 for each in self.shapes])[
            rows
        ]
        target, owners = (
            np.log(rates / self._scale)[rows],
            np.unique(self._owners[rows], return_inverse=True)[1],
        )
        totals, is_alone = np.bincount(owners, weights), np.bincount(owners)[owners] == 1

        def objective(predicted: Numbers, _: object) -> tuple[Numbers, Numbers]:
            error = predicted - target
            level = (np.bincount(owners, weights * error) / totals)[owners]
            within = np.clip(error - level, -_LARGEST_PULL, _LARGEST_PULL)
            return weights * (within + level * np.where(is_alone, 1, _LEVEL_WEIGHT)), weights

        def data(**options: Any) -> lightgbm.Dataset:
            return lightgbm.Dataset(
                self._table[rows],
                target,
                params={"min_data_in_bin": 1, "feature_pre_filter": False},
                free_raw_data=False,
                **options,
            )

        settings = {**_SETTINGS, "min_data_in_leaf": int(np.clip(rows.sum() // 400, 2, 20))}
        ranker = lightgbm.train({**settings, "objective": objective}, data(), self.trees)
        # These trees see only the problem, so they set each shape's level and change no ranking.
        levels = {"objective": "l2", "learning_rate": 0.2, "num_leaves": 8, "feature_fraction": 1.0}
        return lightgbm.train(
            {**settings, **levels, "interaction_constraints": [self._of_problem]},
            data(weight=weights),
            _LEVEL_TREES,
            init_model=ranker,
        )


def _parameters_of(configs: Sequence[Config]) -> dict[str, list[str] | None] | None:
    """None for `KernelConfig`'s own. A parameter that is not a number has a list of its values."""
    if all(map(is_standard, configs)):
        return None
    parameters: dict[str, list[str] | None] = {}
    for name in dict.fromkeys(key for each in configs for key in each if key not in ("name", "kernel_name")):
        values = [each.get(name) for each in configs]
        is_number = all(isinstance(each, int | float) for each in values)
        parameters[name] = None if is_number else sorted(set(map(str, values)))
    return parameters
