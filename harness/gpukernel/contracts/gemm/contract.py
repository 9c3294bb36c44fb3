"""A GEMM's operands on the device: made, handed to `run` and judged there."""

from __future__ import annotations

import array
import itertools
import struct
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from gpukernel.check.contract import Contract, Failure, Round
from gpukernel.check.finding import Finding
from gpukernel.check.guarded import Role, pool_of
from gpukernel.check.message import Picture
from gpukernel.check.tools import Step, Steps, job, packed_matrix
from gpukernel.check.trial import Conditions, Outcome, hostile_conditions
from gpukernel.contracts.gemm import extremes, formats, recipes
from gpukernel.contracts.gemm.recipes import Recipe
from gpukernel.core import journal
from gpukernel.core.errors import Unsupported
from gpukernel.core.gemm import ACTIVATIONS, GATINGS, SCALE_BLOCK, Gemm, GroupedGemm, cdiv
from gpukernel.device import Array
from gpukernel.device.backend import Transfer

CLEAR_TABLE, TABLE, FILL, COMPARE, DESCRIBE = (Step.FIRST_OF_CONTRACT + each for each in range(5))
# These are as in inputs.cuh.
_PROBLEM, _RECIPE = struct.Struct("<12q3d224s4Q"), struct.Struct("<16q4d")
_OPERANDS = ("a", "b", "c", "bias", "scale_a", "scale_b", "", "", "zero_a", "zero_b", "offsets")
_SCALES = {None: 0, "tensor": 1, "row": 2, "channel": 2, "block": 3, "group": 4, "mx": 4, "nvfp4": 4}
_A_PATTERNS, _B_PATTERNS, _SCALE_PATTERNS = 61, 59, 3
_TABLE_BYTES = 16 * _A_PATTERNS * _B_PATTERNS * _SCALE_PATTERNS
_CLEARING = job(CLEAR_TABLE, 2 * _A_PATTERNS * _B_PATTERNS)


class GemmContract(Contract[Gemm]):
    function, positional = "check_gemm", ("a", "b", "c")
    steps = Steps(Path(__file__).with_name("csrc") / "gemm_steps.cu", _PROBLEM.size + _RECIPE.size)
    timing_recipe = Recipe(recipes.REAL, amplitudes=(127, 127), addend_amplitude=3)
    result: Array  # of the last trial

    def declare(self) -> None:
        p, self.tools = self.problem, self.operands.tools
        self.element, self.out, self.layouts = p.element("a"), p.element("c"), formats.layouts(p)
        self._require_room()
        for name, (shape, axes, element, order) in self.layouts.items():
            role: Role = "in" if name != "c" else "inout" if p.beta else "out"
            stored = list(range(len(axes)))
            if order == "c":
                stored[-2:] = reversed(stored[-2:])
            options = {"leading": p.leading(name), "misaligned": p.misaligned} if len(name) == 1 else {}
            sizes = [shape["brc".index(axis)] for axis in axes]
            self.operands.add(
                name, sizes, element, role, name.upper() if options else name, order=stored, **options
            )
        if p.workspace:
            self.operands.add("workspace", (p.workspace,), "uint8", "workspace", zeroed=p.zeroed_workspace)
        self.operands.stream = self.device.stream() if p.stream else None
        self._lay_out_scratch()

    def close(self) -> None:
        super().close()
        pool_of(self.device).give_back(self._scratch)
        vars(self).pop("result", None)

    def rounds(self) -> Iterator[Round]:
        problem, checks, compute = self.problem, self.session.checks, self.session.compute
        first, second, third = hostile_conditions(checks, late=problem.stream)
        exact = recipes.exact(problem, compute)
        inexact = recipes.inexact(problem, compute) if "precision" in checks else []
        plan = [(exact, first)]
        if "repeat" in checks or problem.b_dtype:
            plan.append((recipes.with_every_weight(exact, problem, compute), second))
        plan += [(recipe, third) for recipe in inexact or [exact] * ("bounds" in checks)]
        if problem.nonfinite and "int" not in problem.dtype + problem.out_dtype:
            plan.append((exact._replace(nonfinite=True), first))
        if problem.graph or problem.dependent:
            plan += [(exact, each) for each in self._as_served(first)]
        if problem.extremes and compute == "fp16" and extremes.has_extreme_alpha(problem):
            journal.record(
                journal.Remark("with compute='fp16' alpha may be a half, so one beyond that was not tried")
            )
            return
        if problem.extremes:
            further = extremes.Extremes(problem, compute, self.device.arch).recipes()
            plan += [(recipe, first) for recipe in further if recipe.check in checks]
        is_curved = problem.gated or problem.activation not in (None, "relu")
        for index, (recipe, conditions) in enumerate(plan):
            seeded = recipe.seeded(self.session.seed_of(index))
            yield Round(seeded, conditions, recipe.check, recipe.is_exact and not is_curved)

    def fill(self, recipe: Recipe, conditions: Conditions) -> None:
        tools = self.tools
        tools.problem = self._in_force = self._packed + _RECIPE.pack(*recipe.fields(self.out))
        tools.add(_CLEARING)
        self._is_poisoned = conditions.poison_output and not self.problem.beta
        for name, operand in self.operands.items():
            if name != "workspace" and not (name == "c" and self._is_poisoned):
                matrix = packed_matrix(operand.array, self.layouts[name].axes)
                tools.add(job(FILL, operand.array.size, _OPERANDS.index(name), matrix=matrix))
        tools.launch()
        tools.add(job(TABLE, self._patterns[0] * max(self.problem.k, 64)))  # it starts with the guards

    def judge(self, recipe: Recipe, results: Mapping[str, Array]) -> None:
        self.result, tools = results["c"], self.tools
        poison = self.operands["c"].filler * self._is_poisoned
        tools.problem = self._in_force  # `run` may have checked something itself
        tools.add(job(COMPARE, self.result.size, poison, matrix=packed_matrix(self.result), out=tools.tally))

    # Only a failure imports these two modules, and NumPy with them.

    def picture(self, outcome: Outcome) -> Picture:
        from gpukernel.contracts.gemm import evidence

        self.window = evidence.window_of(self, outcome.tally)
        return evidence.picture_of(self.problem, self.window, outcome.tally)

    def explain(self, failure: Failure) -> Finding:
        from gpukernel.contracts.gemm.diagnosis import Diagnosis

        return Diagnosis(self, failure).finding()

    def refine(self, failure: Failure, found: Finding) -> Finding:
        from gpukernel.contracts.gemm.diagnosis import Diagnosis

        return Diagnosis(self, failure).refined(found)

    def as_matrix(self, name: str) -> Array:
        """An operand with all three axes."""
        own, layout = self.operands[name].array, self.layouts[name]
        strides = dict(zip(layout.axes, own.strides, strict=True))
        return Array(
            self.device,
            own.ptr,
            layout.shape,
            own.element,
            [strides.get(axis, 0) for axis in "brc"],
            owner=own,
        )

    def _as_served(self, hostile: Conditions) -> list[Conditions]:
        plain, p = replace(hostile, late=False), self.problem
        asked = [replace(plain, graph=True)] * p.graph + [replace(plain, dependent=True)] * p.dependent
        if not self.device.driver.serving:
            journal.record(
                journal.Remark("graphs and dependent launches need NVIDIA's driver, and were not tried")
            )
            return []
        return asked

    def _lay_out_scratch(self) -> None:
        """The table, A's and B's patterns, then a copy of the offsets that no kernel can spoil."""
        p, matrices = self.problem, self.layouts["b"].shape[0]
        ends = array.array("i", itertools.accumulate(p.rows) if isinstance(p, GroupedGemm) else ())
        self._patterns = min(_A_PATTERNS, p.batch * p.m), min(_B_PATTERNS, matrices * p.n)
        sizes = (_TABLE_BYTES, *(8 * count * p.k for count in self._patterns), 4 * len(ends))
        self._scratch = pool_of(self.device).take(sum(sizes))
        table, of_a, of_b, of_ends = itertools.accumulate(sizes[:-1], initial=self._scratch.ptr)
        if ends:
            self.device.driver.copy(Transfer("upload", of_ends, ends.buffer_info()[0], 4 * len(ends)), 0)
        scale_patterns = (
            min(_SCALE_PATTERNS, matrices + cdiv(p.n, SCALE_BLOCK) - 1) if p.scales == "block" else 1
        )
        self._packed = _PROBLEM.pack(
            *(p.m, p.n, p.k, len(ends), *self._patterns, scale_patterns, p.bias),
            *(_SCALES[p.scales], p.scale_depth or 0),
            *((None, *ACTIVATIONS).index(p.activation), (None, *GATINGS).index(p.gated)),
            *(p.alpha, p.beta, recipes.activation_slack(p), formats.packed_formats(p)),
            *(of_a, of_b, table, of_ends),
        )

    def _require_room(self) -> None:
        p, device = self.problem, self.device
        needed = dense = p.workspace
        for name in "abc":
            (count, rows, columns), _, element, order = self.layouts[name]
            needed += count * (rows if order == "r" else columns) * p.leading(name) * element.size
            dense += count * rows * columns * element.size
        room = device.info.memory
        if device.info.backed_memory and needed <= room:
            needed, room = dense, device.info.backed_memory
        if needed > 0.95 * room and not device.compile_only:
            raise Unsupported(
                f"{p.id} needs {needed / 2**30:.1f} GiB, and {device.name} has {room / 2**30:.1f}"
            )
