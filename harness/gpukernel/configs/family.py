"""What a family of kernels must tell about itself for validation, correction, expansion and sampling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from gpukernel.configs.record import Values
from gpukernel.configs.rules import Rule
from gpukernel.configs.tiles import TileSpace
from gpukernel.core.arch import Arch
from gpukernel.core.dtypes import DType


class Operation(NamedTuple):
    """What a kernel computes and where: the part of a config that nothing here ever changes."""

    arch: Arch
    a: DType
    b: DType
    c: DType
    layout: str

    @property
    def inputs(self) -> tuple[str, str]:
        """The key of the warp tile tables, in which fp8 and bf8 mean the target's own flavour."""
        if self.arch.vendor == "amd" and self.arch.fp8_flavour != "fn":
            return self.a.name.removesuffix("_fnuz"), self.b.name.removesuffix("_fnuz")
        return self.a.name, self.b.name


class Family(Protocol):
    """The rules for one operation, variant and pipeline. A rule reads only the fields settled before it."""

    before_tile: Sequence[Rule]
    after_tile: Sequence[Rule]
    every_tile: TileSpace  # holds each space that `tiles` can return
    memory: str  # where the room for a stage comes from, for messages

    def tiles(self, values: Values) -> TileSpace: ...

    def threads(self, values: Values) -> int: ...

    def stages(self, values: Values) -> int: ...
