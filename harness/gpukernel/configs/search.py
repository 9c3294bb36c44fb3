"""The valid config nearest to a given one, by branch and bound over the rules."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Iterator, Sequence

from gpukernel.configs import tables, wgmma
from gpukernel.configs.family import Family
from gpukernel.configs.record import TILE, WARP_TILE, WAVES, WGMMA_FIELDS, Values
from gpukernel.configs.rules import Choice, Option, assignments, ranked
from gpukernel.configs.space import Space
from gpukernel.configs.tiles import nearest_tile

tile_of = operator.itemgetter(*TILE)
_SEARCHED = (*TILE, *WAVES, *WARP_TILE, "pipeline", "scheduler", "epilogue", "variant", *WGMMA_FIELDS)


def nearest(space: Space, given: Values, *, wild: Collection[str] = (), reluctance: float = 1.0) -> Values:
    """A copy of `given` that meets every rule.

    Changes to the `wild` fields are free, and those to other fields than the tile count `reluctance` times.
    """
    return _Search(space, given, wild, reluctance).run()


def changes(given: Values, found: Values) -> Values:
    """The fields that a search changed, with their new values."""
    return {name: found[name] for name in _SEARCHED if found[name] != given[name]}


def wildcard_options(choice: Choice) -> Sequence[Option]:
    """What a wildcard stands for: every option, but of the pipelines only the usual ones."""
    if choice.fields != ("pipeline",):
        return choice.options
    return [option for option in choice.options if option[0] in tables.USUAL_PIPELINES] or choice.options


class _Search:
    def __init__(self, space: Space, given: Values, wild: Collection[str], reluctance: float) -> None:
        self._space, self._given, self._wild, self._reluctance = space, given, wild, reluctance
        self._values = dict(given)
        self._spent = 0.0  # on the choices made so far
        self._tile_floor = 0.0  # the least that the tile will add
        self._best_distance, self._best = math.inf, given

    def run(self) -> Values:
        values, tile = self._values, tile_of(self._given)
        for _ in assignments(self._space.rules, values, self._worth_trying):
            family = self._space.family(values)
            if floor := nearest_tile(family.every_tile, tile):
                self._tile_floor = floor[0]
                for _ in assignments(family.before_tile, values, self._worth_trying):
                    self._finish(family, tile)
            self._tile_floor = 0.0
        return self._best

    def _finish(self, family: Family, tile: tables.Triple) -> None:
        fitted = nearest_tile(family.tiles(self._values), tile)
        if fitted is None or (distance := self._spent + fitted[0]) >= self._best_distance:
            return
        values = self._values | dict(zip(TILE, fitted[1], strict=True))
        for rule in family.after_tile:
            choice = rule(values)
            cost, option = ranked(choice, choice.read(self._given))[0]
            distance += cost * self._reluctance
            values.update(choice.named(option))
        if distance < self._best_distance:
            self._best_distance, self._best = distance, values

    def _worth_trying(self, choice: Choice) -> Iterator[Option]:
        spent = self._spent
        for cost, option in self._candidates(choice):
            self._spent = spent + cost * self._reluctance
            if self._spent + self._tile_floor >= self._best_distance:
                return
            yield option

    def _candidates(self, choice: Choice) -> Sequence[tuple[float, Option]]:
        if choice.fields[0] in self._wild:
            return [(0.0, option) for option in wildcard_options(choice)]
        options = ranked(choice, choice.read(self._given))
        if choice.fields != ("pipeline",):
            return options if choice.shapes_tile else options[:1]
        # Whoever names a pipeline of one family wants no kernel of the other.
        first, usual = options[0], wildcard_options(choice)
        if first[1] == (wgmma.PIPELINE,):
            return [first]
        return [first, *(each for each in options[1:] if each[1] in usual and each[1] != (wgmma.PIPELINE,))]
