"""The shapes that real models run."""

from gpukernel.shapes.layers import model_gemms

__all__ = ["model_gemms"]
