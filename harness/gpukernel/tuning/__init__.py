"""Measures a kernel family over shapes, and trains a predictor on the measurements."""

from gpukernel.tuning.family import Family

__all__ = ["Family"]
