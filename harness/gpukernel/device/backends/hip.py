"""AMD's GPUs, through hip-python."""

from __future__ import annotations

from gpukernel.core.arch import Arch
from gpukernel.core.errors import NoDevice
from gpukernel.device.backend import Backend, DeviceInfo


def list_gpus() -> list[DeviceInfo]:
    raise NoDevice("this version cannot drive AMD GPUs")


def open_backend(index: int, arch: Arch | None) -> Backend:
    raise NoDevice("this version cannot drive AMD GPUs")
