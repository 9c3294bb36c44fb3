"""Tries neighbours of a failed case, within the limits of its kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpukernel.core.problem import Problem

_MOST_ATTEMPTS = 64


class Neighbours:
    def __init__(self, problem: Problem, symptom_of: Callable[[Problem], str | None], symptom: str) -> None:
        assert problem._within is not None
        self._problem, self._limits = problem, problem._within
        self._symptom_of, self._symptom = symptom_of, symptom
        self._tried: dict[Problem, str | None] = {problem: symptom}
        # A case that was changed after it was made may lie outside its limits.
        self.apply = self._limits.variant(problem) == problem

    def advice(self) -> list[str]:
        """The arguments that leave the case out, each shown by a passing neighbour."""
        features = self._limits.features
        lines = [line for changes, line in features if not self._adopt(**changes) and self._passes(**changes)]
        return lines or list(self._limits.advice(self._problem, self._passes))

    def smallest(self) -> Problem:
        for axis in self._limits.axes:
            name, step, _, side = axis
            landmarks = {
                axis.fit(size) for size in (1, 2 * step, side, side + 1, 2 * side, 2 * side + 1, 3 * side)
            }
            passing = axis.fit(1) - step
            for size in sorted(landmarks):
                if size >= getattr(self._problem, name) or self._adopt(**{name: size}):
                    break
                passing = size
            while (size := getattr(self._problem, name)) - passing > step and len(
                self._tried
            ) < _MOST_ATTEMPTS:
                middle = axis.fit((passing + size) // 2 // step * step)
                if not self._adopt(**{name: middle}):
                    passing = middle
        return self._problem

    def _outcome(self, changes: dict[str, Any]) -> str | None:
        try:
            case = self._limits.variant(self._problem, **changes)
        except ValueError:  # such as a leading dimension that was fixed for all cases, and is too short
            return "invalid"
        if case not in self._tried and len(self._tried) < _MOST_ATTEMPTS:
            self._tried[case] = self._symptom_of(case)
        return self._tried.get(case, "untried")

    def _adopt(self, **changes: Any) -> bool:
        """Move to that neighbour if it fails in the same way."""
        if fails := self._outcome(changes) == self._symptom:
            self._problem = self._limits.variant(self._problem, **changes)
        return fails

    def _passes(self, **changes: Any) -> bool:
        return self._outcome(changes) is None
