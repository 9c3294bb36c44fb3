"""DeepGEMM's JIT calls: wrap a C++ body in a host function, build it, and call it with tensors."""

from gpukernel.jit._runtime import build, get_nvcc_compiler
from gpukernel.jit._source import generate

__all__ = ["build", "generate", "get_nvcc_compiler"]
