"""The one loop of every check: rounds, then a failure's explanation, its smallest case and its message."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from gpukernel.check import finding, message
from gpukernel.check.contract import Contract, Failure, Round, Run, Session, contract_of
from gpukernel.check.operands import Prepare, replacements
from gpukernel.check.shrinking import Neighbours
from gpukernel.check.trial import Conditions, Outcome
from gpukernel.core import journal, settings
from gpukernel.core.errors import CHECKS, KernelCheckError
from gpukernel.core.problem import Problem
from gpukernel.device import Array, Device
from gpukernel.frameworks.hosting import triton_on


def check(
    device: Device,
    run: Run,
    problem: Problem,
    *,
    prepare: Prepare | None = None,
    compute: str | None = None,
    skip: Iterable[str] = (),
    seed: int | None = None,
) -> None:
    """Raise a `KernelCheckError` unless `run` keeps the problem's contract. Keywords are `check_gemm`'s."""
    __tracebackhide__ = True
    kind = contract_of(problem)
    if not callable(run):
        raise TypeError(
            f"run must be a function of ({', '.join(['problem', *kind.positional])}), not {run!r}"
        )
    if compute is not None and compute not in kind.computes:
        raise ValueError(f"compute must be None or one of {', '.join(kind.computes)}, not {compute!r}")
    session = Session(device, run, prepare, compute, _chosen_checks(skip), _chosen_seed(seed))
    with triton_on(device), settings.override(races=False):
        with contextlib.closing(kind(session, problem)) as contract:
            journal.record(journal.Checking(contract.describe(problem)[0]))
            if (failure := first_failure(contract)) is None:
                return
            found = contract.refine(failure, _investigate(contract, failure))
        raise _error(contract, failure, found) from failure.outcome.fault


def first_failure(contract: Contract[Any]) -> Failure | None:
    __tracebackhide__ = True
    passed: list[Round] = []
    for each in contract.rounds():
        failure = Failure(passed, each, _sifted_trial(contract, each))
        if not failure.outcome.symptom:
            passed.append(each)
        elif failure.outcome.symptom != "wrong" or contract.counts(failure):
            if not each.advisory:
                return failure
            found = _investigate(contract, failure)
            subject = _subject(contract, failure)
            journal.record(journal.Remark(message.headline(found, subject, failure.picture)))
    return None


def random_operands(device: Device, problem: Problem) -> dict[str, Array]:
    """A problem's arrays by name, dense and random in every bit, as a card's speed depends on its data."""
    session = Session(device, lambda: None, None, None, frozenset(CHECKS), 0)
    with contextlib.closing(contract_of(problem)(session, problem)) as contract:
        contract.load(contract.timing_recipe, Conditions("start"))
        device.synchronize()
        # Once it is out of the contract's hands, the memory lives as long as the array does.
        return {name: contract.operands.pop(name).array for name in list(contract.operands)}


def bound_call(
    run: Run,
    problem: Problem,
    arrays: Mapping[str, Array],
    prepare: Prepare | None = None,
    stream: object = None,
) -> Callable[[], object]:
    """`run` with its arguments, after `prepare` has had its say."""
    device = next(iter(arrays.values())).device
    given = {**arrays, **replacements(device, prepare, problem, arrays)}
    return functools.partial(
        contract_of(problem).call, run, problem, given | ({"stream": stream} if stream else {})
    )


def _sifted_trial(contract: Contract[Any], each: Round) -> Outcome:
    """A read that races does no harm if its value is dropped, which takes two more runs to tell."""
    __tracebackhide__ = True
    outcome = contract.trial(each.recipe, each.conditions)
    reads = [race.plain_read for race in outcome.races]
    if outcome.symptom != "race" or outcome.tally.wrong or not all(reads):
        return outcome
    contract.trial(each.recipe, replace(each.conditions, watch="trace"))
    sifted = contract.trial(each.recipe, replace(each.conditions, watch="sift"))
    for read in filter(None, () if sifted.symptom else reads):
        journal.record(journal.Remark(f"a read at {read.where} races, but its value is dropped"))
    return sifted


def _investigate(contract: Contract[Any], failure: Failure) -> finding.Finding:
    """While the contract still holds the failed trial."""
    if found := finding.of_memory(failure.outcome):
        return found
    failure.picture = failure.picture or contract.picture(failure.outcome)
    if failure.finding:
        return failure.finding
    # What is known so far stands if the kernel dies, or `run` raises, in an experiment.
    with contextlib.suppress(Exception):
        first = failure.passed[0] if failure.passed and "repeat" in contract.session.checks else None
        if first and contract.trial(first.recipe, first.conditions).symptom:
            return finding.NOT_REPEATABLE
        return contract.explain(failure)
    return finding.Finding(failure.round.check)


def _error(contract: Contract[Any], failure: Failure, found: finding.Finding) -> KernelCheckError:
    session, problem, smallest, advice = contract.session, contract.problem, None, [*contract.advice(found)]
    is_steady = found is not finding.NOT_REPEATABLE and found.cause != finding.NOTHING_LAUNCHED.cause
    if problem._within and is_steady and not _closes_over(session, problem) and not session.device.lost:
        neighbours = Neighbours(problem, functools.partial(symptom_of, session), _symptom(failure))
        if neighbours.apply:
            hints = neighbours.advice()
            advice += [] if found.is_complete else hints
            smallest = neighbours.smallest()
    skipped = tuple(name for name in CHECKS if name not in session.checks)
    options = [f"compute={session.compute!r}"] * bool(session.compute) + [f"skip={skipped!r}"] * bool(skipped)
    arguments = ["device", "run", contract.describe(smallest or problem)[1], *options, f"seed={session.seed}"]
    repeat = f"{contract.function}({', '.join(arguments)})"
    shown = None if smallest == problem else smallest
    error = message.failure(found, _subject(contract, failure), failure.picture, repeat, shown, advice)
    error.smallest = smallest
    return error


def _subject(contract: Contract[Any], failure: Failure) -> str:
    return f"{contract.describe(contract.problem)[0]} {failure.round.label}".rstrip()


def _closes_over(session: Session, problem: Problem) -> bool:
    """Such a `run` would overrun the arrays of a smaller problem."""
    closures = (getattr(each, "__closure__", None) or () for each in (session.run, session.prepare))
    with contextlib.suppress(ValueError):  # an empty cell
        return any(cell.cell_contents is problem for cells in closures for cell in cells)
    return False


def _symptom(failure: Failure) -> str:
    symptom = failure.outcome.symptom
    return f"{symptom} {failure.round.check if symptom == 'wrong' else ''}"


def symptom_of(session: Session, problem: Problem) -> str | None:
    try:
        with contextlib.closing(contract_of(problem)(session, problem)) as contract:
            failure = first_failure(contract)
    except Exception:
        return "error"
    return _symptom(failure) if failure else None


def _chosen_checks(skip: Iterable[str] | str) -> frozenset[str]:
    names = {skip} if isinstance(skip, str) else set(skip)
    if unknown := names.difference(CHECKS):
        raise ValueError(f"skip names {unknown.pop()!r}, which is no check; use {', '.join(CHECKS)}")
    return frozenset(CHECKS) - names


def _chosen_seed(seed: int | None) -> int:
    seed = settings.current().seed if seed is None else seed
    if seed is None:
        return int.from_bytes(os.urandom(4), "big") >> 1
    if isinstance(seed, bool) or not hasattr(seed, "__index__"):
        raise TypeError(f"seed must be an integer, not {seed!r}")
    return int(seed)
