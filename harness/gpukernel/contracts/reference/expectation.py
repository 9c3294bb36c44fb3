"""What a reference expects on one set of inputs. It runs with noise only while a result is in doubt."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpukernel.contracts.reference.discrete import DiscreteOutput
from gpukernel.contracts.reference.evaluation import Evaluator, Result
from gpukernel.contracts.reference.inputs import Inputs
from gpukernel.contracts.reference.real import AMPLIFICATION, Mismatch, RealOutput
from gpukernel.contracts.reference.rounding import Rounding, Sums, Trace
from gpukernel.core import dtypes
from gpukernel.core.dtypes import DType
from gpukernel.device import foreign

Output = RealOutput | DiscreteOutput
# The gain of each noisy run, stage by stage. The last come in opposite pairs, so no edge is missed by luck.
_STAGES: tuple[tuple[float, ...], ...] = (
    (),
    (1.0,) * 3,
    (1.0,) * 7,
    (1.0,) * 14,
    (AMPLIFICATION, -AMPLIFICATION) * 12,
)
_SLIGHT = 0.02  # a gain that moves only the integers that lie exactly on an edge
_STRETCH, _MOST_SCALED = 2.0**-9, 4  # by which inputs are scaled in turn, and how many are
_USUAL_RTOL = {"fp16": 1e-3, "bf16": 1.6e-2, "fp32": 1.3e-6, "fp64": 1e-7}  # torch.testing.assert_close's


@dataclass(frozen=True)
class Terms:
    """What the user asked of the results."""

    compute: str | None = None
    out_dtype: object = None
    rtol: float | None = None
    atol: float | None = None
    names: tuple[str, ...] = ()  # of the outputs, if they have better ones than their positions

    @property
    def is_explicit(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def tolerances(self, element: DType) -> tuple[float, float]:
        rtol = _USUAL_RTOL.get(element.name, 0.0)
        atol = 1e-7 if element.name == "fp64" else 1e-5 * bool(rtol)
        return rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol


class Verdict(NamedTuple):
    output: Output
    mismatch: Mismatch


class Expectation:
    def __init__(
        self,
        evaluator: Evaluator,
        inputs: Inputs,
        terms: Terms,
        seed: int,
        results: list[Result] | None = None,
    ) -> None:
        __tracebackhide__ = True
        self._evaluator, self.inputs, self.terms, self._seed = evaluator, inputs, terms, seed
        self._results = results = results or evaluator.expect(inputs)
        elements = output_types(inputs, results, terms.out_dtype)
        self.rounding = Rounding.of(
            terms.compute, [*(each.element for each in inputs.arrays.values()), *elements]
        )
        fresh = len(results) - len(inputs.inout)
        numbered = ["the output"] if fresh == 1 else [f"output {index + 1}" for index in range(fresh)]
        with np.errstate(all="ignore"):
            self.outputs: list[Output] = [
                RealOutput(name, element, result, evaluator.library, self.rounding)
                if element.format
                else DiscreteOutput(name, element, result, self.rounding)
                for name, element, result in zip(
                    [*inputs.inout, *(terms.names or numbered)], elements, results, strict=True
                )
            ]
        self.reals = [each for each in self.outputs if isinstance(each, RealOutput)]
        self.is_gross = False  # whether only gross errors count
        self.is_judged = True  # or else only its values are wanted
        self._survey: Trace | None = None
        self._stage = self._runs = 0

    def declaring(self, compute: str | None) -> Expectation:
        """The same under another `compute`."""
        terms = replace(self.terms, compute=compute)
        return Expectation(self._evaluator, self.inputs, terms, self._seed, self._results)

    def judge(self, results: Sequence[Any]) -> Verdict | None:
        if not self.is_judged:
            return None
        with np.errstate(all="ignore"):
            while (verdict := self._judge(results)) and not self._is_settled(verdict.mismatch):
                self._refine()
            # A result that passes with no noisy run is too near the reference to hide a wrong factor.
            is_close_call = not verdict and self._runs and not (self.is_gross or self.terms.is_explicit)
            return self._scaled_input(results) if is_close_call else verdict

    def might_pass(self, results: Sequence[Any]) -> bool:
        """From a few runs: whether the errors are of about the size that rounding gives."""
        with np.errstate(all="ignore"):
            while (verdict := self._judge(results)) and self._stage < 2:
                self._refine()
        return (
            not verdict
            or verdict.mismatch.kind != "elements"
            or float((1.0 * verdict.mismatch.wrong).mean()) < 0.05
        )

    def survey(self) -> Trace:
        """What the reference does, as seen in a run without noise."""
        if self._survey is None:
            self._survey = Trace(self.rounding)
            if not self._attempt(self.inputs, self._survey) or not self._survey.is_followed:
                # Any axis may be summed over.
                least = min(math.prod(each.shape) for each in self.outputs) or 1
                sizes = (max(*each.shape, each.size // least) for each in self.inputs.arrays.values())
                self._survey.sums = Sums(*[max(1, self._survey.sums.terms, *sizes)] * 2)
            if self.inputs.are_alike():  # then each addition rounds the same way as the last
                self._survey.sums = self._survey.sums._replace(products=4 * self._survey.sums.terms)
        return self._survey

    def stored_type(self, output: Output, result: Any) -> DType:
        """A `run` that returns its result may choose the type of any input for it."""
        own = dtypes.resolve(result.dtype)
        is_free = self.terms.out_dtype is None and own in {
            each.element for each in self.inputs.floats.values()
        }
        return own if is_free and own.bits < output.element.bits else output.element

    def _judge(self, results: Sequence[Any]) -> Verdict | None:
        pairs = sorted(zip(self.outputs, results, strict=True), key=lambda pair: pair[0] in self.reals)
        for output, result in pairs:
            rtol, atol = self.terms.tolerances(output.element)
            if isinstance(output, DiscreteOutput):
                mismatch = output.judge(result, rtol, atol, gross=self.is_gross)
                if not mismatch:
                    self._follow_ranking(output, result)
            else:
                stored = self.stored_type(output, result)
                mismatch = output.judge_within(result, stored, rtol, atol) if self.terms.is_explicit else None
                if not self.terms.is_explicit or (mismatch and self.is_gross):
                    mismatch = output.judge(result, stored, gross=self.is_gross)
            if mismatch:
                return Verdict(output, mismatch)
        return None

    def _scaled_input(self, results: Sequence[Any]) -> Verdict | None:
        """A wrong factor inside, such as a softmax's temperature, moves no element far."""
        if len(self.reals) < len(self.outputs) or self.survey().makes_indices:
            return None
        for name, each in list(self.inputs.activations.items())[:_MOST_SCALED]:
            if each.element.bits > 16:
                continue
            larger = replace(each, data=self._evaluator.library.doubles(each.data) * (1 + _STRETCH))
            stretched = self._attempt(self.inputs.with_({name: larger}), None)
            for output, result, moved in zip(self.reals, results, stretched, strict=False):
                direction = (output.library.doubles(moved.values) - output.values) / _STRETCH
                if mismatch := output.judge_direction(result, self.stored_type(output, result), direction):
                    return Verdict(output, replace(mismatch, culprit=name))
        return None

    def _follow_ranking(self, indices: DiscreteOutput, result: Any) -> None:
        """Where the top k may come in any order, their values come in the order of their indices."""
        if not indices.ranking or indices.ranking.is_ordered:
            return
        axis, ours = indices.ranking.axis, indices.ranking.places
        theirs = foreign.as_numpy(result).astype(np.int64).reshape(ours.shape)
        keys = [indices.ranking.gather(indices.ranking.keys, each) for each in (ours, theirs)]
        by_key = [np.lexsort((places, each), axis) for places, each in zip((ours, theirs), keys, strict=True)]
        order = np.take_along_axis(by_key[0], np.argsort(by_key[1], axis), axis)
        for output, expected in zip(self.outputs, self._results, strict=True):
            if isinstance(output, RealOutput) and output.shape == indices.shape:
                values = np.take_along_axis(
                    foreign.as_numpy(expected.values).reshape(ours.shape), order, axis
                )
                output.expect(output.library.doubles(values.reshape(output.shape)))

    def _is_settled(self, mismatch: Mismatch) -> bool:
        if mismatch.is_certain or self._stage == len(_STAGES):
            return True
        # Steps are rare, so no further run could excuse errors that are far out and everywhere.
        return (
            self._runs >= 10
            and mismatch.excess is not None
            and float((1.0 * (mismatch.excess > 100)).mean()) > 0.6
        )

    def _refine(self) -> None:
        survey, gains = self.survey(), _STAGES[self._stage]
        if not self._stage:
            self._start(survey)
        if self._stage == 1 and len(self.reals) < len(self.outputs):
            gains = (_SLIGHT, -_SLIGHT, *gains)
        self._stage += 1
        for gain in gains:
            self._runs += gain > 0
            trace = replace(survey, seed=self._seed * 64 + self._runs, gain=gain, rankings=[])
            for output, result in zip(self.outputs, self._attempt(self.inputs, trace), strict=False):
                if isinstance(output, DiscreteOutput):
                    output.observe(result.values, trace.rankings, gain)
                else:
                    output.observe(output.library.doubles(result.values), amplified=abs(gain) > 1)

    def _start(self, survey: Trace) -> None:
        for real in self.reals:
            real.sums = survey.sums
            for each in self.inputs.activations.values() if survey.sums.terms == 1 else ():
                if each.shape == real.shape:
                    real.allow_cancelling(abs(real.library.doubles(each.data)))
        for indices in self.outputs:
            if isinstance(indices, DiscreteOutput):
                ranked = [foreign.as_numpy(each) for each in survey.rankings]
                indices.link([each.host for each in self.inputs.arrays.values()], ranked)
        if self.is_gross or survey.makes_indices or not self.reals or self._has_rows_of_one_size():
            doubled = []
        else:
            activations = self.inputs.activations.items()
            twice = {
                name: replace(each, data=_doubled(self._evaluator, each.data)) for name, each in activations
            }
            doubled = self._attempt(self.inputs.with_(twice), None)
        # A norm ignores the scale of its input: its factor is computed for each row, and is no constant.
        for index, output in enumerate(self.outputs):
            if isinstance(output, RealOutput):
                change = abs(doubled[index].values - output.values).mean() if doubled else math.inf
                output.has_constant = not float(change) < 0.01 * output.typical

    def _has_rows_of_one_size(self) -> bool:
        """Then even a norm's factor is a constant."""
        for each in self.inputs.activations.values():
            sizes = (self._evaluator.library.doubles(each.data) ** 2).mean(axis=-1) ** 0.5
            if float(abs(sizes - sizes.mean()).mean()) < float(sizes.mean()) / 256:
                return True
        return False

    def _attempt(self, inputs: Inputs, trace: Trace | None) -> list[Result]:
        """Nothing, if the reference cannot take these values, or gives other shapes for them."""
        try:
            results = self._evaluator.run(inputs, trace)
        except MemoryError:
            raise
        except Exception:
            return []
        return (
            results
            if [tuple(each.values.shape) for each in results] == [each.shape for each in self.outputs]
            else []
        )


def _doubled(evaluator: Evaluator, data: Any) -> Any:
    return evaluator.library.doubles(data) * 2


def output_types(inputs: Inputs, results: Sequence[Result], asked: object) -> list[DType]:
    __tracebackhide__ = True
    updated = [inputs.arrays[name] for name in inputs.inout]
    if len(results) < len(updated):
        raise ValueError(
            f"inout names {len(updated)} inputs, so the reference must return their new values first, "
            f"but it returns {len(results)}"
        )
    for name, each, result in zip(inputs.inout, updated, results, strict=False):
        if tuple(result.values.shape) != each.shape:
            raise ValueError(
                f"the reference must return the new values of {name}, of shape {each.shape}, first, "
                f"but it gives shape {tuple(result.values.shape)} there"
            )
    fresh = results[len(updated) :]
    wanted = list(asked) if isinstance(asked, tuple | list) else [asked] * len(fresh)
    if len(wanted) not in (len(fresh), len(results)):
        raise ValueError(
            f"out_dtype names {len(wanted)} types, but the reference returns {len(fresh)} outputs"
        )
    first = next((dtypes.default_output_of(each.element) for each in inputs.floats.values()), None)
    chosen = [
        dtypes.resolve(choice)
        if choice is not None
        else first
        if first and each.element.name == "fp64"
        else each.element
        for each, choice in zip(fresh, wanted[len(wanted) - len(fresh) :], strict=True)
    ]
    if any(each.kind == "complex" for each in chosen):
        raise TypeError("complex results cannot be judged; return their .view(float) from the reference")
    return [each.element for each in updated] + chosen
