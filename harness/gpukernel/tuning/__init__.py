"""Measures a kernel family over shapes, with or without a model's guidance, and trains a predictor."""

from gpukernel.tuning.family import Family
from gpukernel.tuning.winners import Winners

__all__ = ["Family", "Winners"]
