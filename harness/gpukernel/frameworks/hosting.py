"""Gives Triton a device where there is no card."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any

from gpukernel.device import Device
from gpukernel.frameworks.imports import once_imported


def triton_on(device: Device) -> contextlib.AbstractContextManager[Any]:
    """Within it, `kernel[grid](...)` runs on `device`. A card is left to Triton's own driver."""
    return _standing_in(device, "triton", "triton_driver")


def cuda_tensors_on(device: Device) -> contextlib.AbstractContextManager[Any]:
    """Within it, code that asks torch for CUDA tensors gets those that `device` can reach."""
    return _standing_in(device, "torch", "mock_cuda")


def _standing_in(device: Device, framework: str, module: str) -> contextlib.AbstractContextManager[Any]:
    if device.info.mode == "hardware":
        return contextlib.nullcontext()
    return once_imported(framework, lambda: importlib.import_module(f"{__package__}.{module}").active(device))
