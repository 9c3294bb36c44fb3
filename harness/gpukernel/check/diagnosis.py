"""Explains a failed GEMM. Only a failure imports this, and NumPy with it."""

from __future__ import annotations

import contextlib
from dataclasses import replace

import numpy as np

from gpukernel.check import causes, evidence, finding, message, recipes
from gpukernel.check.arithmetic import weaker_than
from gpukernel.check.finding import Finding
from gpukernel.check.gemm_stage import GemmStage
from gpukernel.check.message import Picture
from gpukernel.check.session import Failure, Session
from gpukernel.check.shrinking import Neighbours
from gpukernel.check.trial import Conditions, Outcome
from gpukernel.core.errors import CHECKS, KernelCheckError
from gpukernel.core.gemm import Gemm

_MOST_SAMPLES = 32  # runs on further inputs, where few elements are wrong
_FEW_LINES = 32


class Diagnosis:
    def __init__(self, session: Session, stage: GemmStage, failure: Failure) -> None:
        self._session, self._stage, self._failure = session, stage, failure
        self._problem, self._recipe = stage.problem, failure.round.recipe
        self._picture: Picture | None = None
        self._finding = finding.of_memory(failure.outcome) or Finding(self._recipe.check)

    def investigate(self) -> None:
        """While the stage still holds the failed trial."""
        outcome = self._failure.outcome
        if outcome.symptom != "wrong":
            return
        window = self._look(outcome)
        # What is known so far stands if the kernel dies, or `run` raises, in an experiment.
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            self._finding = self._from_history() or (
                self._of_values(window) if self._recipe.check == "values" else self._of_precision(window)
            )

    def error(self) -> KernelCheckError:
        session, problem, smallest, advice = self._session, self._problem, None, []
        if self._may_vary():
            neighbours = Neighbours(problem, self._symptom_of, self._symptom(self._failure))
            if neighbours.apply:
                advice, smallest = neighbours.advice(), neighbours.smallest()
        skipped = [name for name in CHECKS if name not in session.checks]
        repeat = message.call_text(
            "check_gemm", repr(smallest or problem), session.seed, session.compute, skipped
        )
        shown = None if smallest == problem else smallest
        error = message.failure(
            self._finding, repr(problem), self._picture, repeat, smallest=shown, advice=advice
        )
        error.smallest = smallest
        return error

    def _retry(self, conditions: Conditions) -> Outcome:
        return self._stage.trial(self._session.run, self._recipe, conditions)

    def _look(self, outcome: Outcome) -> evidence.Window:
        window = evidence.window_of(self._stage, outcome.tally)
        self._picture = evidence.picture_of(self._problem, window, outcome.tally)
        return window

    def _from_history(self) -> Finding | None:
        passed = self._failure.passed
        if (
            passed
            and "repeat" in self._session.checks
            and self._stage.trial(self._session.run, *passed[0]).symptom
        ):
            return finding.NOT_REPEATABLE
        return None

    def _of_values(self, first_window: evidence.Window) -> Finding:
        _, (recipe, conditions), outcome = self._failure
        checks, tally = self._session.checks, outcome.tally
        if not outcome.launched and self._stage.result.ptr == self._stage.operands["c"].array.ptr:
            # Where beta is 1, elements whose product is zero are right though nothing wrote them.
            least = self._stage.result.size * (0.5 if self._problem.beta else 1)
            calm = self._retry(conditions.calm()).tally if tally.unchanged == tally.wrong >= least else None
            if calm and calm.unchanged == calm.wrong > 0:
                return self._allowed(message.NOTHING_LAUNCHED)
        if recipe.nonfinite:
            return Finding("values", "NaN and infinity are mishandled", "it is right on finite inputs")
        if self._failure.passed and "repeat" in checks:
            now, before = (
                evidence.gather(self._stage, each, first_window)
                for each in (recipe, self._failure.passed[0].recipe)
            )
            if stale := causes.of_history(now, before):
                return stale
        found, shown = finding.by_experiment(outcome, conditions, self._retry, checks, exact=recipe.is_exact)
        tile = self._problem._limits and self._problem._limits.tile
        at_edge = causes.of_place(self._problem, shown.tally, tile)
        if found and found.check == "unwritten" and found is not finding.READS_OUTPUT and at_edge:
            return found._replace(cause=at_edge.cause, detail=f"{at_edge.detail}; they are never written")
        return found or self._allowed(causes.of_values(self._samples()) or at_edge or Finding("values"))

    def _samples(self) -> list[evidence.Evidence]:
        seen: list[evidence.Evidence] = []
        for index in range(_MOST_SAMPLES):
            recipe = self._recipe.seeded(self._session.seed_of(100 + index)) if index else self._recipe
            outcome = self._stage.trial(self._session.run, recipe, self._failure.round.conditions.calm())
            if outcome.symptom == "wrong":
                window = evidence.window_of(self._stage, outcome.tally) if seen else self._look(outcome)
                seen.append(evidence.gather(self._stage, recipe, window))
            if len(seen) > 1 and sum(each.window.wrong.sum() for each in seen) >= causes.ENOUGH_ELEMENTS:
                break
        return seen

    def _of_precision(self, window: evidence.Window) -> Finding:
        session, stage, recipe = self._session, self._stage, self._recipe
        if recipe.kind == recipes.EXTREME:
            seen = evidence.gather(stage, recipe, window)
            if found := causes.of_least_byte(seen):
                return self._gross(found.detail)._replace(cause=found.cause)
            if np.all(np.abs(window.got - window.expected) <= 2.0**-10 * np.abs(window.expected)):
                return Finding(
                    "precision", "integer sums lose their last bits", "as if they were held in floats"
                )
            return self._gross("it is right on small sums, and wrong on large ones or on -128")
        few = window.wrong.sum() < causes.ENOUGH_ELEMENTS
        if found := causes.of_rounding(self._samples() if few else [evidence.gather(stage, recipe, window)]):
            return found
        enough = failure = None
        for compute in weaker_than(session.compute, stage.element):
            if not (failure := self._failure_as(compute)):
                enough = compute
                break
        if failure and failure.round.recipe.check == "values":
            return self._gross("it also fails on some whole numbers, where nothing is rounded")
        advice = f"If that is intended, pass compute={enough!r}." if enough else ""
        usual = replace(recipe, spread=(0, 0))
        trials = (
            stage.trial(session.run, usual.seeded(seed), self._failure.round.conditions) for seed in range(8)
        )
        if usual != recipe and not any(each.symptom for each in trials):
            if window.wrong.sum() < 8:  # then those trials may have passed by chance
                return Finding("precision", advice=advice)
            detail = "it is right on inputs near 1: look at zeros and subnormals, and for too small a range"
            return Finding("precision", "very small or large inputs are mishandled", detail, advice)
        if enough:
            return Finding(
                "precision", "weaker arithmetic", f"it passes as {enough}, but not as declared", advice
            )
        norms = window.allowed / recipe.allowed.per_norm
        is_gross = np.any(~(np.abs(window.got - window.expected) <= norms / 2) & window.wrong)
        return self._gross("the errors are too large for rounding") if is_gross else Finding("precision")

    def _failure_as(self, compute: str) -> Failure | None:
        """A small problem can hide a fault by chance, so it must pass on several sets of inputs."""
        session, problem = self._session, self._problem
        seeds = range(_MOST_SAMPLES // 2 if min(problem.m, problem.n) < _FEW_LINES else 1)
        sessions = (replace(session, compute=compute, seed=session.seed + each) for each in seeds)
        return next(filter(None, (each.first_failure(self._stage) for each in sessions)), None)

    def _gross(self, detail: str) -> Finding:
        """For a fault that the whole numbers happened to miss."""
        return Finding("values" if "values" in self._session.checks else "precision", None, detail)

    def _allowed(self, found: Finding) -> Finding:
        return found if found.check in self._session.checks else found._replace(check="values")

    def _may_vary(self) -> bool:
        """Not if `run` closes over the problem, and so would overrun the arrays of a smaller one."""
        cells = [
            cell
            for each in (self._session.run, self._session.prepare)
            for cell in getattr(each, "__closure__", None) or ()
        ]
        with contextlib.suppress(ValueError):  # an empty cell
            if any(cell.cell_contents is self._problem for cell in cells):
                return False
        is_steady = (
            self._finding is not finding.NOT_REPEATABLE
            and self._finding.cause != message.NOTHING_LAUNCHED.cause
        )
        return bool(self._problem._limits) and is_steady and not self._session.device.lost

    def _symptom(self, failure: Failure) -> str:
        symptom = failure.outcome.symptom
        return f"{symptom} {failure.round.recipe.check if symptom == 'wrong' else ''}"

    def _symptom_of(self, problem: Gemm) -> str | None:
        try:
            with self._session.stage(problem) as stage:
                failure = self._session.first_failure(stage)
        except Exception:
            return "error"
        return self._symptom(failure) if failure else None
