"""The contract of a backward pass, whose reference is the derivative of a torch function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpukernel.check.contract import Run
from gpukernel.contracts.reference.contract import Reference, ReferenceContract
from gpukernel.contracts.reference.evaluation import Evaluator
from gpukernel.contracts.reference.expectation import Terms, output_types
from gpukernel.contracts.reference.inputs import Inputs
from gpukernel.core.dtypes import DType
from gpukernel.frameworks import torch_autograd


@dataclass(frozen=True, eq=False)
class Backward(Reference):
    __contract__ = "gpukernel.contracts.reference.backward:BackwardContract"

    wrt: Iterable[str | int] | str | int | None = None


class BackwardContract(ReferenceContract):
    """Its inputs are the user's, and then a random gradient for each floating-point output."""

    function = "check_backward"
    problem: Backward

    def draw(self) -> Inputs:
        __tracebackhide__ = True
        given = super().draw()
        if not hasattr(self, "_forward"):
            self._forward = Evaluator(self.device, self.problem.function, needs_torch=True)
        results = self._forward.expect(given)
        self._names, self._by_name = list(given.values), given.by_name
        self._wrt = self._differentiated(given)
        self._elements = output_types(given, results, self.problem.out_dtype)
        self._is_kernel = self._takes_gradients(
            self.session.run, given, sum(bool(each.format) for each in self._elements)
        )
        gradients = {
            f"the gradient of {_output_name(index, self._elements)}": self._gradient(
                result.values, element, given
            )
            for index, (result, element) in enumerate(zip(results, self._elements, strict=True))
            if element.format
        }
        if not gradients:
            raise ValueError("the reference returns no floating-point result, so it has no gradient")
        return Inputs({**given.values, **Inputs.of(self.device, gradients).values}, by_name=False)

    def reference(self, inputs: Inputs) -> tuple[Evaluator, Terms]:
        names = [f"the gradient of {name}" for name in self._wrt]
        elements = [inputs.arrays[name].element for name in self._wrt]
        if not self._is_kernel:
            names = [_output_name(index, self._elements) for index in range(len(self._elements))] + names
            elements = self._elements + elements
        terms = Terms(self.session.compute, elements, self.problem.rtol, self.problem.atol, tuple(names))
        return Evaluator(self.device, self._with_gradients(self.problem.function), needs_torch=True), terms

    def prefers_tensors(self, inputs: Inputs) -> bool:
        return not self._is_kernel or super().prefers_tensors(inputs)

    def call(self, run: Run, problem: Reference, arguments: Mapping[str, object]) -> object:  # type: ignore[override]
        __tracebackhide__ = True
        whole = run if self._is_kernel else self._with_gradients(torch_autograd.callable_of(run), is_run=True)
        return super().call(whole, problem, arguments)

    def describe(self, problem: Reference) -> tuple[str, str]:
        subject, arguments = super().describe(problem)
        wrt = "" if self.problem.wrt is None else f", wrt={self.problem.wrt!r}"
        return subject.replace("a kernel", "the backward pass", 1), arguments + wrt

    def _differentiated(self, given: Inputs) -> tuple[str, ...]:
        __tracebackhide__ = True
        if self.problem.wrt is None:
            asked = [name for name, each in given.floats.items() if each.requires_grad]
            chosen = tuple(asked or given.floats)
        else:
            chosen = given.chosen("wrt", self.problem.wrt)
        if not chosen or set(chosen) - given.floats.keys():
            raise ValueError("only floating-point arrays have gradients; wrt must name one or more of them")
        return chosen

    def _gradient(self, values: Any, element: DType, given: Inputs) -> Any:
        """That of a loss, a single number, stays near 1."""
        shape = tuple(values.shape)
        if shape == (1,):
            return self._random.uniform(0.5, 2, 1).astype(element.numpy)
        return torch_autograd.normal(shape, element, values.device, int(self._random.integers(2**31)))

    def _with_gradients(
        self, function: Callable[..., object], *, is_run: bool = False
    ) -> Callable[..., object]:
        count, positions = len(self._names), [self._names.index(name) for name in self._wrt]

        def forward(*values: Any) -> object:
            __tracebackhide__ = True
            return function(**dict(zip(self._names, values, strict=True))) if is_named else function(*values)

        def both(*values: Any) -> Sequence[Any]:
            __tracebackhide__ = True
            seeds = values[count : count + sum(bool(each.format) for each in self._elements)]
            outputs, gradients = torch_autograd.differentiate(
                forward, values[:count], positions, seeds, self._names, is_run=is_run
            )
            return gradients if self._is_kernel else outputs + gradients

        is_named = self._by_name and (not is_run or set(self._names) <= set(_parameters(function)))
        return both

    @staticmethod
    def _takes_gradients(run: Run, given: Inputs, outputs: int) -> bool:
        """A backward kernel needs more arguments than the forward function does."""
        if torch_autograd.callable_of(run) is not run:
            return False
        listed = [
            each
            for each in _parameters(run).values()
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        ]
        return sum(each.default is each.empty for each in listed) >= len(given.values) + outputs


def _parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}


def _output_name(index: int, elements: Sequence[DType]) -> str:
    return "the output" if len(elements) == 1 else f"output {index + 1}"
