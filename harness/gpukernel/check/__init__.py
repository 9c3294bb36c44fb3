"""Says whether a kernel is right, where it is wrong, and why."""

from typing import TYPE_CHECKING

from gpukernel.core.lazy import lazy_attributes

if TYPE_CHECKING:
    from gpukernel.check.engine import random_operands
    from gpukernel.contracts.gemm import check_gemm
    from gpukernel.contracts.gemm.cases import gemm_cases
    from gpukernel.contracts.gemm.grouped import grouped_cases
    from gpukernel.contracts.reference import check_kernel

__all__ = ["check_gemm", "check_kernel", "gemm_cases", "grouped_cases", "random_operands"]

__getattr__ = lazy_attributes(
    __name__,
    {
        "check_gemm": "gpukernel.contracts.gemm",
        "check_kernel": "gpukernel.contracts.reference",
        "gemm_cases": "gpukernel.contracts.gemm.cases",
        "grouped_cases": "gpukernel.contracts.gemm.grouped",
        "random_operands": "gpukernel.check.engine",
    },
)
