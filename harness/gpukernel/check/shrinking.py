"""Tries neighbours of a failed case, within the limits that `gemm_cases` was given."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from gpukernel.check.cases import Limits
from gpukernel.check.causes import NO_STRIDES
from gpukernel.core.gemm import Gemm

Symptom = Callable[[Gemm], str | None]
_MOST_ATTEMPTS = 64
_FEATURES: dict[str, tuple[dict[str, Any], str]] = {
    "misaligned": ({"misaligned": False}, "If the kernel needs aligned operands, leave out misaligned=True."),
    "stream": ({"stream": False}, "If the kernel takes no stream, leave out stream=True."),
    "nonfinite": (
        {"nonfinite": False},
        "If the kernel need not pass on NaN and infinity, leave out nonfinite=True.",
    ),
    "padding": ({"padding": (0, 0, 0)}, NO_STRIDES),
    "factors": (
        {"alpha": 1, "beta": 0},
        "If the kernel takes no alpha and beta, pass alpha_beta=False to gemm_cases.",
    ),
}


class Neighbours:
    def __init__(self, problem: Gemm, symptom_of: Symptom, symptom: str) -> None:
        self._limits: Limits = problem._limits
        self._symptom_of, self._symptom = symptom_of, symptom
        self._tried: dict[Gemm, str | None] = {problem: symptom}
        self._sizes = [problem.m, problem.n, problem.k]
        self._keywords: dict[str, Any] = {
            **{
                name: getattr(problem, name)
                for name in ("alpha", "beta", "misaligned", "stream", "nonfinite")
            },
            "padding": tuple(problem.leading(name) - problem.dense_leading(name) for name in "abc"),
        }
        # A case that was changed after it was made may lie outside its limits.
        self.apply = self._case() == problem

    def advice(self) -> list[str]:
        """The arguments of `gemm_cases` that leave the case out, each shown by a passing neighbour."""
        lines = []
        for changes, line in _FEATURES.values():
            if self._fails(**changes):
                self._keywords |= changes
            elif self._passes(**changes):
                lines.append(line)
        return lines or list(self._size_advice())

    def smallest(self) -> Gemm:
        for axis in (2, 0, 1):
            step, passing = (
                self._limits.multiples[axis],
                self._limits.least(axis) - self._limits.multiples[axis],
            )
            for size in self._landmarks(axis):
                if self._fails(self._with(axis, size)):
                    self._sizes[axis] = size
                    break
                passing = size
            while self._sizes[axis] - passing > step and len(self._tried) < _MOST_ATTEMPTS:
                middle = self._limits.fit(axis, (passing + self._sizes[axis]) // 2 // step * step)
                if self._fails(self._with(axis, middle)):
                    self._sizes[axis] = middle
                else:
                    passing = middle
        return self._case()

    def _size_advice(self) -> Iterator[str]:
        tile = self._limits.tile or (128, 128, 64)
        if 0 in self._sizes:
            yield "If the kernel takes no empty matrices, leave out zero_sizes=True."
            return
        whole = [self._limits.fit(axis, size + -size % tile[axis]) for axis, size in enumerate(self._sizes)]
        if whole != self._sizes and self._passes(whole):
            yield (
                f"It passes at {' x '.join(map(str, whole))}. If the kernel takes only whole tiles, "
                f"pass multiple_of={tile} to gemm_cases."
            )
            return
        deeper = [
            self._limits.fit(2, count * tile[2]) for count in range(2, 8) if count * tile[2] > self._sizes[2]
        ]
        passing = [k for k in deeper if self._passes(self._with(2, k))]
        if len(passing) > 1 and passing == deeper[-len(passing) :]:
            yield f"If the kernel needs a longer K, pass min_k={passing[0]} to gemm_cases."

    def _landmarks(self, axis: int) -> list[int]:
        step, side = self._limits.multiples[axis], (self._limits.tile or (16, 16, 16))[axis]
        sizes = (1, 2 * step, side, side + 1, 2 * side, 2 * side + 1, 3 * side)
        return sorted(
            {fitted for size in sizes if (fitted := self._limits.fit(axis, size)) < self._sizes[axis]}
        )

    def _with(self, axis: int, size: int) -> list[int]:
        return [*self._sizes[:axis], size, *self._sizes[axis + 1 :]]

    def _case(self, sizes: list[int] | None = None, **changes: Any) -> Gemm:
        return self._limits.case(sizes or self._sizes, **{**self._keywords, **changes})

    def _outcome(self, sizes: list[int] | None, changes: dict[str, Any]) -> str | None:
        try:
            case = self._case(sizes, **changes)
        except ValueError:  # a leading dimension that was fixed for all cases is too short
            return "invalid"
        if case not in self._tried and len(self._tried) < _MOST_ATTEMPTS:
            self._tried[case] = self._symptom_of(case)
        return self._tried.get(case, "untried")

    def _fails(self, sizes: list[int] | None = None, **changes: Any) -> bool:
        return self._outcome(sizes, changes) == self._symptom

    def _passes(self, sizes: list[int] | None = None, **changes: Any) -> bool:
        return self._outcome(sizes, changes) is None
