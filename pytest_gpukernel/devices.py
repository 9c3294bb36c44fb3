"""Opens the device that the options and the machine give a test."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import pytest

from gpukernel.core import settings
from gpukernel.core.errors import DeviceError
from pytest_gpukernel import breadcrumbs, markers, options, roles

if TYPE_CHECKING:
    from gpukernel.device import Device
    from gpukernel.device.backend import DeviceInfo


class Place(NamedTuple):
    """Where a test that takes `device` runs. Without `arch`, the emulator imitates the run's card."""

    backend: str
    arch: str | None


def places(config: pytest.Config, *, cards_only: bool = False) -> dict[str, Place]:
    """Each by its part of a test's id. Beside a card, `--gpukernel-arch` is for the emulator alone."""
    given = options.of(config)
    if len(given.backends) == 1 or given.compile_only:
        return {arch or "": Place(given.backend, arch) for arch in given.archs or [None]}
    found = {}
    for backend in given.backends:
        if backend != "cpu":
            found[backend] = Place(backend, None)
        elif not cards_only:
            found |= {f"cpu-{arch}": Place("cpu", arch) for arch in given.archs if given.archs[1:]} or {
                "cpu": Place("cpu", given.arch)
            }
    return found


def place_of(item: pytest.Item) -> Place:
    chosen = getattr(getattr(item, "callspec", None), "params", {}).get(markers.DEVICE_FIXTURE)
    return chosen or next(iter(places(item.config, cards_only=markers.needs_card(item)).values()))


def any_device(config: pytest.Config, place: Place | None = None) -> Device:
    """The GPU, else the emulator; or a stand-in that only compiles."""
    given, place = options.of(config), place or next(iter(places(config).values()))
    if given.required and (place.backend != "cpu" or len(given.backends) == 1):
        return card(config, place.backend)
    with breadcrumbs.of(config).waiting():
        return _open(config, place)


def card(config: pytest.Config, backend: str | None = None) -> Device:
    """A real GPU, or a skip."""
    place = next(iter(places(config, cards_only=True).values()))
    place = place._replace(backend=backend or place.backend)
    if options.of(config).compile_only:
        _do_without(config, "this run only compiles")
    if place.backend == "cpu":
        _do_without(config, "the backend is cpu")
    with breadcrumbs.of(config).waiting():
        if not _gpus(place.backend):
            _do_without(config, "none was found")
        return _open(config, place)


def opened() -> list[Device]:
    """The devices of this process, found without importing anything."""
    opening = sys.modules.get("gpukernel.device.opening")
    return list(opening.opened_devices()) if opening else []


def _open(config: pytest.Config, place: Place) -> Device:
    from gpukernel.device import opening

    backend, arch = place
    if options.of(config).compile_only:
        return opening.open_compile_only(arch or opening.DEFAULT_IMITATION)
    if backend == "cpu" and not arch:
        arch = next((gpu.arch.name for each in options.of(config).backends for gpu in _gpus(each)), None)
    index = roles.from_controller(config).get("index", 0) % (len(_gpus(backend)) or 1)
    try:
        with settings.override(backend=backend):  # or `auto` would mean the first of the run's
            return opening.open_device(backend, index=index, arch=arch)
    except DeviceError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _gpus(backend: str) -> list[DeviceInfo]:
    from gpukernel.device import visible_gpus

    try:
        return visible_gpus(backend)
    except DeviceError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _do_without(config: pytest.Config, reason: str) -> NoReturn:
    if options.of(config).required:
        origin = options.origin(config, "required")
        pytest.fail(f"a GPU is required ({origin}), but {reason}", pytrace=False)
    pytest.skip(f"needs a GPU, but {reason}")
