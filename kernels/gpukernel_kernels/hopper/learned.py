"""Asks the trained models which member is fastest, for the problems that they were measured on."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gpukernel.configs import KernelConfig
from gpukernel.core.gemm import Gemm
from gpukernel_models import model_dir

if TYPE_CHECKING:
    from gpukernel.predictor import Predictor

_SWEPT = {("bf16", "bf16", None), ("fp16", "fp16", None), ("fp8", "bf16", "tensor"), ("fp8", "bf16", None)}


def fastest(problem: Gemm, configs: Sequence[KernelConfig], sm_count: int) -> KernelConfig | None:
    """None where no model is known to beat the rule of thumb."""
    is_swept = (problem.dtype, problem.out_dtype, problem.scales) in _SWEPT
    if not is_swept or (problem.layout, problem.batch) != ("rcr", 1):
        return None
    from gpukernel.predictor import PredictorWarning

    if problem.dtype == "fp16":  # the kernel runs as it does in bf16, whose model knows more members
        problem = replace(problem, dtype="bf16", out_dtype="bf16")
    predictor = _predictor(problem.dtype)
    spans = ((getattr(problem, axis), predictor.spec["ranges"][axis.upper()]) for axis in "mnk")
    is_in_range = all(low <= size <= high for size, (low, high) in spans)
    if not is_in_range or sm_count != predictor.spec["hardware"]["num_cus"]:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PredictorWarning)  # about a tile that no sweep happened to hold
        try:
            rates = predictor.predict_many(problem, configs)
        except (ImportError, OSError):  # LightGBM needs the system's OpenMP library, and a GEMM should not
            return None
    return configs[rates.index(max(rates))]


@functools.cache
def _predictor(dtype: str) -> Predictor:
    from gpukernel.predictor import Predictor

    return Predictor(model_dir(f"gemm_universal_{dtype}_sm90"))
