"""The interpreter's libraries, and the loading of PTX into them."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gpukernel.core.arch import Arch
from gpukernel.emulator.runtime import Library

_HERE = Path(__file__).parent
# Each level of x86-64 that widens the vectors, with the features that show it.
_LEVELS = (
    ({"avx512f", "avx512bw", "avx512dq", "avx512vl"}, ("-march=x86-64-v4", "-mprefer-vector-width=512")),
    ({"avx2", "fma", "bmi2", "f16c"}, ("-march=x86-64-v3",)),
)


def _flags() -> tuple[str, ...]:
    """The libraries call each other. Arithmetic stays as written, since it must give a card's bits."""
    with Path("/proc/cpuinfo").open() as lines:
        features = next((set(line.split()) for line in lines if line.startswith("flags")), set())
    return (
        *("-fvisibility=default", "-fno-semantic-interposition", "-fno-strict-aliasing", "-fwrapv"),
        *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-ftree-vectorize"),
        *next((flags for needed, flags in _LEVELS if needed <= features), ()),
    )


_FLAGS = _flags()
CORE = Library(_HERE / "reader", _HERE / "machine", _HERE / "instructions", flags=_FLAGS)
ASYNCHRONOUS = Library(_HERE / "asynchronous", flags=_FLAGS, needs=CORE)
TENSOR_CORES = Library(_HERE / "tensor_cores", flags=_FLAGS, needs=CORE)
# Building takes seconds, so these wait until some PTX has one of their instructions.
_EXTENSIONS = (
    (ASYNCHRONOUS, re.compile(rb"\.async\b|mbarrier\.|tensormap\.")),
    (TENSOR_CORES, re.compile(rb"mma\.|matrix\.")),
)


class Gpu(ctypes.Structure):
    """host.h's Module."""

    _fields_ = (
        ("arch", ctypes.c_char_p),
        ("amd", ctypes.c_bool),
        *((name, ctypes.c_int) for name in ("major", "minor", "lanes")),
        *((name, ctypes.c_uint) for name in ("shared", "static_shared", "max_cluster", "shared_variables")),
    )

    @classmethod
    def of(cls, arch: Arch) -> Gpu:
        limits = arch.lanes, arch.shared_memory, arch.static_shared_memory, arch.max_cluster
        return cls(arch.name.encode(), False, *arch.version[:2], *limits)


class _Facts(ctypes.Structure):
    """The start of api.h's PtxKernel."""

    _fields_ = (
        ("parameter_count", ctypes.c_size_t),
        ("parameter_sizes", ctypes.POINTER(ctypes.c_size_t)),
        *((name, ctypes.c_size_t) for name in ("static_shared", "constant", "local", "max_threads")),
    )


class DecodedKernel(NamedTuple):
    # Takes the sizes of grid, block and cluster, the shared memory, the stream and the arguments.
    launch: Callable[..., None]
    max_threads: int
    static_shared: int
    parameter_sizes: tuple[int, ...]


def load(text: bytes) -> None:
    """Build, side by side, and load the libraries that this PTX needs."""
    needed = [CORE, *(library for library, opcodes in _EXTENSIONS if opcodes.search(text))]
    for library in needed:
        library.prepare()
    for library in needed:
        _ = library.loaded


def decode(text: bytes, name: str, label: str, arch: Arch) -> DecodedKernel:
    """A kernel, with global variables of its own. `label` names the text in messages."""
    load(text)
    gpu = ctypes.byref(Gpu.of(arch))
    module = CORE.result("ptx_load", text, len(text), label.encode(errors="replace"), gpu)
    kernel = CORE.result("ptx_kernel", module, name.encode())
    facts = _Facts.from_address(kernel)
    sizes = tuple(facts.parameter_sizes[: facts.parameter_count])
    launch = functools.partial(_launch, kernel)
    return DecodedKernel(launch, facts.max_threads, facts.static_shared, sizes)


def _launch(kernel: int, sizes: bytes, shared: int, stream: int, arguments: int, _bytes: int) -> None:
    __tracebackhide__ = True
    CORE.call("ptx_launch", kernel, sizes, shared, stream, arguments, 0)
