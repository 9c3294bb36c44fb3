"""Opens the device that the options and the machine give a test."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, NoReturn

import pytest

from gpukernel.core.errors import DeviceError
from pytest_gpukernel import breadcrumbs, options, roles

if TYPE_CHECKING:
    from gpukernel.device import Device


def any_device(config: pytest.Config, arch: str | None = None) -> Device:
    """The GPU, else the emulator; or a stand-in that only compiles. `arch` is one of the option's."""
    if options.of(config).required:
        return card(config)
    with breadcrumbs.of(config).waiting():
        return _open(config, arch)


def card(config: pytest.Config) -> Device:
    """A real GPU, or a skip."""
    backend = options.of(config).backend
    if options.of(config).compile_only:
        _do_without(config, "this run only compiles")
    if backend == "cpu":
        _do_without(config, "the backend is cpu")
    with breadcrumbs.of(config).waiting():
        if not _gpu_count(backend):
            _do_without(config, "none was found")
        return _open(config, None)


def opened() -> list[Device]:
    """The devices of this process, found without importing anything."""
    opening = sys.modules.get("gpukernel.device.opening")
    return list(opening.opened_devices()) if opening else []


def _open(config: pytest.Config, arch: str | None) -> Device:
    from gpukernel.device import opening

    backend = options.of(config).backend
    arch = arch or options.of(config).arch
    if options.of(config).compile_only:
        return opening.open_compile_only(arch or opening.DEFAULT_IMITATION)
    index = roles.from_controller(config).get("index", 0) % (_gpu_count(backend) or 1)
    try:
        return opening.open_device(backend, index=index, arch=arch)
    except DeviceError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _gpu_count(backend: str) -> int:
    from gpukernel.device import visible_gpus

    try:
        return len(visible_gpus(backend))
    except DeviceError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _do_without(config: pytest.Config, reason: str) -> NoReturn:
    if options.of(config).required:
        origin = options.origin(config, "required")
        pytest.fail(f"a GPU is required ({origin}), but {reason}", pytrace=False)
    pytest.skip(f"needs a GPU, but {reason}")
