"""Problems and kernels, in any form that users have them, as columns of numbers."""

from __future__ import annotations

import difflib
import numbers
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukernel.configs import KernelConfig
from gpukernel.configs.keys import BENCHMARK_KEYS
from gpukernel.configs.record import DEFAULTS, LAYOUTS
from gpukernel.core import dtypes
from gpukernel.core.gemm import Gemm

Columns = dict[str, NDArray[np.float64]]
Problem = Gemm | Mapping[str, Any]
Kernel = KernelConfig | Mapping[str, Any]
# A parameter's default, or the names that it may have: their places are their codes.
Parameters = Mapping[str, Any]

CATEGORIES = {
    "pipeline": ("compv3", "compv4", "compv5", "mem", "preshufflev2", "basic_v1", "compv6", "wgmma"),
    "scheduler": ("intrawave", "interwave", "streamk"),
    "epilogue": ("default", "cshuffle"),
}
_STANDARD = {
    **dict(
        zip(
            ("tile_m", "tile_n", "tile_k", "warp_m", "warp_n", "warp_k"), (128, 128, 64, 2, 2, 1), strict=True
        )
    ),
    "warp_tile_m": 32,
    "warp_tile_n": 32,
    "warp_tile_k": 16,
    **dict.fromkeys(("pad_m", "pad_n", "pad_k", "persistent", "swap_ab", "stages"), 0),
    **dict.fromkeys(("cluster_m", "cluster_n", "split_k"), 1),
    "pipeline": "compv4",
    "scheduler": "intrawave",
    "epilogue": "cshuffle",
}
_NESTED = {"tile_shape": ("tile", "0"), "wave_shape": ("warp", "1"), "warp_tile": ("warp_tile", "2")}
_LABELS = frozenset(("kernel_name", "name"))
_KERNEL_KEYS = frozenset(
    (*_STANDARD, *DEFAULTS, *_NESTED, *_LABELS, "dtype", "layout", "arch", "corrections")
)
_PROBLEM_KEYS = frozenset(("m", "n", "k", "M", "N", "K", "split_k", "dtype", "layout", "batch", "name"))
_LAYOUT_CODES = {name: code for code, name in enumerate(LAYOUTS)}
_LARGEST = 2**53


def problem_facts(problem: Problem, usual_dtype: str) -> dict[str, Any]:
    """Its sizes, `split_k`, the code of its layout, and its dtype."""
    if isinstance(problem, Gemm):
        problem = {name: getattr(problem, name) for name in ("m", "n", "k", "dtype", "layout", "batch")}
    if not isinstance(problem, Mapping):
        raise TypeError(f"a problem must be a Gemm or a dict with m, n and k, not {problem!r:.60}")
    _refuse_unknown(problem, _PROBLEM_KEYS, "problem")
    facts: dict[str, Any] = {name: problem.get(name, problem.get(name.upper())) for name in "mnk"}
    facts |= {name: problem.get(name, 1) for name in ("split_k", "batch")}
    for name, value in facts.items():
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 1 <= value <= _LARGEST:  # type: ignore[operator]
            raise ValueError(f"the problem's {name} must be a positive number, not {value!r:.40}")
    layout = problem.get("layout", "rcr")
    if not isinstance(layout, str) or layout not in _LAYOUT_CODES:
        raise ValueError(f"unknown layout {layout!r:.40}; use one of {', '.join(_LAYOUT_CODES)}")
    return {
        **facts,
        "layout": _LAYOUT_CODES[layout],
        "dtype": dtypes.resolve(problem.get("dtype", usual_dtype)),
    }


def kernel_columns(kernels: Sequence[Kernel], parameters: Parameters | None) -> Columns:
    """`parameters` are those of a user's own family; None stands for the standard ones."""
    rows = _flat_rows(kernels, parameters)
    if parameters is None:
        columns = {
            name: _column(name, [row.get(name, usual) for row in rows], CATEGORIES.get(name))
            for name, usual in _STANDARD.items()
        }
        # Composable Kernel's features tell a compv4 that was asked for from its default one.
        columns["asked_compv4"] = np.array([row.get("pipeline") == "compv4" for row in rows], float)
        return columns
    if missing := next((name for name in parameters for row in rows if name not in row), None):
        raise ValueError(f"a kernel lacks {missing!r}; this model needs {', '.join(parameters)}")
    return {name: _column(name, [row[name] for row in rows], names) for name, names in parameters.items()}


def name_of(kernel: Kernel, index: int) -> str:
    return (
        kernel.id if isinstance(kernel, KernelConfig) else str(kernel.get("kernel_name", f"kernel_{index}"))
    )


def is_standard(kernel: Mapping[str, Any]) -> bool:
    """Whether a dict describes a `KernelConfig`, as opposed to a family with parameters of its own."""
    return (
        kernel.keys() <= _KERNEL_KEYS
        and "pipeline" in kernel
        and ("wave_m" in kernel or "warp_tile_m" in kernel)
    )


def _flat_rows(kernels: Sequence[Kernel], parameters: Parameters | None) -> list[Mapping[str, Any]]:
    known = _KERNEL_KEYS if parameters is None else _LABELS | parameters.keys()
    rows = []
    for kernel in kernels:
        row = vars(kernel) if isinstance(kernel, KernelConfig) else kernel
        if type(row) is not dict and not isinstance(row, Mapping):
            raise TypeError(f"a kernel must be a KernelConfig or a dict, not {kernel!r:.60}")
        if not row.keys() <= known:
            _refuse_unknown(row, known, "kernel")
        if parameters is None and not _NESTED.keys().isdisjoint(row):
            row = _unnested(row)
        elif parameters is None and ("wave_m" in row or "wave_n" in row or "wave_k" in row):
            row = {
                **row,
                **{
                    theirs: row.get(ours, _STANDARD[theirs])
                    for ours, theirs in BENCHMARK_KEYS.items()
                    if theirs not in row or theirs in BENCHMARK_KEYS
                },
            }
        rows.append(row)
    return rows


def _unnested(row: Mapping[str, Any]) -> Mapping[str, Any]:
    flat = dict(row)
    for key in _NESTED.keys() & row:
        (prefix, suffix), inner = _NESTED[key], row[key]
        if not isinstance(inner, Mapping):
            raise ValueError(f"{key} must be a dict of m{suffix}, n{suffix} and k{suffix}, not {inner!r:.40}")
        _refuse_unknown(inner, [axis + suffix for axis in "mnk"], key)
        for name, value in inner.items():
            if flat.setdefault(f"{prefix}_{name[0]}", value) != value:
                raise ValueError(
                    f"{key}[{name!r}] is {value}, but {prefix}_{name[0]} is {row[f'{prefix}_{name[0]}']}"
                )
    return flat


def _column(name: str, values: list[Any], names: Sequence[str] | None) -> NDArray[np.float64]:
    if names is not None:
        codes = {each: code for code, each in enumerate(names)}
        try:
            return np.array([codes[str(value)] for value in values], float)
        except KeyError as error:
            raise ValueError(f"unknown {name} {error}; use one of {', '.join(names)}") from None
    column = (
        np.array(values)
        if all(issubclass(kind, numbers.Real | np.bool_) for kind in set(map(type, values)))
        else None
    )
    least = 1 if _STANDARD.get(name) else -_LARGEST
    if column is None or not np.all((column >= least) & (column <= _LARGEST)):
        bad = next(
            each
            for each in values
            if not isinstance(each, numbers.Real | np.bool_) or not least <= each <= _LARGEST  # type: ignore[operator]
        )
        raise ValueError(f"a kernel's {name} must be a {'positive ' * (least > 0)}number, not {bad!r:.40}")
    return column.astype(float)


def _refuse_unknown(given: Mapping[str, Any], known: Collection[str], what: str) -> None:
    for key in given:
        if key not in known:
            similar = difflib.get_close_matches(str(key)[:40], sorted(known), n=1)
            raise ValueError(
                f"unknown {what} key {key!r:.40}" + (f"; did you mean {similar[0]!r}?" if similar else "")
            )
