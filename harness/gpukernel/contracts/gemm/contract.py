"""A GEMM's operands on the device: made, handed to `run` and judged there."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpukernel.check.contract import Contract, Failure, Round
from gpukernel.check.finding import Finding
from gpukernel.check.guarded import Role, pool_of
from gpukernel.check.message import Picture
from gpukernel.check.tools import Step, Steps, packed_format, packed_matrix
from gpukernel.check.trial import Conditions, Outcome, hostile_conditions
from gpukernel.contracts.gemm import recipes
from gpukernel.contracts.gemm.recipes import Recipe
from gpukernel.core import dtypes
from gpukernel.core.errors import Unsupported
from gpukernel.core.gemm import SCALE_BLOCK, Gemm, cdiv
from gpukernel.device import Array, Device

PATTERNS, TABLE, FILL, COMPARE, DESCRIBE = (Step.FIRST_OF_CONTRACT + each for each in range(5))
# These are as in inputs.cuh.
_PROBLEM = struct.Struct("<8q2d40s40s9q4d3Q")
_OPERANDS = ("a", "b", "c", "bias", "scale_a", "scale_b")
_SCALES = (None, "tensor", "row", "block")
_A_PATTERNS, _B_PATTERNS, _SCALE_PATTERNS = 61, 59, 3
_TABLE_BYTES = 16 * _A_PATTERNS * _B_PATTERNS * _SCALE_PATTERNS


class GemmContract(Contract[Gemm]):
    function, positional = "check_gemm", ("a", "b", "c")
    steps = Steps(Path(__file__).with_name("csrc") / "gemm_steps.cu", _PROBLEM.size)
    timing_recipe = Recipe(recipes.REAL, amplitude=127, addend_amplitude=3)
    result: Array  # of the last trial

    def declare(self) -> None:
        p, self.tools = self.problem, self.operands.tools
        _require_room(self.device, p)
        self.element, self.out = dtypes.resolve(p.dtype), dtypes.resolve(p.out_dtype)
        for name in "abc":
            role: Role = "in" if name != "c" else "inout" if p.beta else "out"
            layout = {"leading": p.leading(name), "misaligned": p.misaligned, "label": name.upper()}
            self._add(
                name,
                p.shape(name),
                self.element if role == "in" else self.out,
                p.order(name),
                role=role,
                **layout,
            )
        if p.bias:
            self.operands.add("bias", (p.n,), self.out)
        if p.workspace:
            self.operands.add("workspace", (p.workspace,), "uint8", "workspace")
        self._add_scales()
        self.operands.stream = self.device.stream() if p.stream else None
        self._patterns = min(_A_PATTERNS, p.batch * p.m), min(_B_PATTERNS, p.batch * p.n)
        self._scratch = pool_of(self.device).take(_TABLE_BYTES + 8 * sum(self._patterns) * p.k)

    def close(self) -> None:
        super().close()
        pool_of(self.device).give_back(self._scratch)
        vars(self).pop("result", None)

    def rounds(self) -> Iterator[Round]:
        problem, checks, compute = self.problem, self.session.checks, self.session.compute
        first, second, third = hostile_conditions(checks, late=problem.stream)
        exact = recipes.exact(problem, compute)
        inexact = recipes.inexact(problem, compute) if "precision" in checks else []
        plan = [(exact, first), (exact, second)] if "repeat" in checks else [(exact, first)]
        plan += [(recipe, third) for recipe in inexact or [exact] * ("bounds" in checks)]
        if problem.nonfinite and "int" not in problem.dtype + problem.out_dtype:
            plan.append((replace(exact, nonfinite=True), first))
        for index, (recipe, conditions) in enumerate(plan):
            yield Round(recipe.seeded(self.session.seed_of(index)), conditions, recipe.check, recipe.is_exact)

    def fill(self, recipe: Recipe, conditions: Conditions) -> None:
        tools = self.tools
        tools.problem = self._in_force = self._packed(recipe)
        tools.add(PATTERNS, sum(self._patterns) * self.problem.k)
        tools.launch()
        tools.add(TABLE, self._patterns[0] * self._patterns[1] * 256)
        self._is_poisoned = conditions.poison_output and not self.problem.beta
        for name, operand in self.operands.items():
            if name != "workspace" and not (name == "c" and self._is_poisoned):
                matrix = packed_matrix(self.as_matrix(name))
                tools.add(FILL, operand.array.size, _OPERANDS.index(name), matrix=matrix)
        tools.launch()

    def judge(self, recipe: Recipe, results: Mapping[str, Array]) -> None:
        self.result, tools = results["c"], self.tools
        poison = (
            int.from_bytes(bytes([self.operands["c"].filler]) * self.out.size, "little") * self._is_poisoned
        )
        tools.problem = self._in_force  # `run` may have checked something itself
        tools.add(COMPARE, self.result.size, poison, matrix=packed_matrix(self.result), out=tools.tally)

    # Only a failure imports these two modules, and NumPy with them.

    def picture(self, outcome: Outcome) -> Picture:
        from gpukernel.contracts.gemm import evidence

        self.window = evidence.window_of(self, outcome.tally)
        return evidence.picture_of(self.problem, self.window, outcome.tally)

    def explain(self, failure: Failure) -> Finding:
        from gpukernel.contracts.gemm.diagnosis import Diagnosis

        return Diagnosis(self, failure).finding()

    def as_matrix(self, name: str) -> Array:
        """An operand with all three axes. Scales per row are a column for A, and a row for B."""
        array = self.operands[name].array
        shape, strides = list(array.shape), list(array.strides)
        if name.startswith("scale") and self.problem.scales == "row":
            axis = len(shape) - (name == "scale_b")
            shape.insert(axis, 1)
            strides.insert(axis, 0)
        missing = 3 - len(shape)
        return Array(
            self.device, array.ptr, [1] * missing + shape, array.element, [0] * missing + strides, owner=array
        )

    def _packed(self, recipe: Recipe) -> bytes:
        p, table = self.problem, self._scratch.ptr
        scale_patterns = (
            min(_SCALE_PATTERNS, p.batch + cdiv(p.n, SCALE_BLOCK) - 1) if p.scales == "block" else 1
        )
        sizes = (p.m, p.n, p.k, *self._patterns, scale_patterns, p.bias, _SCALES.index(p.scales))
        formats = packed_format(self.element), packed_format(self.out)
        patterns = table + _TABLE_BYTES, table + _TABLE_BYTES + 8 * self._patterns[0] * p.k
        return _PROBLEM.pack(*sizes, p.alpha, p.beta, *formats, *recipe.fields(self.out), *patterns, table)

    def _add(
        self, name: str, shape: tuple[int, ...], element: object, order: str = "r", **options: Any
    ) -> None:
        shape = (self.problem.batch, *shape) if self.problem.batch > 1 else shape
        axes = list(range(len(shape)))
        if order == "c":
            axes[-2:] = reversed(axes[-2:])
        self.operands.add(name, shape, element, order=axes, **options)

    def _add_scales(self) -> None:
        p, depth = self.problem, cdiv(self.problem.k, SCALE_BLOCK)
        if p.scales == "tensor":
            self.operands.add("scale_a", (1,), "fp32")
            self.operands.add("scale_b", (1,), "fp32")
        elif p.scales == "row":
            self._add("scale_a", (p.m,), "fp32")
            self._add("scale_b", (p.n,), "fp32")
        elif p.scales == "block":
            self._add("scale_a", (p.m, depth), "fp32", p.order("a"))
            self._add("scale_b", (depth, cdiv(p.n, SCALE_BLOCK)), "fp32", p.order("b"))


def _require_room(device: Device, problem: Gemm) -> None:
    sizes = {name: dtypes.resolve(problem.out_dtype if name == "c" else problem.dtype).size for name in "abc"}
    lines = {name: problem.batch * problem.shape(name)[problem.order(name) == "c"] for name in sizes}
    reserved = problem.workspace + sum(
        lines[name] * problem.leading(name) * size for name, size in sizes.items()
    )
    needed, room = reserved, device.info.memory
    if device.info.backed_memory and reserved <= room:
        needed = problem.workspace + sum(
            lines[name] * problem.dense_leading(name) * sizes[name] for name in sizes
        )
        room = device.info.backed_memory
    if needed > 0.95 * room and not device.compile_only:
        raise Unsupported(
            f"{problem.id} needs {needed / 2**30:.1f} GiB, and {device.name} has {room / 2**30:.1f}"
        )
