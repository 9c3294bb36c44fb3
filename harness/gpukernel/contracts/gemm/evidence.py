"""Brings a window of a failed GEMM to the host, with the inputs that it came from."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukernel.check.message import Picture, Worst
from gpukernel.check.tools import Tally, job, packed_matrix
from gpukernel.check.trial import Conditions
from gpukernel.contracts.gemm.contract import DESCRIBE, GemmContract
from gpukernel.contracts.gemm.recipes import Recipe
from gpukernel.core.gemm import SCALE_BLOCK, Gemm, GroupedGemm

Numbers = NDArray[np.float64]
_SIDE = 64
_MOST_VALUES = 2**22  # of one operand that is fetched
ACTIVATE: dict[str | None, Callable[[Numbers], Numbers]] = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf, "d")(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}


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
    """A window, and the parts of the operands behind it.

    `a` and `b` are less their zero points. Scales along K are spread to their operands' shapes.
    A gated `b` has the window's gate columns, then its up columns.
    """

    problem: Gemm
    window: Window
    a: Numbers
    b: Numbers
    c: Numbers
    bias: Numbers
    scale_a: Numbers
    scale_b: Numbers
    zero_a: Numbers
    zero_b: Numbers
    first_scale_b: Numbers  # those of its first column
    matrix: int  # which of B's
    memory: dict[str, Numbers]  # each of A, B and C as it is stored, if it is small
    others: dict[object, Evidence] = field(default_factory=dict)  # by another group, gating or first row

    def product(self, a: Numbers | None = None, b: Numbers | None = None) -> Numbers:
        return ((self.a if a is None else a) * self.scale_a) @ ((self.b if b is None else b) * self.scale_b)

    def result(self, product: Numbers | None = None, **changes: Any) -> Numbers:
        """What the kernel would give with another product, alpha, beta, C, bias or activation."""
        activate = ACTIVATE[changes.pop("activation", self.problem.activation)]
        if not self.problem.gated:
            return activate(self.linear(product, **changes))
        gate, up = np.hsplit(self.linear(product, **changes), 2)
        return np.asarray(activate(gate) * up)

    def linear(self, product: Numbers | None = None, **changes: Any) -> Numbers:
        given = {
            "alpha": self.problem.alpha,
            "beta": self.problem.beta,
            "c": self.c,
            "bias": self.bias,
            **changes,
        }
        total = given["alpha"] * (self.product() if product is None else product)
        return np.asarray(total + (0 if self.problem.gated else given["beta"] * given["c"]) + given["bias"])

    def misread(
        self, name: str, row_stride: int, column_stride: int, batch_stride: int | None = None
    ) -> Numbers | None:
        """An operand's part as a kernel with other strides would see it. Beyond its end lie zeros."""
        if name not in self.memory or (name == "b" and self.problem.gated):
            return None
        flat, depth = self.memory[name], slice(0, self.problem.k)
        rows, columns = {"a": (self.window.rows, depth), "b": (depth, self.window.columns)}.get(
            name, (self.window.rows, self.window.columns)
        )
        index, count = self.window.batch, self.problem.batch
        if name == "b" and isinstance(self.problem, GroupedGemm):
            index, count = self.matrix, self.problem.groups
        start = index * (flat.size // count if batch_stride is None else batch_stride)
        places = start + np.r_[rows][:, None] * row_stride + np.r_[columns] * column_stride
        zero = {"a": self.zero_a, "b": self.zero_b}.get(name, 0)
        return np.asarray(np.where(places < flat.size, flat[np.minimum(places, flat.size - 1)], 0.0) - zero)


def window_of(contract: GemmContract, tally: Tally) -> Window:
    """Of the trial that has just ended."""
    problem = contract.problem
    batch, row, column = _worst_place(problem, tally)
    side = max(1, min(_SIDE, _MOST_VALUES // max(problem.k, 1)))
    _, first, end = _group_of(problem, row)
    rows, columns = _around(row, side, first, end), _around(column, side, 0, problem.shape("c")[1])
    height, width = rows.stop - rows.start, columns.stop - columns.start
    facts = contract.device.allocate(32 * height * width, internal=True).view((height, width, 4), "fp64")
    place = (batch, rows.start, columns.start, height, width)
    contract.tools.add(
        job(DESCRIBE, facts.size, *place, matrix=packed_matrix(contract.result), out=facts.ptr)
    )
    contract.tools.launch()
    got, expected, allowed, wrong = np.moveaxis(facts.numpy(), -1, 0)
    return Window(batch, rows, columns, got, expected, allowed, wrong != 0)


def picture_of(problem: Gemm, window: Window, tally: Tally) -> Picture:
    batch, row, column = _worst_place(problem, tally)
    at = row - window.rows.start, column - window.columns.start
    index = (batch, row, column)[problem.batch == 1 :]
    worst = Worst(index, *(float(each[at]) for each in (window.got, window.expected, window.allowed)))
    return Picture("C", problem.batch * problem.m, problem.shape("c")[1], tally, worst)


def gather(contract: GemmContract, recipe: Recipe, window: Window) -> Evidence:
    """The inputs are made afresh, as the kernel or `prepare` may have changed them."""
    problem, memory = contract.problem, {}
    for name in "abc":
        if 0 < contract.operands[name].extent <= _MOST_VALUES * contract.operands[name].element.size:
            contract.operands[name].place("middle")
            contract.operands[name].fill_bytes(0)
    contract.load(recipe, Conditions())
    contract.tools.launch()
    for name in "abc":
        operand = contract.operands[name]
        if 0 < operand.extent <= _MOST_VALUES * operand.element.size:
            whole = operand.memory.view(
                (operand.extent // operand.element.size,), operand.element, offset=operand.offset
            )
            memory[name] = whole.numpy().astype(np.float64)

    group, first, _ = _group_of(problem, window.rows.start)

    def read(
        matrix: int = group or window.batch, gated: str | None = problem.gated, top: int = 0
    ) -> Evidence:
        return _read(
            contract, window, memory, matrix, gated, slice(window.rows.start - top, window.rows.stop - top)
        )

    seen = read()
    if problem.gated:
        seen.others["gating"] = read(gated="halves" if problem.gated == "interleaved" else "interleaved")
    if isinstance(problem, GroupedGemm):
        used = [index for index, count in enumerate(problem.rows) if count]
        rank = used.index(group)
        nearby = {0, group - 1, group + 1, rank, *used[max(rank - 1, 0) : rank + 2]} - {group}
        seen.others |= {index: read(index) for index in nearby if 0 <= index < problem.groups}
        seen.others["top"] = read(top=first)
    return seen


def _read(
    contract: GemmContract,
    window: Window,
    memory: dict[str, Numbers],
    matrix: int,
    gated: str | None,
    rows: slice,
) -> Evidence:
    p, every, (left, right, _) = contract.problem, slice(None), window.columns.indices(contract.problem.n)
    columns = {
        None: [window.columns],
        "halves": [window.columns, slice(p.n // 2 + left, p.n // 2 + right)],
        "interleaved": [slice(2 * left + each, 2 * right, 2) for each in (0, 1)],
    }[gated]

    def part(name: str, index: int, down: slice, across: slice) -> Numbers:
        whole = contract.as_matrix(name)
        chosen = (
            each if size > 1 else every for each, size in zip((down, across), whole.shape[1:], strict=True)
        )
        return whole[(min(index, len(whole) - 1), *chosen)].numpy().astype(np.float64)

    blocks = np.arange(p.k) // p.scale_depth if p.scale_depth else every

    def of_a(name: str, otherwise: float) -> Numbers:
        return (
            part(name, window.batch, rows, every)[:, blocks]
            if name in contract.layouts
            else np.full((1, 1), otherwise)
        )

    def of_b(name: str, otherwise: float = 0.0, chosen: list[slice] = columns) -> Numbers:
        if name not in contract.layouts:
            return np.full((1, 1), otherwise)
        if (name, p.scales) == ("scale_b", "block"):
            found = part(name, matrix, every, every)[:, np.r_[tuple(chosen)] // SCALE_BLOCK]
        else:
            pieces = [part(name, matrix, every, each) for each in chosen]
            found = pieces[0] if contract.layouts[name].shape[2] == 1 else np.hstack(pieces)
        return found[blocks] if name.endswith("_b") else found

    zero_a, zero_b = of_a("zero_a", 0), of_b("zero_b")
    a, b, c = (
        part("a", window.batch, rows, every),
        of_b("b"),
        part("c", window.batch, window.rows, window.columns),
    )
    scaling = of_a("scale_a", 1), of_b("scale_b", 1), zero_a, zero_b, of_b("scale_b", 1, [slice(0, 1)])
    return Evidence(p, window, a - zero_a, b - zero_b, c, of_b("bias"), *scaling, matrix, memory)


def _group_of(problem: Gemm, row: int) -> tuple[int, int, int]:
    """Its index, first row and end."""
    ends = np.cumsum([0, *getattr(problem, "rows", [problem.m])])
    group = int(np.searchsorted(ends, row, "right")) - 1
    return group, int(ends[group]), int(ends[group + 1])


def _worst_place(problem: Gemm, tally: Tally) -> tuple[int, int, int]:
    line, column = divmod(tally.worst, problem.shape("c")[1])
    return *divmod(line, problem.m), column


def _around(at: int, side: int, first: int, end: int) -> slice:
    start = max(first, min(at - side // 2, end - side))
    return slice(start, min(end, start + side))
