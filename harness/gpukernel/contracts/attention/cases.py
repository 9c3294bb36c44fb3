"""`attention_cases`: the problems on which attention kernels go wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpukernel.contracts.attention.problem import Attention
from gpukernel.core.problem import Axis, Limits, checked_integer

_USUAL_TILE = (64, 64)
_LONG = 4099  # past the length at which launchers split the keys between blocks


@dataclass(frozen=True)
class AttentionLimits(Limits):
    unequal: bool = True
    workspace: int | Callable[[Attention], int] = 0

    def variant(self, problem: Attention, **changes: Any) -> Attention:
        if "kv_heads" in changes:
            changes["heads"] = changes["kv_heads"] * (problem.heads // problem.kv_heads)
        if "kv_len" in changes and not self.unequal:
            changes["q_len"] = changes["kv_len"]
        sized = replace(problem, **changes)
        return replace(sized, workspace=self.workspace(sized) if callable(self.workspace) else self.workspace)

    def advice(self, problem: Attention, passes: Callable[..., bool]) -> Iterable[str]:
        if isinstance(problem.kv_len, tuple):
            return
        if problem.heads != problem.kv_heads and passes(heads=problem.kv_heads):
            yield "If the kernel takes no grouped-query heads, pass gqa=False to attention_cases."
        elif problem.q_len != problem.kv_len and passes(q_len=problem.kv_len):
            yield "If the kernel takes only equal lengths, pass unequal=False to attention_cases."


def attention_cases(
    *,
    dtype: object,
    head_dim: int,
    tile: int | Sequence[int] | None = None,
    causal: bool | str = False,
    gqa: bool = True,
    unequal: bool = True,
    multiple_of: int | Sequence[int] = 1,
    varlen: bool = False,
    workspace: int | Callable[[Attention], int] = 0,
    **keywords: Any,
) -> list[Attention]:
    """About twenty problems for `check_attention`, small first and the same in every process.

    `tile` is the kernel's block of (queries, keys), whose edges they aim at. The next arguments say what the
    kernel takes: fewer heads for K and V, lengths of Q and K that differ, only lengths that are multiples of
    a number or a pair, and a length for each sequence. `workspace` may be a function of the case. Other
    keywords of `Attention` hold for every case.
    """
    (rows, columns), steps = (
        _pair("tile", _USUAL_TILE if tile is None else tile),
        _pair("multiple_of", multiple_of),
    )
    queries, keys = Axis("q_len", steps[0], tile=rows), Axis("kv_len", steps[1], tile=columns)
    if not unequal:
        queries = keys = keys._replace(step=max(steps))
    small = (Axis("batch", tile=1), Axis("kv_heads", tile=1))
    axes = (Axis("kv_heads", tile=1),) if varlen else (*small, keys, queries) if unequal else (*small, keys)
    limits = AttentionLimits(axes, unequal, workspace)
    window = keywords.get("window")
    sizes = (
        _varied_sizes(rows, columns)
        if varlen
        else _sizes(rows, columns, window if isinstance(window, int) else 0)
    )
    cases = []
    for batch, heads, kv_heads, q_len, kv_len in sizes:
        if not unequal:
            q_len = kv_len = kv_len if varlen else min(max(q_len, kv_len), 5 * max(rows, columns) + 1)
        lengths = _fitted(queries, q_len), _fitted(keys, kv_len)
        options = {"kv_heads": kv_heads if gqa else heads, "dtype": dtype, "causal": causal, **keywords}
        cases.append(limits.variant(Attention(batch, heads, *lengths, head_dim, **options, _within=limits)))
    return sorted(dict.fromkeys(cases), key=lambda case: case.heads * sum(case.q_lens) * max(case.kv_lens))


def _sizes(rows: int, columns: int, window: int) -> Iterator[tuple[int, int, int, Any, Any]]:
    """Batch, heads, heads of K and V, queries and keys."""
    side = max(rows, columns)
    yield 1, 1, 1, 1, 1
    yield 2, 4, 2, 5, 7
    yield 3, 6, 2, 3, 3  # a group that is no power of two
    yield 2, 3, 1, 9, 4
    for length in (side - 1, side, side + 1, 2 * side, 2 * side + 3):
        yield 1, 1, 1, max(length, 1), max(length, 1)
    yield 2, 4, 2, side // 2 + 1, side // 2 + 1
    # One token and a few against a cache.
    yield 2, 8, 2, 1, columns + 1
    yield 1, 2, 1, 1, 4 * columns
    yield 1, 2, 1, 2, _LONG
    # The diagonal crosses tiles off their corners; with more queries than keys, whole tiles have no key.
    yield 1, 1, 1, rows, 2 * columns
    yield 1, 1, 1, rows + 1, 2 * columns + columns // 2 + 5
    yield 1, 2, 2, rows // 4 + 1, 5 * columns - 1
    yield 1, 1, 1, 2 * rows + 5, columns // 2 + 1
    yield 1, 1, 1, rows + columns + 2, columns + 1
    if window:
        yield 1, 1, 1, rows + 3, window + 2 * side + 1
        yield 1, 2, 1, 1, window + 1


def _varied_sizes(rows: int, columns: int) -> Iterator[tuple[int, int, int, Any, Any]]:
    side = max(rows, columns)
    yield 1, 1, 1, (1,), (1,)
    yield 3, 4, 2, (2, 5, 1), (7, 5, 3)
    yield 4, 2, 1, (3, 0, 2, 0), (3, 0, 6, 4)  # sequences with no query
    yield 3, 2, 2, (2, 3, 1), (4, 0, 1)  # and with no key
    yield 3, 1, 1, (side - 1, side, side + 1), (side - 1, side, side + 1)
    yield 4, 6, 2, (1, 1, 1, 1), (1, columns, 3 * columns + 1, columns - 1)
    yield 3, 2, 1, (1, rows + 1, 2), (2 * columns + 1, 2 * columns + 3, 2)
    yield 2, 1, 1, (rows + 5, 3), (columns // 2 + 1, 5 * columns - 1)
    yield 2, 2, 1, (1, 2), (_LONG, 5)
    yield 37, 1, 1, (1, 2, 3) * 12 + (1,), (3, 2, 5, 4) * 9 + (1,)  # more sequences than a warp has lanes


def _fitted(axis: Axis, length: int | tuple[int, ...]) -> int | tuple[int, ...]:
    return axis.fit(length) if isinstance(length, int) else tuple(each and axis.fit(each) for each in length)


def _pair(name: str, value: Any) -> tuple[int, int]:
    sides = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(sides) != 2:
        raise ValueError(f"{name} must be an integer or a pair (queries, keys), not {value!r}")
    return checked_integer(name, sides[0], 1), checked_integer(name, sides[1], 1)
