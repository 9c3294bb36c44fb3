"""Turns a dict with wildcards into every valid config that it stands for."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from gpukernel.configs.correction import explain, retyped
from gpukernel.configs.faults import find_faults
from gpukernel.configs.field_types import settle_types
from gpukernel.configs.record import (
    DEFAULTS,
    PADS,
    TILE,
    WARP_TILE,
    WAVES,
    Values,
    gemm_terms,
    name_of,
    read_declaration,
)
from gpukernel.configs.rules import Choice, Fault, Option, assignments
from gpukernel.configs.search import changes, nearest, tile_of, wildcard_options
from gpukernel.configs.space import Space, TargetLacksDtype, derived_fields, space_of

TRAITS = ("pipeline", "scheduler", "epilogue")
# Beside wildcards, a stated field is meant: only the tile gives way, unless the field itself is illegal.
_RELUCTANCE = 1000.0


class Expansion(NamedTuple):
    """Valid configs, and the stated fields that had to change for any to exist."""

    space: Space
    configs: list[Values]
    changed: Values
    faults: list[Fault]


def expand_declaration_with_arch_filter(
    decl: Mapping[str, Any], arch: str | None = None
) -> list[dict[str, Any]]:
    """Return each valid GEMM dict that the wildcards of `decl` stand for, under unique names.

    If there is none, the nearest dict that has some is expanded, and `corrections` lists the changes.
    The list is empty only where the target (`arch`, else the dict's own, else gfx942) lacks the dtype.
    """
    decl = gemm_terms(decl)
    given, wild = read_declaration(decl, arch), _wildcards(decl)
    try:
        expansion = expand(given, wild)
    except TargetLacksDtype:
        return []
    corrections = explain(given, expansion.changed, expansion.faults)
    common = {**decl, **expansion.changed, **notes(decl, given, expansion, corrections)}
    if not wild and not expansion.changed:
        return [common]
    expanded = []
    for values in expansion.configs:
        common |= {name: values[name] for name in TILE + WAVES + WARP_TILE + TRAITS}
        common |= derived_fields(expansion.space, values)
        for flags in itertools.product(*((0, 1) if name in wild else (int(values[name]),) for name in PADS)):
            pads = dict(zip(PADS, flags, strict=True))
            expanded.append(common | pads | {"name": name_of(values | pads), "wildcard": False})
    return expanded


def _wildcards(decl: Mapping[str, Any]) -> list[str]:
    wild = [name for name in TRAITS if is_star(decl.get(name))]
    wild += [name for name in PADS if integer_at(decl, name, 0) == -1]
    for names in (WAVES, WARP_TILE):
        if any(integer_at(decl, name, -1) < 0 for name in names[:2]):
            wild += names
    return wild


def is_star(value: object) -> bool:
    return isinstance(value, str) and value == "*"


def integer_at(decl: Mapping[str, Any], name: str, missing: int) -> int:
    """A dict's integer. Anything else reads as 0 here, and is reported with the other faults."""
    value = decl.get(name, missing)
    return int(value) if isinstance(value, numbers.Integral) else 0


def notes(decl: Mapping[str, Any], given: Values, expansion: Expansion, corrections: list[str]) -> Values:
    """What a result says besides its fields. A key that names a target is kept true."""
    remarks = {"corrections": corrections, "warnings": list(expansion.space.warnings)}
    target = {key: given["gfx_arch"] for key in ("arch", "gfx_arch") if key in decl}
    return target | {key: lines for key, lines in remarks.items() if lines}


def expand(given: Values, wild: Collection[str], conv_type: str | None = None) -> Expansion:
    """The valid configs that agree with `given`, or else with its nearest neighbour, outside `wild`."""
    values = given | {name: DEFAULTS[name] for name in wild}
    mistyped = settle_types(values)
    space = space_of(values, conv_type)
    if configs := _matches(space, values, wild):
        return Expansion(space, configs, retyped(mistyped, values), mistyped)
    found = nearest(space, values, wild=wild, reluctance=_RELUCTANCE if wild else 1.0)
    closest_miss = values | {name: found[name] for name in wild}
    changed = retyped(mistyped, found) | changes(closest_miss, found)
    return Expansion(
        space, _matches(space, found, wild), changed, mistyped + find_faults(space, closest_miss)
    )


def _matches(space: Space, given: Values, wild: Collection[str]) -> list[Values]:
    """In Composable Kernel's order: by waves, then warp tile, then traits."""
    positions: dict[tuple[str, ...], int] = {}

    def tried(choice: Choice) -> Iterator[Option]:
        stated = choice.allowed & {choice.read(given)}
        for position, option in enumerate(wildcard_options(choice) if choice.fields[0] in wild else stated):
            positions[choice.fields] = position
            yield option

    values, found = dict(given), []
    for _ in assignments(space.rules, values, tried):
        family = space.family(values)
        for _ in assignments(family.before_tile, values, tried):
            if family.tiles(values).admits(tile_of(values)):
                place = positions[WAVES], positions[WARP_TILE]
                found += [(place, dict(values)) for _ in assignments(family.after_tile, values, tried)]
    return [values for _, values in sorted(found, key=lambda each: each[0])]
