"""A member of the family in the kernel's own terms, and how it is built. See member.cuh and ring.cuh."""

from __future__ import annotations

import math
from typing import NamedTuple

from gpukernel.configs.record import LAYOUTS, KernelConfig
from gpukernel.configs.wgmma import STREAM_K
from gpukernel.core import dtypes
from gpukernel.core.gemm import SCALE_BLOCK, Gemm, cdiv

LINE_BYTES = 128
MMA_X = 64
WARPGROUP = 128

_TYPE_NAMES = {"fp8": "e4m3", "bf8": "e5m2"}  # where member.cuh has another
_MMA_K_BYTES = 32
_MAX_STAGES = 32
_BARRIER_BYTES = 8
_MOST_DATA_REGISTERS = {1: 208, 2: 192, 3: 128}  # for a thread, by the number of consumers
_BUFFER_BYTES = MMA_X * LINE_BYTES
# Of 132, by the size of a cluster. One stays within a GPC, so large ones leave some unused.
_USABLE_SMS = {1: 132, 2: 132, 3: 117, 6: 102}


class Member(NamedTuple):
    """What a `KernelConfig` says, with operands X and Y in place of A and B. X is B if `swapped`."""

    tile_x: int
    tile_y: int
    mma_y: int
    consumers: int
    swapped: bool = False
    cluster_x: int = 1
    cluster_y: int = 1
    split_k: int = 1
    stages: int = 0  # 0 is as many as fit
    staged: bool = True  # whether C leaves through shared memory, where it can
    stream_k: bool = False
    one_wave: bool = False  # whether no CTA stores a second tile; `fitted` sets it

    @classmethod
    def of(cls, config: KernelConfig) -> Member:
        x, y = "nm" if config.swap_ab else "mn"
        fields = vars(config)
        return cls(
            tile_x=fields[f"tile_{x}"],
            tile_y=fields[f"tile_{y}"],
            mma_y=fields[f"warp_{y}"],
            consumers=fields[f"wave_{x}"],
            swapped=bool(config.swap_ab),
            cluster_x=fields[f"cluster_{x}"],
            cluster_y=fields[f"cluster_{y}"],
            split_k=config.split_k,
            stages=config.stages,
            staged=config.epilogue == "cshuffle",
            stream_k=config.scheduler == STREAM_K,
        )

    def config(self, problem: Gemm) -> KernelConfig:
        x, y = "nm" if self.swapped else "mn"
        pairs = {
            "tile": (self.tile_x, self.tile_y),
            "wave": (self.consumers, 1),
            "warp": (MMA_X, self.mma_y),
            "cluster": (self.cluster_x, self.cluster_y),
        }
        config = KernelConfig(
            dtype_a=problem.dtype,
            dtype_b=problem.dtype,
            dtype_c=problem.out_dtype,
            tile_k=tile_k(problem),
            warp_k=_MMA_K_BYTES // dtypes.resolve(problem.dtype).size,
            block_size=self.threads,
            pipeline="wgmma",
            scheduler=STREAM_K if self.stream_k else "intrawave",
            epilogue="cshuffle" if self.staged else "default",
            gfx_arch="sm_90",
            stages=self.stages,
            split_k=self.split_k,
            swap_ab=self.swapped,
        )
        for name, (along_x, along_y) in pairs.items():
            vars(config).update({f"{name}_{x}": along_x, f"{name}_{y}": along_y})
        vars(config).update(LAYOUTS[problem.layout])
        return config

    @property
    def threads(self) -> int:
        return (self.consumers + 1) * WARPGROUP

    @property
    def cluster(self) -> int:
        return self.cluster_x * self.cluster_y * self.split_k

    @property
    def epilogue(self) -> str:
        return "split" if self.split_k > 1 else "staged" if self.staged else "direct"

    @property
    def reuses_stages(self) -> bool:
        """Whether the store buffers lie in the spent stages."""
        return self.one_wave and self.epilogue == "staged"

    @property
    def area(self) -> int:
        return self.tile_x * self.tile_y

    @property
    def stage_bytes(self) -> int:
        return (self.tile_x + self.tile_y) * LINE_BYTES

    @property
    def fragments(self) -> int:
        """How many fragments of four sums a consumer thread has."""
        return self.area // (4 * self.consumers * WARPGROUP)

    def box_y(self, problem: Gemm) -> int:
        """The width of the boxes in which C is stored."""
        return next(width for width in (_buffer_y(problem), 32, 16, 8) if self.tile_y % width == 0)

    def sizes(self, problem: Gemm) -> tuple[int, int]:
        """The rows of X and of Y."""
        return (problem.n, problem.m) if self.swapped else (problem.m, problem.n)

    def patches(self, problem: Gemm) -> tuple[int, int]:
        """How many clusters' worth of tiles cover C, along x and along y."""
        size_x, size_y = self.sizes(problem)
        return cdiv(size_x, self.tile_x * self.cluster_x), cdiv(size_y, self.tile_y * self.cluster_y)

    def at_once(self, sm_count: int) -> int:
        """How many clusters a card is likely to hold."""
        return max(1, sm_count * _USABLE_SMS.get(self.cluster, 120) // 132 // self.cluster)

    def turns(self, problem: Gemm) -> int:
        return math.prod(self.patches(problem)) * problem.batch


class SharedMemory(NamedTuple):
    stages: int
    buffers: int  # for each consumer's stores
    nbytes: int


def tile_k(problem: Gemm) -> int:
    return LINE_BYTES // dtypes.resolve(problem.dtype).size


def sum_bytes(problem: Gemm) -> int:
    return dtypes.accumulator_of(problem.dtype).size


def _buffer_y(problem: Gemm) -> int:
    return LINE_BYTES // dtypes.resolve(problem.out_dtype).size


def shared_memory(member: Member, problem: Gemm, limit: int) -> SharedMemory:
    """Stages come first, with two store buffers unless those can lie in them. The rest holds more buffers."""
    limit -= _BARRIER_BYTES
    slot_bytes = 2 * _BARRIER_BYTES + (
        cdiv(_scales_per_stage(member), 2) * 8 if problem.scales == "block" else 0
    )
    per_stage = member.stage_bytes + slot_bytes
    per_buffer = member.consumers * _BUFFER_BYTES if member.epilogue == "staged" else 0
    per_tile = member.tile_x // (member.consumers * MMA_X) * cdiv(member.tile_y, _buffer_y(problem))
    buffers = 0 if member.reuses_stages else min(2, per_tile)
    fitting = min(_MAX_STAGES, (limit - buffers * per_buffer) // per_stage)
    stages = min(member.stages or fitting, fitting)
    if member.reuses_stages:
        buffers, per_buffer = min(per_tile, stages * member.stage_bytes // per_buffer), 0
    elif per_buffer:
        buffers = min(per_tile, (limit - fitting * per_stage) // per_buffer)
    parts = cdiv(member.fragments, member.split_k) * member.split_k if member.split_k > 1 else 0
    tiles = max(stages * member.stage_bytes, parts * member.consumers * WARPGROUP * 4 * sum_bytes(problem))
    return SharedMemory(stages, buffers, buffers * per_buffer + tiles + stages * slot_bytes + _BARRIER_BYTES)


def _scales_per_stage(member: Member) -> int:
    if member.swapped:
        return member.tile_x // MMA_X + member.tile_y
    return member.tile_x + member.tile_y // (8 if SCALE_BLOCK % member.mma_y else member.mma_y)


def input_type(problem: Gemm, fast: bool) -> str:
    """`fast` allows the dtype's weaker arithmetic: tf32 for fp32, and unpromoted sums for 8-bit floats."""
    return "tf32" if fast and problem.dtype == "fp32" else _TYPE_NAMES.get(problem.dtype, problem.dtype)


def by_warps(problem: Gemm, fast: bool) -> bool:
    """Whether warps multiply on their own, for want of a `wgmma` instruction."""
    return input_type(problem, fast) in ("fp32", "fp64")


def promotes(problem: Gemm, fast: bool) -> bool:
    """Whether each step's products are added up outside the tensor cores."""
    return dtypes.resolve(problem.dtype).is_float8 and (problem.scales == "block" or not fast)


def warps_y(member: Member) -> int:
    """How many such warps stand side by side, for the fewest loads."""
    options = (count for count in (1, 2, 4) if member.tile_y % (8 * count) == 0)
    return min(
        options, key=lambda count: member.tile_x * count / (4 * member.consumers) + member.tile_y / count
    )


def _has_room_to_overlap(member: Member) -> bool:
    """For two sets of products beside the sums."""
    return member.consumers == 1 and member.area == MMA_X * member.mma_y and member.mma_y <= 112


def defines(
    member: Member, problem: Gemm, memory: SharedMemory, bias_dtype: str | None, fast: bool
) -> dict[str, object]:
    """The macros that member.cuh reads."""
    a_along_k, b_along_k = problem.order("a") == "r", problem.order("b") == "c"
    promote = promotes(problem, fast)
    registers_if_held = (
        4 + dtypes.resolve(problem.out_dtype).size
    ) * member.fragments + promote * member.mma_y // 2
    can_hold = member.epilogue == "staged" and registers_if_held <= _MOST_DATA_REGISTERS[member.consumers]
    has_terms = problem.alpha != 1 or problem.beta != 0 or problem.bias or problem.scales
    constants = {
        "INPUT": input_type(problem, fast),
        "OUTPUT": problem.out_dtype,
        "BIAS": bias_dtype or "none",
        "INTEGER_SUMS": problem.dtype == "int8",
        "ONLY_SUMS": problem.out_dtype == "int32" and not has_terms,
        "BY_WARPS": by_warps(problem, fast),
        "WARPS_Y": warps_y(member) if by_warps(problem, fast) else 1,
        "SCALES": problem.scales or "none",
        "EPILOGUE": member.epilogue,
        "TILE_X": member.tile_x,
        "TILE_Y": member.tile_y,
        "MMA_Y": member.mma_y,
        "CONSUMERS": member.consumers,
        "STAGES": memory.stages,
        "BUFFERS": memory.buffers,
        "CLUSTER_X": member.cluster_x,
        "CLUSTER_Y": member.cluster_y,
        "SPLIT_K": member.split_k,
        "STREAM_K": member.stream_k,
        "HOLDS_TILE": can_hold and not member.one_wave,
        "ONE_WAVE": member.reuses_stages,
        "X_IS_B": member.swapped,
        "X_ALONG_K": b_along_k if member.swapped else a_along_k,
        "Y_ALONG_K": a_along_k if member.swapped else b_along_k,
        "C_ALONG_Y": (problem.order("c") == "r") != member.swapped,
        "PROMOTE": promote,
        "OVERLAPS": promote and problem.scales != "block" and _has_room_to_overlap(member),
        "READS_C": problem.beta != 0,
    }
    return {f"HOPPER_{name}": value for name, value in constants.items()}
