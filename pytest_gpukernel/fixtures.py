"""The fixtures. Those for devices last the whole session, so that fixtures of any scope can use them."""

from __future__ import annotations

import types
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from pytest_gpukernel import devices, markers
from pytest_gpukernel.capture import CaptureFixture

if TYPE_CHECKING:
    from gpukernel.device import Device

_CAPTURE = pytest.StashKey[CaptureFixture]()


def device(_gpukernel_device: Device) -> Device:
    """The GPU, or the CPU emulator where there is none."""
    return _gpukernel_device


def gpu(_gpukernel_gpu: Device) -> Device:
    """A real GPU. The test is skipped where there is none."""
    return _gpukernel_gpu


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    """These two names are common, and the last plugin to define one wins: leave them to any before us."""
    holder = types.ModuleType("gpukernel-fixtures")
    for name, function in (("device", device), ("gpu", gpu)):
        others = (getattr(plugin, "__dict__", {}).get(name) for plugin in pluginmanager.get_plugins())
        if not any(hasattr(other, "__wrapped__") for other in others):
            setattr(holder, name, pytest.fixture(function, scope="session"))
    pluginmanager.register(holder)


@pytest.fixture(scope="session")
def gpukernel_device(_gpukernel_device: Device) -> Device:
    """The same as `device`, for a project that has a fixture of that name itself."""
    return _gpukernel_device


@pytest.fixture(scope="session")
def _gpukernel_device(request: pytest.FixtureRequest) -> Device:
    return devices.any_device(request.config, getattr(request, "param", None))


@pytest.fixture(scope="session")
def _gpukernel_gpu(request: pytest.FixtureRequest) -> Device:
    return devices.card(request.config)


@pytest.fixture
def capture_fd(request: pytest.FixtureRequest) -> CaptureFixture:
    """A `Capture` of all that the test writes to file descriptor 1. Read it with `.capture()`."""
    capture = request.node.stash[_CAPTURE] = CaptureFixture()
    return capture


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if markers.DEVICE_FIXTURE not in metafunc.fixturenames or len(devices.places(metafunc.config)) == 1:
        return
    places = devices.places(metafunc.config, cards_only=markers.needs_card(metafunc.definition))
    metafunc.parametrize(
        markers.DEVICE_FIXTURE, [*places.values()], ids=[*places], indirect=True, scope="session"
    )


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """pytest resets the descriptors between phases, so `capture_fd` cannot start with the other fixtures."""
    __tracebackhide__ = True
    if _CAPTURE not in item.stash:
        return (yield)
    capture = item.stash[_CAPTURE]
    del item.stash[_CAPTURE]
    capture.begin_test()
    try:
        return (yield)
    finally:
        capture.end_test()
