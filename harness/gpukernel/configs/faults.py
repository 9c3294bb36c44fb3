"""Finds the rules that a config breaks."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from gpukernel.configs.family import Family
from gpukernel.configs.record import TILE, WARP_TILE, WAVES, Values
from gpukernel.configs.rules import Choice, Fault, Option, Rule, fault, ranked
from gpukernel.configs.search import changes, nearest, tile_of
from gpukernel.configs.space import Space
from gpukernel.configs.tables import Triple
from gpukernel.configs.tiles import nearest_tile, tile_faults

# The other factor of what must divide the tile.
_PARTNER: dict[tuple[str, ...], operator.itemgetter[tuple[str, ...]]] = {
    WAVES: operator.itemgetter(*WARP_TILE),
    WARP_TILE: operator.itemgetter(*WAVES),
}


def find_faults(space: Space, values: Values) -> list[Fault]:
    """Check the rules in order. Each remedy is written to `values`, so that later remedies agree with it."""
    faults: list[Fault] = []
    _check(space.rules, values, faults)
    family = space.family(values)
    _check(family.before_tile, values, faults)
    if _check_tile(space, family, values, faults):
        _check(family.after_tile, values, faults)
    return faults


def _check(rules: Sequence[Rule], values: Values, faults: list[Fault]) -> None:
    for rule in rules:
        choice = rule if type(rule) is Choice else rule(values)
        if choice.get(values) not in choice.plain:
            partner = _PARTNER.get(choice.fields)
            tile, factors = (tile_of(values), partner(values)) if partner else ((), ())
            broken = _refuse(choice, choice.read(values), tile, factors)
            faults.append(broken)
            values.update(broken.remedy)


@functools.lru_cache(maxsize=32768)
def _refuse(choice: Choice, given: Option, tile: Triple, factors: Triple) -> Fault:
    """Suggest the nearest option, but first one that, times `factors`, divides `tile`."""
    options = ranked(choice, given)
    if tile and min(factors) > 0:
        m, n, k = (
            size // factor if size % factor == 0 else 0 for size, factor in zip(tile, factors, strict=True)
        )
        for _, option in options:
            if not (m % option[0] or n % option[1] or k % option[2]):
                return _word(choice, given, option)
    return _word(choice, given, options[0][1])


@functools.lru_cache(maxsize=8192)
def _word(choice: Choice, given: Option, option: Option) -> Fault:
    before, after = choice.named(given), choice.named(option)
    remedy = {name: value for name, value in after.items() if value != before[name]}
    shown = before if choice.fields in _PARTNER else {name: before[name] for name in remedy}
    return fault(shown, choice.reason, remedy)


def _check_tile(space: Space, family: Family, values: Values, faults: list[Fault]) -> bool:
    """Returns False if no tile would do, in which case the remedy settles the remaining rules too."""
    tiles, tile = family.tiles(values), tile_of(values)
    if tiles.admits(tile):
        return True
    if fitted := nearest_tile(tiles, tile):
        faults += tile_faults(tiles, tile, fitted[1], family.memory)
        values.update(zip(TILE, fitted[1], strict=True))
        return True
    remedy = changes(values, nearest(space, values))
    reason = (
        "these waves and this warp tile divide no legal tile that fits shared memory (LDS) and the registers"
    )
    faults.append(fault({name: values[name] for name in WAVES + WARP_TILE}, reason, remedy))
    values.update(remedy)
    return False
