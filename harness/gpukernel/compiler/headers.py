"""Our own CUDA and HIP headers, which stand in for the vendors' on the emulator and where ROCm is absent."""

from __future__ import annotations

import functools
import hashlib
import re
from pathlib import Path

from gpukernel.compiler.fingerprint import fingerprint
from gpukernel.compiler.records import Request

INCLUDE = Path(__file__).with_name("include")
RUNTIME_HEADERS = INCLUDE / "runtime"  # in place of ROCm's
CUDA_HEADERS = INCLUDE / "cuda"  # CUDA's names for HIP's things
# Headers of the vendors' toolkits and libraries. A user's own, such as cuda_utils.h, must not match.
_VENDOR_HEADER = re.compile(
    r"(?:cuda|cub|thrust|cooperative_groups|nv|nvtx3|crt|hip|rccl|miopen|roctracer"
    r"|(?:hip|roc)(?:blas|blaslt|rand|sparse|fft|solver|cub|prim|wmma|thrust))/[\w/.-]+|nvfunctional"
    r"|(?:cuda_(?:fp[46]|awbarrier\w*|occupancy|profiler_api|device_runtime_api|\w*gl_interop)|cudaTypedefs"
    r"|cudaProfiler|cublas(?:Lt|Xt|_v2|_api)?|curand(?:_kernel)?|cudnn(?:_(?:ops|cnn|adv|graph|backend))?|cufftX?t?"
    r"|cusparse(?:Lt|_v2)?|cusolver(?:Dn|Sp)|cutensor|cuComplex|cupti|nccl|nvrtc|nvml|nvshmemx?|nvToolsExt\w*"
    r"|(?:driver|library|builtin|texture|surface)_types|(?:device|math|vector|driver)_functions|sm_\d+_\w+"
    r"|device_atomic_functions|(?:hip|roc)(?:blas|rand|sparse|fft))\.h"
)


def is_cuda_source(request: Request) -> bool:
    return not any(name.startswith("hip/") for name in fingerprint(request).outside)


def missing_vendor_header(log: str) -> str | None:
    """The header whose absence stopped g++, if it is one of the vendors'."""
    match = re.search(r"fatal error: (\S+): No such file", log)
    return match[1] if match and _VENDOR_HEADER.fullmatch(match[1]) else None


def first_header(*, is_cuda: bool) -> list[str]:
    """nvcc includes the runtime's header unasked, and sources count on that."""
    return ["-include", "cuda_runtime.h" if is_cuda else "hip/hip_runtime.h"]


@functools.cache
def digest_of(*folders: Path) -> str:
    """Of a toolchain's own files, whose flags and headers shape every binary."""
    paths = (path for folder in folders for path in sorted(folder.rglob("*")))
    contents = (path.read_bytes() for path in paths if path.is_file() and path.suffix != ".pyc")
    return hashlib.sha256(b"".join(contents)).hexdigest()
