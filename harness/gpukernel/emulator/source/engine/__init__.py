"""Runs the libraries that the source engine compiles, with each GPU thread as a fiber."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path

from gpukernel.emulator.runtime import Library

ENGINE = Library(Path(__file__).parent)


def launcher(library: ctypes.CDLL, name: str) -> Callable[..., None]:
    """It takes the sizes of grid, block and cluster, the shared memory, the stream and the arguments."""
    module, kernel = (ctypes.c_void_p.in_dll(library, f"gpukernel_{each}") for each in ("module", "target"))
    return functools.partial(ENGINE.call, "launch", module, name.encode(), library.gpukernel_call, kernel)
