"""What one kind of kernel gives the engine, to get guards, repeats, shrinking, timing and tuning."""

from __future__ import annotations

import functools
import hashlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from gpukernel.check.arithmetic import COMPUTES
from gpukernel.check.finding import Finding, by_experiment
from gpukernel.check.message import Picture
from gpukernel.check.operands import Operands, Prepare
from gpukernel.check.tools import GUARDS_ONLY
from gpukernel.check.trial import Conditions, Outcome, hostile_conditions
from gpukernel.core.problem import Problem
from gpukernel.device import Array, Device

P = TypeVar("P", bound=Problem)
Run = Callable[..., object]
_imported = functools.cache(pkgutil.resolve_name)


@dataclass(frozen=True)
class Session:
    """The arguments of one check."""

    device: Device
    run: Run
    prepare: Prepare | None
    compute: str | None
    checks: frozenset[str]
    seed: int

    def seed_of(self, index: int) -> int:
        """Even and odd in turn, so that a contract can alternate between two kinds of input."""
        digest = hashlib.sha256(f"{self.seed} {index}".encode()).digest()
        return int.from_bytes(digest[:4], "big") & ~1 | index % 2


class Round(NamedTuple):
    recipe: Any  # whatever the contract makes the same inputs from, again and again
    conditions: Conditions
    check: str = "values"  # that a wrong value breaks
    exact: bool = True  # whether a right kernel gives the same bits in any order of summation
    label: str = ""  # for messages, such as "with x scaled by 64"
    advisory: bool = False  # a failure is then only a remark in the summary


@dataclass
class Failure:
    passed: list[Round]
    round: Round
    outcome: Outcome
    picture: Picture | None = None
    finding: Finding | None = None


class Contract(ABC, Generic[P]):
    """One problem's operands on a device. A subclass needs `declare`, `fill` and `judge`."""

    function: ClassVar[str] = "check"  # that repeats a failure
    positional: ClassVar[tuple[str, ...]] = ()  # the operands that `run` takes so; the rest go by keyword
    computes: ClassVar[tuple[str, ...]] = COMPUTES
    steps = GUARDS_ONLY  # the checks' own kernel, to which a contract may add steps: see csrc/steps.cuh
    timing_recipe: ClassVar[Any] = 0  # dense random values, as a card's speed depends on its data

    def __init__(self, session: Session, problem: P) -> None:
        self.session, self.device, self.problem = session, session.device, problem
        self.operands = Operands(session.device, session.checks, self.steps)
        self.declare()

    @abstractmethod
    def declare(self) -> None:
        """`self.operands.add` each operand."""

    @abstractmethod
    def fill(self, recipe: Any, conditions: Conditions) -> None:
        """Write the `in` and `inout` operands, whose `.array` has just been placed."""

    @abstractmethod
    def judge(self, recipe: Any, results: Mapping[str, Array]) -> Picture | None:
        """Where the results are wrong, as `compare` finds it. A step on the device may tally instead."""

    def rounds(self) -> Iterable[Round]:
        """Each is asked for once the last has run. By default, a recipe is a seed."""
        hostile = hostile_conditions(self.session.checks, late=self.operands.stream is not None)
        return [Round(self.session.seed_of(index), each) for index, each in enumerate(hostile)]

    @classmethod
    def call(cls, run: Run, problem: P, arguments: Mapping[str, object]) -> object:
        __tracebackhide__ = True
        keywords = dict(arguments)
        return run(problem, *[keywords.pop(name) for name in cls.positional], **keywords)

    def results(self, returned: object) -> Mapping[str, Array]:
        """The `out` and `inout` operands by name, or what `run` returned in their place."""
        __tracebackhide__ = True
        return self.operands.results(returned, self.problem)

    def picture(self, outcome: Outcome) -> Picture | None:
        """Of the trial that has just ended."""
        return outcome.picture

    def counts(self, failure: Failure) -> bool:
        """Wrong values under a skipped check count only if another check is to blame for them."""
        if failure.round.check in self.session.checks:
            return True
        found, _ = self.experiment(failure)
        return found is not None and found.check in self.session.checks

    def explain(self, failure: Failure) -> Finding:
        """Why the values are wrong. This may run further trials, and replace the failure's picture."""
        return self.experiment(failure)[0] or Finding(failure.round.check)

    def refine(self, failure: Failure, found: Finding) -> Finding:
        """A last word on any failure, those of memory too."""
        return found

    def advice(self, finding: Finding) -> Iterable[str]:
        """More lines for the message of any failure."""
        return ()

    def describe(self, problem: P) -> tuple[str, str]:
        """The problem as a message names it, and as the arguments that follow `device, run`."""
        return (spelled := repr(problem)), spelled

    def close(self) -> None:
        self.operands.release()

    # The rest is the engine's, for a contract to call.

    def load(self, recipe: Any, conditions: Conditions) -> None:
        self.operands.place(conditions)
        self.fill(recipe, conditions)

    def trial(self, recipe: Any, conditions: Conditions) -> Outcome:
        """Run the kernel once, on fresh operands."""
        __tracebackhide__ = True
        self.load(recipe, conditions)
        arguments = self.operands.arguments(self.session.prepare, self.problem, conditions)

        def call() -> object:
            __tracebackhide__ = True
            return self.call(self.session.run, self.problem, arguments)

        def judge(returned: object) -> Picture | None:
            __tracebackhide__ = True
            return self.judge(recipe, self.results(returned))

        return self.operands.observe(conditions, call, judge)

    def experiment(self, failure: Failure) -> tuple[Finding | None, Outcome]:
        """See `by_experiment`."""
        failed = failure.round
        return by_experiment(
            failure.outcome,
            failed.conditions,
            lambda conditions: self.trial(failed.recipe, conditions),
            self.session.checks,
            exact=failed.exact,
        )


def contract_of(problem: object) -> type[Contract[Any]]:
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Gemm or another kind of problem, not {problem!r}")
    home = problem.__contract__
    found: type[Contract[Any]] = _imported(home) if isinstance(home, str) else home
    return found
