"""The rules of Composable Kernel's pipelines, which our general kernel follows on every target."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from gpukernel.configs import tables
from gpukernel.configs.family import Operation
from gpukernel.configs.record import DEFAULTS, WARP_TILE, WAVES, WGMMA_FIELDS, Values
from gpukernel.configs.rules import Choice, Rule, listed
from gpukernel.configs.tiles import UNBOUNDED, TileSpace, covered_by_waves
from gpukernel.core.arch import Arch

EPILOGUE = Choice(
    ("epilogue",), tables.EPILOGUES, f"unknown epilogue (not one of {listed(tables.EPILOGUES)})"
)
_NO_WGMMA_FIELDS = Choice(
    WGMMA_FIELDS, [tuple(DEFAULTS[name] for name in WGMMA_FIELDS)], "only the wgmma pipeline has this setting"
)


class GeneralFamily:
    """Kernels whose waves each repeat one matrix operation over their share of the tile."""

    def __init__(self, operation: Operation, variant: str, pipeline: str) -> None:
        arch, operator, traits = operation.arch, tables.OPERATORS[variant], tables.PIPELINES[pipeline]
        self._arch = arch
        self._stages = traits.amd_stages if arch.vendor == "amd" else traits.nvidia_stages
        self.before_tile: Sequence[Rule] = (
            scheduler_choice(pipeline, traits.schedulers),
            EPILOGUE,
            _NO_WGMMA_FIELDS,
            _wave_choice(arch),
            _warp_tile_choice(arch.name, operation.inputs, variant == "preshuffle"),
        )
        self.after_tile: Sequence[Rule] = ()
        self.every_tile = TileSpace(
            covered=(1, 1, 1),
            multiple=operator.multiple,
            least=(*operator.least[:2], operator.fixed_k or operator.least[2]),
            most=(UNBOUNDED, UNBOUNDED, operator.fixed_k or UNBOUNDED),
            a_bits=operation.a.bits,
            b_bits=max(operation.a.bits, operation.b.bits),
            stage_bytes=arch.shared_memory // self._stages,
        )
        doubled = ", or 2 with double_smem_buffer" if self._stages == 1 else ""
        self.memory = f"{arch} has {arch.shared_memory}, and {pipeline} keeps {self._stages} of each{doubled}"

    def tiles(self, values: Values) -> TileSpace:
        return _narrowed(
            self.every_tile, covered_by_waves(values), self._arch.shared_memory // self.stages(values)
        )

    def threads(self, values: Values) -> int:
        return int(values["wave_m"] * values["wave_n"] * values["wave_k"] * self._arch.lanes)

    def stages(self, values: Values) -> int:
        return max(self._stages, 2) if values["double_smem_buffer"] else self._stages


@functools.lru_cache(maxsize=8192)
def _narrowed(tiles: TileSpace, covered: tables.Triple, stage_bytes: int) -> TileSpace:
    return tiles._replace(covered=covered, stage_bytes=stage_bytes)


def warp_tiles(arch: str, inputs: tuple[str, str], preshuffle: bool) -> tuple[tables.Triple, ...]:
    """The warp tiles for a pair of input dtypes; none if the target lacks the pair."""
    target = tables.TARGET_TABLES[arch]
    return (target.preshuffle_warp_tiles if preshuffle else target.warp_tiles).get(inputs, ())


@functools.cache
def scheduler_choice(pipeline: str, schedulers: tuple[str, ...]) -> Choice:
    reason = (
        f"unsupported trait combination (pipeline {pipeline} takes the scheduler {' or '.join(schedulers)})"
    )
    return Choice(("scheduler",), schedulers, reason)


@functools.cache
def _wave_choice(arch: Arch) -> Choice:
    most = arch.max_threads // arch.lanes
    options = [waves for waves in tables.TARGET_TABLES[arch.name].waves if math.prod(waves) <= most]
    reason = (
        f"unsupported wave config on {arch} (a block has at most {arch.max_threads} threads, "
        f"in waves of {arch.lanes} arranged as {listed(options)})"
    )
    return Choice(WAVES, options, reason, shapes_tile=True)


@functools.cache
def _warp_tile_choice(arch: str, inputs: tuple[str, str], preshuffle: bool) -> Choice:
    options = warp_tiles(arch, inputs, preshuffle)
    subject = "preshuffled " * preshuffle + " with ".join(dict.fromkeys(inputs))
    reason = f"unsupported warp tile for {subject} on {arch} (not one of {listed(options)})"
    return Choice(WARP_TILE, options, reason, shapes_tile=True)
