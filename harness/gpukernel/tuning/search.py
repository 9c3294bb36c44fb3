"""Guided tuning: which configs to time next.

The search keeps no state of its own. Each round follows from the measurements made before it, so a sweep
that was killed goes on exactly as it would have.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gpukernel.bench.plain import as_saved, sizes_of
from gpukernel.core.problem import Problem
from gpukernel.tuning.family import Config, key_of
from gpukernel.tuning.surrogate import Evidence, Space, choose
from gpukernel.tuning.sweeps import Measurement

Prior = Callable[[Problem, list[Config]], Sequence[float]]  # a rate for each config

ROUNDS = 16
_PROBLEMS_PER_MODEL = 24  # and as many others that are done; more would slow each round and teach little


class Budget(NamedTuple):
    """Trials for each problem: a count, or a share of its configs."""

    trials: int = 0
    share: float = 0.0

    def of(self, configs: int) -> int:
        return min(configs, self.trials or max(1, int(self.share * configs + 1e-9)))


class Search:
    def __init__(
        self, plan: Mapping[Problem, list[Config]], budget: Budget, seed: int = 0, prior: Prior | None = None
    ) -> None:
        # Problems of like size share a model.
        ordered = sorted(plan, key=lambda problem: (sizes_of(problem)[::-1], repr(problem)))
        self._problems = {as_saved(each): each for each in ordered if plan[each]}
        self._configs = {saved: plan[each] for saved, each in self._problems.items()}
        self._places = {
            saved: {key_of(config): place for place, config in enumerate(configs)}
            for saved, configs in self._configs.items()
        }
        self._marks = {saved: _marks(budget.of(len(configs))) for saved, configs in self._configs.items()}
        self._seed, self._prior = seed, prior

    def remaining(self, done: Sequence[Measurement]) -> int:
        tried = self._tried(done)
        return sum(max(0, marks[-1] - len(tried.get(saved, ()))) for saved, marks in self._marks.items())

    def rounds(self, done: Sequence[Measurement]) -> Iterator[dict[Problem, list[Config]]]:
        """The caller adds each round's measurements to `done` before it asks for the next."""
        names = list(self._problems)
        for start in range(0, len(names), _PROBLEMS_PER_MODEL):
            group, tried = names[start : start + _PROBLEMS_PER_MODEL], self._tried(done)
            finished = [each for each in tried if each not in names[start:]]
            others = _nearest(finished, group)
            listed = {each: self._configs[each] for each in group}
            listed |= {each: [one.config for one in tried[each]] for each in others}
            spaces = dict(zip(listed, self._spaces(listed), strict=True))
            for number in range(ROUNDS):
                tried = self._tried(done)
                if chosen := self._round(number, group, spaces, tried):
                    yield chosen

    def _round(
        self,
        number: int,
        group: list[Problem],
        spaces: Mapping[Problem, Space],
        tried: Mapping[Problem, list[Measurement]],
    ) -> dict[Problem, list[Config]]:
        if all(len(tried.get(each, ())) >= self._marks[each][number + 1] for each in group):
            return {}
        evidence = []
        for problem, space in spaces.items():
            known, count, places = tried.get(problem, []), 0, None
            if problem in group:
                before, after = self._marks[problem][number : number + 2]
                places = self._places[problem]
                if len(known) <= after:  # what this round has measured so far had no part in choosing it
                    known, count = known[:before], after - before
            rows = [places[key_of(each.config)] for each in known] if places else range(len(known))
            seconds = [each.seconds or np.inf for each in known]
            evidence.append(Evidence(space, np.array(rows, int), np.array(seconds), count))
        picks = choose(evidence, np.random.default_rng([self._seed, number]), number / (ROUNDS - 1))
        chosen = {}
        for problem, rows in zip(group, picks, strict=False):
            known = tried.get(problem, [])
            had = {self._places[problem][key_of(each.config)] for each in known}
            room = max(0, self._marks[problem][number + 1] - len(known))
            if configs := [self._configs[problem][row] for row in rows if row not in had][:room]:
                chosen[self._problems[problem]] = configs
        return chosen

    def _spaces(self, listed: Mapping[Problem, list[Config]]) -> list[Space]:
        rates = (
            [self._prior(problem, configs) for problem, configs in listed.items()] if self._prior else None
        )
        return Space.of_all([sizes_of(each) for each in listed], list(listed.values()), rates)

    def _tried(self, done: Sequence[Measurement]) -> dict[Problem, list[Measurement]]:
        """In the order of their measuring, without configs that the family no longer has."""
        found: dict[Problem, list[Measurement]] = {}
        for each in done:
            if each.problem not in self._places or key_of(each.config) in self._places[each.problem]:
                found.setdefault(each.problem, []).append(each)
        return found


def _marks(trials: int) -> list[int]:
    """How many trials are done before each round, and after the last."""
    return [-(-trials * number // ROUNDS) for number in range(ROUNDS + 1)]


def _nearest(others: list[Problem], group: list[Problem]) -> list[Problem]:
    def gap(other: Problem) -> float:
        pairs = (itertools.zip_longest(sizes_of(other), sizes_of(each), fillvalue=0) for each in group)
        return min(float(np.square(np.diff(np.log1p(list(pair) or [(0, 0)]))).sum()) for pair in pairs)

    return sorted(others, key=gap)[:_PROBLEMS_PER_MODEL]
