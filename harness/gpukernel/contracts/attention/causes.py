"""Names the cause of wrong attention: the one mistake that gives what the kernel gave, in every round."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpukernel.check.contract import Failure, Round
from gpukernel.check.finding import Finding
from gpukernel.check.trial import Conditions
from gpukernel.contracts.attention.inputs import Recipe, inputs_of
from gpukernel.contracts.attention.mistakes import Mistake, Rows, mistakes
from gpukernel.contracts.attention.reference import Head, Numbers

if TYPE_CHECKING:
    from gpukernel.contracts.attention.contract import AttentionContract

_HEADS, _ROWS = 3, 16  # that are looked at in a round: wrong and right ones each
_TF32_BIAS = 2**-10  # it truncates


class Sample(NamedTuple):
    at: Rows
    got: Numbers
    wrong: Numbers  # by row
    lse: Numbers | None


def of_values(contract: AttentionContract, failure: Failure) -> Finding:
    failed, gentle = failure.round, Conditions(failure.round.conditions.placement)
    if (
        contract.problem.page_size
        and not contract.trial(failed.recipe._replace(shuffled=False), gentle).symptom
    ):
        return Finding("values", "the block table is not followed", "it is right if the pages lie in order")
    real = Round(Recipe("real", contract.session.seed), gentle)
    samples = [
        sample
        for each in (failed, *contract.rounds(), real)
        for sample in _samples(contract, each.recipe, gentle)
    ]
    check = "values" if "values" in contract.session.checks else failed.check
    if not any(each.wrong.any() for each in samples):
        return _of_lse(samples, check) or Finding(failed.check)
    if found := _of_empty_rows(samples, check):
        return found
    fitting = [each for each in mistakes(contract.problem) if all(_fits(each, sample) for sample in samples)]
    names = list(dict.fromkeys(each.cause for each in fitting))
    if len(names) == 1:
        is_sure = len({each.detail for each in fitting}) == 1
        return Finding(check, fitting[0].cause, fitting[0].detail if is_sure else "", fitting[0].advice)
    if failed.check == "precision":
        return _of_precision(contract, failure)
    return Finding(check, None, f"a case so small cannot tell whether {', or '.join(names)}" if names else "")


def _samples(contract: AttentionContract, recipe: Recipe, conditions: Conditions) -> Iterator[Sample]:
    if contract.trial(recipe, conditions).symptom not in (None, "wrong"):
        return
    inputs, got, wrong = contract.inputs, contract.got, contract.wrong_rows("out")
    shown = wrong if wrong.any() or not contract.problem.lse else contract.wrong_rows("lse")
    sequences = np.repeat(np.arange(contract.problem.batch), contract.problem.q_lens)
    places = {
        (int(sequences[row]), int(head))
        for chosen in (shown, ~shown)
        for row, head in _spread(np.argwhere(chosen), _HEADS)
    }
    for sequence, index in sorted(places):
        parts = [
            np.flatnonzero((sequences == sequence) & (shown[:, index] == side)) for side in (True, False)
        ]
        rows = np.concatenate([_spread(each, _ROWS) for each in parts])
        at = Rows(inputs, sequence, index, rows, inputs.head(sequence, index, rows))
        lse = got["lse"][rows, index] if "lse" in got else None
        yield Sample(at, got["out"][rows, index].astype(np.float64), wrong[rows, index], lse)


def _spread(items: Numbers, count: int) -> Numbers:
    return np.take(items, np.linspace(0, len(items) - 1, min(count, len(items))).astype(int), axis=0)


def _fits(mistake: Mistake, sample: Sample) -> bool:
    at, result = sample.at, mistake.result(sample.at)
    head = result if isinstance(result, Head) else at.head
    answer = at.inputs.answer_of(head)
    expected = answer.out if isinstance(result, Head) else result
    # A mistake in the softmax scales the rounding errors along with the values.
    allowed = (
        2 * answer.out_allowed + 16 * at.inputs.roundoff * np.abs(expected - answer.out).max(axis=1)[:, None]
    )
    is_close = (np.abs(sample.got - expected) <= allowed + 2**-20).all(axis=1)
    is_unknown = np.isinf(expected).any(axis=1) | (
        (head.start == head.stop) & np.isnan(sample.got).all(axis=1)
    )
    is_garbage = ~np.isfinite(sample.got).all(axis=1) | (sample.got == 0).all(axis=1)
    return bool(np.where(np.isnan(expected).any(axis=1), is_garbage, is_close | is_unknown).all())


def _of_empty_rows(samples: list[Sample], check: str) -> Finding | None:
    start = np.concatenate([each.at.head.start[each.wrong] for each in samples])
    stop = np.concatenate([each.at.head.stop[each.wrong] for each in samples])
    got = np.concatenate([each.got[each.wrong] for each in samples])
    if (start == stop).all():
        return Finding(check, "rows with no key are not zero", "all other rows are right")
    if np.isnan(got).all() and ((start > 0) | (start == stop)).all():
        detail = "only rows whose first keys are masked are wrong; look for -inf minus -inf"
        return Finding(check, "a fully masked tile gives NaN", detail)
    return None


def _of_lse(samples: list[Sample], check: str) -> Finding | None:
    seen = [
        (each.lse, each.at.head, each.at.inputs.answer_of(each.at.head))
        for each in samples
        if each.lse is not None
    ]
    models: dict[str, Callable[[Head, Numbers], Numbers]] = {
        "lse is in base 2": lambda head, lse: lse / math.log(2),
        "lse lacks the maximum": lambda head, lse: lse - np.maximum(head.logits().max(axis=1), head.sink),
    }
    fitting = [
        cause
        for cause, model in models.items()
        if all(
            ((np.abs(got - model(head, answer.lse)) <= 2 * answer.lse_allowed) | np.isinf(answer.lse)).all()
            for got, head, answer in seen
        )
    ]
    return Finding(check, fitting[0], "out is right") if seen and len(fitting) == 1 else None


def _of_precision(contract: AttentionContract, failure: Failure) -> Finding:
    """Weaker arithmetic is offered only where the errors fit it, and are as often up as down."""
    recipe, session = failure.round.recipe, contract.session
    contract.trial(recipe, failure.round.conditions)
    got, expected = contract.got["out"].astype(np.float32), contract.inputs.answer.out
    errors, size = np.where(expected == 0, 0, got - expected), np.linalg.norm(expected)
    slope = abs((errors * expected).sum()) / size**2
    is_biased = slope > _TF32_BIAS and slope * size > np.linalg.norm(errors) / 2
    for compute in () if is_biased else contract.computes:
        weaker = inputs_of(contract.problem, recipe, compute)
        is_weaker = weaker.roundoff > contract.inputs.roundoff
        if is_weaker and (np.abs(got - expected) <= weaker.answer.out_allowed).all():
            advice = f"If that is intended, pass compute={compute!r}."
            return Finding(
                "precision", "weaker arithmetic", f"it passes as {compute}, but not as declared", advice
            )
    return Finding(
        "values" if "values" in session.checks else "precision", None, "the errors do not look like rounding"
    )
