"""Compile, run, check and time GPU kernels on NVIDIA, AMD or a CPU emulator."""

from typing import TYPE_CHECKING

from gpukernel.core.errors import CompileError, DeviceError, KernelCheckError, LaunchError, Unsupported
from gpukernel.core.gemm import Gemm, cdiv
from gpukernel.core.lazy import lazy_attributes

if TYPE_CHECKING:
    from gpukernel.check import check_gemm, check_kernel, gemm_cases
    from gpukernel.device import Array, Device, Event, Function, Kernel, Stream, open_device

__all__ = [
    "Array",
    "CompileError",
    "Device",
    "DeviceError",
    "Event",
    "Function",
    "Gemm",
    "Kernel",
    "KernelCheckError",
    "LaunchError",
    "Stream",
    "Unsupported",
    "cdiv",
    "check_gemm",
    "check_kernel",
    "gemm_cases",
    "open_device",
]

__getattr__ = lazy_attributes(
    __name__,
    {
        **dict.fromkeys(("check_gemm", "check_kernel", "gemm_cases"), "gpukernel.check"),
        **dict.fromkeys(
            ("Array", "Device", "Event", "Function", "Kernel", "Stream", "open_device"), "gpukernel.device"
        ),
    },
)
