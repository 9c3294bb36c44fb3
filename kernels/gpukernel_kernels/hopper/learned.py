"""Asks the trained models which member is fastest, for the problems that they were measured on."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gpukernel.configs import KernelConfig
from gpukernel.core.gemm import Gemm
from gpukernel.device.backend import DeviceInfo
from gpukernel_models import model_dir

if TYPE_CHECKING:
    from gpukernel.predictor import Predictor

_SWEPT = {("bf16", "bf16", None), ("fp16", "fp16", None), ("fp8", "bf16", "tensor"), ("fp8", "bf16", None)}
# By whether the card is an H200, and whether inputs have 8 bits. The kernel is as fast in fp16 as in bf16.
_MODELS = {
    (False, False): "bf16_sm90",
    (False, True): "fp8_sm90",
    (True, False): "fp16_sm90",
    (True, True): "fp8_sm90_h200",
}


def fastest(problem: Gemm, configs: Sequence[KernelConfig], card: DeviceInfo) -> KernelConfig | None:
    """None where no model is known to beat the rule of thumb."""
    is_swept = (problem.dtype, problem.out_dtype, problem.scales) in _SWEPT
    if not is_swept or (problem.layout, problem.batch) != ("rcr", 1):
        return None
    from gpukernel.predictor import PredictorWarning

    predictor = _predictor(_MODELS["H200" in card.name, problem.dtype == "fp8"])
    if problem.dtype != "fp8":
        problem = replace(problem, dtype=predictor.spec["dtype"], out_dtype=predictor.spec["dtype"])
    spans = ((getattr(problem, axis), predictor.spec["ranges"][axis.upper()]) for axis in "mnk")
    is_in_range = all(low <= size <= high for size, (low, high) in spans)
    if not is_in_range or card.multiprocessors != predictor.spec["hardware"]["num_cus"]:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PredictorWarning)  # about a tile that no sweep happened to hold
        try:
            rates = predictor.predict_many(problem, configs)
        except (ImportError, OSError):  # LightGBM needs the system's OpenMP library, and a GEMM should not
            return None
    return configs[rates.index(max(rates))]


@functools.cache
def _predictor(name: str) -> Predictor:
    from gpukernel.predictor import Predictor

    return Predictor(model_dir(f"gemm_universal_{name}"))
