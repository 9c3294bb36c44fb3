"""Calls `run` as it wants to be called: with device arrays or with tensors, and with outputs or without."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpukernel.contracts.reference.inputs import Inputs
from gpukernel.core.errors import GpuKernelError, LaunchError
from gpukernel.device import Array

_Parameter = inspect.Parameter


class Caller:
    """Its ways are tried in turn, until one call has returned."""

    def __init__(self, *, prefers_tensors: bool) -> None:
        kinds = [prefers_tensors, not prefers_tensors]
        self._ways = [(as_tensors, gives_outputs) for gives_outputs in (True, False) for as_tensors in kinds]
        self._errors: list[Exception] = []
        self._run: object = None
        self._parameters: Mapping[str, _Parameter] | None = None
        self._tensors: dict[int, tuple[Array, Any]] = {}
        self._has_returned = False

    def call(
        self, run: Callable[..., object], inputs: Inputs, arrays: Mapping[str, Any], outputs: Sequence[Any]
    ) -> object:
        __tracebackhide__ = True
        as_tensors, gives_outputs = self._ways[0]
        values = {name: arrays.get(name, value) for name, value in inputs.values.items()}
        outputs = outputs if gives_outputs else ()
        if as_tensors:
            values = {name: self._tensor(value) for name, value in values.items()}
            outputs = [self._tensor(each) for each in outputs]
        parameters = self._parameters_of(run)
        if parameters is None:  # a function written in C, such as torch.relu, returns its result
            returned = run(*values.values())
        elif inputs.by_name and values.keys() <= parameters.keys():
            others = [name for name, each in parameters.items() if name not in values and _takes_output(each)]
            returned = run(**values, **dict(zip(others, outputs, strict=False)))
        else:
            listed = [
                each for each in parameters.values() if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)
            ]
            is_open = any(each.kind is each.VAR_POSITIONAL for each in listed)
            has_room = is_open or (len(listed) > len(values) and _takes_output(listed[len(values)]))
            returned = run(*values.values(), *(outputs if has_room else ()))
        self._has_returned = True
        return returned

    def try_another_way(self, error: Exception) -> None:
        """After a failed call. Raises the most telling error once there is no way left."""
        __tracebackhide__ = True
        if self._has_returned or (isinstance(error, GpuKernelError) and not isinstance(error, LaunchError)):
            raise error
        self._errors.append(error)
        self._ways = [
            (as_tensors, gives_outputs)
            for as_tensors, gives_outputs in self._ways[1:]
            if (not as_tensors or "torch" in sys.modules)
            and (gives_outputs or any(isinstance(each, TypeError) for each in self._errors))
        ]
        if not self._ways:
            # An AttributeError is what the wrong kind of array usually gives.
            raise min(self._errors[:2], key=lambda each: isinstance(each, AttributeError))

    def forget_tensors(self) -> None:
        self._tensors.clear()

    def _tensor(self, value: Any) -> Any:
        """Sharing an array with torch waits for the device, so a timed call must find it done."""
        from gpukernel.frameworks.torch_tensors import as_tensor

        if not isinstance(value, Array):
            return value
        if id(value) not in self._tensors:
            self._tensors[id(value)] = value, as_tensor(value)
        return self._tensors[id(value)][1]

    def _parameters_of(self, run: Callable[..., object]) -> Mapping[str, _Parameter] | None:
        if run is not self._run:
            try:
                self._run, self._parameters = run, inspect.signature(run).parameters
            except (TypeError, ValueError):
                self._run, self._parameters = run, None
        return self._parameters


def _takes_output(parameter: _Parameter) -> bool:
    """Not one such as `eps=1e-6`."""
    is_named = parameter.kind is not parameter.VAR_KEYWORD
    return is_named and (parameter.default is parameter.empty or parameter.default is None)
