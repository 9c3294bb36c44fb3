"""Compile, run, check and time GPU kernels on NVIDIA, AMD or a CPU emulator."""

from typing import TYPE_CHECKING

from gpukernel.core.errors import CompileError, DeviceError, KernelCheckError, LaunchError, Unsupported
from gpukernel.core.gemm import Gemm, GroupedGemm, cdiv
from gpukernel.core.lazy import lazy_attributes

if TYPE_CHECKING:
    from gpukernel.check import check_gemm, check_kernel, gemm_cases, grouped_cases
    from gpukernel.contracts.attention import Attention, attention_cases, check_attention
    from gpukernel.contracts.reference import check_backward
    from gpukernel.device import Array, Device, Event, Function, Kernel, Stream, open_device

__all__ = [
    "Array",
    "Attention",
    "CompileError",
    "Device",
    "DeviceError",
    "Event",
    "Function",
    "Gemm",
    "GroupedGemm",
    "Kernel",
    "KernelCheckError",
    "LaunchError",
    "Stream",
    "Unsupported",
    "attention_cases",
    "cdiv",
    "check_attention",
    "check_backward",
    "check_gemm",
    "check_kernel",
    "gemm_cases",
    "grouped_cases",
    "open_device",
]

__getattr__ = lazy_attributes(
    __name__,
    {
        **dict.fromkeys(("check_gemm", "check_kernel", "gemm_cases", "grouped_cases"), "gpukernel.check"),
        **dict.fromkeys(("Attention", "attention_cases", "check_attention"), "gpukernel.contracts.attention"),
        "check_backward": "gpukernel.contracts.reference",
        **dict.fromkeys(
            ("Array", "Device", "Event", "Function", "Kernel", "Stream", "open_device"), "gpukernel.device"
        ),
    },
)
