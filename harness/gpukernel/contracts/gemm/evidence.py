"""Brings a window of a failed GEMM to the host, with the inputs that it came from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukernel.check.message import Picture, Worst
from gpukernel.check.tools import Tally, packed_matrix
from gpukernel.check.trial import Conditions
from gpukernel.contracts.gemm.contract import DESCRIBE, GemmContract
from gpukernel.contracts.gemm.recipes import Recipe
from gpukernel.core.gemm import SCALE_BLOCK, Gemm

Numbers = NDArray[np.float64]
_SIDE = 64
_MOST_VALUES = 2**22  # of one operand that is fetched


@dataclass
class Window:
    """Part of one matrix of the result, around its worst element."""

    batch: int
    rows: slice
    columns: slice
    got: Numbers
    expected: Numbers
    allowed: Numbers
    wrong: NDArray[np.bool_]


@dataclass
class Evidence:
    """A window, and the parts of the operands behind it. Scales are spread to their operands' shapes."""

    problem: Gemm
    window: Window
    a: Numbers
    b: Numbers
    c: Numbers
    bias: Numbers
    scale_a: Numbers
    scale_b: Numbers
    first_scale_b: Numbers  # those of its first column
    memory: dict[str, Numbers]  # each of A, B and C as it is stored, if it is small

    def product(self, a: Numbers | None = None, b: Numbers | None = None) -> Numbers:
        return ((self.a if a is None else a) * self.scale_a) @ ((self.b if b is None else b) * self.scale_b)

    def result(self, product: Numbers | None = None, **changes: Any) -> Numbers:
        """What the kernel would give with another product, alpha, beta, C or bias."""
        given = {
            "alpha": self.problem.alpha,
            "beta": self.problem.beta,
            "c": self.c,
            "bias": self.bias,
            **changes,
        }
        total = given["alpha"] * (self.product() if product is None else product)
        return np.asarray(total + given["beta"] * given["c"] + given["bias"])

    def misread(
        self, name: str, row_stride: int, column_stride: int, batch_stride: int | None = None
    ) -> Numbers | None:
        """An operand's part as a kernel with other strides would see it. Beyond its end lie zeros."""
        if name not in self.memory:
            return None
        flat, depth = self.memory[name], slice(0, self.problem.k)
        rows, columns = {"a": (self.window.rows, depth), "b": (depth, self.window.columns)}.get(
            name, (self.window.rows, self.window.columns)
        )
        start = self.window.batch * (
            flat.size // self.problem.batch if batch_stride is None else batch_stride
        )
        places = start + np.r_[rows][:, None] * row_stride + np.r_[columns] * column_stride
        return np.where(places < flat.size, flat[np.minimum(places, flat.size - 1)], 0.0)


def window_of(contract: GemmContract, tally: Tally) -> Window:
    """Of the trial that has just ended."""
    problem = contract.problem
    batch, row, column = _worst_place(problem, tally)
    side = max(1, min(_SIDE, _MOST_VALUES // max(problem.k, 1)))
    rows, columns = (_around(at, side, size) for at, size in ((row, problem.m), (column, problem.n)))
    height, width = rows.stop - rows.start, columns.stop - columns.start
    facts = contract.device.allocate(32 * height * width, internal=True).view((height, width, 4), "fp64")
    place = (batch, rows.start, columns.start, height, width)
    contract.tools.add(DESCRIBE, facts.size, *place, matrix=packed_matrix(contract.result), out=facts.ptr)
    contract.tools.launch()
    got, expected, allowed, wrong = np.moveaxis(facts.numpy(), -1, 0)
    return Window(batch, rows, columns, got, expected, allowed, wrong != 0)


def picture_of(problem: Gemm, window: Window, tally: Tally) -> Picture:
    batch, row, column = _worst_place(problem, tally)
    at = row - window.rows.start, column - window.columns.start
    index = (batch, row, column)[problem.batch == 1 :]
    worst = Worst(index, *(float(each[at]) for each in (window.got, window.expected, window.allowed)))
    return Picture("C", problem.batch * problem.m, problem.n, tally, worst)


def gather(contract: GemmContract, recipe: Recipe, window: Window) -> Evidence:
    """The inputs are made afresh, as the kernel or `prepare` may have changed them."""
    problem, rows, columns, depth = contract.problem, window.rows, window.columns, slice(None)
    memory = {}
    for name in "abc":
        if 0 < contract.operands[name].extent <= _MOST_VALUES * contract.operands[name].element.size:
            contract.operands[name].place("middle")
            contract.operands[name].fill_bytes(0)
    contract.load(recipe, Conditions())
    for name in "abc":
        operand = contract.operands[name]
        if 0 < operand.extent <= _MOST_VALUES * operand.element.size:
            whole = operand.memory.view(
                (operand.extent // operand.element.size,), operand.element, offset=operand.offset
            )
            memory[name] = whole.numpy().astype(np.float64)

    def part(name: str, down: slice, across: slice, otherwise: float = 0.0) -> Numbers:
        if name not in contract.operands:
            return np.full((1, 1), otherwise)
        matrix = contract.as_matrix(name)
        chosen = (
            each if size > 1 else slice(None)
            for each, size in zip((down, across), matrix.shape[1:], strict=True)
        )
        return matrix[(min(window.batch, len(matrix) - 1), *chosen)].numpy().astype(np.float64)

    scale_a, scale_b = part("scale_a", rows, depth, 1.0), part("scale_b", depth, columns, 1.0)
    first_scale_b = part("scale_b", depth, slice(1), 1.0)
    if problem.scales == "block":
        blocks = np.arange(problem.k) // SCALE_BLOCK
        scale_a, first_scale_b = scale_a[:, blocks], first_scale_b[blocks]
        scale_b = part("scale_b", depth, slice(None))[blocks][:, np.r_[columns] // SCALE_BLOCK]
    operands = (
        part("a", rows, depth),
        part("b", depth, columns),
        part("c", rows, columns),
        part("bias", depth, columns),
    )
    return Evidence(problem, window, *operands, scale_a, scale_b, first_scale_b, memory)


def _worst_place(problem: Gemm, tally: Tally) -> tuple[int, int, int]:
    line, column = divmod(tally.worst, problem.n)
    return *divmod(line, problem.m), column


def _around(at: int, side: int, size: int) -> slice:
    start = max(0, min(at - side // 2, size - side))
    return slice(start, min(size, start + side))
