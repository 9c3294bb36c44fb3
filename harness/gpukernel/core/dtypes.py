"""The one table of element types, and the spellings that lead to it."""

from __future__ import annotations

import functools
import importlib
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class FloatFormat:
    """The bit layout of a floating-point type."""

    exponent_bits: int
    mantissa_bits: int  # stored bits, without the implicit one
    bias: int
    # "fn" has no infinity and only all-ones as NaN; "fnuz" has its one NaN where -0 would be.
    specials: Literal["ieee", "fn", "fnuz"] = "ieee"

    @property
    def unit_roundoff(self) -> float:
        """The largest relative error of rounding to nearest."""
        return 2.0 ** -(self.mantissa_bits + 1)

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def largest(self) -> float:
        top_exponent = 2**self.exponent_bits - 1 - self.bias - (self.specials == "ieee")
        steps_below_two = 2 if self.specials == "fn" else 1
        return math.ldexp(2.0 - steps_below_two * 2.0**-self.mantissa_bits, top_exponent)


@dataclass(frozen=True)
class DType:
    """All that the harness knows of one element type."""

    name: str
    bits: int
    kind: Literal["float", "int", "uint", "bool", "complex"]
    numpy_name: str  # also torch's name for it
    cuda_type: str
    dlpack_code: int
    format: FloatFormat | None = None
    aliases: str = ""

    @property
    def size(self) -> int:
        """Bytes per element."""
        return self.bits // 8

    @property
    def is_float8(self) -> bool:
        return self.kind == "float" and self.bits == 8

    @property
    def in_numpy(self) -> bool:
        """Whether NumPy has it without ml_dtypes."""
        return self.bits >= 8 and not self.is_float8 and self.name != "bf16"

    @property
    def numpy(self) -> np.dtype[Any]:
        import numpy as np

        home = np if self.in_numpy else importlib.import_module("ml_dtypes")
        result: np.dtype[Any] = np.dtype(getattr(home, self.numpy_name))
        return result

    def __str__(self) -> str:
        return self.name

    def __hash__(self) -> int:
        return hash(self.name)


_F = FloatFormat
# fmt: off
_TABLE = (
    DType("fp64", 64, "float", "float64", "double", 2, _F(11, 52, 1023), "f64 double"),
    DType("fp32", 32, "float", "float32", "float", 2, _F(8, 23, 127), "f32 float single"),
    DType("fp16", 16, "float", "float16", "__half", 2, _F(5, 10, 15), "f16 half"),
    DType("bf16", 16, "float", "bfloat16", "__nv_bfloat16", 4, _F(8, 7, 127)),
    DType("fp8", 8, "float", "float8_e4m3fn", "__nv_fp8_e4m3", 10, _F(4, 3, 7, "fn"),
          "f8 e4m3 e4m3fn fp8_e4m3 fp8_e4m3fn"),
    DType("bf8", 8, "float", "float8_e5m2", "__nv_fp8_e5m2", 12, _F(5, 2, 15), "e5m2 fp8_e5m2"),
    DType("fp8_fnuz", 8, "float", "float8_e4m3fnuz", "__hip_fp8_e4m3_fnuz", 11, _F(4, 3, 8, "fnuz"),
          "e4m3fnuz fp8_e4m3fnuz"),
    DType("bf8_fnuz", 8, "float", "float8_e5m2fnuz", "__hip_fp8_e5m2_fnuz", 13, _F(5, 2, 16, "fnuz"),
          "e5m2fnuz fp8_e5m2fnuz"),
    DType("int8", 8, "int", "int8", "int8_t", 0, None, "i8 s8"),
    DType("int16", 16, "int", "int16", "int16_t", 0, None, "i16 short"),
    DType("int32", 32, "int", "int32", "int32_t", 0, None, "i32 s32 int"),
    DType("int64", 64, "int", "int64", "int64_t", 0, None, "i64 long"),
    DType("uint8", 8, "uint", "uint8", "uint8_t", 1, None, "u8"),
    DType("uint16", 16, "uint", "uint16", "uint16_t", 1, None, "u16"),
    DType("uint32", 32, "uint", "uint32", "uint32_t", 1, None, "u32"),
    DType("uint64", 64, "uint", "uint64", "uint64_t", 1, None, "u64"),
    DType("bool", 8, "bool", "bool_", "bool", 6),
    DType("complex64", 64, "complex", "complex64", "float2", 5),
    DType("complex128", 128, "complex", "complex128", "double2", 5),
    # Packed types: kernel configs may name them, arrays cannot hold them.
    DType("int4", 4, "int", "int4", "uint8_t", 0, None, "pk_int4"),
    DType("pk_fp4", 4, "float", "float4_e2m1fn", "uint8_t", 17, None, "fp4 e2m1"),
)
# fmt: on

DTYPES = {dtype.name: dtype for dtype in _TABLE}
GEMM_DTYPES = ("fp64", "fp32", "fp16", "bf16", "fp8", "bf8", "fp8_fnuz", "bf8_fnuz", "int8", "int32")


def _bare(spelling: str) -> str:
    return spelling.strip().lower().rpartition(".")[2].replace("_", "").replace("-", "")


_BY_SPELLING = {
    _bare(spelling): dtype
    for dtype in _TABLE
    for spelling in (dtype.name, dtype.numpy_name, dtype.cuda_type, *dtype.aliases.split())
    if dtype.bits >= 8 or spelling != dtype.cuda_type
}


def resolve(dtype: object) -> DType:
    """Look up a name in any usual spelling, or a NumPy, ml_dtypes or torch dtype."""
    if isinstance(dtype, DType):
        return dtype
    try:
        return _resolve(dtype)
    except (KeyError, TypeError):
        raise ValueError(f"unknown dtype {dtype!r}; use one of {', '.join(DTYPES)}") from None


@functools.lru_cache(maxsize=256, typed=True)
def _resolve(dtype: Any) -> DType:
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        return _BY_SPELLING[_bare(str(dtype))]
    if dtype is None:  # NumPy would read it as float64
        raise KeyError(dtype)
    import numpy as np

    return _BY_SPELLING[_bare(np.dtype(dtype).name)]


def name_of(dtype: object) -> str:
    """As a problem spells it. A type that the table lacks keeps its own name."""
    try:
        return resolve(dtype).name.removeprefix("pk_")
    except ValueError:
        return str(dtype)


def accumulator_of(dtype: object) -> DType:
    """The type in which the vendors sum products of `dtype`."""
    element = resolve(dtype)
    if element.kind != "float":
        return DTYPES["int32"]
    return element if element.name == "fp64" else DTYPES["fp32"]


def default_output_of(dtype: object) -> DType:
    """The type of C in a GEMM on `dtype`, unless another is asked for."""
    element = resolve(dtype)
    if element.is_float8:
        return DTYPES["bf16"]
    return DTYPES["int32"] if element.name == "int8" else element
