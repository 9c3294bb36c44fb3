"""Runs the libraries that the source engine compiles, with each GPU thread as a fiber."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path

from gpukernel.compiler.records import Binary
from gpukernel.emulator.runtime import Library

ENGINE = Library(Path(__file__).parent)


def launcher(library: ctypes.CDLL, binary: Binary) -> Callable[..., None]:
    """It takes the sizes of grid, block and cluster, the shared memory, the stream and the arguments."""
    module = ctypes.c_void_p.in_dll(library, "gpukernel_module")
    kernel = ctypes.c_void_p.in_dll(library, f"gpukernel_target{binary.suffix}")
    call = library[f"gpukernel_call{binary.suffix}"]
    return functools.partial(ENGINE.call, "launch", module, binary.symbol.encode(), call, kernel)
