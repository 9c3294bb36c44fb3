"""The shapes that real models run: as GEMM problems, and as rows of profiling tables."""

from typing import TYPE_CHECKING

from gpukernel.core.lazy import lazy_attributes
from gpukernel.shapes.layers import model_gemms

if TYPE_CHECKING:
    from gpukernel.shapes.expressions import SafeExprEval
    from gpukernel.shapes.shape_text import build_shape_text, parse_shape_text
    from gpukernel.shapes.traces import table_gemms

__all__ = ["SafeExprEval", "build_shape_text", "model_gemms", "parse_shape_text", "table_gemms"]

__getattr__ = lazy_attributes(
    __name__,
    {
        "SafeExprEval": "gpukernel.shapes.expressions",
        "build_shape_text": "gpukernel.shapes.shape_text",
        "parse_shape_text": "gpukernel.shapes.shape_text",
        "table_gemms": "gpukernel.shapes.traces",
    },
)
