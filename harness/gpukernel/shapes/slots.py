"""The profiler's names for a slot's dtype and format."""

from __future__ import annotations

import functools
import re

from gpukernel.core import dtypes
from gpukernel.shapes.shape_text import NO_VALUE
from gpukernel.shapes.text_files import keyword

DEFAULT_DTYPE = "DT_BF16"
DEFAULT_FORMAT = "ND"
ABSENT_DTYPE = "DT_UNDEFINED"
ABSENT_FORMAT = "NULL"

_UNKNOWN_BYTES = 2


def element_type(name: str) -> dtypes.DType | None:
    """The record for `DT_BF16`, `FLOAT16` and the like, or None for a type that the harness lacks."""
    try:
        return dtypes.resolve(_bare(name))
    except ValueError:
        return None


def plain_attribute(name: str) -> str:
    """One spelling for a dtype or format, so that `DT_FLOAT` equals `FLOAT32` and `FORMAT_ND` `ND`."""
    element = element_type(name)
    return element.name if element else _bare(name)


def marks_absent(name: str) -> bool:
    """Whether this dtype or format says that an optional tensor was not passed."""
    return _bare(name) in NO_VALUE


@functools.lru_cache(256)
def dtype_to_bytes(name: str) -> float:
    """Bytes per element: an `int`, but a fraction for packed types. An unknown type counts as 2."""
    if element := element_type(name):
        bits = element.bits
    elif width := re.match(r"(?:Q?U?INT|(?:HI)?FLOAT|COMPLEX|B?FP?)([1-9][0-9]{0,2})(?![0-9])", _bare(name)):
        bits = int(width[1])
    else:
        return _UNKNOWN_BYTES
    return bits / 8 if bits % 8 else bits // 8


def _bare(name: str) -> str:
    return keyword(name).upper().removeprefix("DT_").removeprefix("FORMAT_")
