"""Read and write kpack archives, the files in which ROCm ships GPU code."""

from gpukernel.kpack.compression import (
    CompressionInput,
    Compressor,
    NoOpCompressionInput,
    NoOpCompressor,
    ZstdCompressionInput,
    ZstdCompressor,
)
from gpukernel.kpack.errors import KernelNotFound, KpackError
from gpukernel.kpack.kpack import PackedKernelArchive, PreparedKernel
from gpukernel.kpack.manifest import Manifest, ManifestEntry
from gpukernel.kpack.targets import compatible_targets, find_kernel
from gpukernel.kpack.writer import KpackWriter

__all__ = [
    "CompressionInput",
    "Compressor",
    "KernelNotFound",
    "KpackError",
    "KpackWriter",
    "Manifest",
    "ManifestEntry",
    "NoOpCompressionInput",
    "NoOpCompressor",
    "PackedKernelArchive",
    "PreparedKernel",
    "ZstdCompressionInput",
    "ZstdCompressor",
    "compatible_targets",
    "find_kernel",
]
