"""The GEMMs in a profiling table or trace."""

from __future__ import annotations

import math
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from gpukernel.core.dtypes import GEMM_DTYPES
from gpukernel.core.gemm import Gemm
from gpukernel.shapes import columns
from gpukernel.shapes.columns import Row
from gpukernel.shapes.shape_text import Shape, build_shape_text, parse_shape_text, split_slots
from gpukernel.shapes.slots import element_type
from gpukernel.shapes.tables import Table, read_table
from gpukernel.shapes.text_files import keyword

_PRODUCT = re.compile(r"(Quant|Transpose)?(Batch)?MatMul(V[0-9]|Common|Nd)?(?![a-z])", re.IGNORECASE)
_NEEDED_COLUMNS = (columns.INPUT_DTYPES, columns.OUTPUT_SHAPES)


class _NoSuchGemm(Exception):
    """The row is sound, but a `Gemm` cannot describe it."""


class _Sizes(NamedTuple):
    m: int
    n: int
    k: int
    layout: str
    batch: int = 1


def table_gemms(path: str | os.PathLike[str], *, operator: str | None = None) -> list[Gemm]:
    """The distinct GEMMs of a profiler trace or of one operator's table, in order of first use.

    A trace names each row's operator in its `Type` column. A table is named after its operator;
    if it is not, give `operator`. Products that a `Gemm` cannot describe are left out, with a warning.
    """
    table = read_table(path)
    for column in _NEEDED_COLUMNS:
        if column not in table.headers:
            raise ValueError(f"{path} has no '{column}' column, which is needed to read its GEMMs")
    operator_of = _operator_finder(table, operator)
    gemms: dict[Gemm, None] = {}
    left_out: Counter[str] = Counter()
    for record in table.records():
        name = operator_of(record.cells)
        is_launch = record.is_call or record.cells.get(columns.OPERATOR_TYPE)
        if not is_launch or "matmul" not in name.lower():
            continue
        try:
            gemms.setdefault(_gemm(name, record.cells))
        except _NoSuchGemm as reason:
            left_out[str(reason)] += 1
        except ValueError as error:
            raise table.error(record.start, error) from None
    for why, count in left_out.items():
        warnings.warn(f"{path}: {count} row(s) left out: {why}", stacklevel=2)
    return list(gemms)


def _operator_finder(table: Table, operator: str | None) -> Callable[[Row], str]:
    if operator is None and columns.OPERATOR_TYPE in table.headers:
        return lambda row: keyword(row[columns.OPERATOR_TYPE])
    if named := _PRODUCT.match(operator or table.path.stem):
        return lambda _: named[0]
    if operator:
        raise ValueError(f"{operator!r} is not a matrix product such as MatMulV2 or BatchMatMulV2")
    raise ValueError(
        f"{table.path} has no '{columns.OPERATOR_TYPE}' column and is not named after a matrix product, "
        "as MatMulV2.csv is: rename it, or say which operator it holds"
    )


def _gemm(operator: str, row: Row) -> Gemm:
    kind = _PRODUCT.fullmatch(operator)
    if kind is None:
        raise _NoSuchGemm(f"{operator!r} is not a plain or batched product")
    inputs, outputs = (parse_shape_text(row[side]) for side in (columns.INPUT_SHAPES, columns.OUTPUT_SHAPES))
    if not inputs:
        raise _NoSuchGemm("the profiler recorded no shapes")
    if len(inputs) < 2 or not outputs:
        raise ValueError(f"{operator} needs two input shapes and an output shape")
    variant = (kind[1] or "").lower()
    (a, b, *others), c = inputs, outputs[0]
    blocked = ["NZ" in name.upper() for name in split_slots(row.get(columns.INPUT_FORMATS, ""))[:2]]
    if blocked[:1] == [True]:
        raise _NoSuchGemm("A is stored in blocks (FRACTAL_NZ), which hides its true size")
    if min(len(a), len(b), len(c)) < 2:
        sizes = None
    elif len(b) == 4 and (any(blocked) or (variant == "quant" and len(a) == 2)):
        sizes = _Sizes(math.prod(c[:-1]), c[-1], a[-1], "rcr")
    else:
        sizes = _head_sizes(a, b, c) if variant == "transpose" else _sizes(a, b, c)
    if sizes is None:
        raise ValueError(f"{build_shape_text([a, b])} cannot be multiplied to give {build_shape_text([c])}")
    dtype, out_dtype = _dtypes(row)
    # The further inputs of a quantised product are its scales.
    bias = variant != "quant" and any(others[:1])
    m, n, k, layout, batch = sizes
    return Gemm(
        m, n, k, dtype=dtype, out_dtype=out_dtype, layout=layout, batch=batch, bias=bias, name=operator
    )


def _sizes(a: Shape, b: Shape, c: Shape) -> _Sizes | None:
    """Where a square operand hides its order, take that of a linear layer, or row-major in a batch."""
    m, n = c[-2:]
    a_order, k = ("r", a[-1]) if a[-2] == m else ("c", a[-2])
    stored_as = {"r": (k, n), "c": (n, k)}
    b_order = next((order for order in ("cr" if len(b) == 2 else "rc") if b[-2:] == stored_as[order]), None)
    if b_order is None or m not in a[-2:] or not _broadcasts(a[:-2], b[:-2], to=c[:-2]):
        return None
    layout, batch = f"{a_order}{b_order}r", math.prod(c[:-2])
    if len(b) == 2 and a_order == "r":  # one weight for the whole batch is one tall product
        return _Sizes(batch * m, n, k, layout)
    return _Sizes(m, n, k, layout, batch)


def _broadcasts(a: Shape, b: Shape, *, to: Shape) -> bool:
    axes = zip_longest(reversed(a), reversed(b), reversed(to), fillvalue=1)
    return all({left, right} - {1} == {result} - {1} for left, right, result in axes)


def _head_sizes(a: Shape, b: Shape, c: Shape) -> _Sizes | None:
    """TransposeBatchMatMul gives M x heads x N, from an A that has its heads first or second."""
    if not len(a) == len(b) == len(c) == 3:
        return None
    m, heads, n = c
    if b[0] != heads or a[:2] not in ((heads, m), (m, heads)):
        return None
    return _sizes((heads, m, a[2]), b, (heads, m, n))


def _dtypes(row: Row) -> tuple[str, str | None]:
    inputs = split_slots(row[columns.INPUT_DTYPES])[:2]
    if not inputs:
        raise ValueError(f"its '{columns.INPUT_DTYPES}' cell is empty")
    operands = _gemm_dtypes(inputs)
    if len(set(operands)) > 1:
        raise _NoSuchGemm(f"A is {operands[0]} but B is {operands[1]}")
    output = _gemm_dtypes(split_slots(row.get(columns.OUTPUT_DTYPES, ""))[:1])
    return operands[0], output[0] if output else None


def _gemm_dtypes(names: Sequence[str]) -> list[str]:
    found = []
    for name in names:
        element = element_type(name)
        if element is None or element.name not in GEMM_DTYPES:
            raise _NoSuchGemm(f"{name!r} is not a GEMM dtype")
        found.append(element.name)
    return found
