"""The values that a kernel and its reference are given."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukernel.core import dtypes
from gpukernel.core.dtypes import DType
from gpukernel.device import Array, Device, foreign
from gpukernel.device.array import dense_strides

_SAMPLE, _FEW = 256, 4


@dataclass(frozen=True)
class Input:
    """An array. `data` is NumPy's, or a tensor on the card, which stays there."""

    data: Any
    element: DType
    strides: tuple[int, ...]  # in bytes, that the kernel gets it with
    own_strides: tuple[int, ...]  # that it came with
    is_tensor: bool
    requires_grad: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @functools.cached_property
    def host(self) -> NDArray[Any]:
        return foreign.as_numpy(self.data)

    def holding(self, values: NDArray[Any]) -> Input:
        """The same operand with other values. Along an axis that is broadcast, they must all be one."""
        first = tuple(slice(None) if stride else slice(1) for stride in self.strides)
        with np.errstate(over="ignore"):
            return replace(self, data=np.broadcast_to(values[first].astype(self.element.numpy), self.shape))


@dataclass(frozen=True)
class Inputs:
    values: dict[str, Any]  # arrays as `Input`, and anything else as it came
    by_name: bool
    inout: tuple[str, ...] = field(default=())

    @classmethod
    def of(cls, device: Device, given: object, inout: Iterable[str | int] | str | int = ()) -> Inputs:
        if isinstance(given, Mapping):
            named = dict(given)
        elif isinstance(given, list | tuple) or hasattr(given, "shape"):
            listed = given if isinstance(given, list | tuple) else [given]
            named = {f"input {position}": value for position, value in enumerate(listed, 1)}
        else:
            raise TypeError(
                f"inputs must be a list or a dict of arrays, or a function that makes one, not {given!r}"
            )
        values = {name: _taken(device, name, value) for name, value in named.items()}
        inputs = cls(values, isinstance(given, Mapping))
        return replace(inputs, inout=inputs.chosen("inout", inout))

    @property
    def arrays(self) -> dict[str, Input]:
        return {name: each for name, each in self.values.items() if isinstance(each, Input)}

    @property
    def floats(self) -> dict[str, Input]:
        return {name: each for name, each in self.arrays.items() if each.element.format}

    @property
    def activations(self) -> dict[str, Input]:
        """The floats that are no mere vector of weights, or scale, beside the others."""
        largest = max((each.size for each in self.floats.values()), default=0)
        return {
            name: each
            for name, each in self.floats.items()
            if each.size and (each.size == largest or sum(size > 1 for size in each.shape) > 1)
        }

    def are_alike(self) -> bool:
        """Whether the activations have only a few different values, as `np.full` gives."""
        samples = (each.data.reshape(-1)[:: each.size // _SAMPLE | 1] for each in self.activations.values())
        counts = [len(np.unique(foreign.as_numpy(each).astype(np.float64))) for each in samples]
        return 0 < max(counts, default=0) <= _FEW

    def chosen(self, argument: str, choice: Iterable[str | int] | str | int) -> tuple[str, ...]:
        """The names of the arrays that an argument gives by name, or by position from 0."""
        names, found = list(self.values), []
        for each in choice if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]:
            is_position = hasattr(each, "__index__") and not isinstance(each, bool)
            if is_position and -len(names) <= operator.index(each) < len(names):  # type: ignore[arg-type]
                each = names[operator.index(each)]  # type: ignore[arg-type]
            if each not in self.arrays or each in found:
                known = ", ".join(self.spelling(name) for name in self.arrays)
                problem = "twice" if each in found else f"but the arrays among the inputs are {known}"
                raise ValueError(f"{argument} names {self.spelling(each)}, {problem}")
            found.append(str(each))
        return tuple(found)

    def spelling(self, name: object) -> str:
        """As the user would give it to `chosen`."""
        is_position = not self.by_name and name in self.values
        return str(list(self.values).index(str(name))) if is_position else repr(name)

    def with_(self, changed: Mapping[str, Input]) -> Inputs:
        return replace(self, values={**self.values, **changed})

    def describe(self) -> str:
        shown = (
            f"{each.element}{list(each.shape)}" if isinstance(each, Input) else f"{each!r:.40}"
            for each in self.values.values()
        )
        return f"a kernel of ({', '.join(shown)})"


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _taken(device: Device, name: str, value: Any) -> Any:
    if not getattr(value, "shape", ()):
        return value
    is_torch = is_tensor(value)
    try:
        if is_torch and (value.is_meta or value.is_quantized or str(value.layout) != "torch.strided"):
            raise ValueError("it is a sparse, quantized or meta tensor; pass the dense tensors that it holds")
        element = dtypes.resolve(value.dtype if hasattr(value, "dtype") else np.asarray(value).dtype)
        if not element.size:
            raise ValueError(f"an array cannot hold {element}; pack it into uint8")
        # The emulator can reach the host's tensors, but they should mean the same with a card and without.
        resident = None if is_torch and not value.is_cuda else device.wrap(value)
        data = value.detach() if resident and is_torch else foreign.as_numpy(resident or value)
    except (RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"{name}, a {type(value).__name__}, cannot be an input: {error}") from None
    origin = is_torch, is_torch and value.requires_grad
    if isinstance(resident, Array):
        return Input(data, element, resident.strides, resident.strides, *origin)
    strides = dense_strides(data.shape, element.size)
    if data.flags.f_contiguous and not data.flags.c_contiguous:
        strides = dense_strides(data.shape[::-1], element.size)[::-1]
    own = [each * element.size for each in value.stride()] if is_torch else data.strides
    # Nothing is learnt from an axis of one, and a kernel would overrun one that is reversed or broadcast.
    axes = [(mine, dense) for mine, dense, size in zip(own, strides, data.shape, strict=True) if size > 1]
    is_telling = any(mine != dense for mine, dense in axes) and all(
        mine > 0 and not mine % element.size for mine, _ in axes
    )
    return Input(data, element, strides, tuple(map(abs, own)) if is_telling else strides, *origin)
