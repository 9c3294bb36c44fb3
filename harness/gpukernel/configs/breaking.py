"""Makes an invalid config out of a valid one, by breaking one rule or several."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence

from gpukernel.configs import tables
from gpukernel.configs.record import TILE, WARP_TILE, WAVES, Values
from gpukernel.configs.rules import Choice, Option, Pick
from gpukernel.configs.search import tile_of
from gpukernel.configs.space import Space
from gpukernel.configs.tiles import TileSpace, covered_by_waves, nearest_tile

_TARGETS = tables.TARGET_TABLES.values()
_WAVES = {waves for target in _TARGETS for waves in target.waves}
_WARP_TILES = {tile for target in _TARGETS for tiles in target.warp_tiles.values() for tile in tiles}
# The likeliest mistakes are values that are right somewhere else.
_MISTAKES: dict[tuple[str, ...], Sequence[Option]] = {
    ("variant",): [("batched",), ("preshuffle",)],
    ("pipeline",): [(name,) for name in ("flatmma", "preshufflev1", "wgmma", *tables.PIPELINES)],
    ("scheduler",): [("interwave",), ("round_robin",)],
    ("epilogue",): [("direct",), ("CShuffle",)],
    WAVES: [*sorted(_WAVES), (3, 3, 1), (8, 8, 1), (0, 1, 1)],
    WARP_TILE: [*sorted(_WARP_TILES), (48, 48, 24), (16, 16, 0)],
}
_BROKEN_RULES = (1, 1, 1, 2, 3, 6)


def break_rules(pick: Pick, space: Space, values: Values, fields: Collection[str]) -> Values:
    """A copy of the valid `values` in which some of `fields` are wrong, but not the operation."""
    family = space.family(values)
    tiles = family.tiles(values)
    axes = [axis for axis, name in enumerate(TILE) if name in fields]
    breakers: list[Callable[[], Values]] = [
        functools.partial(breaker, pick, tiles, tile_of(values), axes)
        for breaker in (_indivisible, _too_large, _not_positive)
    ]
    for rule in (*space.rules, *family.before_tile, *family.after_tile):
        choice = rule(values)
        if choice.fields[0] in fields and (mistakes := _mistakes(choice, values)):
            breakers.append(functools.partial(_outside, pick, choice, mistakes, tiles, values))
    broken = dict(values)
    for _ in range(min(pick(_BROKEN_RULES), len(breakers))):
        broken.update(breakers.pop(pick(range(len(breakers))))())
    return broken


def _mistakes(choice: Choice, values: Values) -> list[Option]:
    right = choice.read(values)
    wrong = _MISTAKES.get(choice.fields) or [
        (*right[:index], number, *right[index + 1 :])
        for index, value in enumerate(right)
        if type(value) is int
        for number in (3, 99)
    ]
    return [option for option in wrong if option not in choice.allowed]


def _outside(pick: Pick, choice: Choice, mistakes: list[Option], tiles: TileSpace, values: Values) -> Values:
    changed = choice.named(pick(mistakes))
    covered = covered_by_waves(values | changed)
    # The tile follows wrong waves where it can, so that this rule alone is broken.
    refits = covered != tiles.covered and min(covered) > 0
    if refits and (fitted := nearest_tile(tiles._replace(covered=covered), tile_of(values))):
        changed.update(zip(TILE, fitted[1], strict=True))
    return changed


def _indivisible(pick: Pick, tiles: TileSpace, tile: tables.Triple, axes: list[int]) -> Values:
    axis = pick(axes)
    return {TILE[axis]: tile[axis] + pick((1, -1, tiles.sizes(axis).step // 2))}


def _too_large(pick: Pick, tiles: TileSpace, tile: tables.Triple, axes: list[int]) -> Values:
    axis = pick(axes)
    sizes = tiles.sizes_with_room(axis, tile)
    return {TILE[axis]: (sizes[-1] + sizes.step) * pick((1, 2, 1024))}


def _not_positive(pick: Pick, tiles: TileSpace, tile: tables.Triple, axes: list[int]) -> Values:
    axis = pick(axes)
    return {TILE[axis]: pick((0, -tile[axis]))}
