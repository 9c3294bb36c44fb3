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
from gpukernel.core.dtypes import DType

PIPELINE = "wgmma"
STREAM_K = "streamk"  # the scheduler by which all SMs share the last, partial wave
_FLOATS = ("fp16", "bf16", "fp32")
OUTPUTS = {  # for each dtype of the inputs
    **dict.fromkeys(("fp8", "bf8", *_FLOATS), _FLOATS),
    "int8": (*_FLOATS, "int32"),
    "fp64": ("fp64",),
}
NEEDS = "sm_90; and C in fp16, bf16 or fp32 (or in int32 from int8, and only in fp64 from fp64)"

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
_FP64_SUMS = {1: 64, 2: 64, 3: 32}
# ptxas wants one instruction to fit in the registers that a thread has at launch.
WIDEST_INSTRUCTION = {1: 256, 2: 256, 3: 192}
_CLUSTERS = ((1, 1), (2, 1), (1, 2), (2, 2), (4, 1), (1, 4))
_MAX_CLUSTER = 8

_SWAP = Choice(("swap_ab",), (False, True), "must be True or False", shapes_tile=True)
_SPLIT_K = Choice(("split_k",), range(1, 9), "K is split into 1 to 8 parts")
_NO_SPLIT_K = Choice(("split_k",), (1,), f"the scheduler {STREAM_K} divides K by itself")


def serves(operation: Operation) -> bool:
    """Whether the family has kernels for an operation; `NEEDS` says the same in words."""
    return operation.arch.name == "sm_90" and operation.c.name in OUTPUTS.get(operation.a.name, ())


class WgmmaFamily:
    """Warp-specialised kernels that copy with TMA and multiply with `wgmma`."""

    def __init__(self, operation: Operation) -> None:
        self._operation = operation
        self.before_tile: Sequence[Rule] = (
            scheduler_choice(PIPELINE, ("intrawave", STREAM_K)),
            EPILOGUE,
            lambda values: _NO_SPLIT_K if values["scheduler"] == STREAM_K else _SPLIT_K,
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
        registers = _ACCUMULATOR_REGISTERS[groups] - partial_sums
        sums = _FP64_SUMS[groups] if self._operation.a.name == "fp64" else registers
        return self.every_tile._replace(
            covered=covered_by_waves(values),
            stage_bytes=self._room(values) // _MIN_STAGES,
            max_outputs=sums * _WARPGROUP_THREADS * groups,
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
        return _warp_tile_choice(swapped, k_contiguous, self._operation.a, _warpgroups(values))

    def _cluster(self, values: Values) -> Choice:
        return _cluster_choice(values["split_k"])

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


def instruction_widths(element: DType, k_contiguous: bool, groups: int) -> list[int]:
    """Only 16-bit operands are read across K, in whole lines. Others are transposed beforehand."""
    step = _SWIZZLE_ROWS if k_contiguous or element.size != 2 else _SWIZZLE_BYTES // element.size
    widths = range(step, WIDEST_INSTRUCTION[groups] + 1, step)
    return [width for width in widths if element.kind != "int" or width <= 24 or width % 16 == 0]


@functools.cache
def _warp_tile_choice(swapped: bool, k_contiguous: bool, element: DType, groups: int) -> Choice:
    depth = _INSTRUCTION_K_BYTES // element.size
    widths = instruction_widths(element, k_contiguous, groups)
    options = [_oriented(_INSTRUCTION_ROWS, width, depth, swapped) for width in widths]
    reason = (
        f"unsupported warp tile for wgmma with this dtype, layout, wave config and swap_ab={swapped} "
        f"(not one of {listed(options[:2])} ... {listed(options[-1:])})"
    )
    return Choice(WARP_TILE, options, reason, shapes_tile=True)


@functools.cache
def _cluster_choice(split_k: int) -> Choice:
    options = [(m, n) for m, n in _CLUSTERS if m * n * split_k <= _MAX_CLUSTER]
    reason = (
        f"a cluster has at most {_MAX_CLUSTER} CTAs, those that split K included, "
        f"which allows {listed(options)}"
    )
    return Choice(("cluster_m", "cluster_n"), options, reason)


@functools.cache
def _stage_choice(most: int) -> Choice:
    reason = f"shared memory holds {_MIN_STAGES} to {most} stages of this tile, and 0 means as many as fit"
    return Choice(("stages",), (0, *range(_MIN_STAGES, most + 1)), reason)
