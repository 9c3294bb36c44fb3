"""Makes this process a supervisor, a runner, or neither."""

from __future__ import annotations

import os

import pytest

from pytest_gpukernel import markers, options, roles


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    if descriptors := os.environ.pop(roles.HANDOVER, None):
        from pytest_gpukernel.isolation.runner import Fresh

        config.pluginmanager.register(Fresh(config, [int(each) for each in descriptors.split()]))


@pytest.hookimpl(trylast=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    """A project with no test of ours gets nothing registered."""
    config = session.config
    is_wanted = options.of(config).isolation or options.of(config).sanitizer
    if not is_wanted or roles.IS_RUNNER in config.stash or roles.ISOLATED_FILES in config.stash:
        return
    # A file's tests stay together, so that its fixtures are made once.
    files = config.stash[roles.ISOLATED_FILES] = {
        item.path for item in session.items if markers.is_ours(item)
    }
    if files:
        from pytest_gpukernel.isolation.supervisor import Supervisor

        config.pluginmanager.register(Supervisor(session))
