"""Predicts a kernel config's speed from a LightGBM model: Composable Kernel's, ours, or one that you trained."""

from gpukernel.predictor.folder import ModelError
from gpukernel.predictor.predictor import Predictor, PredictorWarning

__all__ = ["ModelError", "Predictor", "PredictorWarning"]
