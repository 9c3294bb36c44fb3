"""The arrays of a GEMM, and the values that each may hold."""

from __future__ import annotations

import struct
from typing import NamedTuple

from gpukernel.check.tools import packed_format
from gpukernel.core import dtypes
from gpukernel.core.dtypes import DType
from gpukernel.core.gemm import SCALE_BLOCK, Gemm, GroupedGemm, cdiv

_FORMAT = struct.Struct("<4qd")
_INPUT = struct.Struct("<40sd3q")
_RANGES = {"int4": (-8, 7), "uint4": (0, 15), "int8": (-128, 127), "uint8": (0, 255), "fp4": (-6, 6)}


class Layout(NamedTuple):
    """An array as a batch of matrices. `axes` names those that `run` sees: batch, rows, columns."""

    shape: tuple[int, int, int]
    axes: str
    element: DType
    order: str = "r"


def layouts(p: Gemm) -> dict[str, Layout]:
    """Of every array but the workspace, by the name under which `run` gets it."""
    groups = p.groups if isinstance(p, GroupedGemm) else 0
    counts = {"a": p.batch, "b": groups or p.batch, "c": p.batch}
    outer = {name: "b" * (p.batch > 1 or (name == "b" and groups > 0)) for name in "abc"}
    per_group = "b" * bool(groups)
    found = {
        name: Layout((counts[name], *p.shape(name)), outer[name] + "rc", p.element(name), p.order(name))
        for name in "abc"
    }
    if p.bias:
        found["bias"] = Layout((groups or 1, 1, p.n), per_group + "c", p.element("c"))
    for name in filter(lambda name: has_scales(p, name), "ab"):
        blocks, lines = cdiv(p.k, p.scale_depth) if p.scale_depth else 1, p.m if name == "a" else p.n
        lines = cdiv(lines, SCALE_BLOCK) if (name, p.scales) == ("b", "block") else lines
        shape = (counts[name], lines, blocks) if name == "a" else (counts[name], blocks, lines)
        if p.scales == "tensor":
            layout = Layout((groups if name == "b" and groups else 1, 1, 1), "b", scale_type(p))
        elif p.scale_depth:
            layout = Layout(shape, outer[name] + "rc", scale_type(p), p.order(name))
        else:
            layout = Layout(shape, outer[name] + "rc"[name == "b"], scale_type(p))
        found[f"scale_{name}"] = layout
        if has_zero_points(p, name):
            found[f"zero_{name}"] = layout._replace(
                element=p.element("b") if name == "b" else dtypes.resolve("int32")
            )
    if groups:
        found["offsets"] = Layout((1, 1, groups), "c", dtypes.resolve("int32"))
    return found


def has_scales(p: Gemm, name: str) -> bool:
    is_weight_only = p.scales in ("group", "channel") or (
        p.scales in ("mx", "nvfp4") and p.element("a").bits > 8
    )
    return bool(p.scales) and (name == "b" or not is_weight_only)


def has_zero_points(p: Gemm, name: str) -> bool:
    return p.zero_points and (name == "b") == (p.scales in ("group", "channel"))


def is_quantized(p: Gemm, name: str) -> bool:
    """Whether it holds integers that use all of their type's range, which has no mirror image."""
    is_narrow = p.values(name) != "int8" or (name == "b" and p.b_dtype) or has_zero_points(p, name)
    return p.values(name) in _RANGES and p.values(name) != "fp4" and bool(is_narrow)


def span(p: Gemm, name: str) -> int:
    """The largest size of a narrow value, less its zero point."""
    least, most = _RANGES[p.values(name)]
    return most - least if has_zero_points(p, name) else -least


def scale_type(p: Gemm) -> DType:
    """E8M0 comes as fp32, as that holds its powers of two."""
    is_like_a = p.scales in ("group", "channel") and p.element("a").bits == 16
    return dtypes.resolve(p.dtype if is_like_a else "fp8" if p.scales == "nvfp4" else "fp32")


def scale_range(p: Gemm) -> tuple[int, int]:
    """The least and the most that A's and B's scales multiply a product by, where they are powers of two."""
    if p.scales == "tensor":
        return 2, 4 if isinstance(p, GroupedGemm) else 2
    return 1, 2 ** (has_scales(p, "a") + has_scales(p, "b"))


def packed_formats(p: Gemm) -> bytes:
    """As inputs.cuh's Problem has them: A's and B's inputs, then the formats of C and of the scales."""
    parts = []
    for name in "ab":
        size, mantissa_bits, bias, specials, most = _FORMAT.unpack(packed_format(p.element(name)))
        least, most = _RANGES.get(p.values(name), (-most, most))
        if p.values(name) == "int32":  # whose extremes would overflow any sum
            least, most = _RANGES["int8"]
        bits = (1, 1) if p.values(name) == "fp4" else (mantissa_bits, bias)
        switches = is_quantized(p, name), has_scales(p, name), has_zero_points(p, name)
        parts.append(_INPUT.pack(_FORMAT.pack(size, *bits, specials, most), least, *switches))
    scales = _FORMAT.pack(4, 0, 127, 0, 2.0**127) if p.scales == "mx" else packed_format(scale_type(p))
    return b"".join([*parts, packed_format(p.element("c")), scales])
