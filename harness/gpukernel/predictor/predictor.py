"""`Predictor`."""

from __future__ import annotations

import os
import re
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukernel.core import dtypes
from gpukernel.predictor import folder
from gpukernel.predictor.features import features
from gpukernel.predictor.folder import ModelError
from gpukernel.predictor.requests import Kernel, Problem, kernel_columns, name_of, problem_facts

_RESULT_KEYS = {"tflops": "tflops", "latency": "latency_ms", "bandwidth": "bandwidth_gb_s"}
RANGED = ("M", "N", "K", "layout", "tile_m", "tile_n", "tile_k")
_ROWS_PER_THREAD = 512


class PredictorWarning(UserWarning):
    """A prediction rests on little or no data."""


class Predictor:
    """The models in a folder. A problem is a `Gemm` or a dict; a kernel is a `KernelConfig` or a dict.

    In a dict, `warp_*` counts waves and `warp_tile_*` is the warp tile, unless it has `wave_*` keys.
    `feature_engine`, if given, has `get_feature_names()` and `extract(problem, kernel)`.
    """

    def __init__(self, model_dir: str | os.PathLike[str], feature_engine: Any = None) -> None:
        self.folder = Path(model_dir)
        self.spec = folder.read_spec(self.folder)
        self._engine = feature_engine
        self._models: dict[str, tuple[Any, dict[str, Sequence[float]]]] = {}
        self._lock = threading.Lock()
        try:
            self._dtype = dtypes.resolve(self.spec.get("dtype", "fp8")).name
            known = self._features({"m": 1, "n": 1, "k": 1}, [])[1]
            needed = [*self.spec["feature_names"], *filter(None, [self.spec.get("relative_to")])]
            unknown = [name for name in (*needed, *self.spec.get("ranges", ())) if name not in known]
        except (TypeError, ValueError) as error:
            raise ModelError(f"{self.folder / folder.SPEC} is damaged: {error}") from None
        if unknown:
            raise ModelError(
                f"{self.folder / folder.SPEC} needs features that cannot be supplied: "
                + ", ".join(map(str, unknown[:8]))
            )

    def predict_tflops(self, problem: Problem, kernel_config: Kernel) -> float:
        return float(self._predict("tflops", problem, [kernel_config])[0])

    def predict_latency(self, problem: Problem, kernel_config: Kernel) -> float:
        """In milliseconds."""
        return float(self._predict("latency", problem, [kernel_config])[0])

    def predict_bandwidth(self, problem: Problem, kernel_config: Kernel) -> float:
        """In GB/s."""
        return float(self._predict("bandwidth", problem, [kernel_config])[0])

    def predict_all(self, problem: Problem, kernel_config: Kernel) -> dict[str, float]:
        """Those of `tflops`, `latency_ms` and `bandwidth_gb_s` that have a model."""
        targets = [each for each in _RESULT_KEYS if folder.model_file(self.folder, each)] or ["tflops"]
        return {
            _RESULT_KEYS[each]: float(self._predict(each, problem, [kernel_config])[0]) for each in targets
        }

    def predict_many(self, problem: Problem, kernel_configs: Iterable[Kernel]) -> list[float]:
        """The TFLOP/s of each, in their order."""
        kernels = list(kernel_configs)
        return self._predict("tflops", problem, kernels).tolist() if kernels else []

    def rank_kernels(self, problem: Problem, kernel_configs: Iterable[Kernel]) -> list[tuple[str, float]]:
        """Names and TFLOP/s, best first. A name is `kernel_name`, a config's `id`, or `kernel_<index>`."""
        kernels = list(kernel_configs)
        rates = self.predict_many(problem, kernels)
        return sorted(
            zip(map(name_of, kernels, range(len(kernels))), rates, strict=True), key=lambda each: -each[1]
        )

    def select_best(self, problem: Problem, kernel_configs: Iterable[Kernel]) -> str:
        ranked = self.rank_kernels(problem, kernel_configs)
        if not ranked:
            raise ValueError("there are no kernel configs to select from")
        return ranked[0][0]

    def _features(self, problem: Problem, kernels: Sequence[Kernel]) -> tuple[str, Mapping[str, Any]]:
        """The problem's dtype, and every feature by name."""
        if self._engine is not None:
            names = self._engine.get_feature_names()
            rows = np.array([self._engine.extract(problem, each) for each in kernels], float).reshape(
                -1, len(names)
            )
            return self._dtype, dict(zip(names, rows.T, strict=True))
        facts = problem_facts(problem, self._dtype)
        columns = kernel_columns(kernels, self.spec.get("parameters"))
        return facts["dtype"].name, features(facts, columns, self.spec.get("hardware", {}))

    def _predict(self, target: str, problem: Problem, kernels: Sequence[Kernel]) -> NDArray[np.float64]:
        dtype, found = self._features(problem, kernels)
        model, ranges = self._model(target)
        self._warn(dtype, found, ranges)
        table = feature_table(found, self.spec["feature_names"], len(kernels))
        threads = min(1 + len(kernels) // _ROWS_PER_THREAD, len(os.sched_getaffinity(0)))
        raw = model.predict(table, num_threads=threads)
        if scale := self.spec.get("relative_to"):
            return np.asarray(np.exp(raw) * found[scale])
        return np.asarray(
            np.maximum(np.expm1(raw) if target in self.spec.get("log_targets", ()) else raw, 0.0)
        )

    def _warn(self, dtype: str, found: Mapping[str, Any], ranges: Mapping[str, Sequence[float]]) -> None:
        doubts = (
            [f"is for {self._dtype}, not {dtype}"]
            if dtype.removesuffix("_fnuz") != self._dtype.removesuffix("_fnuz")
            else []
        )
        for name, (low, high) in ranges.items():
            least, most = float(np.min(found[name])), float(np.max(found[name]))
            if least < low or most > high:
                given = "that layout" if name == "layout" else f"{name} = {least if least < low else most:g}"
                doubts.append(
                    f"has {given} outside its training range" + f", {low:g} to {high:g}" * (name != "layout")
                )
        if doubts:
            warnings.warn(
                f"the model {self.folder.name} {' and '.join(doubts)}", PredictorWarning, stacklevel=4
            )

    def _model(self, target: str) -> tuple[Any, dict[str, Sequence[float]]]:
        with self._lock:
            if target not in self._models:
                self._models[target] = self._load(target)
                if caveat := self.spec.get("warning"):
                    warnings.warn(f"{self.folder.name}: {caveat}", PredictorWarning, stacklevel=5)
            return self._models[target]

    def _load(self, target: str) -> tuple[Any, dict[str, Sequence[float]]]:
        path = folder.model_file(self.folder, target)
        if path is None:
            raise FileNotFoundError(f"{self.folder} has no model_{target}.lgbm or model_{target}.lgbm.gz")
        text, names = folder.read_model(path), self.spec["feature_names"]
        import lightgbm

        try:
            model = lightgbm.Booster(model_str=text)
        except (lightgbm.basic.LightGBMError, ValueError) as error:
            raise ModelError(f"{path} is damaged: {error}") from None
        if model.num_feature() != len(names):
            raise ModelError(
                f"{path} takes {model.num_feature()} features, but {folder.SPEC} names {len(names)}"
            )
        return model, self.spec.get("ranges") or _recorded_ranges(text, names)


def feature_table(found: Mapping[str, Any], names: Sequence[str], rows: int) -> NDArray[np.float64]:
    table = np.empty((rows, len(names)))
    for index, name in enumerate(names):
        table[:, index] = found[name]
    return table


def _recorded_ranges(text: str, names: Sequence[str]) -> dict[str, Sequence[float]]:
    """LightGBM notes the span of each column that varied."""
    line = re.search(r"^feature_infos=(.*)", text, re.MULTILINE)
    spans = (re.fullmatch(r"\[([-+.\de]+):([-+.\de]+)\]", each) for each in (line[1].split() if line else ()))
    return {
        name: (float(span[1]), float(span[2]))
        for name, span in zip(names, spans, strict=False)
        if span and name in RANGED
    }
