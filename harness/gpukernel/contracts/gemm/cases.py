"""`gemm_cases`: a few dozen problems, each aimed at a kind of fault."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from gpukernel.check.guarded import ALIGNMENT
from gpukernel.core.gemm import SCALE_BLOCK, SCALE_DEPTHS, Gemm
from gpukernel.core.problem import Axis, Limits, cdiv

Sizes = tuple[int, int, int]
_USUAL_TILES = ((16, 16, 16), (128, 128, 64))
_ROW_ALIGNMENT = 16
_LONG_K, _VECTOR_K = 4096, 263
_LARGE, _LONGEST_K = 256, 8192  # from where launchers tend to choose another kernel
_EXTREME_ALPHAS = (1e-7, -1e5)  # either side of fp16's range
_WIDE_N = 1024  # the most threads in a block
# None of the alphas is 1/2, at which ignoring it and counting K twice look the same.
_FACTORS = ((2, 0), (1, 1), (-1, 2), (3, -1), (-0.5, 0.5), (2, 1), (0, 2))
FIELD_SWITCHES = ("misaligned", "stream", "nonfinite", "graph", "dependent")
NO_FACTORS = "If the kernel takes no alpha and beta, pass alpha_beta=False to gemm_cases."
NO_STRIDES = "If the kernel takes no leading dimensions, pass strides=False to gemm_cases."


@dataclass(frozen=True)
class GemmLimits(Limits):
    """What `gemm_cases` was told. Every case keeps this, and shrinks only within it."""

    tile: Sizes | None
    multiples: Sizes
    fixed: tuple[tuple[str, Any], ...]  # keywords of every case

    features = (
        ({"misaligned": False}, "If the kernel needs aligned operands, leave out misaligned=True."),
        ({"graph": False}, "If the kernel is never captured, leave out graph=True."),
        ({"dependent": False}, "If A is always ready before the launch, leave out dependent=True."),
        ({"stream": False}, "If the kernel takes no stream, leave out stream=True."),
        ({"nonfinite": False}, "If the kernel need not pass on NaN and infinity, leave out nonfinite=True."),
        ({"extremes": False}, "If its inputs never take such values, pass extremes=False to gemm_cases."),
        ({"padding": (0, 0, 0)}, NO_STRIDES),
        ({"alpha": 1, "beta": 0}, NO_FACTORS),
    )

    def fit(self, axis: int, size: int = 1) -> int:
        """`axis` counts M, N, K, though K shrinks first."""
        return self.axes[(axis + 1) % 3].fit(size)

    def variant(self, problem: Gemm, **changes: Any) -> Gemm:
        kept = ("m", "n", "k", "alpha", "beta", "extremes", *FIELD_SWITCHES)
        padding = tuple(problem.leading(name) - problem.dense_leading(name) for name in "abc")
        keywords: dict[str, Any] = {
            **{name: getattr(problem, name) for name in kept},
            "padding": padding,
            **changes,
        }
        return self.case([keywords.pop(name) for name in "mnk"], **keywords)

    def advice(self, problem: Gemm, passes: Callable[..., bool]) -> Iterator[str]:
        tile, sizes = self.tile or (128, 128, 64), [problem.m, problem.n, problem.k]
        whole = [self.fit(axis, size + -size % tile[axis]) for axis, size in enumerate(sizes)]
        if 0 in sizes:
            yield "If the kernel takes no empty matrices, leave out zero_sizes=True."
        elif whole != sizes and passes(**dict(zip("mnk", whole, strict=True))):
            yield (
                f"It passes at {' x '.join(map(str, whole))}. If the kernel takes only whole tiles, "
                f"pass multiple_of={tile} to gemm_cases."
            )
        else:
            deeper = [self.fit(2, count * tile[2]) for count in range(2, 8) if count * tile[2] > problem.k]
            passing = [k for k in deeper if passes(k=k)]
            if len(passing) > 1 and passing == deeper[-len(passing) :]:
                yield f"If the kernel needs a longer K, pass min_k={passing[0]} to gemm_cases."

    def case(self, sizes: Sequence[int], *, padding: Sizes = (0, 0, 0), **keywords: Any) -> Gemm:
        """`padding` is what each leading dimension has to spare, in elements."""
        keywords = {**keywords, **dict(self.fixed)}
        sized = {name: keywords.pop(name, 0) for name in ("workspace", "zeroed_workspace")}
        problem = self._made(sizes, keywords)
        spare = zip("abc", padding, strict=True)
        leading = {f"ld{name}": problem.dense_leading(name) + extra for name, extra in spare if extra}
        changes: dict[str, Any] = {key: value for key, value in leading.items() if key not in keywords}
        problem = replace(problem, **changes)
        return replace(
            problem, **{name: size(problem) if callable(size) else size for name, size in sized.items()}
        )

    def _made(self, sizes: Sequence[int], keywords: dict[str, Any]) -> Gemm:
        return Gemm(*sizes, **keywords, _within=self)


L = TypeVar("L", bound=GemmLimits)


def gemm_cases(
    *,
    dtype: object,
    layout: str,
    tile: Sequence[int] | None = None,
    multiple_of: int | Sequence[int] = 1,
    min_k: int = 1,
    strides: bool = True,
    alpha_beta: bool = True,
    stages: int = 4,
    huge: bool = False,
    many_tiles: bool = False,
    zero_sizes: bool = False,
    misaligned: bool = False,
    stream: bool = False,
    nonfinite: bool = False,
    workspace: int | Callable[[Gemm], int] = 0,
    extremes: bool = True,
    graph: bool = False,
    dependent: bool = False,
    **keywords: Any,
) -> list[Gemm]:
    """The problems that a GEMM kernel should be checked on, small first and the same in every process.

    The arguments say what the kernel supports. `tile` is its (M, N, K) block, `multiple_of` what its sizes
    must be multiples of, and `stages` the depth of its pipeline. `strides` and `alpha_beta` ask for padded
    leading dimensions and for factors other than 1 and 0.

    Switches add cases: `huge` for index overflow, `many_tiles` for grid limits, `zero_sizes`, `misaligned`,
    `stream`, `graph`, `dependent` and `nonfinite`. `extremes=False` leaves out zeros, subnormals and values
    near the types' limits. `workspace` and `zeroed_workspace` are in bytes, or functions of the case that
    give them. Other keywords of `Gemm` hold for every case.
    """
    fixed = {"dtype": dtype, "layout": layout, "workspace": workspace, **keywords}
    limits = limits_of(GemmLimits, tile, multiple_of, min_k, fixed)
    aims = Aims(limits, stages, strides=strides, alpha_beta=alpha_beta, extremes=extremes)
    switches = {"huge": huge, "many_tiles": many_tiles, "zero_sizes": zero_sizes, "misaligned": misaligned}
    return aims.cases(
        {**switches, "stream": stream, "nonfinite": nonfinite, "graph": graph, "dependent": dependent}
    )


def limits_of(kind: type[L], tile: Any, multiple_of: Any, min_k: int, fixed: dict[str, Any]) -> L:
    tile, (m_step, n_step, k_step) = (
        None if tile is None else _sizes("tile", tile),
        _sizes("multiple_of", multiple_of),
    )
    depth = fixed.get("group_size") or (
        fixed.get("scales") != "block" and SCALE_DEPTHS.get(fixed.get("scales", ""))
    )
    steps = (
        m_step,
        math.lcm(n_step, 2 if fixed.get("gated") else 1),
        math.lcm(k_step, _count("group_size", depth or 1, 1)),
    )
    m, n, k = map(Axis, "mnk", steps, (1, 1, _count("min_k", min_k, 0)), tile or _USUAL_TILES[0])
    return kind((k, m, n), tile, steps, tuple(fixed.items()))


class Aims:
    def __init__(
        self, limits: GemmLimits, stages: int, *, strides: bool, alpha_beta: bool, extremes: bool
    ) -> None:
        self._limits, self._stages = limits, _count("stages", stages, 1)
        self._strides, self._alpha_beta, self._extremes = strides, alpha_beta, extremes
        self._tiles = (limits.tile,) if limits.tile else _USUAL_TILES
        self._tile = self._tiles[0]
        self._sample = limits.case([limits.fit(axis) for axis in range(3)])
        self._element_sizes = [self._sample.element(name).size for name in "abc"]

    def cases(self, switches: dict[str, bool]) -> list[Gemm]:
        """Small first. A switch names a method of this class, or a field of `Gemm`."""
        found = [*self.edges(), *self.depths(), *self.thresholds(), *self.flush()]
        for name, is_on in {"padded": self._strides, "factors": self._alpha_beta, **switches}.items():
            if is_on:
                found += getattr(self, name)() if hasattr(self, name) else self.switched(name)
        return sorted(
            dict.fromkeys(found), key=lambda case: (case.m * case.n * case.k, case.lda + case.ldb + case.ldc)
        )

    def _case(self, *sizes: int, **keywords: Any) -> Gemm:
        return self._limits.case(
            [self._limits.fit(axis, size) for axis, size in enumerate(sizes)], **keywords
        )

    def _below(self, axis: int, size: int) -> int:
        return size - self._limits.multiples[axis]

    def _ragged(self, **keywords: Any) -> Gemm:
        """More than a tile each way, and no two sizes alike."""
        m, n, k = self._tile
        return self._case(m + 3, n + self._limits.multiples[1] + 5, 2 * k + 9, **keywords)

    def edges(self) -> Iterator[Gemm]:
        yield self._case(1, 1, 1)
        for m, n, k in self._tiles:
            yield self._case(m, n, k)
            yield self._case(1, n + 1, k + 1)
            yield self._case(m + 1, 1, k + 2)
            yield self._case(self._below(0, m), self._below(1, n), self._below(2, k))
            yield self._case(m + 1, self._below(1, 2 * n), k)
            yield self._case(self._below(0, 2 * m), n + 1, 2 * k)
        m, n, k = self._tile
        yield self._ragged()
        yield self._case(2 * m, 3 * n, 2 * k, extremes=self._extremes)
        yield self._case(3 * m + m // 2, 2 * n + n // 2, k + k // 2)
        # Schedules that take tiles in groups go wrong on the last group, which here has three. A persistent
        # block takes a second tile only if tiles outnumber the blocks that a card holds.
        yield self._case((162 if m * n <= 64 * 64 else 82) * m + 1, n + 1, 1)
        yield self._case(m + 1, (8 * cdiv(_WIDE_N, 8 * n) + 2) * n + 1, 1)
        # A single row or column often has a code path of its own.
        yield self._case(1, n + 3, _VECTOR_K, extremes=self._extremes)
        yield self._case(m + 3, 1, _VECTOR_K)
        if self._sample.scales == "block":
            yield self._case(m + 1, 2 * SCALE_BLOCK + 1, 3 * SCALE_BLOCK + 1)
        elif depth := self._sample.scale_depth:
            yield self._case(m + 1, n + 3, 3 * depth)

    def depths(self) -> Iterator[Gemm]:
        m, n, k = self._tile
        start = cdiv(self._limits.fit(2), k) - 1
        for tiles in range(start + 1, start + self._stages + 3):
            yield self._case(m, n, tiles * k)
        for tiles in range(start + 1, start + 4):
            yield self._case(m, n, tiles * k + 1)
            yield self._case(m, n, self._below(2, (tiles + 1) * k))
        # Long enough for a weak accumulator to show, and in a number of tiles that no split divides.
        yield self._case(min(m, 32), min(n, 32), (cdiv(_LONG_K, 30 * k) * 30 + 1) * k + 1)

    def thresholds(self) -> Iterator[Gemm]:
        """Sizes at which launchers take another path. Thin other sides keep them cheap."""
        m, n, k = self._tile
        step, side = math.lcm(*self._limits.multiples[:2]), max(m, n) + 3
        yield self._case(
            side + -side % step, side + -side % step, side + -side % step, extremes=self._extremes
        )
        yield self._case(max(_LARGE, 8 * m) + 3, max(_LARGE, 2 * n) + 5, k + 2)
        yield self._case(9, 11, _LONGEST_K + k + 3)

    def flush(self) -> Iterator[Gemm]:
        """One size is ragged, and the others make each operand end right at its guard page."""
        whole = ALIGNMENT // min(self._element_sizes)
        for axis in range(3):
            ragged = self._limits.fit(axis, self._tile[axis] + 1)
            steps = (math.lcm(whole // math.gcd(whole, ragged), each) for each in self._limits.multiples)
            sizes = [step * cdiv(self._limits.fit(other), step) for other, step in enumerate(steps)]
            yield self._case(*sizes[:axis], ragged, *sizes[axis + 1 :])

    def _padding(self, *units: int) -> Any:
        return tuple(
            count * _ROW_ALIGNMENT // size for count, size in zip(units, self._element_sizes, strict=True)
        )

    def padded(self) -> Iterator[Gemm]:
        for units in ((1, 0, 0), (0, 1, 0), (0, 0, 1)):
            yield self._ragged(padding=self._padding(*units))
        m, n, k = self._tile
        yield self._case(2 * m, 2 * n, 2 * k, padding=self._padding(1, 2, 3))

    def factors(self) -> Iterator[Gemm]:
        is_float, strides = self._sample.element("c").kind == "float", self._strides
        adds = not self._sample.gated
        factors = [(alpha, beta * adds) for alpha, beta in _FACTORS if is_float or alpha == int(alpha)]
        m, n, k = self._tile
        for index, (alpha, beta) in enumerate(factors):
            yield (
                self._ragged(alpha=alpha, beta=beta)
                if index % 2
                else self._case(m, 2 * n, 3 * k, alpha=alpha, beta=beta)
            )
        yield self._ragged(
            alpha=2, beta=-3 * adds, padding=self._padding(*[3 * strides, strides, 2 * strides])
        )
        if is_float:  # no float holds these, so a kernel that narrows them shows
            yield self._case(m, n, k, alpha=0.7, beta=1.3 * adds)
            for alpha in _EXTREME_ALPHAS if self._extremes and adds else ():
                yield self._case(m, n, k, alpha=alpha, extremes=True)

    def huge(self) -> Iterator[Gemm]:
        base = self._ragged()
        for index, reach in itertools.product(range(3 * self._strides), (2**31, 2**32)):
            lines = base.shape("abc"[index])[base.layout[index] == "c"]
            extra = cdiv(reach, (lines - 1) * ALIGNMENT) * ALIGNMENT
            yield self._ragged(padding=tuple(extra * (index == other) for other in range(3)))
        if not self._strides:  # then only a large A, and a large B, reach that far
            yield self._case(2**17 + 1, 1, 2**14)
            yield self._case(1, 2**17 + 1, 2**14)

    def many_tiles(self) -> Iterator[Gemm]:
        yield self._case(2**16 * self._tile[0] + 1, 1, 1)
        yield self._case(1, 2**16 * self._tile[1] + 1, 1)

    def zero_sizes(self) -> Iterator[Gemm]:
        base = self._ragged()
        yield self._limits.case((0, base.n, base.k))
        yield self._limits.case((base.m, 0, base.k))
        yield self._limits.case((base.m, base.n, 0))
        if self._alpha_beta and not self._sample.gated:
            yield self._limits.case((base.m, base.n, 0), beta=2)

    def misaligned(self) -> Iterator[Gemm]:
        yield from self.switched("misaligned")
        if self._strides:
            m, n, k = self._tile
            yield self._case(m, n, 2 * k, padding=(1, 3, 1))

    def switched(self, name: str) -> Iterator[Gemm]:
        m, n, k = self._tile
        yield self._case(m, n, 2 * k, **{name: True})
        yield self._ragged(**{name: True})


def _sizes(name: str, given: Any) -> Sizes:
    sizes = tuple(given) if isinstance(given, Sequence) else (given,) * 3
    if len(sizes) != 3:
        raise ValueError(f"{name} must be a number or (m, n, k), not {given!r}")
    m, n, k = (_count(name, size, 1) for size in sizes)
    return m, n, k


def _count(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} takes integers, not {value!r}")
    if not least <= value <= 2**20:
        raise ValueError(f"{name} must be from {least} to {2**20}, not {value}")
    return int(value)
