"""The trials that make up one `check_gemm`."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpukernel.check import recipes
from gpukernel.check.finding import by_experiment
from gpukernel.check.gemm_stage import GemmStage, Prepare, Run
from gpukernel.check.recipes import Recipe
from gpukernel.check.trial import Conditions, Outcome, hostile_conditions
from gpukernel.core.gemm import Gemm
from gpukernel.device import Device


class Round(NamedTuple):
    recipe: Recipe
    conditions: Conditions


class Failure(NamedTuple):
    passed: list[Round]
    round: Round
    outcome: Outcome


@dataclass(frozen=True)
class Session:
    device: Device
    run: Run
    prepare: Prepare | None
    compute: str | None
    checks: frozenset[str]
    seed: int

    def stage(self, problem: Gemm) -> GemmStage:
        return GemmStage(self.device, problem, self.checks, self.prepare)

    def seed_of(self, index: int) -> int:
        """Even and odd in turn, which inputs.cuh tells apart."""
        digest = hashlib.sha256(f"{self.seed} {index}".encode()).digest()
        return int.from_bytes(digest[:4], "big") & ~1 | index % 2

    def rounds(self, problem: Gemm) -> list[Round]:
        first, second, third = hostile_conditions(self.checks, late=problem.stream)
        exact = recipes.exact(problem, self.compute)
        inexact = recipes.inexact(problem, self.compute) if "precision" in self.checks else []
        plan = [(exact, first), (exact, second)] if "repeat" in self.checks else [(exact, first)]
        plan += [(recipe, third) for recipe in inexact or [exact] * ("bounds" in self.checks)]
        if problem.nonfinite and "int" not in problem.dtype + problem.out_dtype:
            plan.append((replace(exact, nonfinite=True), first))
        return [Round(recipe.seeded(self.seed_of(index)), each) for index, (recipe, each) in enumerate(plan)]

    def first_failure(self, stage: GemmStage) -> Failure | None:
        __tracebackhide__ = True
        passed: list[Round] = []
        for each in self.rounds(stage.problem):
            outcome = stage.trial(self.run, *each)
            if not outcome.symptom:
                passed.append(each)
            elif (
                outcome.symptom != "wrong"
                or each.recipe.check in self.checks
                or self._hides_more(stage, each, outcome)
            ):
                return Failure(passed, each, outcome)
        return None

    def _hides_more(self, stage: GemmStage, failed: Round, outcome: Outcome) -> bool:
        """With `values` skipped, wrong values count only if another check is to blame for them."""

        def retry(conditions: Conditions) -> Outcome:
            return stage.trial(self.run, failed.recipe, conditions)

        finding, _ = by_experiment(
            outcome, failed.conditions, retry, self.checks, exact=failed.recipe.is_exact
        )
        return finding is not None and finding.check in self.checks
