"""`Gemm` and `GroupedGemm`: matrix products to check or time."""

from __future__ import annotations

import itertools
import math
import numbers
import re
import zlib
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from gpukernel.core import dtypes
from gpukernel.core.problem import Limits, Problem, checked_integer
from gpukernel.core.problem import cdiv as cdiv

SCALE_KINDS = ("tensor", "row", "block", "channel", "group", "mx", "nvfp4")
SCALE_BLOCK = 128
ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu")
GATINGS = ("halves", "interleaved")
MOST_GROUPS = 2**16
# Types of four bits come unpacked, in the 8-bit type that holds all their values.
UNPACKED = {"int4": "int8", "uint4": "uint8", "fp4": "fp8"}
_A_DTYPES = (*dtypes.GEMM_DTYPES, "int4", "fp4")
_B_DTYPES = (*_A_DTYPES, "uint4", "uint8")
_ELEMENTS = {name: dtypes.DTYPES[UNPACKED.get(name, name)] for name in _B_DTYPES}
SCALE_DEPTHS = {"block": SCALE_BLOCK, "mx": 32, "nvfp4": 16}
_SWITCHES = ("bias", "misaligned", "stream", "nonfinite", "extremes", "zero_points", "graph", "dependent")
_LEADING = {"a": "lda", "b": "ldb", "c": "ldc"}


@dataclass(frozen=True, repr=False)
class Gemm(Problem):
    """The problem C = alpha * A @ B + beta * C, with A of M x K, B of K x N and C of M x N.

    `layout` gives the storage order, `r` or `c`, of A, B and C. Leading dimensions are in elements.
    Dtypes, `layout` and the leading dimensions read back filled in and in one spelling.
    `workspace` is in bytes. Equality ignores `name`.

    `b_dtype` is B's type where it differs from A's, as in W4A16. `scales`, `group_size` and `zero_points`
    say how operands are quantized. `activation` follows the bias. With `gated`, B holds a gate and an up
    projection, as `halves` or `interleaved`, and C, of M x N/2, is activation(gate) * up.
    `zeroed_workspace` is how many of the workspace's first bytes start and end as zero, or True for all.

    Switches make a check harder: `misaligned` moves each operand one element off its alignment,
    `stream` has the inputs arrive late on a stream of their own, `nonfinite` puts NaN and infinity
    in them, and `extremes` adds zeros, subnormals and values near the types' limits. `graph` replays `run`
    from a CUDA graph, and `dependent` has it follow a slow kernel that lets it start early.
    Both set `stream`.
    """

    __contract__ = "gpukernel.contracts.gemm.contract:GemmContract"

    m: int
    n: int
    k: int
    _: KW_ONLY
    # Any, because these take more than they read back: dtypes end up as str, the rest as int.
    dtype: Any = "fp32"
    out_dtype: Any = None
    layout: str = "rcr"
    lda: Any = None
    ldb: Any = None
    ldc: Any = None
    alpha: float = 1.0
    beta: float = 0.0
    batch: int = 1
    bias: bool = False
    scales: str | None = None
    workspace: int = 0
    name: str | None = field(default=None, compare=False)
    misaligned: bool = False
    stream: bool = False
    nonfinite: bool = False
    extremes: bool = False
    b_dtype: Any = None
    group_size: int | None = None
    zero_points: bool = False
    activation: str | None = None
    gated: Any = None
    zeroed_workspace: int = 0
    graph: bool = False
    dependent: bool = False
    _within: Limits | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for size, least in (("m", 0), ("n", 0), ("k", 0), ("batch", 1), ("workspace", 0)):
            self._set(size, checked_integer(size, getattr(self, size), least))
        self._set("dtype", _gemm_dtype("dtype", self.dtype, _A_DTYPES))
        b_dtype = self.dtype if self.b_dtype is None else _gemm_dtype("b_dtype", self.b_dtype, _B_DTYPES)
        self._set("b_dtype", None if b_dtype == self.dtype else b_dtype)
        out_dtype = dtypes.default_output_of(self.element("a")) if self.out_dtype is None else self.out_dtype
        self._set("out_dtype", _gemm_dtype("out_dtype", out_dtype, dtypes.GEMM_DTYPES))
        self._set("layout", _layout(self.layout))
        self._set(
            "gated", {True: "halves", False: None}[self.gated] if isinstance(self.gated, bool) else self.gated
        )
        zeroed = self.zeroed_workspace
        zeroed = self.workspace * zeroed if isinstance(zeroed, bool) else zeroed
        self._set("zeroed_workspace", checked_integer("zeroed_workspace", zeroed, 0))
        if self.group_size is not None:
            self._set(
                "group_size",
                checked_integer(
                    "group_size", self.group_size, 1, " (for one scale to a column, use scales='channel')"
                ),
            )
        for operand, name in _LEADING.items():
            least, given = self.dense_leading(operand), getattr(self, name)
            why = f" for {self.m}x{self.n}x{self.k} in layout {self.layout}"
            self._set(name, least if given is None else checked_integer(name, given, least, why))
        for name in ("alpha", "beta"):
            self._set(name, self._factor(name))
        for name in _SWITCHES:
            if getattr(self, name) not in (True, False):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r}")
            self._set(name, bool(getattr(self, name)))
        self._set("stream", self.stream or self.graph or self.dependent)
        for name, kinds in (("scales", SCALE_KINDS), ("activation", ACTIVATIONS), ("gated", GATINGS)):
            if getattr(self, name) not in (None, *kinds):
                raise ValueError(
                    f"{name} must be None or one of {', '.join(kinds)}, not {getattr(self, name)!r}"
                )
        if reason := _senseless(self):
            raise ValueError(reason)

    def shape(self, operand: str) -> tuple[int, int]:
        """The rows and columns of operand `a`, `b` or `c`, whatever its layout."""
        columns = self.n // 2 if self.gated else self.n
        return {"a": (self.m, self.k), "b": (self.k, self.n), "c": (self.m, columns)}[operand]

    def values(self, operand: str) -> str:
        """The dtype of an operand's values."""
        other = self.out_dtype if operand == "c" else self.b_dtype if operand == "b" else None
        return str(other or self.dtype)

    def element(self, operand: str) -> dtypes.DType:
        """The type of an operand's array, in which values of four bits come unpacked."""
        return _ELEMENTS[self.values(operand)]

    def order(self, operand: str) -> str:
        """The storage order, `r` or `c`, of an operand."""
        return self.layout["abc".index(operand)]

    def leading(self, operand: str) -> int:
        """The leading dimension of an operand."""
        return int(getattr(self, _LEADING[operand]))

    def dense_leading(self, operand: str) -> int:
        """The leading dimension that an operand has without padding."""
        rows, columns = self.shape(operand)
        return max(1, columns if self.order(operand) == "r" else rows)

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    @property
    def bytes_moved(self) -> int:
        """The least memory traffic: A and B read once, C written once, and read if beta needs it."""
        bits = {name: 4 if self.values(name) in UNPACKED else self.element(name).bits for name in "abc"}
        counts = {"a": self.batch, "b": self._weights_read, "c": self.batch * (2 if self.beta else 1)}
        return sum(counts[name] * math.prod(self.shape(name)) * bits[name] for name in "abc") // 8

    @property
    def scale_depth(self) -> int | None:
        """How many steps of K share a scale; None where all do."""
        return self.group_size or SCALE_DEPTHS.get(self.scales or "")

    @property
    def beyond_dense(self) -> list[str]:
        """What the problem has that a dense GEMM's kernel, with one input type, would ignore."""
        names = ("rows", "b_dtype", "zero_points", "activation", "gated")
        found = [name for name in names if getattr(self, name, None)]
        found += [f"{self.scales} scales"] * (self.scales in SCALE_KINDS[3:])
        return found + [self.dtype] * (self.dtype in UNPACKED)

    @property
    def _weights_read(self) -> int:
        return self.batch

    @property
    def id(self) -> str:
        """A short label for test ids and tables, such as `qkv-128x1536x7168-bf16-rcr`."""
        parts = [re.sub(r"[^\w.]+", "_", str(self.name))] if self.name else []
        parts += [f"{self._m_label()}x{self.n}x{self.k}", self.dtype, self.layout]
        for key, value in self._unusual().items():
            if key == "out_dtype":
                parts.append(f"to_{value}")
            elif key == "scales":
                parts.append(f"{value}_scales")
            elif key in ("b_dtype", "activation", "gated"):
                parts.append({"b_dtype": "by_", "gated": "gated_"}.get(key, "") + value)
            else:
                parts.append(key if value is True else f"{key}{value}".removesuffix(".0"))
        return "-".join(parts)

    def __repr__(self) -> str:
        keywords = {"dtype": self.dtype, "layout": self.layout, **self._unusual()}
        if self.name is not None:
            keywords["name"] = self.name
        rows = getattr(self, "rows", ())
        spelled = ", ".join(f"{key}={value!r}" for key, value in keywords.items())
        return f"{'Grouped' * bool(rows)}Gemm({rows or self.m}, {self.n}, {self.k}, {spelled})"

    def _m_label(self) -> str:
        return str(self.m)

    def _unusual(self) -> dict[str, Any]:
        """The optional fields that differ from what they would be if left out."""
        usual = _DEFAULTS | {name: self.dense_leading(operand) for operand, name in _LEADING.items()}
        usual.update(dtype=self.dtype, layout=self.layout)
        usual["out_dtype"] = dtypes.default_output_of(self.element("a")).name
        return {key: getattr(self, key) for key, value in usual.items() if getattr(self, key) != value}

    def _factor(self, name: str) -> float:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, not {value!r}")
        if not math.isfinite(value):
            raise ValueError(f"{name} must be finite, not {value!r}")
        if dtypes.resolve(self.out_dtype).kind == "float":
            return float(value)
        # An integer GEMM's kernel takes them as integers, and a launch refuses a float there.
        if value != int(float(value)):
            raise ValueError(f"{name} must be an integer when C is {self.out_dtype}, not {value!r}")
        return int(float(value))

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


_DEFAULTS = {each.name: each.default for each in fields(Gemm) if each.kw_only and each.compare}


@dataclass(frozen=True, repr=False, init=False)
class GroupedGemm(Gemm):
    """The products of a mixture of experts: each group of A's rows is multiplied by a B of its own.

    `rows` has each group's M, and `m` reads back as their sum. B is groups x K x N, and `run` also gets
    `offsets`, the int32 end row of each group. A bias and B's scales have one entry for each group.
    The keywords are `Gemm`'s, but for `batch`.
    """

    m: int = field(init=False)
    rows: tuple[int, ...] = ()

    def __init__(
        self, rows: Iterable[int], n: int, k: int, *, dtype: object, layout: str = "rrr", **keywords: Any
    ) -> None:
        if not isinstance(rows, Iterable):
            raise TypeError(f"rows must list the rows of each group, such as (5, 0, 17), not {rows!r}")
        counts = tuple(
            checked_integer("each of rows", each, 0) for each in itertools.islice(rows, MOST_GROUPS + 1)
        )
        if not 1 <= len(counts) <= MOST_GROUPS or sum(counts) >= 2**31:
            raise ValueError(f"rows must list 1 to {MOST_GROUPS:,} groups, whose sum fits the int32 offsets")
        if keywords.get("batch", 1) != 1:
            raise ValueError("a GroupedGemm has no batch: give it groups of equal size")
        self._set("rows", counts)
        Gemm.__init__(self, sum(counts), n, k, dtype=dtype, layout=layout, **keywords)

    @property
    def groups(self) -> int:
        return len(self.rows)

    @property
    def most_rows(self) -> int:
        """Of any one group, as a grid needs it."""
        return max(self.rows)

    @property
    def _weights_read(self) -> int:
        return sum(map(bool, self.rows))

    def _m_label(self) -> str:
        if self.groups <= 8:
            return "+".join(map(str, self.rows))
        return f"{self.groups}groups{zlib.crc32(repr(self.rows).encode()) % 2**16:04x}_{self.m}"


def _senseless(p: Gemm) -> str | None:
    """Why the fields do not go together."""
    a, b, out = map(p.element, "abc")
    is_weight_only, depth = p.scales in ("group", "channel"), p.scales != "block" and p.scale_depth
    takes_zeros = b.kind != "float" if is_weight_only else p.scales in ("tensor", "row") and p.dtype == "int8"
    faults = {
        "scales='group' and group_size need each other": (p.scales == "group") != bool(p.group_size),
        f"{p.scales} scales cover {depth} steps of K, which does not divide {p.k}": depth and p.k % depth,
        f"nvfp4 scales are for fp4, not {p.values('b')}": p.scales == "nvfp4" and p.values("b") != "fp4",
        f"mx scales are for types of 8 bits or fewer, not {b}": p.scales == "mx" and b.bits > 8,
        f"b_dtype must be a narrower type than {a}, not {b}": (
            b.bits > a.bits or (p.b_dtype and a.bits == b.bits > 8) or (b.format and not a.format)
        ),
        "zero points go with an integer B's group or channel scales, or with int8's tensor or row scales": (
            p.zero_points and not takes_zeros
        ),
        f"{p.b_dtype} needs zero_points=True; for a fixed offset, take the signed type and pack with it": (
            b.kind == "uint" and not (p.zero_points and is_weight_only)
        ),
        "gated needs an activation, such as 'silu' for SwiGLU": p.gated and not p.activation,
        f"a gated B has a gate and an up projection, so N must be even, not {p.n}": p.gated and p.n % 2,
        "a gated C has half the product's columns, so beta must be 0": p.gated and p.beta,
        f"{out} cannot hold what {p.activation} gives": (
            not out.format and (p.gated or p.activation not in (None, "relu"))
        ),
        "activations differ on NaN, so nonfinite cannot go with one": p.activation and p.nonfinite,
        f"zeroed_workspace is more than the workspace's {p.workspace} bytes": p.zeroed_workspace
        > p.workspace,
    }
    return next((reason for reason, holds in faults.items() if holds), None)


def _gemm_dtype(name: str, value: object, known: tuple[str, ...]) -> str:
    dtype = dtypes.name_of(value).rpartition(".")[2]  # no other part of the harness knows uint4
    if dtype not in known:
        raise ValueError(f"{name} must be one of {', '.join(known)}, not {value!r}")
    return dtype


def _layout(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch("[rc]{3}", value.lower()):
        raise ValueError(f"layout must be three letters, r or c, for A, B and C (as in 'rcr'), not {value!r}")
    return value.lower()
