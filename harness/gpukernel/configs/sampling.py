"""Builds configs by walking the rules, for seeded samples and Hypothesis strategies alike."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

from gpukernel.configs import conv, tables
from gpukernel.configs.breaking import break_rules
from gpukernel.configs.record import DEFAULTS, LAYOUTS, PADS, TILE, KernelConfig, Values
from gpukernel.configs.rules import Choice, Option, Pick, assignments
from gpukernel.configs.space import derived_fields, space_of, supported_dtypes, target_name
from gpukernel.configs.tiles import UNBOUNDED, TileSpace
from gpukernel.core import dtypes

# Most tiles are of the sizes that people use, but any legal one can come up.
_TILE_LIMITS = (*[(128, 128, 64)] * 3, *[(256, 256, 128)] * 5, (512, 512, 256), (UNBOUNDED,) * 3)
_FAVOURED = {"standard": 16, **dict.fromkeys(tables.USUAL_PIPELINES, 3)}
_DRAWS_PER_CONFIG = 20


def sample_configs(
    arch: str,
    count: int,
    *,
    seed: int = 0,
    dtype: object = None,
    layout: str | None = None,
    pipeline: str | None = None,
) -> list[KernelConfig]:
    """Return `count` different valid GEMM configs that our kernels build, the same for the same arguments.

    `dtype` (of A and B), `layout` and `pipeline` narrow the sample. Raises `ValueError` if too few exist.
    """
    if count < 0:
        raise ValueError(f"count must not be negative, not {count}")
    pick, found = random.Random(seed).choice, dict[str, KernelConfig]()
    choices = operations(arch, dtype, layout, pipeline)
    for _ in range(count * _DRAWS_PER_CONFIG):
        config = KernelConfig(**_draw_values(pick, _draw_operation(pick, choices), pipeline=pipeline))
        found.setdefault(config.id, config)
        if len(found) == count:
            break
    if len(found) < count:
        raise ValueError(f"found only {len(found)} different configs of this kind, not {count}")
    return list(found.values())


def operations(
    arch: str | None, dtype: object = None, layout: str | None = None, pipeline: str | None = None
) -> list[Values]:
    """Each target, input dtype and layout that fits the arguments and has valid configs."""
    if layout is not None and layout not in LAYOUTS:
        raise ValueError(f"layout must be one of {', '.join(LAYOUTS)}, not {layout!r}")
    targets = sorted(tables.TARGETS, key=lambda name: name != DEFAULTS["gfx_arch"])
    found, refusal = [], ValueError(f"no such config has the pipeline {pipeline!r}")
    for target in targets if arch is None else [target_name(arch)]:
        buildable = [name for name in supported_dtypes(target) if name in dtypes.GEMM_DTYPES]
        for name in buildable if dtype is None else [dtypes.resolve(dtype).name]:
            for order in tables.TARGET_TABLES[target].layouts if layout is None else [layout]:
                output = dtypes.default_output_of(name).name
                values = {**DEFAULTS, **LAYOUTS[order], "gfx_arch": target}
                values.update(dtype_a=name, dtype_b=name, dtype_c=output)
                try:
                    pipelines = space_of(values).rules[-1](values)
                except ValueError as error:
                    refusal = error
                    continue
                if pipeline is None or (pipeline,) in pipelines.allowed:
                    found.append(values)
    if not found:
        raise refusal
    return found


def conv_operations(arch: str | None, dtype: object = None) -> list[Values]:
    """Those of `operations` that convolutions are computed with."""
    choices = operations(arch, dtype, "rcr")
    space_of(choices[0], "forward")  # raises for a dtype that only GEMMs have
    return choices


def draw_gemm(pick: Pick, choices: Sequence[Values], *, valid: bool) -> KernelConfig:
    """A GEMM config for one of `operations`. An invalid one can be corrected."""
    values = _draw_values(pick, _draw_operation(pick, choices))
    return KernelConfig(**(values if valid else break_rules(pick, space_of(values), values, DEFAULTS)))


def draw_conv(pick: Pick, choices: Sequence[Values], *, valid: bool) -> dict[str, Any]:
    """A convolution dict for one of `operations`. An invalid one can be corrected."""
    conv_type = pick(tuple(tables.CONV_TYPES))
    values = _draw_values(pick, _draw_operation(pick, choices), conv_type=conv_type)
    if not valid:
        values = break_rules(pick, space_of(values, conv_type), values, conv.KEYS)
    return conv.declaration_of(values, conv_type, pick(tables.CONV_LAYOUTS))


def _draw_operation(pick: Pick, choices: Sequence[Values]) -> Values:
    """One of `operations`, field by field, so that each target and dtype is as likely as the next."""
    for name in ("gfx_arch", "dtype_a"):
        chosen = pick(list(dict.fromkeys(each[name] for each in choices)))
        choices = [each for each in choices if each[name] == chosen]
    return pick(choices)


def _draw_values(
    pick: Pick, operation: Values, *, pipeline: str | None = None, conv_type: str | None = None
) -> Values:
    """Every field of a valid GEMM, or else convolution, for one of `operations`."""

    def from_any_start(choice: Choice) -> Sequence[Option]:
        start = choice.options.index(pick(_weighted(choice)))
        return choice.options[start:] + choice.options[:start]

    values, space = dict(operation), space_of(operation, conv_type)
    if pipeline is None:
        next(assignments(space.rules, values, from_any_start))
    else:
        values["pipeline"] = pipeline
    family = space.family(values)
    # Some waves and warp tiles leave room for no tile; their neighbours in the tables then take over.
    for _ in assignments(family.before_tile, values, from_any_start):
        if family.tiles(values).smallest():
            break
    values.update(zip(TILE, _draw_tile(pick, family.tiles(values)), strict=True))
    next(assignments(family.after_tile, values, from_any_start))
    if conv_type is None:
        values.update((name, pick((True, False))) for name in PADS)
    return values | derived_fields(space, values)


def _weighted(choice: Choice) -> Sequence[Option]:
    if not isinstance(choice.options[0][0], str):
        return choice.options
    return [option for option in choice.options for _ in range(_FAVOURED.get(option[0], 1))]


def _draw_tile(pick: Pick, tiles: TileSpace) -> list[int]:
    tile = [tiles.sizes(axis).start for axis in range(3)]
    limits, doubling = pick(_TILE_LIMITS), pick((True, False))
    for axis in pick(((0, 1, 2), (1, 2, 0), (2, 0, 1))):
        sizes: Sequence[int] = tiles.sizes_with_room(axis, tile, max(limits[axis], tile[axis]))
        if doubling:
            sizes = [
                size for size in sizes if (size // tile[axis]).bit_count() == 1 and size % tile[axis] == 0
            ]
        tile[axis] = pick(sizes)
    return tile
