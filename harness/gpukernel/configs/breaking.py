"""Makes an invalid config out of a valid one, by breaking one rule or several."""

from __future__ import annotations

from collections.abc import Collection, Sequence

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
    tiles, tile = family.tiles(values), tile_of(values)
    axes = [axis for axis, name in enumerate(TILE) if name in fields]
    # For each rule, the changes that break it.
    rules = [
        [{TILE[axis]: size} for axis in axes for size in wrong_sizes(tiles, tile, axis)]
        for wrong_sizes in (_indivisible, _too_large, _not_positive)
    ]
    for rule in (*space.rules, *family.before_tile, *family.after_tile):
        choice = rule(values)
        if choice.fields[0] in fields and (mistakes := _mistakes(choice, values)):
            rules.append([choice.named(mistake) for mistake in mistakes])
    broken = dict(values)
    for _ in range(min(pick(_BROKEN_RULES), len(rules))):
        mistake = pick(rules.pop(pick(range(len(rules)))))
        broken |= _following_tile(tiles, values | mistake) | mistake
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


def _following_tile(tiles: TileSpace, values: Values) -> Values:
    """The tile that suits wrong waves or a wrong warp tile, so that their rule alone is broken."""
    covered = covered_by_waves(values)
    if covered == tiles.covered or min(covered) <= 0:
        return {}
    fitted = nearest_tile(tiles._replace(covered=covered), tile_of(values))
    return dict(zip(TILE, fitted[1], strict=True)) if fitted else {}


def _indivisible(tiles: TileSpace, tile: tables.Triple, axis: int) -> list[int]:
    return [tile[axis] + offset for offset in (1, -1, tiles.sizes(axis).step // 2)]


def _too_large(tiles: TileSpace, tile: tables.Triple, axis: int) -> list[int]:
    sizes = tiles.sizes_with_room(axis, tile)
    return [(sizes[-1] + sizes.step) * factor for factor in (1, 2, 1024)]


def _not_positive(tiles: TileSpace, tile: tables.Triple, axis: int) -> list[int]:
    return [0, -tile[axis]]
