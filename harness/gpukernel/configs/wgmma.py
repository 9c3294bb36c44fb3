"""The rules of the Hopper kernel, pipeline `wgmma`.

Its waves are warpgroups of four warps, stacked along the operand that the instruction takes 64 rows of:
A, or B if `swap_ab`. One more warpgroup only copies.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from gpukernel.configs.family import Operation
from gpukernel.configs.general import EPILOGUE, scheduler_choice
from gpukernel.configs.record import WARP_TILE, WAVES, Values
from gpukernel.configs.rules import Choice, Rule, listed
from gpukernel.configs.tiles import TileSpace, covered_by_waves

PIPELINE = "wgmma"
NEEDS = "sm_90; fp16, bf16, fp8 or bf8 (the last two with A row and B col); and C in fp16, bf16 or fp32"

_WARPGROUP_THREADS = 128
_INSTRUCTION_ROWS = 64
_INSTRUCTION_K_BYTES = 32
_SWIZZLE_BYTES = 128  # one row of a tile, along K
_SWIZZLE_ROWS = 8
_MAX_TILE = 256  # of one tensor copy
_MIN_STAGES, _MAX_STAGES = 2, 32
_BARRIER_BYTES = 1024
_STORE_BUFFER_BYTES = 16384  # per warpgroup
_ACCUMULATOR_REGISTERS = {1: 208, 2: 208, 3: 128}  # per thread, by the number of warpgroups
# ptxas wants one instruction to fit in the registers that a thread has at launch.
WIDEST_INSTRUCTION = {1: 256, 2: 256, 3: 192}
_CLUSTERS = ((1, 1), (2, 1), (1, 2), (2, 2), (4, 1), (1, 4))

_SWAP = Choice(("swap_ab",), (False, True), "must be True or False", shapes_tile=True)
_SPLIT_K = Choice(("split_k",), range(1, 9), "K is split into 1 to 8 parts")


def serves(operation: Operation) -> bool:
    """Whether the family has kernels for an operation; `NEEDS` says the same in words."""
    if operation.arch.name != "sm_90" or operation.c.name not in ("fp16", "bf16", "fp32"):
        return False
    return (
        operation.layout.startswith("rc") if operation.a.is_float8 else operation.a.name in ("fp16", "bf16")
    )


class WgmmaFamily:
    """Warp-specialised kernels that copy with TMA and multiply with `wgmma`."""

    def __init__(self, operation: Operation) -> None:
        self._operation = operation
        self.before_tile: Sequence[Rule] = (
            scheduler_choice(PIPELINE, ("intrawave",)),
            EPILOGUE,
            _SPLIT_K,
            _SWAP,
            lambda values: _wave_choice(bool(values["swap_ab"])),
            self._warp_tile,
        )
        self.after_tile: Sequence[Rule] = (self._cluster, self._stage_count)
        bits, depth = operation.a.bits, _SWIZZLE_BYTES // operation.a.size
        self.every_tile = TileSpace(
            covered=(_SWIZZLE_ROWS, _SWIZZLE_ROWS, 1),
            multiple=(1, 1, 1),
            least=(1, 1, depth),
            most=(_MAX_TILE, _MAX_TILE, depth),
            a_bits=bits,
            b_bits=bits,
            stage_bytes=operation.arch.shared_memory // _MIN_STAGES,
        )
        self.memory = f"wgmma keeps at least {_MIN_STAGES} of each, beside its barriers and store buffers"

    def tiles(self, values: Values) -> TileSpace:
        groups, width = _warpgroups(values), values["warp_m" if values["swap_ab"] else "warp_n"]
        # 8-bit products are summed in registers of their own, then promoted.
        partial_sums = width // 2 if self._operation.a.is_float8 else 0
        return self.every_tile._replace(
            covered=covered_by_waves(values),
            stage_bytes=self._room(values) // _MIN_STAGES,
            max_outputs=(_ACCUMULATOR_REGISTERS[groups] - partial_sums) * _WARPGROUP_THREADS * groups,
        )

    def threads(self, values: Values) -> int:
        return _WARPGROUP_THREADS * (_warpgroups(values) + 1)

    def stages(self, values: Values) -> int:
        return int(values["stages"]) or self._stages_that_fit(values)

    def _room(self, values: Values) -> int:
        buffered = values["epilogue"] == "cshuffle" and values["split_k"] == 1
        store_buffers = _STORE_BUFFER_BYTES * _warpgroups(values) if buffered else 0
        return self._operation.arch.shared_memory - _BARRIER_BYTES - store_buffers

    def _stages_that_fit(self, values: Values) -> int:
        stage_bytes: int = (values["tile_m"] + values["tile_n"]) * _SWIZZLE_BYTES
        return min(_MAX_STAGES, self._room(values) // stage_bytes)

    def _warp_tile(self, values: Values) -> Choice:
        swapped, (a_order, b_order, _) = bool(values["swap_ab"]), tuple(self._operation.layout)
        k_contiguous = a_order == "r" if swapped else b_order == "c"
        return _warp_tile_choice(swapped, k_contiguous, self._operation.a.size, _warpgroups(values))

    def _cluster(self, values: Values) -> Choice:
        return _cluster_choice(values["tile_m"], values["tile_n"], values["split_k"] > 1)

    def _stage_count(self, values: Values) -> Choice:
        return _stage_choice(self._stages_that_fit(values))


def _warpgroups(values: Values) -> int:
    return int(values["wave_m"] * values["wave_n"])


def _oriented(rows: int, columns: int, depth: int, swapped: bool) -> tuple[int, int, int]:
    return (columns, rows, depth) if swapped else (rows, columns, depth)


@functools.cache
def _wave_choice(swapped: bool) -> Choice:
    options = [_oriented(groups, 1, 1, swapped) for groups in _ACCUMULATOR_REGISTERS]
    reason = f"unsupported wave config for wgmma with swap_ab={swapped} (not one of {listed(options)})"
    return Choice(WAVES, options, reason, shapes_tile=True)


@functools.cache
def _warp_tile_choice(swapped: bool, k_contiguous: bool, element_bytes: int, groups: int) -> Choice:
    step = _SWIZZLE_ROWS if k_contiguous else _SWIZZLE_BYTES // element_bytes
    depth = _INSTRUCTION_K_BYTES // element_bytes
    options = [
        _oriented(_INSTRUCTION_ROWS, width, depth, swapped)
        for width in range(step, WIDEST_INSTRUCTION[groups] + 1, step)
    ]
    reason = (
        f"unsupported warp tile for wgmma with this dtype, layout, wave config and swap_ab={swapped} "
        f"(not one of {listed(options[:2])} ... {listed(options[-1:])})"
    )
    return Choice(WARP_TILE, options, reason, shapes_tile=True)


@functools.cache
def _cluster_choice(tile_m: int, tile_n: int, splits_k: bool) -> Choice:
    if splits_k:
        return Choice(("cluster_m", "cluster_n"), _CLUSTERS[:1], "a kernel that splits K has no clusters")
    options = [
        (m, n)
        for m, n in _CLUSTERS
        if tile_m % (_SWIZZLE_ROWS * n) == 0 and tile_n % (_SWIZZLE_ROWS * m) == 0
    ]
    reason = (
        f"a cluster's CTAs share the copy of a tile in whole groups of 8 rows, which allows {listed(options)}"
    )
    return Choice(("cluster_m", "cluster_n"), options, reason)


@functools.cache
def _stage_choice(most: int) -> Choice:
    reason = f"shared memory holds {_MIN_STAGES} to {most} stages of this tile, and 0 means as many as fit"
    return Choice(("stages",), (0, *range(_MIN_STAGES, most + 1)), reason)
