"""`Gemm`: one matrix product to check or time."""

from __future__ import annotations

import math
import numbers
import re
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from gpukernel.core import dtypes
from gpukernel.core.problem import Limits, Problem, checked_integer
from gpukernel.core.problem import cdiv as cdiv

SCALE_KINDS = ("tensor", "row", "block")
SCALE_BLOCK = 128
_LEADING = {"a": "lda", "b": "ldb", "c": "ldc"}


@dataclass(frozen=True, repr=False)
class Gemm(Problem):
    """The problem C = alpha * A @ B + beta * C, with A of M x K, B of K x N and C of M x N.

    `layout` gives the storage order, `r` or `c`, of A, B and C. Leading dimensions are in elements.
    Dtypes, `layout` and the leading dimensions read back filled in and in one spelling.
    `workspace` is in bytes. Equality ignores `name`.

    Three switches make a check harder: `misaligned` moves each operand one element off its alignment,
    `stream` has the inputs arrive late on a stream of their own, and `nonfinite` puts NaN and infinity
    in them.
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
    _within: Limits | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for size, least in (("m", 0), ("n", 0), ("k", 0), ("batch", 1), ("workspace", 0)):
            self._set(size, checked_integer(size, getattr(self, size), least))
        self._set("dtype", _gemm_dtype("dtype", self.dtype))
        out_dtype = dtypes.default_output_of(self.dtype) if self.out_dtype is None else self.out_dtype
        self._set("out_dtype", _gemm_dtype("out_dtype", out_dtype))
        self._set("layout", _layout(self.layout))
        for operand, name in _LEADING.items():
            least, given = self.dense_leading(operand), getattr(self, name)
            why = f" for {self.m}x{self.n}x{self.k} in layout {self.layout}"
            self._set(name, least if given is None else checked_integer(name, given, least, why))
        for name in ("alpha", "beta"):
            self._set(name, self._factor(name))
        for name in ("bias", "misaligned", "stream", "nonfinite"):
            if getattr(self, name) not in (True, False):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r}")
            self._set(name, bool(getattr(self, name)))
        if self.scales not in (None, *SCALE_KINDS):
            raise ValueError(f"scales must be None or one of {', '.join(SCALE_KINDS)}, not {self.scales!r}")

    def shape(self, operand: str) -> tuple[int, int]:
        """The rows and columns of operand `a`, `b` or `c`, whatever its layout."""
        return {"a": (self.m, self.k), "b": (self.k, self.n), "c": (self.m, self.n)}[operand]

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
        inputs = (self.m + self.n) * self.k * dtypes.resolve(self.dtype).size
        output = self.m * self.n * dtypes.resolve(self.out_dtype).size
        return self.batch * (inputs + output * (2 if self.beta else 1))

    @property
    def id(self) -> str:
        """A short label for test ids and tables, such as `qkv-128x1536x7168-bf16-rcr`."""
        parts = [re.sub(r"[^\w.]+", "_", str(self.name))] if self.name else []
        parts += [f"{self.m}x{self.n}x{self.k}", self.dtype, self.layout]
        for key, value in self._unusual().items():
            if key == "out_dtype":
                parts.append(f"to_{value}")
            elif key == "scales":
                parts.append(f"{value}_scales")
            else:
                parts.append(key if value is True else f"{key}{value}".removesuffix(".0"))
        return "-".join(parts)

    def __repr__(self) -> str:
        keywords = {"dtype": self.dtype, "layout": self.layout, **self._unusual()}
        if self.name is not None:
            keywords["name"] = self.name
        spelled = ", ".join(f"{key}={value!r}" for key, value in keywords.items())
        return f"Gemm({self.m}, {self.n}, {self.k}, {spelled})"

    def _unusual(self) -> dict[str, Any]:
        """The optional fields that differ from what they would be if left out."""
        usual = {each.name: each.default for each in fields(self) if each.kw_only and each.compare}
        usual.update({name: self.dense_leading(operand) for operand, name in _LEADING.items()})
        usual.update(dtype=self.dtype, layout=self.layout)
        usual["out_dtype"] = dtypes.default_output_of(self.dtype).name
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


def _gemm_dtype(name: str, value: object) -> str:
    try:
        dtype = dtypes.resolve(value).name
    except ValueError:
        dtype = None
    if dtype not in dtypes.GEMM_DTYPES:
        raise ValueError(f"{name} must be one of {', '.join(dtypes.GEMM_DTYPES)}, not {value!r}")
    return dtype


def _layout(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch("[rc]{3}", value.lower()):
        raise ValueError(f"layout must be three letters, r or c, for A, B and C (as in 'rcr'), not {value!r}")
    return value.lower()
