"""Checks a launch's grid, block, cluster and shared memory against the device and the kernel."""

from __future__ import annotations

import math
import operator
from typing import Any

from gpukernel.core.arch import Arch
from gpukernel.core.errors import LaunchError
from gpukernel.core.journal import Dim3
from gpukernel.device.backend import Launch, LoadedKernel


def checked_launch(
    name: str, arch: Arch, kernel: LoadedKernel, grid: Any, block: Any, shared: Any, cluster: Any
) -> Launch:
    """The launch on the default stream, or a `LaunchError` that names the argument at fault."""
    try:
        blocks, threads = _dim3("grid", grid, arch.max_grid), _dim3("block", block, arch.max_block)
        _check_threads(math.prod(threads), arch, kernel)
        clustered = None if cluster is None else _cluster(cluster, blocks, arch)
        return Launch(blocks, threads, _shared(shared, arch, kernel), 0, clustered)
    except ValueError as error:
        raise LaunchError(f"{name}: {error}") from None


def _dim3(argument: str, value: Any, limits: Dim3) -> Dim3:
    sizes = tuple(value) if isinstance(value, tuple | list) else (value,)
    try:
        x, y, z = (*map(operator.index, sizes), *[1] * (3 - len(sizes))) if sizes else ()
    except (TypeError, ValueError):
        raise ValueError(f"{argument} must be an integer or a tuple of up to three, not {value!r}") from None
    for axis, size, limit in zip("xyz", (x, y, z), limits, strict=True):
        if not 1 <= size <= limit:
            raise ValueError(f"{argument}={value!r}: its {axis} must be from 1 to {limit}")
    return x, y, z


def _check_threads(threads: int, arch: Arch, kernel: LoadedKernel) -> None:
    if threads > arch.max_threads:
        raise ValueError(f"block has {threads} threads, and {arch} allows {arch.max_threads}")
    if threads > kernel.max_threads:
        raise ValueError(
            f"block has {threads} threads, but the kernel's registers or __launch_bounds__ "
            f"allow {kernel.max_threads}"
        )


def _shared(shared: Any, arch: Arch, kernel: LoadedKernel) -> int:
    if not hasattr(shared, "__index__") or shared < 0:
        raise ValueError(f"shared must be a number of bytes, not {shared!r}")
    if shared + kernel.static_shared > arch.shared_memory:
        static = f" with the kernel's static {kernel.static_shared}" if kernel.static_shared else ""
        raise ValueError(
            f"shared={shared}{static} exceeds the {arch.shared_memory} bytes of shared memory that {arch} "
            "gives a block"
        )
    return operator.index(shared)


def _cluster(cluster: Any, grid: Dim3, arch: Arch) -> Dim3 | None:
    sizes = _dim3("cluster", cluster, arch.max_grid)
    if math.prod(sizes) > arch.max_cluster:
        raise ValueError(
            f"cluster={cluster!r} has more than the {arch.max_cluster} blocks that {arch} allows"
        )
    if any(blocks % size for blocks, size in zip(grid, sizes, strict=True)):
        raise ValueError(f"grid {grid} is not a multiple of cluster {sizes}")
    return sizes if arch.max_cluster > 1 else None
