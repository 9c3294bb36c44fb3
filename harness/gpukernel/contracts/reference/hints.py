"""Advice for a failure that comes from how the check was called, and not from the kernel."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gpukernel.check.guarded import Guarded
from gpukernel.contracts.reference.expectation import Verdict
from gpukernel.core import dtypes, journal
from gpukernel.device import foreign

_USUAL_TYPES = ("fp32", "fp16", "bf16", "fp64", "fp8", "bf8", "int32", "int64", "int16", "int8", "uint8")
_SAMPLE = 4096


def of_stored_type(verdict: Verdict, result: Any) -> Iterator[str]:
    """The bytes of a wrong result may be right as another type."""
    output = verdict.output
    own = dtypes.resolve(result.dtype)
    if own != output.element:
        if own.bits < output.element.bits or own.kind != output.element.kind:
            told = f"run returned {own}, but {output.name} is taken to be {output.element}."
            yield f"{told} If {own} is meant, pass out_dtype={own.name!r}."
        return
    raw = np.ascontiguousarray(foreign.as_numpy(result).reshape(-1)[:_SAMPLE]).view(np.uint8)
    expected = foreign.as_numpy(output.values.reshape(-1)[:_SAMPLE]).astype(np.float64)

    def matches(element: dtypes.DType) -> float:
        count = min(len(raw) // element.size, len(expected))
        rtol = np.clip(8 * element.format.unit_roundoff, 1e-3, 0.13) if element.format else 0.0
        with np.errstate(all="ignore"):
            numbers = raw[: count * element.size].view(element.numpy).astype(np.float64)
            telling = np.isclose(numbers, expected[:count], rtol, 0)[expected[:count] != 0]
        return float(telling.mean()) if len(telling) > 1 else 0.0

    others = [each for each in map(dtypes.resolve, _USUAL_TYPES) if each != own]
    best = max(others, key=matches)
    if matches(best) > 0.8 and matches(own) < 0.3:
        yield f"The bytes of {output.name} are right as {best}, not {own}: pass out_dtype={best.name!r}."


def of_pointers(casts: list[journal.Reinterpreting], operands: Mapping[str, Guarded]) -> Iterator[str]:
    for cast in dict.fromkeys(casts):
        for operand in operands.values():
            if operand.memory.ptr <= cast.address < operand.memory.ptr + operand.memory.nbytes:
                told = (
                    f"{operand.name} holds {operand.element}, but the kernel takes it as `{cast.parameter}`."
                )
                fix = (
                    f"pass out_dtype={cast.pointee!r}"
                    if operand.role == "out"
                    else f"convert it to {cast.pointee}"
                )
                yield f"{told[0].upper()}{told[1:]} Unless the kernel means to move its bits, {fix}."
