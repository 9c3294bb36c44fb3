"""Our own CUDA and HIP headers, which stand in for the vendors' on the emulator and where ROCm is absent."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path

from gpukernel.compiler.fingerprint import fingerprint
from gpukernel.compiler.records import Request

INCLUDE = Path(__file__).with_name("include")
RUNTIME_HEADERS = INCLUDE / "runtime"  # in place of ROCm's
CUDA_HEADERS = INCLUDE / "cuda"  # CUDA's names for HIP's things


def is_cuda_source(request: Request) -> bool:
    return not any(name.startswith("hip/") for name in fingerprint(request).outside)


def first_header(request: Request) -> list[str]:
    """nvcc includes the runtime's header unasked, and sources count on that."""
    return ["-include", "cuda_runtime.h" if is_cuda_source(request) else "hip/hip_runtime.h"]


@functools.cache
def digest_of(*folders: Path) -> str:
    """Of a toolchain's own files, whose flags and headers shape every binary."""
    paths = (path for folder in folders for path in sorted(folder.rglob("*")))
    contents = (path.read_bytes() for path in paths if path.is_file() and path.suffix != ".pyc")
    return hashlib.sha256(b"".join(contents)).hexdigest()
