"""`grouped_cases`: the dense cases in groups, and the groups that a router really deals."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpukernel.contracts.gemm.cases import FIELD_SWITCHES, Aims, GemmLimits, limits_of
from gpukernel.core.gemm import Gemm, GroupedGemm
from gpukernel.core.problem import Axis, cdiv, checked_integer

_SWITCHES = ("huge", "many_tiles", "zero_sizes", *FIELD_SWITCHES)


@dataclass(frozen=True)
class _GroupedLimits(GemmLimits):
    groups: int | None = None  # if the kernel takes only so many

    def variant(self, problem: Gemm, **changes: Any) -> Gemm:
        assert isinstance(problem, GroupedGemm)
        count, most = changes.pop("groups", problem.groups), changes.pop("most_rows", problem.most_rows)
        rows = [min(each, most) for each in problem.rows[:count]]
        return super().variant(problem, **changes, rows=rows)

    def advice(self, problem: Gemm, passes: Any) -> Iterator[str]:
        n, k = (
            self.fit(axis, size + -size % (self.tile or (0, 128, 64))[axis])
            for axis, size in ((1, problem.n), (2, problem.k))
        )
        if self.tile and (n, k) != (problem.n, problem.k) and passes(n=n, k=k):
            yield f"If the kernel takes only whole tiles of N and K, pass multiple_of={(1, *self.tile[1:])}."

    def _made(self, sizes: Sequence[int], keywords: dict[str, Any]) -> Gemm:
        m, n, k = sizes
        first = min(m, self.fit(0, cdiv(m, 3)))
        rows = keywords.pop("rows", None) or [first, 0, m - first]
        if self.groups:
            rows = [*rows[: self.groups - 1], sum(rows[self.groups - 1 :]), *[0] * self.groups][: self.groups]
        return GroupedGemm(rows, n, k, **keywords, _within=self)


def grouped_cases(
    *,
    dtype: object,
    tile: Sequence[int] | None = None,
    layout: str = "rrr",
    multiple_of: int | Sequence[int] = 1,
    groups: int | None = None,
    min_k: int = 1,
    strides: bool = False,
    alpha_beta: bool = False,
    stages: int = 4,
    extremes: bool = True,
    **keywords: Any,
) -> list[GroupedGemm]:
    """The problems that a grouped GEMM should be checked on: with empty, one-row and lopsided groups.

    The arguments are those of `gemm_cases`, its switches too. The M of `multiple_of` holds for each group.
    `groups` is for a kernel that is built for one number of them.
    """
    switches = {name: keywords.pop(name, False) for name in _SWITCHES}
    limits = limits_of(
        _GroupedLimits, tile, multiple_of, min_k, {"dtype": dtype, "layout": layout, **keywords}
    )
    k, m, n = limits.axes
    axes = (k, m._replace(name="most_rows"), n, *([] if groups else [Axis("groups", tile=2)]))
    limits = replace(
        limits, axes=axes, groups=groups if groups is None else checked_integer("groups", groups, 1)
    )
    aims = _GroupedAims(limits, stages, strides=strides, alpha_beta=alpha_beta, extremes=extremes)
    return aims.cases({"dealt": True, **switches})  # type: ignore[return-value]


class _GroupedAims(Aims):
    def dealt(self) -> Iterator[Gemm]:
        m, n, k = self._tile
        router = random.Random(0)
        for rows in (
            [m + 1],
            [m, m, m],
            [0, 0, m + 1, 2],
            [3, m - 1, 0, 0],
            [m + 1, 0, 0, 1, 0, 2 * m, m - 1],
            [1] * 9,
            [1, 4 * m + 3, 2, 1],
            # More groups than a warp, and than a block, has threads to search them with.
            [router.choice((0, 0, 1, 2, 5)) for _ in range(35)] + [3],
            [router.randrange(16) == 0 for _ in range(258)] + [2],
        ):
            fitted = [each and self._limits.fit(0, int(each)) for each in map(int, rows)]
            yield self._case(1, *((n + 3, k + 1) if len(rows) < 32 else (3, 5)), rows=fitted)

    def huge(self) -> Iterator[Gemm]:
        """Where B is large as a whole, though no one group's is."""
        if self._strides:
            yield from super().huge()
        yield self._case(1, 2**11, 2**12, rows=[self._limits.fit(0), *[0] * 256, self._limits.fit(0)])
