"""Devices, their memory and their kernels, over one small protocol for each driver."""

from gpukernel.device.array import Array
from gpukernel.device.device import Device
from gpukernel.device.kernel import Function, Kernel
from gpukernel.device.opening import open_compile_only, open_device, opened_devices, visible_gpus
from gpukernel.device.streams import Event, Stream

__all__ = [
    "Array",
    "Device",
    "Event",
    "Function",
    "Kernel",
    "Stream",
    "open_compile_only",
    "open_device",
    "opened_devices",
    "visible_gpus",
]
