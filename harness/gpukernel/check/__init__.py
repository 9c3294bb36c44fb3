"""Says whether a kernel is right, where it is wrong, and why."""

from typing import TYPE_CHECKING

from gpukernel.core.lazy import lazy_attributes

if TYPE_CHECKING:
    from gpukernel.check.cases import gemm_cases
    from gpukernel.check.gemm import check_gemm
    from gpukernel.check.gemm_stage import random_operands
    from gpukernel.check.kernel import check_kernel

__all__ = ["check_gemm", "check_kernel", "gemm_cases", "random_operands"]

__getattr__ = lazy_attributes(
    __name__,
    {
        "check_gemm": "gpukernel.check.gemm",
        "check_kernel": "gpukernel.check.kernel",
        "gemm_cases": "gpukernel.check.cases",
        "random_operands": "gpukernel.check.gemm_stage",
    },
)
