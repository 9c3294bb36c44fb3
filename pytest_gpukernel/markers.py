"""The markers, and which tests are ours."""

from __future__ import annotations

import re

import pytest

from gpukernel.core import arch, settings
from pytest_gpukernel import options

# Each public fixture requests a private one, so a project's own `device` or `gpu` is told from ours.
DEVICE_FIXTURE, GPU_FIXTURE = "_gpukernel_device", "_gpukernel_gpu"
_GPU = "gpu: needs a real GPU, and is skipped where there is none (pytest-gpukernel)."
_OTHERS = (
    "gpu_arch(*patterns): needs an architecture that fits any one of the patterns, such as 'sm_90', "
    "'gfx94*' or '>=sm_80'.",
    "gpu_timeout(seconds): the longest that this GPU test may run; 0 is no limit.",
)
_GPU_IS_OURS = pytest.StashKey[bool]()


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    for line in _OTHERS if _project_has_gpu_marker(config) else (_GPU, *_OTHERS):
        config.addinivalue_line("markers", line)


def takes_device(item: pytest.Item) -> bool:
    return DEVICE_FIXTURE in getattr(item, "fixturenames", ())


def needs_card(item: pytest.Item) -> bool:
    return bool(
        GPU_FIXTURE in getattr(item, "fixturenames", ())
        or (item.get_closest_marker("gpu") and _gpu_marker_is_ours(item.config))
        or (item.get_closest_marker("gpu_arch") and not takes_device(item))
    )


def is_ours(item: pytest.Item) -> bool:
    """Whether the test asks us for a device, by a fixture or a marker."""
    return takes_device(item) or needs_card(item)


def arch_demands(item: pytest.Item) -> list[tuple[str, ...]]:
    """The patterns of each `gpu_arch` marker. They are checked here, so a typo fails with no GPU too."""
    demands = []
    for marker in item.iter_markers("gpu_arch"):
        if marker.kwargs or not marker.args or not all(isinstance(each, str) for each in marker.args):
            pytest.fail("gpu_arch takes patterns, as in gpu_arch('sm_90', 'gfx94*')", pytrace=False)
        for pattern in marker.args:
            try:
                arch.matches("sm_80", pattern)
            except ValueError as error:
                raise pytest.fail.Exception(f"gpu_arch: {error}", pytrace=False) from None
        demands.append(marker.args)
    return demands


def timeout(item: pytest.Item) -> float:
    """The seconds that each phase of the test may take, or a `ValueError` for a bad marker."""
    marker = item.get_closest_marker("gpu_timeout")
    if marker is None:
        return float(options.of(item.config).timeout if is_ours(item) else "inf")
    given = [*marker.args, *marker.kwargs.values()]
    if len(given) != 1 or set(marker.kwargs) - {"seconds"}:
        raise ValueError("give one number of seconds")
    return settings.seconds(str(given[0]))


def _gpu_marker_is_ours(config: pytest.Config) -> bool:
    if _GPU_IS_OURS not in config.stash:  # first asked once every conftest has been loaded
        claimed = options.of(config).claim_marker
        config.stash[_GPU_IS_OURS] = claimed or not _project_has_gpu_marker(config)
    return config.stash[_GPU_IS_OURS]


def _project_has_gpu_marker(config: pytest.Config) -> bool:
    return any(line != _GPU and re.match(r"\s*gpu\s*([:(]|$)", line) for line in config.getini("markers"))
