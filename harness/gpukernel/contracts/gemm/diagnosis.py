"""Explains a GEMM's wrong values."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from gpukernel.check.arithmetic import weaker_than
from gpukernel.check.contract import Failure
from gpukernel.check.engine import first_failure, symptom_of
from gpukernel.check.finding import NOTHING_LAUNCHED, READS_OUTPUT, Finding
from gpukernel.check.guarded import Guarded
from gpukernel.contracts.gemm import causes, evidence, recipes
from gpukernel.contracts.gemm.contract import GemmContract
from gpukernel.contracts.gemm.extremes import RANGE, has_extreme_alpha
from gpukernel.core.errors import DeviceFault

_MOST_SAMPLES = 32  # runs on further inputs, where few elements are wrong
_FEW_LINES = 32


class Diagnosis:
    def __init__(self, contract: GemmContract, failure: Failure) -> None:
        self._session, self._contract, self._failure = contract.session, contract, failure
        self._problem, self._recipe = contract.problem, failure.round.recipe

    def finding(self) -> Finding:
        with np.errstate(all="ignore"):
            if self._recipe.aim:
                return self._of_extremes(self._recipe.aim)
            return (self._of_values if self._recipe.check == "values" else self._of_precision)(
                self._contract.window
            )

    def refined(self, found: Finding) -> Finding:
        """Whether a 32-bit offset overflows, in an operand that is large enough."""
        operands, fault = self._contract.operands, self._failure.outcome.fault
        large = [name for name in "abc" if operands[name].extent > 2**31]
        if not large or found.check == "precision":
            return found
        spans = f"{large[0].upper()} spans {operands[large[0]].extent / 2**30:.0f} GiB"
        if self._session.device.lost or not (
            _wraps_into(fault, [operands[name] for name in large]) or self._passes_closer(large)
        ):
            return found._replace(advice=f"{spans}: look for a 32-bit offset that overflows.")
        cause, advice = (
            "a 32-bit offset overflows",
            "Widen it before it is multiplied, or leave out huge=True.",
        )
        if fault:
            return found._replace(
                detail=f"{cause}, as {spans}; {found.detail}", advice=advice, is_complete=True
            )
        return Finding(
            found.check, cause, f"{spans}, and it is right with shorter rows", advice, is_complete=True
        )

    def _passes_closer(self, names: list[str]) -> bool:
        """With the same sizes, and rows that are still padded and aligned as they were."""
        p = self._problem
        spare = {name: p.leading(name) - p.dense_leading(name) for name in names}
        closer: dict[str, Any] = {
            f"ld{name}": p.dense_leading(name) + 256 + spare[name] % 256 for name in names
        }
        return min(spare.values()) > 512 and not symptom_of(self._session, replace(p, **closer))

    def _of_extremes(self, aim: Finding) -> Finding:
        control, conditions = self._recipe.control, self._failure.round.conditions
        assert control is not None
        if any(self._contract.trial(control.seeded(seed), conditions).symptom for seed in range(8)):
            return self._gross("it is also wrong on some ordinary integers")
        return aim

    def _of_values(self, first_window: evidence.Window) -> Finding:
        recipe, conditions, outcome = self._recipe, self._failure.round.conditions, self._failure.outcome
        checks, tally = self._session.checks, outcome.tally
        if not outcome.launched and self._contract.result.ptr == self._contract.operands["c"].array.ptr:
            # Where beta is 1, elements whose product is zero are right though nothing wrote them.
            least = self._contract.result.size * (0.5 if self._problem.beta else 1)
            if tally.unchanged == tally.wrong >= least:
                benign = self._contract.trial(recipe, conditions.benign()).tally
                if benign.unchanged == benign.wrong > 0:
                    return self._allowed(NOTHING_LAUNCHED)
        if recipe.nonfinite:
            return Finding("values", "NaN and infinity are mishandled", "it is right on finite inputs")
        if self._failure.passed and "repeat" in checks:
            now, before = (
                evidence.gather(self._contract, each, first_window)
                for each in (recipe, self._failure.passed[0].recipe)
            )
            if stale := causes.of_history(now, before):
                return stale
        found, shown = self._contract.experiment(self._failure)
        tile = getattr(self._problem._within, "tile", None)
        at_edge = causes.of_place(self._problem, shown.tally, tile)
        if found and found.check == "unwritten" and found is not READS_OUTPUT and at_edge:
            return found._replace(cause=at_edge.cause, detail=f"{at_edge.detail}; they are never written")
        return found or self._allowed(causes.of_values(self._samples()) or at_edge or Finding("values"))

    def _samples(self) -> list[evidence.Evidence]:
        seen: list[evidence.Evidence] = []
        for index in range(_MOST_SAMPLES):
            recipe = self._recipe.seeded(self._session.seed_of(100 + index)) if index else self._recipe
            outcome = self._contract.trial(recipe, self._failure.round.conditions.benign())
            if outcome.symptom == "wrong":
                picture = self._contract.picture(outcome)
                self._failure.picture = self._failure.picture if seen else picture
                seen.append(evidence.gather(self._contract, recipe, self._contract.window))
            if len(seen) > 1 and sum(each.window.wrong.sum() for each in seen) >= causes.ENOUGH_ELEMENTS:
                break
        return seen

    def _of_precision(self, window: evidence.Window) -> Finding:
        session, contract, recipe = self._session, self._contract, self._recipe
        if recipe.kind == recipes.EXTREME:
            seen = evidence.gather(contract, recipe, window)
            if found := causes.of_least_byte(seen):
                return self._gross(found.detail)._replace(cause=found.cause)
            if np.all(np.abs(window.got - window.expected) <= 2.0**-10 * np.abs(window.expected)):
                return Finding(
                    "precision", "integer sums lose their last bits", "as if they were held in floats"
                )
            return self._gross("it is right on small sums, and wrong on large ones or on -128")
        few = window.wrong.sum() < causes.ENOUGH_ELEMENTS
        if found := causes.of_rounding(
            self._samples() if few else [evidence.gather(contract, recipe, window)]
        ):
            return found
        # Only real numbers bring every value of an 8-bit weight, and scales that are no powers of two.
        # An extreme alpha is not tried as fp16, so passing as fp16 would prove nothing.
        may_be_logic = self._problem.beyond_dense or has_extreme_alpha(self._problem)
        if may_be_logic and (found := causes.of_values(self._samples())):
            return self._gross(found.detail)._replace(cause=found.cause)
        enough = failure = None
        for compute in weaker_than(session.compute, contract.element):
            if not (failure := self._failure_as(compute)):
                enough = compute
                break
        if failure and failure.round.check == "values":
            return self._gross("it also fails on some integers, where nothing is rounded")
        advice = f"If that is intended, pass compute={enough!r}." if enough else ""
        usual = recipe._replace(spread=(0, 0))
        trials = (contract.trial(usual.seeded(seed), self._failure.round.conditions) for seed in range(8))
        if usual != recipe and not any(each.symptom for each in trials):
            if window.wrong.sum() < 8:  # then those trials may have passed by chance
                return Finding("precision", advice=advice)
            detail = "it is right on inputs near 1: look at zeros and subnormals, and for too small a range"
            return Finding("precision", RANGE, detail, advice)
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
        lenient = copy.copy(self._contract)  # on the same operands
        for offset in range(_MOST_SAMPLES // 2 if min(problem.m, problem.n) < _FEW_LINES else 1):
            lenient.session = replace(session, compute=compute, seed=session.seed + offset)
            if failure := first_failure(lenient):
                return failure
        return None

    def _gross(self, detail: str) -> Finding:
        """For a fault that the integers happened to miss."""
        return Finding("values" if "values" in self._session.checks else "precision", None, detail)

    def _allowed(self, found: Finding) -> Finding:
        return found if found.check in self._session.checks else found._replace(check="values")


def _wraps_into(fault: DeviceFault | None, operands: list[Guarded]) -> bool:
    """Whether the address is far outside, and 2^32 bytes or elements short of one inside."""
    address = (fault and fault.address) or 0
    return any(
        each.distance(address) > 2**30 and not each.distance(address + 2**32 * size)
        for each in operands
        for size in (1, each.element.size)
    )
