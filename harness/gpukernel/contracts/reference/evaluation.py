"""Calls a reference, in the library that it turns out to be written in."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpukernel.contracts.reference.inputs import Input, Inputs, is_tensor
from gpukernel.contracts.reference.numpy_tracing import NumPy
from gpukernel.contracts.reference.rounding import Trace
from gpukernel.core import dtypes
from gpukernel.core.dtypes import DType
from gpukernel.core.errors import GpuKernelError
from gpukernel.device import Device

_LARGE = 2**22  # elements, from which a vain attempt in NumPy takes seconds


class Library(Protocol):
    name: str
    xp: Any  # its module. Code that takes either keeps to the functions that NumPy and torch share

    def take(self, value: Any) -> Any: ...
    def doubles(self, value: Any) -> Any: ...
    def call(
        self,
        function: Callable[..., Any],
        arrays: Sequence[Any],
        levels: Sequence[float],
        trace: Trace | None,
    ) -> Any: ...


class Result(NamedTuple):
    values: Any  # in the library; float64 unless they are integers or flags
    element: DType  # that the reference gave them in
    judged: Any = None  # where they are not masked, if any are


class Evaluator:
    """A reference. It is tried on the first inputs, for its library and the types of its results."""

    library: Library

    def __init__(self, device: Device, function: Callable[..., object], *, needs_torch: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"reference must be a function of the inputs, not {function!r:.80}")
        self._device, self._function, self._needs_torch = device, function, needs_torch
        self._elements: list[DType] = []
        self._taken: dict[str, tuple[Input, Any]] = {}

    def expect(self, inputs: Inputs) -> list[Result]:
        __tracebackhide__ = True
        if not self._elements:
            return self._choose(inputs)
        pairs = zip(self.run(inputs), self._elements, strict=True)
        return [result._replace(element=element) for result, element in pairs]

    def run(self, inputs: Inputs, trace: Trace | None = None) -> list[Result]:
        __tracebackhide__ = True
        return _results(self.library, self._call(self.library, inputs, trace))

    def _choose(self, inputs: Inputs) -> list[Result]:
        __tracebackhide__ = True
        errors: dict[str, Exception] = {}
        for library in self._candidates(inputs):
            self.library, self._taken = library, {}
            try:
                returned = self._call(library, inputs, None)
            except (GpuKernelError, MemoryError):
                raise
            except Exception as error:
                errors.setdefault(library.name, error)
                continue
            results = _results(library, returned)
            self._elements = [each.element for each in results]
            return self._widen(inputs, results) if library is _AS_GIVEN else results
        raise _failure(errors)

    def _widen(self, inputs: Inputs, plain: list[Result]) -> list[Result]:
        """The run on the inputs' own types gave the results' types; one in float64 gives better values."""
        self.library = NumPy()
        try:
            wide = self.expect(inputs)
            if [each.values.shape for each in wide] == [each.values.shape for each in plain]:
                return wide
        except (TypeError, ValueError, RuntimeError):
            pass
        self.library = _AS_GIVEN  # it reads the bits of its inputs
        return plain

    def _candidates(self, inputs: Inputs) -> Iterator[Library]:
        is_torch_first = self._needs_torch or self._refuses_numpy(inputs)
        if not is_torch_first:
            yield from (_AS_GIVEN, NumPy())
        if "torch" in sys.modules:  # the attempt in NumPy may have imported it
            from gpukernel.frameworks.torch_tensors import place_of, torch_dtype
            from gpukernel.frameworks.torch_tracing import Torch

            places = dict.fromkeys([place_of(self._device), sys.modules["torch"].device("cpu")])
            for widest in (torch_dtype("fp64"), torch_dtype("fp32"), None):
                yield from (Torch(place, widest) for place in places)
        if is_torch_first and not self._needs_torch:
            yield from (_AS_GIVEN, NumPy())

    def _refuses_numpy(self, inputs: Inputs) -> bool:
        """A corner of large tensors tells as well as the whole."""
        if not any(each.is_tensor and each.size > _LARGE for each in inputs.arrays.values()):
            return False
        corners = {
            name: replace(each, data=each.data[(slice(8),) * len(each.shape)])
            for name, each in inputs.arrays.items()
        }
        try:
            self._call(NumPy(), inputs.with_(corners), None)
        except Exception:
            return True
        return False

    def _call(self, library: Library, inputs: Inputs, trace: Trace | None) -> object:
        __tracebackhide__ = True
        arrays = inputs.arrays
        for name, each in arrays.items():
            if name not in self._taken or self._taken[name][0] is not each:
                self._taken[name] = each, library.take(each.data)
        scalars = {
            name: library.take(value)
            for name, value in inputs.values.items()
            if is_tensor(value) or (type(value) is np.ndarray and library.name != "NumPy")
        }

        def bound(*given: Any) -> object:
            __tracebackhide__ = True
            values = inputs.values | scalars | dict(zip(arrays, given, strict=True))
            return self._function(**values) if inputs.by_name else self._function(*values.values())

        levels = [trace.rounding.level(each.element) if trace else 0.0 for each in arrays.values()]
        return library.call(bound, [self._taken[name][1] for name in arrays], levels, trace)


_AS_GIVEN = NumPy(widens=False)


def _results(library: Library, returned: object) -> list[Result]:
    __tracebackhide__ = True
    if returned is None:
        raise TypeError("reference returned None; it must return the expected array, or a tuple of them")
    is_several = isinstance(returned, tuple) or (isinstance(returned, list) and library.name != "NumPy")
    parts: Any = returned if is_several else (returned,)
    return [_result(library, each, index) for index, each in enumerate(parts, 1)]


def _result(library: Library, value: Any, position: int) -> Result:
    __tracebackhide__ = True
    judged = None
    if not is_tensor(value):
        if np.ma.is_masked(value):
            judged = library.take(np.atleast_1d(~np.ma.getmaskarray(value)))
        value, original = np.asarray(np.ma.getdata(value)), value
        if value.dtype.kind in "OSU":
            raise TypeError(
                f"result {position} of the reference is a {type(original).__name__}; "
                "it must return the expected array, or a tuple of them"
            )
    element = dtypes.resolve(value.dtype)
    if element.kind == "complex":
        raise TypeError("complex results cannot be judged; return their .view(float) from the reference")
    values = library.doubles(value) if element.format else library.take(value)
    return Result(library.xp.atleast_1d(values), element, judged)


def _failure(errors: dict[str, Exception]) -> Exception:
    """The reference's own error, which says so if it failed in both libraries."""
    if len(errors) == 1:
        return next(iter(errors.values()))
    told = {name: f"{type(error).__name__}: {error!s:.300}" for name, error in errors.items()}
    if len(set(told.values())) == 1:
        return errors["NumPy"]
    lines = "".join(f"\n  on {name} arrays: {text}" for name, text in told.items())
    # It stays of the type that a caller may be waiting for.
    failure = errors["NumPy"]
    failure.args, failure.__cause__ = (f"the reference takes neither kind of input{lines}",), errors["torch"]
    return failure
