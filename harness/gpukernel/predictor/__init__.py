"""Predicts a kernel config's speed from a LightGBM model: Composable Kernel's, ours, or yours."""

from gpukernel.predictor.folder import ModelError
from gpukernel.predictor.predictor import Predictor, PredictorWarning

__all__ = ["ModelError", "Predictor", "PredictorWarning"]
