"""Tells coarse rounding from a small fault of logic, so that only the first is told to declare `compute`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukernel.check.finding import Finding
from gpukernel.contracts.reference.expectation import Expectation, Verdict
from gpukernel.contracts.reference.inputs import Input, Inputs
from gpukernel.contracts.reference.real import RealOutput
from gpukernel.device import foreign

Rerun = Callable[[Inputs], tuple[Expectation, list[Any]]]
_MANTISSA_BITS = {"fp32": 23, "tf32": 10, "fp16": 10, "bf16": 7, "fp8": 7}
_NUDGE = 0.04
_PERSISTENT = 0.45  # the share of the errors that may survive a nudge of the inputs


@dataclass
class Weaker:
    """A `compute` under which a wrong result would pass."""

    compute: str | None
    expected: Expectation
    index: int  # of the wrong output
    errors: Any  # in deviations
    deviation: Any
    results: Sequence[Any]

    @classmethod
    def find(cls, expected: Expectation, verdict: Verdict, results: Sequence[Any]) -> Weaker | None:
        output, mismatch = verdict
        if not isinstance(output, RealOutput) or mismatch.is_certain or mismatch.kind == "truncated":
            return None
        is_strict = expected.terms.compute == "fp32" and any(
            each.bits < 32 for each in expected.rounding.operands
        )
        # Coarser rounding would scatter the errors too, and not only tilt them.
        coarser = [] if mismatch.kind == "bias" else expected.rounding.weaker()
        for compute in [None] * is_strict + [*coarser]:
            if expected.declaring(compute).might_pass(results):
                errors = _errors(output, mismatch.got, mismatch.deviation)
                copies = [foreign.as_numpy(each).copy() for each in results]  # later trials overwrite them
                return cls(
                    compute, expected, expected.outputs.index(output), errors, mismatch.deviation, copies
                )
        return None

    def finding(self, found: Finding, rerun: Rerun) -> Finding:
        """A fault of logic gives the same errors on slightly different inputs. Rounding gives new ones."""
        inputs, random = self.expected.inputs, np.random.default_rng(0)
        bits = _MANTISSA_BITS.get(self.compute or "", 23)
        expected, results = rerun(
            inputs.with_({name: _nudged(each, bits, random) for name, each in inputs.floats.items()})
        )
        output = expected.outputs[self.index]
        assert isinstance(output, RealOutput)
        again = _errors(
            output, output.library.doubles(results[self.index]).reshape(output.shape), self.deviation
        )
        # The few largest errors must not outvote the rest.
        cap = 4 * float((self.errors**2).mean()) ** 0.5
        first, second = self.errors.clip(-cap, cap), again.clip(-cap, cap)
        is_widespread = float((1.0 * (abs(first) > cap / 40)).mean()) > 0.1 * float(
            (1.0 * (output.values != 0)).mean()
        )
        is_widespread &= not _lies_on_one_line(self.errors)
        if is_widespread and float((first * second).sum()) < _PERSISTENT * float((first**2).sum()):
            weaker = [None, *self.expected.rounding.weaker()]
            for compute in weaker[weaker.index(self.compute) :]:
                if self._passes_as(compute):
                    return _too_rough(compute)
        # An error this small is still a matter of precision, whatever its cause.
        is_small = self.compute in (None, "fp32", "tf32") and self._passes_as(self.compute)
        return found._replace(check="precision") if is_small else found

    def _passes_as(self, compute: str | None) -> bool:
        return not self.expected.declaring(compute).judge(self.results)


def _too_rough(compute: str | None) -> Finding:
    name = compute or "its operands' type"
    fix = f"pass compute={compute!r}" if compute else "leave out compute='fp32'"
    detail = f"they change with the last bits of the inputs, and it passes as {name}, but not as declared"
    return Finding("precision", "rounding errors are too large", detail, f"If that is intended, {fix}.")


def _lies_on_one_line(errors: Any) -> bool:
    """Whether one row, column or head holds most of the largest errors, as rounding would not have it."""
    powers, axes = (errors / (float(abs(errors).max()) or 1)) ** 4, range(errors.ndim)
    others = (tuple(each for each in axes if each != kept) for kept in axes if errors.shape[kept] >= 8)
    return any(float(powers.sum(axis=each).max()) > 0.8 * float(powers.sum()) for each in others if each)


def _errors(output: RealOutput, got: Any, deviation: Any) -> Any:
    xp, errors = output.library.xp, (got - output.values) / deviation
    counted = xp.isfinite(errors) if output.judged is None else xp.isfinite(errors) & output.judged
    return xp.where(counted, errors, 0.0)


def _nudged(given: Input, bits: int, random: np.random.Generator) -> Input:
    """By a few percent, which a long sum feels too, onto values with so many bits of mantissa."""
    assert given.element.format is not None
    values, bits = given.host.astype(np.float64), min(bits, given.element.format.mantissa_bits)
    with np.errstate(all="ignore"):
        if np.all(values == np.rint(values)):
            return given
        fractions, exponents = np.frexp(values * random.uniform(1 - _NUDGE, 1 + _NUDGE, values.shape))
        nudged = np.ldexp(np.rint(fractions * 2 ** (bits + 1)), exponents - bits - 1)
    return given.holding(np.where(np.abs(nudged) < given.element.format.largest, nudged, values))
