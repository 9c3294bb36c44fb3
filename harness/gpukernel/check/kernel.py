"""`check_kernel`: any kernel against a NumPy reference."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from gpukernel.check import finding, message
from gpukernel.check.arithmetic import checked_compute, weaker_than
from gpukernel.check.finding import Finding
from gpukernel.check.guarded import Guarded, poison_of
from gpukernel.check.reference import Expected, Inputs, expectations, is_array
from gpukernel.check.tools import Tally
from gpukernel.check.trial import (
    FINITE,
    Conditions,
    Outcome,
    Stage,
    chosen_checks,
    chosen_seed,
    hostile_conditions,
    remark_on_returned_result,
)
from gpukernel.core import journal
from gpukernel.core.errors import CHECKS, KernelCheckError
from gpukernel.device import Device, foreign


def check_kernel(
    device: Device,
    run: Callable[..., object],
    reference: Callable[..., object],
    inputs: Any,
    *,
    compute: str | None = None,
    skip: Iterable[str] = (),
    seed: int | None = None,
    out_dtype: object = None,
) -> None:
    """Raise a `KernelCheckError` unless `run(*inputs, *outputs)` gives what `reference(*inputs)` returns.

    `inputs` is a list or a dict of NumPy arrays and other values, or a function that makes one from a
    `numpy.random.Generator`. `run` gets the arrays on the device, then one array to write for each that the
    reference returns; or it returns its results. Masked elements of the reference are not judged.

    An output has the reference's dtype, except that float64 becomes that of the first floating-point
    input; `out_dtype` overrides both. The tolerance is derived. `compute` and `skip` are as in `check_gemm`.
    """
    __tracebackhide__ = True
    checks, seed, compute = chosen_checks(skip), chosen_seed(seed), checked_compute(compute)
    random = np.random.default_rng(abs(seed))
    passed, subject = False, None
    with _KernelStage(device, checks, run, compute) as stage:
        for conditions in hostile_conditions(checks):
            if subject is None or callable(inputs):
                given = Inputs.of(inputs(random) if callable(inputs) else inputs)
                journal.record(journal.Checking(subject := given.describe()))
                stage.load(given, expectations(reference, given, out_dtype, random))
            outcome = stage.trial(conditions)
            picture = stage.picture
            found = outcome.symptom and (
                finding.of_memory(outcome) or stage.explain(outcome, conditions, passed)
            )
            if found and found.check in checks:
                skipped = [name for name in CHECKS if name not in checks]
                repeat = message.call_text("check_kernel", "reference, inputs", seed, compute, skipped)
                shown = picture if outcome.symptom == "wrong" else None
                raise message.failure(found, subject, shown, repeat) from outcome.fault
            passed = not callable(inputs) and not outcome.symptom


class _KernelStage(Stage):
    def __init__(
        self, device: Device, checks: frozenset[str], run: Callable[..., object], compute: str | None
    ) -> None:
        super().__init__(device, checks)
        self._run, self._compute = run, compute
        self.picture: message.Picture | None = None
        self._results: list[Any] = []

    def load(self, given: Inputs, expected: list[Expected]) -> None:
        self.release(self._owned)
        self._given, self._expected = given, expected
        arrays = {name: value for name, value in given.values.items() if is_array(value)}
        self._inputs = {
            name: self.own(Guarded.like(name, self.device.array(value), roomy=self.roomy))
            for name, value in arrays.items()
        }
        self._outputs = [
            self.own(Guarded(self.device, each.name, each.values.shape, each.element, roomy=self.roomy))
            for each in expected
        ]

    def trial(self, conditions: Conditions) -> Outcome:
        __tracebackhide__ = True
        for name, operand in self._inputs.items():
            operand.place(conditions.placement)
            operand.array.copy_from(self._given.values[name])
        fillers = [poison_of(each.element) if conditions.poison_output else FINITE for each in self._outputs]
        for operand, filler in zip(self._outputs, fillers, strict=True):
            operand.place(conditions.placement)
            self.fill_bytes(operand, filler)
        outcome = self.attend(
            conditions, list(self._inputs.values()), self._outputs, self._call, self._collect
        )
        if outcome.fault:
            return outcome
        for expected, got, filler in zip(self._expected, self._results, fillers, strict=True):
            if picture := expected.judge(got, self._compute, filler):
                self.picture, outcome.tally = picture, picture.tally
                break
        return outcome

    def explain(self, outcome: Outcome, conditions: Conditions, passed_before: bool) -> Finding:
        types = {each.element.name for each in (*self._inputs.values(), *self._outputs)}
        enough = next((each for each in weaker_than(self._compute) if self._passes_as(each)), None)
        # Sums held in 16 bits are so rough that they would explain real faults away.
        if enough == "tf32" or enough in types:
            detail, advice = (
                f"it passes as {enough}, but not as declared",
                f"If that is intended, pass compute={enough!r}.",
            )
            return Finding("precision", "rounding errors are too large", detail, advice)
        found = None
        with contextlib.suppress(
            Exception
        ):  # what is known so far stands if the kernel dies in an experiment
            found, shown = finding.by_experiment(outcome, conditions, self.trial, self.checks, exact=False)
            if found is finding.READS_OUTPUT:
                found = found._replace(cause="the output is read before it is written")
            elif not outcome.launched and _is_untouched(shown.tally, self._expected):
                found = message.NOTHING_LAUNCHED._replace(
                    check="unwritten" if "unwritten" in self.checks else "values"
                )
        if found is None and passed_before and "repeat" in self.checks:
            return finding.NOT_REPEATABLE
        hint = f"If the kernel holds sums in {enough}, pass compute={enough!r}." if enough else ""
        return found or Finding("values", advice=hint)

    def _passes_as(self, compute: str) -> bool:
        return not any(
            each.judge(got, compute, FINITE) for each, got in zip(self._expected, self._results, strict=True)
        )

    def _call(self) -> object:
        __tracebackhide__ = True
        values = {
            name: self._inputs[name].array if name in self._inputs else value
            for name, value in self._given.values.items()
        }
        outputs = [each.array for each in self._outputs]
        try:
            parameters: Mapping[str, inspect.Parameter] = inspect.signature(self._run).parameters
        except (TypeError, ValueError):  # a function written in C, such as torch.relu, returns its result
            return self._run(*values.values())
        if self._given.by_name and values.keys() <= parameters.keys():
            others = [name for name in parameters if name not in values]
            return self._run(**values, **dict(zip(others, outputs, strict=False)))
        is_open = any(each.kind is each.VAR_POSITIONAL for each in parameters.values())
        return self._run(*values.values(), *(outputs if is_open or len(parameters) > len(values) else ()))

    def _collect(self, returned: object) -> None:
        __tracebackhide__ = True
        parts = returned if isinstance(returned, tuple | list) else (returned,)
        arrays = [self.device.wrap(each) or each for each in parts if hasattr(each, "shape")]
        if arrays and [getattr(each, "ptr", None) for each in arrays] != [
            each.array.ptr for each in self._outputs
        ]:
            remark_on_returned_result()
        self._results = [foreign.as_numpy(each) for each in arrays or [each.array for each in self._outputs]]
        shapes, wanted = (
            [each.shape for each in self._results],
            [each.values.shape for each in self._expected],
        )
        if [shape or (1,) for shape in shapes] != wanted:
            text = f"values: run returned arrays of shapes {shapes}, but the reference gives {wanted}"
            raise KernelCheckError(text, check="values", cause="a result of the wrong shape")


def _is_untouched(tally: Tally, expected: list[Expected]) -> bool:
    return tally.unchanged == tally.wrong > 0.9 * int(expected[0].judged.sum())
