"""The four kinds of input, each with its answer. `docs/attention.md` says why they show what they show.

Sequences are packed here whatever the problem's layout: each array is (tokens, heads, head_dim).
"""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from typing import Any, Literal, NamedTuple

import numpy as np

from gpukernel.contracts.attention.problem import Attention
from gpukernel.contracts.attention.reference import Answer, Head, Numbers
from gpukernel.core import dtypes

Kind = Literal["census", "pick", "sharp", "real"]
_LARGE_LOGIT = 128  # exp of it overflows fp32, and that of its negative underflows
_GAP = 32  # between logits, past which the smaller one has no weight
_EXACT_ROUNDOFF = 2.0**-8  # rounds for `values` leave precision to the last one
_MOST_SCORES, _LEAST_ROWS = 2**21, 16  # that the reference computes in a round; of each head


class Recipe(NamedTuple):
    kind: Kind
    seed: int
    shuffled: bool = True  # the pages


def inputs_of(problem: Attention, recipe: Recipe, compute: str | None) -> Inputs:
    kinds: dict[str, type[Inputs]] = {"census": Census, "pick": Pick, "sharp": Sharp, "real": Real}
    return kinds[recipe.kind](problem, np.random.default_rng(recipe.seed), compute)


class Inputs(ABC):
    """Random inputs, of which the reference judges as many rows as it can afford."""

    q: Numbers
    k: Numbers
    v: Numbers
    exact_scores = False

    def __init__(self, problem: Attention, random: np.random.Generator, compute: str | None) -> None:
        self.problem, self._random, self._compute = problem, random, compute
        self.first_queries, self.first_keys = (
            np.cumsum((0, *each)) for each in (problem.q_lens, problem.kv_lens)
        )
        self.start, self.stop = np.array(list(problem._visible())).T
        self._first_key = np.repeat(self.first_keys[:-1], problem.q_lens)  # of each query's sequence
        self._kv_head = np.arange(problem.heads) // (problem.heads // problem.kv_heads)
        self._q_shape = (self.first_queries[-1], problem.heads, problem.head_dim)
        self._kv_shape = (self.first_keys[-1], problem.kv_heads, problem.head_dim)
        self._dtype = dtypes.resolve(problem.dtype).numpy
        # About the weight of all the keys together, so that it counts at any length.
        sinks = random.uniform(-2, 2, problem.heads) + math.log(max(problem.kv_lens))
        self.sinks = (
            sinks.astype(self._dtype).astype(np.float32) if problem.sinks else np.full(problem.heads, -np.inf)
        )
        self._make()

    @abstractmethod
    def _make(self) -> None:
        """Set `q`, `k` and `v`."""

    @property
    def roundoff(self) -> float:
        return _EXACT_ROUNDOFF

    def head(self, sequence: int, head: int, rows: Numbers, *, kv: tuple[int, int] | None = None) -> Head:
        """`rows` count through all sequences. `kv` is another sequence and head to take K and V from."""
        source, kv_head = kv or (sequence, self._kv_head[head])
        keys = slice(*self.first_keys[source : source + 2])
        operands = (self.q[rows, head], self.k[keys, kv_head], self.v[keys, kv_head])
        q, k, v = (each.astype(np.float64) for each in operands)
        problem, sink = self.problem, float(self.sinks[head])
        return Head(q, k, v, self.start[rows], self.stop[rows], problem.scale, problem.softcap, sink)

    def answer_of(self, head: Head) -> Answer:
        return head.answer(self.roundoff, exact_scores=self.exact_scores)

    @functools.cached_property
    def answer(self) -> Answer:
        """A row that is not computed must still lie within the range of V."""
        problem, lse_shape = self.problem, self._q_shape[:2]
        loose = 2 * np.float32(np.abs(self.v.astype(np.float32)).max())
        out, lse = np.zeros(self._q_shape, np.float32), np.zeros(lse_shape, np.float32)
        answer = Answer(out, np.full(self._q_shape, loose), lse, np.full(lse_shape, np.float32(1e30)))
        lse[self.start == self.stop] = self.sinks
        most_rows = max(_MOST_SCORES // (problem.heads * len(self.k)), _LEAST_ROWS)
        for sequence, count in enumerate(problem.q_lens):
            for head in range(problem.heads if count else 0):
                rows = self.first_queries[sequence] + self._random.permutation(count)[:most_rows]
                for whole, part in zip(answer, self.answer_of(self.head(sequence, head, rows)), strict=True):
                    whole[rows, head] = part
        return answer

    def _signs(self, shape: tuple[int, ...]) -> Numbers:
        return np.where(self._random.integers(0, 2, shape, np.int8), np.int8(1), np.int8(-1))

    def _integers(self) -> Numbers:
        return self._random.integers(-8, 9, self._kv_shape, np.int8).astype(self._dtype)

    def _multiplier(self, logit: float, product: float = 1) -> float:
        """The power of two for Q that takes `product` to at least `logit`, as far as fp16 allows."""
        return float(2.0 ** min(math.ceil(math.log2(logit / (self.problem.scale * product))), 15))

    def _closed_form(self, scores: Numbers, count: Numbers, total: Numbers, allowed: Any) -> Answer:
        """Where `count` keys share a row's score, and their values add up to `total`."""
        cap = self.problem.softcap
        logits = self.problem.scale * scores.astype(np.float64)
        logits = cap * np.tanh(logits / cap) if cap else logits
        with np.errstate(divide="ignore"):
            lse = np.logaddexp(logits + np.log(count)[:, None], self.sinks)
        weight = np.exp(np.where(count[:, None] > 0, logits - lse, -np.inf)).astype(np.float32)[..., None]
        lse_allowed = 4 * self.roundoff * (1 + np.abs(logits))
        return Answer(weight * total, weight * allowed + np.float32(2**-20) * (weight > 0), lse, lse_allowed)


class Census(Inputs):
    """All of a row's scores are equal, and V holds differences, so any run of keys has a small exact sum."""

    exact_scores = True
    _UNIT = 64  # keeps the mean of many keys out of fp16's subnormals

    def _make(self) -> None:
        keys, kv_heads, head_dim = self._kv_shape
        self._sums = self._signs((keys + 1, kv_heads, head_dim))
        self.v = (np.diff(self._sums, axis=0).astype(np.float32) * self._UNIT).astype(self._dtype)
        channel = self._random.integers(head_dim)
        self.k = self._signs(self._kv_shape).astype(self._dtype)
        self.k[..., channel] = 16
        # Beside a sink, a large logit would leave one of the two no weight.
        levels = np.array([0] if self.problem.sinks else [0, -1, 1]) * self._multiplier(_LARGE_LOGIT, 16)
        self.q = np.zeros(self._q_shape, self._dtype)
        self.q[..., channel] = self._random.choice(levels, self._q_shape[:2])
        self._scores = 16 * self.q[..., channel].astype(np.float64)

    def answer_of(self, head: Head) -> Answer:
        answer = super().answer_of(head)
        one_key = 2 * self._UNIT / np.maximum(head.stop - head.start, 1)[:, None]
        return answer._replace(out_allowed=np.minimum(answer.out_allowed, one_key / 4))

    @functools.cached_property
    def answer(self) -> Answer:
        last, first = (
            self._sums[self._first_key + each][:, self._kv_head] for each in (self.stop, self.start)
        )
        total = (last - first).astype(np.float32) * self._UNIT
        return self._closed_form(self._scores, self.stop - self.start, total, self._UNIT / 2)


class Pick(Inputs):
    """Each key is a code of its own, and each query that of one key which it sees."""

    exact_scores = True

    @staticmethod
    def suits(problem: Attention) -> bool:
        has_codes = problem.head_dim > sum(problem.kv_lens).bit_length()
        return has_codes and 2 * (problem.softcap or _GAP) >= _GAP and problem.scale > 2**-7

    def _make(self) -> None:
        (keys, kv_heads, head_dim), random = self._kv_shape, self._random
        bits = int(keys).bit_length()
        names = np.stack([random.permutation(keys) for _ in range(kv_heads)], axis=1)
        digits = (names[..., None] >> np.arange(bits) & 1).astype(np.int8) * np.int8(2) - np.int8(1)
        # One channel is kept for a threshold, which puts the chosen key above zero and the others below.
        spare = random.integers(head_dim)
        bit_of = np.insert(random.permutation(head_dim - 1) % bits, spare, 0)
        codes = digits[..., bit_of] * self._signs((kv_heads, head_dim))
        distance = (head_dim - 1) // bits
        self.k, self.v = codes.astype(self._dtype), self._integers()
        self.k[..., spare] = head_dim - 1 - distance
        threshold = float(self.k[0, 0, spare])

        start, stop, shape = (
            self.start[:, None],
            np.maximum(self.stop, self.start + 1)[:, None],
            self._q_shape[:2],
        )
        chosen = np.choose(
            random.integers(0, 4, shape), [start, stop - 1, *[random.integers(start, stop, shape)] * 2]
        )
        self._chosen = np.minimum(self._first_key[:, None] + chosen, keys - 1)
        cap = self.problem.softcap
        multiplier = self._multiplier(4 * cap if cap else _GAP / 2, distance)
        lowered = np.ones(shape) if cap else random.integers(0, 2, shape)
        self.q = (codes[self._chosen, self._kv_head] * np.float32(multiplier)).astype(self._dtype)
        self.q[..., spare] = -multiplier * lowered
        self._scores = multiplier * (head_dim - 1 - threshold * lowered)

    @functools.cached_property
    def answer(self) -> Answer:
        values = self.v[self._chosen, self._kv_head].astype(np.float32)
        answer = self._closed_form(self._scores, np.minimum(self.stop - self.start, 1), values, 0.25)
        # The score is a difference of two large numbers, and a sink may weigh nearly as much.
        return answer._replace(lse_allowed=2 * answer.lse_allowed)


class Sharp(Inputs):
    """Scores lie far apart or tie, over every channel. A masked key often has the largest."""

    def _make(self) -> None:
        cap, self.exact_scores = self.problem.softcap, not self.problem.softcap
        # Under a cap they spread over its bend instead.
        multiplier = (
            self._multiplier(cap, 2 * math.sqrt(self.problem.head_dim)) if cap else self._multiplier(_GAP / 2)
        )
        self.q = (self._signs(self._q_shape) * np.float32(multiplier)).astype(self._dtype)
        self.k, self.v = self._signs(self._kv_shape).astype(self._dtype), self._integers()

    def answer_of(self, head: Head) -> Answer:
        answer = super().answer_of(head)
        return answer._replace(
            out_allowed=answer.out_allowed + 2**-12
        )  # for the keys that weigh nearly nothing


class Real(Inputs):
    """Normal numbers, with logits of the order of one. Half of V's channels have a mean."""

    def _make(self) -> None:
        q, k, v = (
            self._random.standard_normal(each, np.float32) for each in (self._q_shape, *[self._kv_shape] * 2)
        )
        q *= 1.5 / (self.problem.scale * math.sqrt(self.problem.head_dim))
        v[..., ::2] += 1
        self.q, self.k, self.v = (each.astype(self._dtype) for each in (q, k, v))

    @property
    def roundoff(self) -> float:
        """The operands', or that of fp32 sums which truncate and of a fast exp, or that of `compute`."""
        keys, stored = max(self.problem.kv_lens), dtypes.resolve(self.problem.dtype).format
        assert stored is not None
        in_sums = 2 + math.sqrt(keys) / 2
        declared = {None: 0, "tf32": 2.0**-9, "fp16": in_sums * 2.0**-11, "bf16": in_sums * 2.0**-8}
        return max(stored.unit_roundoff, declared[self._compute]) + 2.0**-24 * (32 + keys / 8)
