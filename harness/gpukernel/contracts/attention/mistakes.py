"""What a kernel with one known mistake would compute."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpukernel.contracts.attention.inputs import Inputs
from gpukernel.contracts.attention.problem import Attention
from gpukernel.contracts.attention.reference import Head, Numbers

_TILES = (8, 16, 32, 64, 128, 256)
_OVERFLOW, _SUBNORMAL, _UNDERFLOW = 88.7, -80, -104  # of exp in fp32


class Rows(NamedTuple):
    """Some queries of one head."""

    inputs: Inputs
    sequence: int
    head_index: int
    rows: Numbers
    head: Head


class Mistake(NamedTuple):
    cause: str
    detail: str
    # Other operands for the reference, or the output itself. There, NaN is garbage and infinity unknown.
    result: Callable[[Rows], Head | Numbers]
    advice: str = ""


def mistakes(problem: Attention) -> Iterator[Mistake]:
    yield from _of_the_mask(problem)
    yield from _of_the_operands(problem)
    yield from _of_the_logits(problem)
    yield from _of_the_softmax()


def _of_the_mask(problem: Attention) -> Iterator[Mistake]:
    left, right = problem.window_size
    for step, seen in ((1, "one key too many"), (-1, "one key too few")):
        if right >= 0:
            detail = f"each query sees {seen} after the diagonal"
            yield Mistake("the mask is off by one", detail, functools.partial(_shifted, 0, step))
        if left >= 0:
            detail = f"each query sees {seen} at the start of its window"
            yield Mistake("the window is off by one", detail, functools.partial(_shifted, -step, 0))
    if problem.causal:
        other = True if problem.causal == "top-left" else "top-left"
        corner = "bottom right" if other is True else "top left"
        advice = f"If that is intended, pass causal={other!r}."
        detail = f"its diagonal meets the {corner} corner"
        yield Mistake(
            "the mask is aligned wrongly", detail, functools.partial(_masked_as, {"causal": other}), advice
        )
        yield Mistake("the causal mask is ignored", "", functools.partial(_masked_as, {"causal": False}))
    if problem.window is not None:
        yield Mistake("the window is ignored", "", functools.partial(_masked_as, {"window": None}))
    for tile in _TILES:
        yield Mistake("the last, partial tile of keys is lost", "", functools.partial(_whole_tiles, tile))
        detail = "the zeros that fill the last tile take part in the softmax"
        yield Mistake("keys past the end are not masked", detail, functools.partial(_padded, tile))


def _of_the_operands(problem: Attention) -> Iterator[Mistake]:
    def taking(source: Callable[[Rows], tuple[int, int]]) -> Callable[[Rows], Head]:
        return lambda at: at.inputs.head(at.sequence, at.head_index, at.rows, kv=source(at))

    group, wrongly = problem.heads // problem.kv_heads, "heads are mapped wrongly"
    detail = f"head h uses K and V of head h % {problem.kv_heads}, not h // {group}"
    yield Mistake(wrongly, detail, taking(lambda at: (at.sequence, at.head_index % problem.kv_heads)))
    yield Mistake(wrongly, "every head uses the first one's K and V", taking(lambda at: (at.sequence, 0)))
    if len(set(problem.kv_lens)) == 1:
        yield Mistake(
            "every sequence uses the first one's K and V", "", taking(lambda at: (0, at.head_index // group))
        )


def _of_the_logits(problem: Attention) -> Iterator[Mistake]:
    def changing(**changes: Any) -> Callable[[Rows], Head]:
        return lambda at: replace(at.head, **changes)

    scales = {
        "it is not applied": 1,
        "it is applied twice": problem.scale**2,
        "it is always 1 / sqrt(head_dim)": problem.head_dim**-0.5,
        "exp2 is used without the factor log2(e)": problem.scale * math.log(2),
        "the factor log2(e) is used with exp": problem.scale / math.log(2),
    }
    for detail, scale in scales.items():
        yield Mistake("the scale is wrong", detail, changing(scale=scale))
    if cap := problem.softcap:
        yield Mistake("the soft cap is ignored", "", changing(softcap=None))
        yield Mistake("the soft cap comes before the scale", "", changing(softcap=cap * problem.scale))
    if problem.sinks:
        yield Mistake("the sinks are ignored", "", changing(sink=-np.inf))


def _of_the_softmax() -> Iterator[Mistake]:
    for tile in _TILES:
        for stale in ("the output", "the sum of the weights"):
            detail = f"{stale} keeps its old scale when a later tile of keys raises the maximum"
            yield Mistake(
                "a rescale is missing", detail, functools.partial(_online, tile, stale == "the output")
            )
    detail = "it is wrong where exp of the row's largest logit overflows or underflows"
    yield Mistake("the maximum is not subtracted", detail, functools.partial(_shifted_by, lambda top: 0))
    detail = "it is wrong only where all of a row's logits are far below zero"
    yield Mistake(
        "the maximum starts at zero", detail, functools.partial(_shifted_by, lambda top: np.maximum(top, 0))
    )
    yield Mistake("the output is not divided by the sum of the weights", "", _undivided)


def _shifted(start: int, stop: int, at: Rows) -> Head:
    left, right = at.inputs.problem.window_size
    queries, keys = at.inputs.problem.q_lens[at.sequence], len(at.head.k)
    first = 0 if at.inputs.problem.causal == "top-left" else keys - queries
    diagonal = first + at.rows - at.inputs.first_queries[at.sequence]
    if start:
        return replace(at.head, start=np.clip(diagonal - left + start, 0, at.head.stop))
    return replace(at.head, stop=np.clip(diagonal + right + 1 + stop, at.head.start, keys))


def _masked_as(changes: dict[str, Any], at: Rows) -> Head:
    start, stop = np.array(list(replace(at.inputs.problem, **changes)._visible()))[at.rows].T
    return replace(at.head, start=start, stop=stop)


def _whole_tiles(tile: int, at: Rows) -> Head:
    stop = np.minimum(at.head.stop, len(at.head.k) // tile * tile)
    return replace(at.head, stop=np.maximum(stop, at.head.start))


def _padded(tile: int, at: Rows) -> Head:
    head, keys = at.head, len(at.head.k)
    k, v = (np.pad(each, ((0, -keys % tile), (0, 0))) for each in (head.k, head.v))
    is_open = at.inputs.problem.window_size[1] < 0
    return replace(head, k=k, v=v, stop=np.full_like(head.stop, len(k)) if is_open else head.stop)


def _online(tile: int, output_is_stale: bool, at: Rows) -> Numbers:
    logits = at.head.logits()
    tops = np.maximum.accumulate(
        np.maximum.reduceat(logits, np.arange(0, logits.shape[1], tile), axis=1), axis=1
    )
    stale = np.nan_to_num(np.exp(logits - tops.repeat(tile, axis=1)[:, : logits.shape[1]]))
    fresh = np.nan_to_num(np.exp(logits - tops[:, -1:]))
    above, below = (stale, fresh) if output_is_stale else (fresh, stale)
    total = below.sum(axis=1, keepdims=True) + np.exp(at.head.sink - tops[:, -1:])
    return np.where(total > 0, above @ at.head.v / total, np.inf)


def _shifted_by(shift: Callable[[Numbers], Any], at: Rows) -> Numbers:
    top = at.head.logits().max(axis=1, keepdims=True)
    largest = top - shift(top)
    is_garbage = np.isfinite(top) & ((largest > _OVERFLOW) | (largest < _UNDERFLOW))
    is_unknown = (largest < _SUBNORMAL) | (largest > -_SUBNORMAL)
    return np.where(is_garbage, np.nan, np.where(is_unknown, np.inf, at.inputs.answer_of(at.head).out))


def _undivided(at: Rows) -> Numbers:
    logits = at.head.logits()
    return np.asarray(np.nan_to_num(np.exp(logits - logits.max(axis=1, keepdims=True))) @ at.head.v)
