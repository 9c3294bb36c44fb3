"""`check_kernel`: any kernel against a NumPy reference."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukernel.check.arithmetic import weaker_than
from gpukernel.check.compare import compare
from gpukernel.check.contract import Contract, Failure, Round, Run
from gpukernel.check.engine import check
from gpukernel.check.finding import NOT_REPEATABLE, NOTHING_LAUNCHED, READS_OUTPUT, Finding
from gpukernel.check.guarded import layout_of
from gpukernel.check.message import Picture
from gpukernel.check.operands import remark_on_returned_result
from gpukernel.check.trial import Conditions, hostile_conditions
from gpukernel.contracts.reference.expected import Inputs, expectations, is_array
from gpukernel.core.errors import KernelCheckError
from gpukernel.core.problem import Problem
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
    check(device, run, Reference(reference, inputs, out_dtype), compute=compute, skip=skip, seed=seed)


@dataclass(frozen=True, eq=False)
class Reference(Problem):
    __contract__ = "gpukernel.contracts.reference:ReferenceContract"

    function: Callable[..., object]
    inputs: Any
    out_dtype: object = None


class ReferenceContract(Contract[Reference]):
    """It holds one set of inputs at a time, so its rounds need no recipe."""

    function = "check_kernel"

    def declare(self) -> None:
        self._random = np.random.default_rng(abs(self.session.seed))
        self._draw()

    def rounds(self) -> Iterator[Round]:
        for index, conditions in enumerate(hostile_conditions(self.session.checks)):
            if index and callable(self.problem.inputs):
                self._draw()
            yield Round(None, conditions, exact=False)

    def fill(self, recipe: object, conditions: Conditions) -> None:
        for name, value in self._given.values.items():
            if is_array(value):
                self.operands[name].array.copy_from(value)

    def call(self, run: Run, problem: Reference, arguments: Mapping[str, object]) -> object:  # type: ignore[override]
        __tracebackhide__ = True
        values = {name: arguments.get(name, value) for name, value in self._given.values.items()}
        outputs = [arguments[each.name] for each in self._expected]
        try:
            parameters: Mapping[str, inspect.Parameter] = inspect.signature(run).parameters
        except (TypeError, ValueError):  # a function written in C, such as torch.relu, returns its result
            return run(*values.values())
        if self._given.by_name and values.keys() <= parameters.keys():
            others = [name for name in parameters if name not in values]
            return run(**values, **dict(zip(others, outputs, strict=False)))
        is_open = any(each.kind is each.VAR_POSITIONAL for each in parameters.values())
        return run(*values.values(), *(outputs if is_open or len(parameters) > len(values) else ()))

    def results(self, returned: object) -> dict[str, Any]:
        __tracebackhide__ = True
        parts = returned if isinstance(returned, tuple | list) else (returned,)
        arrays = [self.device.wrap(each) or each for each in parts if hasattr(each, "shape")]
        own = [self.operands[each.name].array for each in self._expected]
        if arrays and [getattr(each, "ptr", None) for each in arrays] != [each.ptr for each in own]:
            remark_on_returned_result()
        results = [foreign.as_numpy(each) for each in arrays or own]
        shapes, wanted = [each.shape for each in results], [each.shape for each in own]
        if [shape or (1,) for shape in shapes] != wanted:
            text = f"values: run returned arrays of shapes {shapes}, but the reference gives {wanted}"
            raise KernelCheckError(text, check="values", cause="a result of the wrong shape")
        return {each.name: result for each, result in zip(self._expected, results, strict=True)}

    def judge(self, recipe: object, results: Mapping[str, Any]) -> Picture | None:
        self._results = results
        return self._judge_as(self.session.compute)

    def counts(self, failure: Failure) -> bool:
        """Only the explanation tells `values` from `precision`."""
        failure.finding = self.explain(failure)
        return failure.finding.check in self.session.checks

    def explain(self, failure: Failure) -> Finding:
        checks, types = self.session.checks, {each.element.name for each in self.operands.values()}
        enough = next((each for each in weaker_than(self.session.compute) if not self._judge_as(each)), None)
        # Sums held in 16 bits are so rough that they would explain real faults away.
        if enough == "tf32" or enough in types:
            detail = f"it passes as {enough}, but not as declared"
            advice = f"If that is intended, pass compute={enough!r}."
            return Finding("precision", "rounding errors are too large", detail, advice)
        found = None
        with contextlib.suppress(Exception):  # what is known so far stands if the kernel dies here
            found, shown = self.experiment(failure)
            is_untouched = shown.tally.unchanged == shown.tally.wrong > 0.9 * self._expected[0].judged.sum()
            if found is READS_OUTPUT:
                found = found._replace(cause="the output is read before it is written")
            elif is_untouched and not failure.outcome.launched:
                found = NOTHING_LAUNCHED._replace(check="unwritten" if "unwritten" in checks else "values")
        if found is None and failure.passed and not callable(self.problem.inputs) and "repeat" in checks:
            return NOT_REPEATABLE
        hint = f"If the kernel holds sums in {enough}, pass compute={enough!r}." if enough else ""
        return found or Finding("values", advice=hint)

    def describe(self, problem: Reference) -> tuple[str, str]:
        return self._given.describe(), "reference, inputs"

    def _draw(self) -> None:
        __tracebackhide__ = True
        inputs = self.problem.inputs
        self._given = Inputs.of(inputs(self._random) if callable(inputs) else inputs)
        self._expected = expectations(
            self.problem.function, self._given, self.problem.out_dtype, self._random
        )
        self.operands.release()
        for name, value in self._given.values.items():
            if is_array(value):
                self.operands.add(name, value.shape, value.dtype, **layout_of(self.device.array(value)))
        for each in self._expected:
            self.operands.add(each.name, each.values.shape, each.element, "out")

    def _judge_as(self, compute: str | None) -> Picture | None:
        for each in self._expected:
            with np.errstate(all="ignore"):
                allowed = each.allowed(compute) if each.element.format else 0.0
            if picture := compare(
                self.operands[each.name], self._results[each.name], each.values, allowed, each.judged
            ):
                return picture
        return None
