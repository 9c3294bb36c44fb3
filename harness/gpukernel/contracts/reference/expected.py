"""What a NumPy reference expects of a kernel, and how far a right kernel may be from it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukernel.check.arithmetic import FP32_ROUNDOFF, TF32_STEP, roundoff
from gpukernel.core import dtypes
from gpukernel.core.dtypes import DType
from gpukernel.device import foreign

_NUDGE = 2.0**-20  # large enough to survive a reference that works in fp32
_NUDGES = 6


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0


@dataclass(frozen=True)
class Inputs:
    values: dict[str, Any]
    by_name: bool

    @classmethod
    def of(cls, given: object) -> Inputs:
        if isinstance(given, Mapping):
            named = dict(given)
        elif isinstance(given, list | tuple) or hasattr(given, "shape"):
            listed = given if isinstance(given, list | tuple) else [given]
            named = {f"input {position}": value for position, value in enumerate(listed, 1)}
        else:
            raise TypeError(
                f"inputs must be a list or a dict of arrays, or a function that makes one, not {given!r}"
            )
        hosted = {
            name: foreign.as_numpy(value) if getattr(value, "shape", ()) else value
            for name, value in named.items()
        }
        return cls(hosted, isinstance(given, Mapping))

    def describe(self) -> str:
        shown = (
            f"{dtypes.resolve(each.dtype)}{list(each.shape)}" if is_array(each) else f"{each!r:.40}"
            for each in self.values.values()
        )
        return f"a kernel of ({', '.join(shown)})"

    def floats(self) -> list[NDArray[Any]]:
        return [each for each in self.values.values() if is_array(each) and dtypes.resolve(each.dtype).format]

    def through(
        self, reference: Callable[..., object], change: Callable[[NDArray[Any]], NDArray[Any]]
    ) -> list[Any]:
        """The reference's results, with `change` applied to the floating-point arrays. It gets copies."""
        floats = {id(each) for each in self.floats()}
        values = {
            name: change(each) if id(each) in floats else each.copy() if is_array(each) else each
            for name, each in self.values.items()
        }
        returned = reference(**values) if self.by_name else reference(*values.values())
        if returned is None:
            raise TypeError("reference returned None; it must return the expected array, or a tuple of them")
        return [np.ma.atleast_1d(each) for each in (returned if isinstance(returned, tuple) else (returned,))]


@dataclass(frozen=True)
class Expected:
    name: str
    element: DType
    values: NDArray[Any]
    judged: NDArray[np.bool_]
    sensitivity: NDArray[np.float64]  # how far each element moves when every input moves by a part in one
    terms: int  # the most that one element may be summed from
    is_double: bool

    def allowed(self, compute: str | None) -> NDArray[np.float64]:
        size = np.nan_to_num(np.abs(self.values), posinf=0) * self.judged
        # Functions such as 1 + tanh(x) cancel, so small results carry the errors of typical ones.
        typical = math.sqrt(float(np.sum(size**2)) / max(int(self.judged.sum()), 1))
        scale, root = self.sensitivity + size, math.sqrt(self.terms)
        unit = roundoff("fp64") if self.is_double and compute is None else FP32_ROUNDOFF
        allowed = unit * ((32 + 8 * root) * scale + self.terms * self.sensitivity + 16 * typical)
        if compute:
            allowed += 4 * TF32_STEP * (scale + typical / 2)
        if compute in ("fp8-fast", "fp16", "bf16"):
            allowed += roundoff("bf16" if compute == "bf16" else "fp16") * ((4 + 2 * root) * scale + typical)
        return np.asarray(allowed)


def expectations(
    reference: Callable[..., object], inputs: Inputs, out_dtype: object, random: np.random.Generator
) -> list[Expected]:
    """The reference runs as given for its dtypes, then in float64, then on nudged inputs."""
    __tracebackhide__ = True
    plain = inputs.through(reference, np.copy)

    def nudged(by: float) -> list[Any]:
        return inputs.through(
            reference, lambda x: x.astype(np.float64) * (1 + by * random.choice([-1, 1], x.shape))
        )

    try:
        with np.errstate(all="ignore"):
            precise, others = nudged(0), [nudged(_NUDGE) for _ in range(_NUDGES)]
        if any(a.shape != b.shape for each in (precise, *others) for a, b in zip(plain, each, strict=True)):
            raise ValueError("the shapes changed")
    except (TypeError, ValueError):  # it reads the bits of its inputs
        precise, others = plain, []
    floats, arrays = inputs.floats(), [each for each in inputs.values.values() if is_array(each)]
    expected = []
    for index, result in enumerate(plain):
        element = _output_type(
            result, out_dtype[index] if isinstance(out_dtype, tuple | list) else out_dtype, floats
        )
        is_float = element.format is not None
        values = np.ma.getdata(precise[index]).astype(np.float64) if is_float else np.ma.getdata(result)
        with np.errstate(all="ignore"):
            moves = [
                np.abs(np.ma.getdata(each[index]).astype(np.float64) - values) / _NUDGE for each in others
            ]
        sensitivity = np.nan_to_num(np.max([np.zeros(values.shape), *moves], axis=0), posinf=0)
        terms = max((max(*each.shape, each.size // max(values.size, 1)) for each in arrays), default=1)
        is_double = element.name == "fp64" and all(each.dtype == np.float64 for each in floats)
        name = "the output" if len(plain) == 1 else f"output {index + 1}"
        expected.append(
            Expected(name, element, values, ~np.ma.getmaskarray(result), sensitivity, terms, is_double)
        )
    return expected


def _output_type(result: Any, asked: object, floats: list[NDArray[Any]]) -> DType:
    element = dtypes.resolve(result.dtype if asked is None else asked)
    if element.kind == "complex":
        raise TypeError("complex results cannot be judged; return their .view(float) from the reference")
    if asked is None and element.name == "fp64" and floats:
        first = dtypes.resolve(floats[0].dtype)
        return dtypes.default_output_of(first)
    return element
