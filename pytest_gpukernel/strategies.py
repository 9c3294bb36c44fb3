"""Hypothesis strategies for kernel configs and GEMM problems. They construct, and never filter."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any, TypeVar

from hypothesis import strategies as st

from gpukernel.configs import KernelConfig, sampling
from gpukernel.configs.rules import Pick
from gpukernel.core import dtypes
from gpukernel.core.gemm import Gemm, cdiv

__all__ = ["conv_configs", "gemm_problems", "kernel_configs"]

_T = TypeVar("_T")
_DEFAULT_TILE = (32, 32, 32)
_MOST_TILES = 4
_COMFORTABLE_SIZE = 256  # large tiles get fewer of them, so that the emulator stays quick
_PADDING_BYTES = 16


def kernel_configs(
    arch: str | None = None, dtype: object = None, valid: bool | None = True
) -> st.SearchStrategy[KernelConfig]:
    """GEMM configs for one target or any, with A and B of one dtype or any that our kernels build.

    With `valid=False` each breaks one rule or several, and can be corrected; `None` gives both kinds.
    """
    choices, validity = sampling.operations(arch, dtype), _validity(valid)

    @st.composite
    def configs(draw: st.DrawFn) -> KernelConfig:
        return sampling.draw_gemm(_picker(draw), choices, valid=draw(validity))

    return configs()


def conv_configs(
    arch: str | None = None, dtype: object = None, valid: bool | None = True
) -> st.SearchStrategy[dict[str, Any]]:
    """Convolution dicts of all three directions, with their target under `arch`. See `kernel_configs`."""
    choices, validity = sampling.conv_operations(arch, dtype), _validity(valid)

    @st.composite
    def configs(draw: st.DrawFn) -> dict[str, Any]:
        return sampling.draw_conv(_picker(draw), choices, valid=draw(validity))

    return configs()


def gemm_problems(
    *,
    dtype: object = "fp32",
    layout: str | st.SearchStrategy[str] = "rcr",
    tile: Sequence[int] | None = None,
    multiple_of: int | Sequence[int] = 1,
    min_k: int = 1,
    strides: bool = False,
    alpha_beta: bool = False,
    **keywords: Any,
) -> st.SearchStrategy[Gemm]:
    """Problems of up to a few tiles, whose sizes lean towards the edges of `tile`, an `(m, n, k)`.

    `multiple_of` is an int or `(m, n, k)`. `strides` adds padded rows, and `alpha_beta` other factors
    than 1 and 0. `dtype`, `layout` and any other keyword of `Gemm` take a value or a strategy.
    """
    tiles = _three_sizes("tile", _DEFAULT_TILE if tile is None else tile)
    steps = _three_sizes("multiple_of", multiple_of)
    sizes = [_sizes(*each) for each in zip(tiles, steps, (1, 1, max(1, min_k)), strict=True)]
    keywords = {"dtype": dtype, "layout": layout, **keywords}
    if alpha_beta:  # these suit integer GEMMs too
        keywords = {"alpha": st.sampled_from((1, 2, -1)), "beta": st.sampled_from((0, 1, -2)), **keywords}
    drawn = {name: value for name, value in keywords.items() if isinstance(value, st.SearchStrategy)}
    fixed = {name: value for name, value in keywords.items() if name not in drawn}
    Gemm(1, 1, 1, **fixed)  # a bad keyword fails here, not in the middle of a test
    problems = st.builds(Gemm, *sizes, **drawn, **{name: st.just(value) for name, value in fixed.items()})
    return st.builds(_padded, problems, st.tuples(*[st.integers(0, 2)] * 3)) if strides else problems


def _validity(valid: bool | None) -> st.SearchStrategy[bool]:
    if valid not in (True, False, None):
        raise ValueError(f"valid must be True, False or None, not {valid!r}")
    return st.sampled_from((True, False) if valid is None else (valid,))


def _picker(draw: st.DrawFn) -> Pick:
    def pick(options: Sequence[_T], /) -> _T:
        return options[draw(st.integers(0, len(options) - 1))]

    return pick


def _three_sizes(name: str, given: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, given if isinstance(given, Sequence) else (given,) * 3))
    except TypeError:
        sizes = ()
    if len(sizes) != 3 or min(sizes) < 1:
        raise ValueError(f"{name} must be a positive integer, or three of them as (m, n, k), not {given!r}")
    return sizes


def _sizes(tile: int, step: int, least: int) -> st.SearchStrategy[int]:
    """Multiples of `step`: mostly on or next to the end of a tile, and now and then anywhere."""
    most_tiles = max(2, min(_MOST_TILES, _COMFORTABLE_SIZE // tile))
    first, first_tile = cdiv(least, step), cdiv(least, tile)
    ends = [cdiv(count * tile, step) for count in range(first_tile, first_tile + most_tiles)]
    edges = sorted({max(first, end + offset) for end in ends for offset in (-1, 0, 1)} | {first})

    @st.composite
    def sizes(draw: st.DrawFn) -> int:
        steps, edge = draw(st.integers(first, edges[-1])), draw(st.sampled_from(edges))
        # Both are always drawn, so that a failure on an edge can shrink to a smaller size off it.
        return step * (edge if draw(st.integers(0, 3)) else steps)

    return sizes()


def _padded(problem: Gemm, paddings: tuple[int, ...]) -> Gemm:
    leading: dict[str, Any] = {}
    for operand, count in zip("abc", paddings, strict=True):
        size = dtypes.resolve(problem.out_dtype if operand == "c" else problem.dtype).size
        leading[f"ld{operand}"] = problem.leading(operand) + count * _PADDING_BYTES // size
    return dataclasses.replace(problem, **leading)
