"""The kernel's `Arguments`, as member.cuh declares them."""

from __future__ import annotations

import ctypes
import enum


class Eviction(enum.IntEnum):
    """When the L2 cache gives up an operand's lines: the policies that `createpolicy` makes."""

    NORMAL = 0x16F0 << 48
    FIRST = 0x12F0 << 48


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class ScaleArray(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), *_fields(ctypes.c_int64, "batch_stride row_stride k_stride"))


class Divisor(ctypes.Structure):
    _fields_ = _fields(ctypes.c_uint32, "value multiplier shift")


def divisor(value: int) -> Divisor:
    """Division as a product and a shift, exact below 2**31 (Granlund and Montgomery, 1994)."""
    shift = 31 + (value - 1).bit_length()
    return Divisor(value, -(-(1 << shift) // value), shift)


class Tail(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_void_p, "partials arrivals"),
        ("patches", Divisor),
        *_fields(ctypes.c_int, "helpers parts helped_steps part_steps"),
    )


class Arguments(ctypes.Structure):
    _fields_ = (
        *_fields(Divisor, "per_batch per_group height last_height"),
        *_fields(ctypes.c_uint32, "full_groups patches_y turns"),
        *_fields(ctypes.c_int, "k_steps size_x size_y"),
        *_fields(ctypes.c_uint64, "evict_x evict_y evict_c"),
        *_fields(ctypes.c_void_p, "c bias"),
        *_fields(ctypes.c_int64, "ldc c_batch_stride bias_batch_stride"),
        *_fields(ScaleArray, "scale_x scale_y"),
        *_fields(ctypes.c_double, "wide_alpha wide_beta"),
        *_fields(ctypes.c_float, "alpha beta"),
        ("tail", Tail),
        ("pairs_aligned", ctypes.c_int),
    )
