"""The exceptions of kpack archives."""

from __future__ import annotations

from typing import Literal

from gpukernel.core.errors import GpuKernelError

__all__ = ["KernelNotFound", "KpackError"]


class KpackError(GpuKernelError, ValueError):
    """An archive or manifest is damaged or past a limit, or something cannot be stored in one."""


class KernelNotFound(KpackError):
    """A search found nothing. `missing` says how far it came, like ROCm's codes 13, 14 and 5."""

    def __init__(self, message: str, *, missing: Literal["archive", "arch", "kernel"]) -> None:
        super().__init__(message)
        self.missing = missing
