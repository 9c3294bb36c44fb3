"""GEMM kernels for NVIDIA and AMD. The sources are in `csrc/` and `hopper/`."""

from typing import TYPE_CHECKING

from gpukernel.core.lazy import lazy_attributes

if TYPE_CHECKING:
    from gpukernel_kernels._dispatch import candidates, choose, family, gemm, kernel_for, plain_gemm

__all__ = ["candidates", "choose", "family", "gemm", "kernel_for", "plain_gemm"]

__getattr__ = lazy_attributes(__name__, dict.fromkeys(__all__, "gpukernel_kernels._dispatch"))
