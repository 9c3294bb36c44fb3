"""The arrays of one call, checked against its `Gemm`."""

from __future__ import annotations

from typing import NamedTuple

from gpukernel.core import dtypes
from gpukernel.core.errors import Unsupported
from gpukernel.core.gemm import SCALE_BLOCK, Gemm, cdiv
from gpukernel.device import Array, Device

Strides = tuple[int, int, int]  # of batch, row and column, in elements; 0 repeats a value


class Operands(NamedTuple):
    """The last three are None unless the problem has them."""

    a: Array
    b: Array
    c: Array
    bias: Array | None = None
    scale_a: Array | None = None
    scale_b: Array | None = None


def check_operands(problem: Gemm, operands: Operands) -> None:
    """Raise a `ValueError` that names the first operand which is not what `problem` says."""
    if problem.beyond_dense:
        raise Unsupported(f"the bundled kernels are dense GEMMs, and take no {problem.beyond_dense[0]}")
    scaled = problem.scales is not None
    wanted = {"bias": problem.bias, "scale_a": scaled, "scale_b": scaled}
    for name, array in zip(operands._fields, operands, strict=True):
        if (array is not None) != wanted.get(name, True):
            state = "is missing" if array is None else "was given, but is no part of the problem"
            raise ValueError(f"{name} {state}: {problem!r}")
        if array is not None:
            _check_dtype(problem, name, array)
            axis_strides(problem, name, array)
            if not array.device.shares_memory_with(operands.c.device):
                raise ValueError(f"{name} is on {array.device!r}, but c is on {operands.c.device!r}")


def axis_strides(problem: Gemm, name: str, array: Array | None) -> Strides:
    """How to step through an operand. A bias is one row; scales per row are a column of A and a row of B."""
    if array is None:
        return 0, 0, 0
    if name in ("a", "b", "c"):
        return _matrix_strides(problem, name, array)
    rows, columns = _extra_shape(problem, name)
    forms = _forms(problem.batch, rows, columns)
    if array.shape not in forms:
        raise ValueError(f"{name} has shape {array.shape}, but {problem!r} needs {_either(list(forms))}")
    steps = dict(zip(forms[array.shape], _steps(array), strict=True))
    return steps.get("b", 0), steps.get("r", 0), steps.get("c", 0)


def nominal_operands(problem: Gemm, device: Device) -> Operands:
    """Stand-ins for A, B and C with no memory behind them, aligned as fresh allocations are."""

    def matrix(name: str) -> Array:
        element = dtypes.resolve(problem.out_dtype if name == "c" else problem.dtype)
        shape, strides = problem.shape(name), _declared_strides(problem, name)
        if problem.batch == 1:
            return Array(device, 0, shape, element, [each * element.size for each in strides], owner=None)
        whole = problem.leading(name) * shape[problem.order(name) == "c"]
        in_bytes = [each * element.size for each in (whole, *strides)]
        return Array(device, 0, (problem.batch, *shape), element, in_bytes, owner=None)

    return Operands(matrix("a"), matrix("b"), matrix("c"))


def _check_dtype(problem: Gemm, name: str, array: Array) -> None:
    allowed = {
        "a": [problem.dtype],
        "b": [problem.dtype],
        "c": [problem.out_dtype],
        "bias": list(dtypes.GEMM_DTYPES),
    }.get(name, ["fp32"])
    if array.element.name not in allowed:
        raise ValueError(f"{name} holds {array.element}, but {problem!r} needs {_either(allowed)}")


def _matrix_strides(problem: Gemm, name: str, array: Array) -> Strides:
    shape = problem.shape(name) if problem.batch == 1 else (problem.batch, *problem.shape(name))
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but {problem!r} needs {shape}")
    *batch, row, column = _steps(array)
    declared = _declared_strides(problem, name)
    axes = zip(shape[-2:], (row, column), declared, strict=True)
    if array.size and any(size > 1 and actual != wanted for size, actual, wanted in axes):
        raise ValueError(
            f"{name} has strides of {(row, column)} elements, but {problem!r} says {declared}; "
            f"give the Gemm the array's layout and ld{name}"
        )
    return batch[0] if batch else 0, *declared


def _declared_strides(problem: Gemm, name: str) -> tuple[int, int]:
    leading = problem.leading(name)
    return (leading, 1) if problem.order(name) == "r" else (1, leading)


def _extra_shape(problem: Gemm, name: str) -> tuple[int, int]:
    if name == "bias":
        return 1, problem.n
    depth = cdiv(problem.k, SCALE_BLOCK)
    of_a, of_b = {
        "tensor": ((1, 1), (1, 1)),
        "row": ((problem.m, 1), (1, problem.n)),
        "block": ((problem.m, depth), (depth, cdiv(problem.n, SCALE_BLOCK))),
    }[str(problem.scales)]
    return of_a if name == "scale_a" else of_b


def _forms(batch: int, rows: int, columns: int) -> dict[tuple[int, ...], str]:
    """The shapes that a small operand may have, and their axes. The batch's may go, and any of length 1."""
    sizes = {"b": batch, "r": rows, "c": columns}
    spellings = [
        axes for axes in ("rc", "r", "c", "") if all(each in axes or sizes[each] == 1 for each in "rc")
    ]
    if batch > 1:
        spellings += [f"b{axes}" for axes in spellings]
    return {tuple(sizes[each] for each in axes): axes for axes in spellings}


def _steps(array: Array) -> list[int]:
    axes = zip(array.shape, array.strides, strict=True)
    return [stride // array.element.size if size > 1 else 0 for size, stride in axes]


def _either(options: list[str] | list[tuple[int, ...]]) -> str:
    return " or ".join(map(str, options))
