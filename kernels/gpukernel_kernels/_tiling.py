"""From a `KernelConfig` to the constants of `tiled_gemm.cu`."""

from __future__ import annotations

import math

from gpukernel.configs import KernelConfig, stages
from gpukernel.core import dtypes
from gpukernel.core.arch import Arch
from gpukernel.core.gemm import Gemm
from gpukernel_kernels._launch import Plan

_CHUNK = 16  # bytes, as in basics.cuh; so also the most elements in one
_MOST_SUM_BYTES = 512  # per lane: half of the registers that a thread can have
_BLOCK_SUM_BYTES = 256 * 1024  # the largest blocks leave each thread fewer


def tiled_plan(config: KernelConfig, problem: Gemm, arch: Arch) -> Plan:
    """The kernel that a valid config describes."""
    waves = config.wave_m * config.wave_n * config.wave_k
    sum_size = _sum_size(problem)
    pass_m, pass_n = _pass_shape(config, arch.lanes, waves, sum_size)
    stage_count = stages(config)
    ring = stage_count * (pass_m + pass_n) * config.tile_k * dtypes.resolve(problem.dtype).size
    padding = _CHUNK // sum_size  # as in epilogue.cuh
    strips = waves * (config.warp_m + padding) * (config.warp_n + padding) * sum_size
    shuffles = config.epilogue == "cshuffle" or config.wave_k > 1
    shared_memory = max(ring, strips) if shuffles else ring
    constants: dict[str, object] = {
        "PASS_M": pass_m,
        "PASS_N": pass_n,
        "LANES": arch.lanes,
        "STAGES": stage_count,
        "SHARED_BYTES": shared_memory,
        "INTERWAVE": config.scheduler == "interwave",
        "CSHUFFLE": shuffles,
    }
    for axis in "mnk":
        tile = getattr(config, f"tile_{axis}")
        constants[f"TILE_{axis.upper()}"] = tile
        constants[f"WAVES_{axis.upper()}"] = getattr(config, f"wave_{axis}")
        constants[f"WARP_{axis.upper()}"] = getattr(config, f"warp_{axis}")
        # An edge goes unchecked only if the problem has none, so that every config is right on every size.
        constants[f"PAD_{axis.upper()}"] = bool(
            getattr(config, f"pad_{axis}") or getattr(problem, axis) % tile
        )
    for operand in "abc":
        constants[f"{operand.upper()}_ROW_MAJOR"] = problem.order(operand) == "r"
    dynamic = shared_memory if arch.vendor == "nvidia" else 0
    tile = (config.tile_m, config.tile_n)
    return Plan("tiled_gemm", tuple(constants.items()), tile, (waves * arch.lanes,), dynamic)


def _sum_size(problem: Gemm) -> int:
    """The size of `Sum` in problem.cuh."""
    accumulator = dtypes.accumulator_of(problem.dtype)
    return 8 if problem.scales == "block" and accumulator.kind == "int" else accumulator.size


def _pass_shape(config: KernelConfig, lanes: int, waves: int, sum_size: int) -> tuple[int, int]:
    """The largest, then squarest, even share of the tile whose sums fit in registers."""
    unit_m = math.lcm(config.wave_m * config.warp_m, _CHUNK)
    unit_n = math.lcm(config.wave_n * config.warp_n, _CHUNK)
    lane_bytes = min(_MOST_SUM_BYTES, _BLOCK_SUM_BYTES // (waves * lanes))
    most_units = max(1, lane_bytes * lanes * config.wave_m * config.wave_n // (unit_m * unit_n * sum_size))
    down, across = max(
        (
            (down, across)
            for down in _divisors(config.tile_m // unit_m, most_units)
            for across in _divisors(config.tile_n // unit_n, most_units // down)
        ),
        key=lambda units: (
            units[0] * units[1],
            -units[0] * unit_m // config.wave_m - units[1] * unit_n // config.wave_n,
        ),
    )
    return down * unit_m, across * unit_n


def _divisors(number: int, most: int) -> list[int]:
    return [divisor for divisor in range(1, min(number, most) + 1) if number % divisor == 0]
