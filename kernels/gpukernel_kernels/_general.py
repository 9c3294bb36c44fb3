"""The configs of the tiled kernel that are worth trying, and a rule of thumb that picks one."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from gpukernel.configs import TARGETS, KernelConfig, validate_kernel_config
from gpukernel.core import arch as archs
from gpukernel.core import dtypes
from gpukernel.core.gemm import Gemm, cdiv
from gpukernel.device import Device


class _Tile(NamedTuple):
    """A tile of C and the ways to compute it, best first. Each target allows only some of them."""

    m: int
    n: int
    waves: tuple[tuple[int, int, int], ...]
    depths: tuple[int, ...]  # tile_k, in bytes


_TILES = (
    _Tile(128, 256, ((2, 4, 1),), (128, 64)),
    _Tile(128, 128, ((2, 2, 1), (2, 4, 1)), (128, 64)),
    _Tile(64, 128, ((2, 2, 1), (2, 4, 1)), (128, 256, 64)),
    _Tile(64, 64, ((2, 2, 2), (2, 2, 1), (2, 4, 1)), (256, 128)),
    _Tile(32, 64, ((2, 2, 2), (1, 2, 2), (2, 2, 1), (2, 4, 1)), (256, 512, 128)),
    _Tile(16, 32, ((1, 2, 2), (1, 1, 4), (1, 2, 1)), (512, 256)),
)
_KIN = {">=sm_89": "sm_89", ">=sm_86": "sm_86", "gfx110[12]": "gfx1100"}
_PIPELINES = ("compv4", "compv3")
# Loading a row of A or a column of B costs about as much as computing this many elements of C.
_LOAD_COST = 64


def config_target(arch: archs.Arch) -> str | None:
    """The target whose configs run on `arch`: itself, or one with its instructions and no more memory."""
    if arch.name in TARGETS:
        return arch.name
    return next((target for pattern, target in _KIN.items() if archs.matches(arch.name, pattern)), None)


def candidates(problem: Gemm, device: Device) -> list[KernelConfig]:
    """Valid configs for the problem's dtypes and layout; none where the target has no config for them."""
    kind = _Kind.of(problem, device)
    return [config for tile in _TILES for config in _members(kind, tile)]


def choose(problem: Gemm, device: Device) -> KernelConfig | None:
    """The tile that leaves the busiest SM the least to do. The result is shared: copy it."""

    def cost(config: KernelConfig) -> int:
        tiles = problem.batch * cdiv(problem.m, config.tile_m) * cdiv(problem.n, config.tile_n)
        each = config.tile_m * config.tile_n + _LOAD_COST * (config.tile_m + config.tile_n)
        return cdiv(tiles, device.info.multiprocessors) * each

    return min(_favourites(_Kind.of(problem, device)), key=cost, default=None)


class _Kind(NamedTuple):
    """All that decides which configs are valid."""

    target: str | None
    dtype: str
    out_dtype: str
    layout: str

    @classmethod
    def of(cls, problem: Gemm, device: Device) -> _Kind:
        return cls(config_target(device.info.arch), problem.dtype, problem.out_dtype, problem.layout)


@functools.cache
def _favourites(kind: _Kind) -> tuple[KernelConfig, ...]:
    return tuple(config for tile in _TILES for config in itertools.islice(_members(kind, tile), 1))


def _members(kind: _Kind, tile: _Tile) -> Iterator[KernelConfig]:
    if kind.target is None:
        return
    size, lanes = dtypes.resolve(kind.dtype).size, archs.resolve(kind.target).lanes
    fixed = {
        "dtype_a": kind.dtype,
        "dtype_c": kind.out_dtype,
        "dtype_acc": dtypes.accumulator_of(kind.dtype).name,
        "layout": kind.layout,
        "tile_m": tile.m,
        "tile_n": tile.n,
    }
    for (down, across, slices), depth, pipeline in itertools.product(tile.waves, tile.depths, _PIPELINES):
        waves = {
            "wave_m": down,
            "wave_n": across,
            "wave_k": slices,
            "block_size": down * across * slices * lanes,
        }
        common = {**fixed, **waves, "tile_k": depth // size, "pipeline": pipeline}
        configs = (
            KernelConfig.from_dict({**common, "warp_m": side, "warp_n": side, "warp_k": k}, kind.target)
            for side, k in ((16, 32 // size), (16, 16), (32, 16))
        )
        yield from itertools.islice((each for each in configs if validate_kernel_config(each).is_valid), 1)
