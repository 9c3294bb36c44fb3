"""Makes Hypothesis tests that take a device quiet, and stops them at a case that kills the GPU."""

from __future__ import annotations

import functools
from collections.abc import Generator
from typing import Any

import pytest

from gpukernel.core.errors import Unsupported
from pytest_gpukernel import _compat, breadcrumbs, outcomes


class _Stop(BaseException):
    """Hypothesis would go on, and take every later example for a smaller failing one."""


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    test, device = getattr(item, "obj", None), item.stash.get(outcomes.DEVICE, None)
    if device is None or not hasattr(test, "hypothesis"):
        return (yield)
    _compat.change_hypothesis_settings(getattr(test, "__func__", test), _fit_to_kernels)
    handle: Any = test.hypothesis  # type: ignore[union-attr]
    inner, crumbs, fixtures = handle.inner_test, breadcrumbs.of(item.config), getattr(item, "funcargs", {})

    @functools.wraps(inner)
    def example(*args: object, **kwargs: object) -> object:
        __tracebackhide__ = True
        crumbs["example"] = ", ".join(
            f"{name}={value!r}" for name, value in kwargs.items() if name not in fixtures
        )
        try:
            return inner(*args, **kwargs)
        except Exception as error:
            if isinstance(error, Unsupported) or device.lost:
                raise _Stop(error) from None
            raise

    handle.inner_test = example
    try:
        return (yield)
    except _Stop as stop:
        cause = stop.args[0]
    finally:
        handle.inner_test = inner
    raise cause


def _fit_to_kernels(own: Any) -> Any:
    """A deadline or phases of the test's own stay."""
    from hypothesis import HealthCheck, Phase, settings

    default = settings.get_profile("default")
    # That phase fails hundreds more examples, and each of those failures would be diagnosed.
    phases = [each for each in own.phases if each != Phase.explain or own.phases != default.phases]
    return settings(
        own,
        deadline=None if own.deadline == default.deadline else own.deadline,
        phases=phases,
        suppress_health_check={*own.suppress_health_check, HealthCheck.too_slow},
    )
