"""The contract of any kernel that has a reference."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukernel.check.contract import Contract, Failure, Round, Run
from gpukernel.check.finding import NOT_REPEATABLE, NOTHING_LAUNCHED, READS_OUTPUT, Finding
from gpukernel.check.guarded import layout_of, poison_of
from gpukernel.check.message import Picture
from gpukernel.check.operands import remark_on_returned_result
from gpukernel.check.tools import Tally
from gpukernel.check.trial import FINITE, Conditions, Outcome, hostile_conditions
from gpukernel.contracts.reference import hints, patterns, precision
from gpukernel.contracts.reference.calling import Caller
from gpukernel.contracts.reference.evaluation import Evaluator
from gpukernel.contracts.reference.expectation import Expectation, Terms, Verdict
from gpukernel.contracts.reference.inputs import Input, Inputs, is_tensor
from gpukernel.contracts.reference.rounding import COMPUTES
from gpukernel.contracts.reference.variations import Variation, own_strides, variations
from gpukernel.core import journal
from gpukernel.core.errors import DeviceFault, KernelCheckError, LaunchError
from gpukernel.core.problem import Problem
from gpukernel.device import Array

_MOST_VARIED = 2**24  # elements of the inputs, unless `vary` asks for it
_ONLY_A_NOTE = "(vary=True makes this a failure, and vary=False omits it)"


@dataclass(frozen=True, eq=False)
class Reference(Problem):
    """The arguments of `check_kernel` that say what the kernel must do."""

    __contract__ = "gpukernel.contracts.reference.contract:ReferenceContract"

    function: Callable[..., object]
    inputs: Any
    out_dtype: object = None
    inout: Iterable[str | int] | str | int = ()
    vary: bool | None = None
    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        if self.vary not in (None, True, False):
            raise TypeError(f"vary must be True, False or None, not {self.vary!r}")
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not (hasattr(value, "__float__") and 0 <= value < math.inf):
                raise ValueError(f"{name} must be a number of 0 or more, not {value!r}")
        if isinstance(self.inout, Iterator):
            object.__setattr__(self, "inout", tuple(self.inout))


class ReferenceContract(Contract[Reference]):
    """It holds one set of inputs at a time. A round's recipe is the variation that they are, if any."""

    function = "check_kernel"
    computes = COMPUTES
    timing_recipe = None

    def declare(self) -> None:
        __tracebackhide__ = True
        self._random, self._draws = np.random.default_rng(abs(self.session.seed)), 0
        self._casts: list[journal.Reinterpreting] = []
        self._has_failed = False
        self._conditions: Conditions | None = None  # until a trial; a timer makes none
        self._timed: dict[int, tuple[Run, Caller]] = {}
        self._pointer_hints: list[str] = []
        self._verdict: Verdict | None = None
        inputs = self.draw()
        self._evaluator, self._terms = self.reference(inputs)
        self._expect(inputs)
        self._caller = Caller(prefers_tensors=self.prefers_tensors(inputs))

    def prefers_tensors(self, inputs: Inputs) -> bool:
        """Whether `run` is first tried on tensors, or on device arrays."""
        return self._evaluator.library.name == "torch" and any(
            each.is_tensor for each in inputs.arrays.values()
        )

    def reference(self, inputs: Inputs) -> tuple[Evaluator, Terms]:
        problem = self.problem
        terms = Terms(self.session.compute, problem.out_dtype, problem.rtol, problem.atol)
        return Evaluator(self.device, problem.function), terms

    def draw(self) -> Inputs:
        __tracebackhide__ = True
        given, self._draws = self.problem.inputs, self._draws + 1
        with contextlib.ExitStack() as stack:
            if callable(given) and "torch" in sys.modules:  # so that a seed repeats `torch.randn` too
                from gpukernel.frameworks.torch_tensors import seeded

                stack.enter_context(seeded(self.session.seed_of(self._draws)))
            return Inputs.of(
                self.device, given(self._random) if callable(given) else given, self.problem.inout
            )

    def rounds(self) -> Iterator[Round]:
        __tracebackhide__ = True
        hostile = hostile_conditions(self.session.checks)
        for index, conditions in enumerate(hostile):
            if index and callable(self.problem.inputs):
                self._expect(self.draw())
            yield Round(None, conditions, exact=False)
        if not self._terms.is_explicit and any(each.is_blind() for each in self._expected.reals):
            text = "rounding alone could change most digits of the reference, so little was checked"
            journal.record(journal.Remark(f"{text}, in {self._subject}"))
        if self.problem.vary is not False and "values" in self.session.checks:
            yield from self._varied_rounds(hostile[0])

    def fill(self, recipe: object, conditions: Conditions) -> None:
        for name, each in self._expected.inputs.arrays.items():
            array = self.operands[name].array
            if is_tensor(each.data) or 0 in each.strides:  # an axis that is broadcast is stored once
                first = tuple(slice(None) if stride else slice(1) for stride in each.strides)
                _copy(array[first], each.data[first])
            else:
                array.copy_from(each.data)

    def trial(self, recipe: Variation | None, conditions: Conditions) -> Outcome:
        __tracebackhide__ = True
        self._conditions, self._verdict = conditions, None
        self._casts.clear()
        while True:
            self._caller.forget_tensors()
            self._is_in_run = False
            try:
                with journal.listening(self._hear), _quiet(recipe is not None):
                    outcome = super().trial(recipe, conditions)
            except Exception as error:
                if recipe:
                    return self._refused(recipe, error)
                if not self._is_in_run:
                    raise
                self._retry(error)
                continue
            if recipe and outcome.fault and self.problem.vary is None and self.device.lost:
                self._refused(recipe, outcome.fault)
            self._has_failed = bool(outcome.symptom)
            return outcome

    def call(self, run: Run, problem: Reference, arguments: Mapping[str, object]) -> object:  # type: ignore[override]
        __tracebackhide__ = True
        inputs = self._expected.inputs
        outputs = [arguments[each.name] for each in self._expected.outputs[len(inputs.inout) :]]
        if self._conditions is None:
            return self._timed_call(run, arguments, outputs)
        with self._dirty_memory(self._conditions):
            self._is_in_run = True
            returned = self._caller.call(run, inputs, arguments, outputs)
            self._is_in_run = False
        return returned

    def results(self, returned: object) -> dict[str, Any]:
        __tracebackhide__ = True
        outputs, updated = self._expected.outputs, len(self._expected.inputs.inout)
        results: list[Any] = [self.operands[each.name].array for each in outputs]
        parts = returned if isinstance(returned, tuple | list) else (returned,)
        arrays = [each for each in parts if hasattr(each, "shape")]
        addresses = [getattr(self.device.wrap(each), "ptr", None) for each in arrays]
        own = [each.ptr for each in results]
        if not set(addresses) <= set(own):
            fresh = [each for each, at in zip(arrays, addresses, strict=True) if at not in own[:updated]]
            results = arrays if len(arrays) == len(results) == len(fresh) else results[:updated] + fresh
            self._remark_on(fresh)
        shapes, wanted = [tuple(each.shape) for each in results], [each.shape for each in outputs]
        if [shape or (1,) for shape in shapes] != wanted:
            text = f"values: run returned arrays of shapes {shapes}, but the reference gives {wanted}"
            raise KernelCheckError(text, check="values", cause="a result of the wrong shape")
        return {
            each.name: result if is_tensor(result) else self.device.wrap(result) or np.asarray(result)
            for each, result in zip(outputs, results, strict=True)
        }

    def judge(self, recipe: object, results: Mapping[str, Any]) -> Picture | None:
        self._results = results
        self._verdict = verdict = self._expected.judge(list(results.values()))
        return verdict and patterns.picture_of(verdict, self.operands[verdict.output.name])

    def counts(self, failure: Failure) -> bool:
        """Only the explanation tells `values` from `precision`."""
        failure.finding = self.explain(failure)
        self._has_failed = failure.finding.check in self.session.checks
        return self._has_failed

    def explain(self, failure: Failure) -> Finding:
        verdict, results = self._verdict, list(self._results.values())
        assert verdict is not None
        expected, casts = self._expected, list(self._casts)
        cause, detail = patterns.pattern_of(verdict, expected.inputs)
        hint = next(hints.of_stored_type(verdict, self._results[verdict.output.name]), "")
        if hint:
            return Finding("values", "the result is of another type", advice=hint)
        found = Finding("values", cause, detail)
        if failure.round.advisory:
            return found
        weaker = None if failure.round.recipe else precision.Weaker.find(expected, verdict, results)
        with contextlib.suppress(Exception):  # what is known so far stands if the kernel dies here
            found = self._by_experiment(failure) or (weaker.finding(found, self._rerun) if weaker else found)
        self._casts = casts
        return found

    def advice(self, finding: Finding) -> Iterator[str]:
        inputs = self._expected.inputs
        for name in inputs.arrays if finding.check == "inputs" else ():
            if finding.cause == f"{name} is overwritten":
                chosen = ", ".join(inputs.spelling(each) for each in (*inputs.inout, name))
                yield f"If it is updated in place, pass inout=[{chosen}], and return its new values first."
        yield from self._pointer_hints

    def describe(self, problem: Reference) -> tuple[str, str]:
        defaults = {"out_dtype": None, "inout": (), "vary": None, "rtol": None, "atol": None}
        options = [
            f"{name}={value!r}"
            for name, usual in defaults.items()
            if (value := getattr(problem, name)) is not usual
        ]
        return self._subject, ", ".join(["reference", "inputs", *options])

    def close(self) -> None:
        self._pointer_hints = list(hints.of_pointers(self._casts, self.operands))
        self._caller.forget_tensors()
        self._timed.clear()
        super().close()

    def _expect(self, inputs: Inputs) -> None:
        """Make these the inputs of the trials to come."""
        __tracebackhide__ = True
        expected = Expectation(self._evaluator, inputs, self._terms, abs(self.session.seed))
        self._expected, self._subject = expected, inputs.describe()
        self.operands.release()
        for name, each in inputs.arrays.items():
            role = "inout" if name in inputs.inout else "in"
            self.operands.add(name, each.shape, each.element, role, **self._layout(each))  # type: ignore[arg-type]
        for output in expected.outputs[len(inputs.inout) :]:
            self.operands.add(output.name, output.shape, output.element, "out")

    def _layout(self, given: Input) -> dict[str, Any]:
        """Padding is only watched where it is regular."""
        layout = layout_of(Array(self.device, 0, given.shape, given.element, given.strides, owner=None))
        *outer, inner = [(given.shape[axis], given.strides[axis]) for axis in layout["order"]]
        expected = (layout["leading"] or inner[0]) * given.element.size
        is_regular = inner[0] <= 1 or inner[1] == given.element.size
        for size, stride in reversed(outer):
            is_regular, expected = is_regular and (size <= 1 or stride == expected), expected * size
        return layout if is_regular or not given.size else {"strides": given.strides}

    def _varied_rounds(self, hostile: Conditions) -> Iterator[Round]:
        given, is_asked = self._expected, bool(self.problem.vary)
        if not is_asked and sum(each.size for each in given.inputs.arrays.values()) > _MOST_VARIED:
            return
        trials = [own_strides(given.inputs)]
        # An index made of a float that is out of range could take the process's GPU with it.
        if is_asked or not given.survey().makes_indices:
            trials.append(variations(given.inputs, self._random, is_thorough=is_asked))
        conditions = Conditions(hostile.placement, hostile.poison_padding, hostile.poison_output)
        negligible = [each.noise_floor() for each in given.reals]
        for variation in (each for group in trials for each in group):
            try:
                self._expect(variation.inputs)
            except Exception:  # they are outside the reference's own domain
                continue
            self._expected.is_gross = True
            for output, size in zip(self._expected.reals, negligible, strict=True):
                output.negligible = size * variation.scale
            label = variation.label if is_asked else f"{variation.label} {_ONLY_A_NOTE}"
            yield Round(variation, conditions, exact=False, label=label, advisory=not is_asked)
            if self._has_failed:
                return

    def _refused(self, variation: Variation, error: Exception) -> Outcome:
        """To refuse what it cannot take is no fault of a kernel, but to die of it is."""
        __tracebackhide__ = True
        if isinstance(error, DeviceFault) and (self.problem.vary or self.device.lost):
            text = f"values: the kernel died {variation.label}, in {self._subject}: {error}"
            advice = "If such values are outside its domain, pass vary=False."
            raise KernelCheckError(f"{text}\n  advice:       {advice}", check="values") from error
        told = f"{type(error).__name__}: {str(error).partition(chr(10))[0]:.120}"
        journal.record(journal.Remark(f"run refused {self._subject} {variation.label}: {told}"))
        self._has_failed = not self.problem.vary
        return Outcome(Tally())

    def _retry(self, error: Exception) -> None:
        __tracebackhide__ = True
        try:
            self._caller.try_another_way(error)
        except LaunchError as refusal:
            outputs = {name: each for name, each in self.operands.items() if each.role == "out"}
            refusal.args = ("\n".join([str(refusal), *hints.of_pointers(self._casts[-1:], outputs)]),)
            raise

    def _timed_call(self, run: Run, arguments: Mapping[str, object], outputs: list[object]) -> object:
        """A kernel may want device arrays, and its baseline tensors."""
        inputs = self._expected.inputs
        if id(run) not in self._timed:
            self._timed[id(run)] = run, Caller(prefers_tensors=self.prefers_tensors(inputs))
        caller = self._timed[id(run)][1]
        while True:
            try:
                return caller.call(run, inputs, arguments, outputs)
            except Exception as error:
                caller.try_another_way(error)

    def _hear(self, entry: journal.Entry) -> None:
        if isinstance(entry, journal.Reinterpreting):
            self._casts.append(entry)

    def _dirty_memory(self, conditions: Conditions) -> contextlib.AbstractContextManager[None]:
        """For a `run` that makes its own outputs."""
        outputs = [each for each in self.operands.values() if each.role == "out"]
        if "torch" not in sys.modules or not outputs or self.device.compile_only:
            return contextlib.nullcontext()
        from gpukernel.frameworks.torch_tensors import dirty_memory

        byte = poison_of(outputs[0].element) if conditions.poison_output else FINITE
        return dirty_memory(self.device, [each.array.nbytes for each in outputs], byte)

    def _remark_on(self, returned: list[Any]) -> None:
        if all(map(is_tensor, returned)):
            text = "run returned its result, so `bounds` could not watch the output"
            journal.record(journal.Remark(f"{text}, and `unwritten` only as far as torch's allocator allows"))
        else:
            remark_on_returned_result()

    def _by_experiment(self, failure: Failure) -> Finding | None:
        checks, (found, shown) = self.session.checks, self.experiment(failure)
        judged = self._expected.outputs[0].judged
        size = math.prod(self._expected.outputs[0].shape) if judged is None else int(judged.sum())
        if found is READS_OUTPUT:
            advice = "If the kernel adds to it, make it an input, and name that in inout=."
            return found._replace(cause="the output is read before it is written", advice=advice)
        is_own = any(
            isinstance(each, Array) and each.ptr == self.operands[name].array.ptr
            for name, each in self._results.items()
        )
        if (
            is_own
            and shown.tally.unchanged == shown.tally.wrong > 0.9 * size
            and not failure.outcome.launched
        ):
            return NOTHING_LAUNCHED._replace(check="unwritten" if "unwritten" in checks else "values")
        is_same = not callable(self.problem.inputs) and not failure.round.recipe
        # Errors at the very edge of the tolerance may pass once and fail once, through the order of atomics.
        return NOT_REPEATABLE if not found and failure.passed and is_same and "repeat" in checks else found

    def _rerun(self, inputs: Inputs) -> tuple[Expectation, list[Any]]:
        self._expect(inputs)
        self._expected.is_judged = False
        self.trial(None, Conditions())
        return self._expected, list(self._results.values())


@contextlib.contextmanager
def _quiet(is_wanted: bool) -> Iterator[None]:
    """Overflows on values that the user did not give are not theirs to be warned of."""
    with np.errstate(**{"all": "ignore"} if is_wanted else {}):  # type: ignore[arg-type]
        yield


def _copy(array: Array, data: Any) -> None:
    """A strided tensor is many small copies to the driver, and one kernel to torch."""
    if is_tensor(data) and array.size:
        from gpukernel.frameworks.torch_tensors import as_tensor

        as_tensor(array).copy_(data)
        array.device.synchronize()
    else:
        array.copy_from(data)
