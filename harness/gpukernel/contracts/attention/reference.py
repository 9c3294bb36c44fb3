"""Attention in float64 for some rows of one head, and how far rounding may move it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]
# A rounding's deviation is 0.43 roundoffs, so this is nine deviations.
_ROUNDOFFS = 4


class Answer(NamedTuple):
    """Values, and the error allowed in each."""

    out: Numbers
    out_allowed: Numbers
    lse: Numbers
    lse_allowed: Numbers


@dataclass(frozen=True)
class Head:
    """Each query sees the keys from its `start` to before its `stop`."""

    q: Numbers
    k: Numbers
    v: Numbers
    start: Numbers
    stop: Numbers
    scale: float
    softcap: float | None
    sink: float = -np.inf

    def logits(self) -> Numbers:
        """Minus infinity where masked."""
        scores = self.scale * (self.q @ self.k.T)
        if self.softcap:
            scores = self.softcap * np.tanh(scores / self.softcap)
        keys = np.arange(len(self.k))
        return np.where((self.start[:, None] <= keys) & (keys < self.stop[:, None]), scores, -np.inf)

    def answer(self, roundoff: float, *, exact_scores: bool = False) -> Answer:
        """Q times the scale, the scores, the weights and the output may each be rounded once, or twice."""
        logits = self.logits()
        top = np.maximum(logits.max(axis=1, initial=-np.inf), self.sink)
        powers = np.exp(logits - np.where(np.isfinite(top), top, 0)[:, None])
        total = powers.sum(axis=1) + np.exp(self.sink - np.where(np.isfinite(top), top, 0))
        weights = powers / np.where(total > 0, total, 1)[:, None]
        out = weights @ self.v

        # In roundoffs squared. An error in a score moves the output towards or away from that key's value.
        score_variance = np.where(np.isfinite(logits), logits, 0) ** 2 + self.scale**2 * (
            self.q**2 @ self.k.T**2
        )
        variance = 2 * weights**2 @ self.v**2 + out**2
        if not exact_scores:
            pull = weights**2 * score_variance
            variance += np.abs(
                pull @ self.v**2 - 2 * out * (pull @ self.v) + out**2 * pull.sum(axis=1)[:, None]
            )
        lse_variance = 1 + (weights * score_variance).sum(axis=1)
        lse = top + np.log(np.where(total > 0, total, 1))
        margin = _ROUNDOFFS * roundoff
        return Answer(out, margin * np.sqrt(variance), lse, margin * np.sqrt(lse_variance))
