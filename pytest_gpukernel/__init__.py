"""The pytest plugin: fixtures, markers and options for testing GPU kernels."""

from pytest_gpukernel.capture import Capture

__all__ = ["Capture"]
