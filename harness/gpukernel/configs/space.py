"""From a config's target, dtypes and layout to the rules that apply to it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence

from gpukernel.configs import general, tables, wgmma
from gpukernel.configs.family import Family, Operation
from gpukernel.configs.record import LAYOUT, LAYOUTS, Values
from gpukernel.configs.rules import Choice, Fault, Rule, fault, listed
from gpukernel.core import arch as archs
from gpukernel.core import dtypes

DTYPE_FIELDS = ("dtype_a", "dtype_b", "dtype_c")
IDENTITY = ("gfx_arch", *DTYPE_FIELDS, *LAYOUT)
_identity_of = operator.itemgetter(*IDENTITY)
_GEMM_VARIANTS = tuple(tables.GEMM_VARIANTS)


class NoValidConfig(ValueError):
    """The target, dtypes or layout rule out every config."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n".join(("no valid config exists:", *(each.message for each in self.faults)))


class TargetLacksDtype(NoValidConfig):
    """The names are known, but the target has no warp tile for these inputs."""


class Space:
    """Every valid config of one operation. `rules` settle the variant and pipeline, which pick a family."""

    def __init__(self, operation: Operation, variants: Sequence[str]) -> None:
        self.operation = operation
        self.accumulator = dtypes.accumulator_of(operation.a).name
        arch, inputs = operation.arch.name, operation.inputs
        variants = [each for each in variants if general.warp_tiles(arch, inputs, each == "preshuffle")]
        reason = f"unsupported variant for {inputs[0]} on {arch} (not one of {listed(variants)})"
        nvidia, has_wgmma = operation.arch.vendor == "nvidia", wgmma.serves(operation)
        pipelines = {each: _pipeline_choice(each, nvidia, has_wgmma) for each in variants}
        self.rules: Sequence[Rule] = (
            Choice(("variant",), variants, reason),
            lambda values: pipelines[values["variant"]],
        )
        self.warnings: tuple[str, ...] = ()
        if operation.a.is_float8 and operation.arch.fp8_flavour is None:
            self.warnings = (f"{arch} has no hardware for {inputs[0]}: kernels convert it, and are slow",)
        self._families: dict[tuple[str, str], Family] = {}

    def family(self, values: Values) -> Family:
        key = variant, pipeline = values["variant"], values["pipeline"]
        if key not in self._families:
            self._families[key] = (
                wgmma.WgmmaFamily(self.operation)
                if pipeline == wgmma.PIPELINE
                else general.GeneralFamily(self.operation, variant, pipeline)
            )
        return self._families[key]


@functools.cache
def _pipeline_choice(variant: str, nvidia: bool, has_wgmma: bool) -> Choice:
    names, note = tables.OPERATORS[variant].pipelines, ""
    if variant == "standard" and has_wgmma:
        names += (wgmma.PIPELINE,)
    elif nvidia and variant in tables.GEMM_VARIANTS:
        note = f"; wgmma needs the standard variant; {wgmma.NEEDS}"
    reason = f"unsupported pipeline for a {variant} kernel (not one of {listed(names)}{note})"
    return Choice(("pipeline",), names, reason, shapes_tile=True)


def space_of(values: Values, conv_type: str | None = None) -> Space:
    """The space in which a GEMM, or else a convolution, must lie. Raises `NoValidConfig` if it is empty."""
    found = _space(_identity_of(values), conv_type)
    if isinstance(found, Space):
        return found
    raise type(found)(*found.faults)


@functools.lru_cache(maxsize=4096)
def _space(identity: tuple[str, ...], conv_type: str | None) -> Space | NoValidConfig:
    given = dict(zip(IDENTITY, identity, strict=True))
    if unknown := tuple(_unknown_names(given)):
        return NoValidConfig(*unknown)
    a, b, c = (dtypes.resolve(given[name]) for name in DTYPE_FIELDS)
    layout = "".join(given[name][0] for name in LAYOUT)
    operation = Operation(archs.resolve(given["gfx_arch"]), a, b, c, layout)
    if unsupported := tuple(_unsupported(operation, given)):
        return NoValidConfig(*unsupported)
    if not general.warp_tiles(operation.arch.name, operation.inputs, preshuffle=False):
        return TargetLacksDtype(_lacking(operation, given))
    if conv_type is not None and not _convolves(operation):
        reason = (
            f"unsupported dtype (its warp tiles are deeper than a convolution's K of {tables.CONV_TILE_K})"
        )
        return TargetLacksDtype(fault({"dtype_a": given["dtype_a"]}, reason, {"dtype_a": "fp16"}))
    return Space(operation, _GEMM_VARIANTS if conv_type is None else (conv_type,))


def _convolves(operation: Operation) -> bool:
    warp_tiles = general.warp_tiles(operation.arch.name, operation.inputs, preshuffle=False)
    return any(k <= tables.CONV_TILE_K for _, _, k in warp_tiles)


def _unknown_names(given: Values) -> Iterator[Fault]:
    try:
        target_name(given["gfx_arch"])
    except NoValidConfig as error:
        yield from error.faults
    # Where B only repeats a bad A, one message is enough.
    for name in ("dtype_a", "dtype_c") if given["dtype_a"] == given["dtype_b"] else DTYPE_FIELDS:
        try:
            dtypes.resolve(given[name])
        except ValueError:
            reason = f"unknown dtype (not one of {listed(dtypes.GEMM_DTYPES)}, pk_fp4)"
            yield fault({name: given[name]}, reason, {name: "fp16"})
    for name in LAYOUT:
        if given[name] not in ("row", "col"):
            yield fault({name: given[name]}, "a storage order is row or col", {name: "row"})


def _unsupported(operation: Operation, given: Values) -> Iterator[Fault]:
    layouts = tables.TARGET_TABLES[operation.arch.name].layouts
    if operation.layout not in layouts:
        nearest = min(layouts, key=lambda layout: sum(map(operator.ne, layout, operation.layout)))
        names = [name for name in LAYOUT if LAYOUTS[nearest][name] != given[name]]
        reason = f"unsupported layout {operation.layout} on {operation.arch} (not one of {listed(layouts)})"
        yield fault({n: given[n] for n in names}, reason, {n: LAYOUTS[nearest][n] for n in names})
    if operation.c.name not in (*dtypes.GEMM_DTYPES, operation.a.name):
        reason = f"unsupported output dtype (not one of {listed(dtypes.GEMM_DTYPES)})"
        yield fault({"dtype_c": given["dtype_c"]}, reason, {"dtype_c": "fp32"})


def _lacking(operation: Operation, given: Values) -> Fault:
    arch, (a, b) = operation.arch.name, operation.inputs
    if a != b and a in supported_dtypes(arch):
        reason = f"unsupported pair of input dtypes ({arch} has no warp tile for {a} with {b})"
        return fault({"dtype_b": given["dtype_b"]}, reason, {"dtype_b": given["dtype_a"]})
    reason = f"unsupported dtype on {arch} (it has warp tiles for {listed(supported_dtypes(arch))})"
    return fault({"dtype_a": given["dtype_a"]}, reason, {"dtype_a": "fp16"})


def target_name(arch: str) -> str:
    """The name under which the tables know a target such as `sm_90a`."""
    try:
        name = archs.base_name(arch)
    except ValueError:
        name = ""
    if name not in tables.TARGET_TABLES:
        reason = f"unsupported architecture (not one of {listed(tables.TARGETS)})"
        raise NoValidConfig(fault({"gfx_arch": arch}, reason, {"gfx_arch": "gfx942"}))
    return name


def supported_dtypes(arch: str) -> tuple[str, ...]:
    """The input dtypes for which a target has valid configs."""
    return tuple(a for a, b in tables.TARGET_TABLES[target_name(arch)].warp_tiles if a == b)


def derived_fields(space: Space, values: Values) -> Values:
    """The fields that follow from the rest of a valid config."""
    return {"dtype_acc": space.accumulator, "block_size": space.family(values).threads(values)}
