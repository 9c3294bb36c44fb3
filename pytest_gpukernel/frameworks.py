"""Runs Triton's kernels on a test's device, and on request a whole suite that expects a card."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

from pytest_gpukernel import devices, markers, options, outcomes

if TYPE_CHECKING:
    from gpukernel.device import Device

_UNTIL_THE_END = pytest.StashKey[contextlib.ExitStack]()


def pytest_configure(config: pytest.Config) -> None:
    if options.of(config).triton:
        config.addinivalue_line("usefixtures", markers.DEVICE_FIXTURE)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    if not options.early(early_config, "triton"):
        return (yield)
    with options.applied_early(early_config), _hosting_imports(early_config):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_collection(session: pytest.Session) -> Generator[None, object, object]:
    with _hosting_imports(session.config):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    with item.stash.setdefault(_UNTIL_THE_END, contextlib.ExitStack()):
        return (yield)


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Runs once the device is chosen, and before the fixtures, which may launch kernels too."""
    if device := item.stash.get(outcomes.DEVICE, None):
        item.stash[_UNTIL_THE_END].enter_context(_hosting(item.config, device))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Here the test's errors pass through the driver, which knows those that come of not running."""
    __tracebackhide__ = True
    device = item.stash.get(outcomes.DEVICE, None)
    if device is None or not device.compile_only:
        return (yield)
    from gpukernel.frameworks.hosting import triton_on

    with triton_on(device):
        return (yield)


def _hosting_imports(config: pytest.Config) -> contextlib.AbstractContextManager[None]:
    """Modules ask for the device and its properties as they are imported."""
    given = options.of(config)
    if not given.triton or given.required:
        return contextlib.nullcontext()
    from gpukernel.device import visible_gpus

    if not given.compile_only and visible_gpus(given.backend):
        return contextlib.nullcontext()
    return _hosting(config, devices.any_device(config))


@contextlib.contextmanager
def _hosting(config: pytest.Config, device: Device) -> Iterator[None]:
    from gpukernel.frameworks.hosting import cuda_tensors_on, triton_on

    with (
        triton_on(device),
        cuda_tensors_on(device) if options.of(config).triton else contextlib.nullcontext(),
    ):
        yield
