"""A suite spread over xdist's workers, and over a CI matrix's shards."""

from __future__ import annotations

import os
import zlib
from typing import Any

import pytest

from pytest_gpukernel import options, records, results

_WORKERS_PER_GPU = 8  # they mostly compile
_DEVICE_BYTES_PER_WORKER, _HOST_BYTES_PER_WORKER = 2 * 2**30, 2**30
_LEFT_TO_OTHER_SHARDS = pytest.StashKey[bool]()


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Each worker takes the visible GPU at its index, so the controller needs none."""
    config = node.config
    # A worker that replaces a dead one has a higher number, and so may share another's GPU.
    name = node.gateway.id
    node.workerinput["gpukernel"] = {
        "index": int(name[2:]) if name[2:].isdecimal() else zlib.crc32(name.encode()),
        "seed": records.seed(config),
        "variables": options.variables_for_workers(config),
        "saved": results.saved_for_workers(config),
    }


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    if not options.of(config).fit_workers:
        return None
    from gpukernel.device import visible_gpus

    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [len(os.sched_getaffinity(0)), host_bytes // _HOST_BYTES_PER_WORKER]
    gpus = (
        []
        if options.of(config).compile_only
        else max(map(visible_gpus, options.of(config).backends), key=len)
    )
    if gpus:
        limits.append(
            len(gpus) * min(_WORKERS_PER_GPU, *(each.memory // _DEVICE_BYTES_PER_WORKER for each in gpus))
        )
    return max(1, min(limits))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """By the test's id alone, so that machines which collect different tests still agree on the rest."""
    if shard := options.of(config).shard:
        import hashlib

        index, count = shard
        places = (
            int.from_bytes(hashlib.sha256(item.nodeid.encode(errors="replace")).digest()[:8], "big")
            for item in items
        )
        is_mine = [place % count == index - 1 for place in places]
        config.hook.pytest_deselected(
            items=[item for item, mine in zip(items, is_mine, strict=True) if not mine]
        )
        items[:] = [item for item, mine in zip(items, is_mine, strict=True) if mine]
        config.stash[_LEFT_TO_OTHER_SHARDS] = not all(is_mine)
        getattr(config, "workeroutput", {})["gpukernel_sharded"] = not all(is_mine)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    if getattr(node, "workeroutput", {}).get("gpukernel_sharded"):
        node.config.stash[_LEFT_TO_OTHER_SHARDS] = True


def pytest_sessionfinish(session: pytest.Session) -> None:
    is_empty = session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED
    if is_empty and session.config.stash.get(_LEFT_TO_OTHER_SHARDS, False):
        session.exitstatus = pytest.ExitCode.OK
