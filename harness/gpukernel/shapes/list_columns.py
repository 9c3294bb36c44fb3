"""What the columns of a list of GEMMs mean, under the names that people give them."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Sequence
from typing import Any

from gpukernel.core import dtypes
from gpukernel.shapes.text_files import keyword

_DTYPE = "(d|data|elem|element)?types?|precision|prec"
_INPUT = "(in|inputs?|operands?|elem|element|a|ab)"
_OUTPUT = "(out|output|result|c|d)"
# Matched against a header's letters and digits alone.
_FIELDS = {
    **{axis: f"(gemm|dim|size)?{axis}(dim|size)?" for axis in "mnk"},
    "dtype": f"(dtype|datatype)s?{_INPUT}?|{_INPUT}({_DTYPE})",
    "out_dtype": f"{_OUTPUT}({_DTYPE})|(dtype|datatype|type){_OUTPUT}",
    "batch": "b|bs|(num)?batch(es|size|count)?",
    "bias": "(has|use|with)?bias",
    "layout": "layouts?",
    "scales": "scales|scaling",
    **{name: name for name in ("alpha", "beta", "lda", "ldb", "ldc")},
}
# These change the product in no one way: BLAS transposes column-major matrices, torch row-major ones.
_UNREADABLE = re.compile(
    "(is)?trans(pose|posed)?[ab]?|[ab]trans(pose|posed)?|op[ab]|[abc](layout|major)|layout[abc]"
)
_OTHER_THAN_OPERANDS = re.compile("acc|comput|scale|bias")
_TRUTHS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
_INTEGER = re.compile(r"(\d{1,18}|\d{1,3}(?:[,'\u2019_ ]\d{3}){1,5})(?:\.00?)?")


@functools.lru_cache(1024)
def field_of(header: str) -> str | None:
    """The `Gemm` field that a header names, whatever its case, spacing or remark in brackets."""
    letters = _letters(header)
    return next((name for name, pattern in _FIELDS.items() if re.fullmatch(pattern, letters)), None)


class Columns:
    """One header. Raises `ValueError` where a row could be read in more than one way."""

    def __init__(self, headers: Sequence[str]) -> None:
        self.headers = [keyword(header) for header in headers]
        self.fields = list(map(field_of, headers))
        for at, name in enumerate(self.fields):
            if name and (first := self.fields.index(name)) < at:
                raise ValueError(
                    f"both {self.headers[first]!r} and {self.headers[at]!r} give {name}: remove or rename one"
                )
            if _UNREADABLE.fullmatch(_letters(headers[at])):
                raise ValueError(
                    f"the column {self.headers[at]!r:.40} cannot be read: "
                    "give the storage order of A, B and C in one column 'layout', as in rcr"
                )

    def read(self, cells: Sequence[str]) -> dict[str, Any]:
        """A row's keywords for `Gemm`."""
        if "".join(cells[len(self.fields) :]).strip():
            raise ValueError(f"{len(cells)} cells under {len(self.fields)} headers")
        padded = [*cells, *[""] * len(self.fields)]
        found: dict[str, Any] = {}
        others = []
        for header, name, cell in zip(self.headers, self.fields, padded, strict=False):
            text = keyword(cell).lower()
            if name and (text or name in ("m", "n", "k")):
                found[name] = _value(name, text)
            elif text:
                others.append((header, text))
        for header, text in others:
            self._read_other(header, text, found)
        return found

    def _read_other(self, header: str, text: str, found: dict[str, Any]) -> None:
        """A column of another name is a note, unless it holds a dtype or a layout that the row lacks."""
        letters, name = _letters(header), ""
        if re.fullmatch("[rc]{3}|[nt]{2}", text) and "layout" not in self.fields:
            name = "layout"
        elif not _OTHER_THAN_OPERANDS.search(letters):
            with contextlib.suppress(ValueError):
                element = dtypes.resolve(text)
                if all(
                    dtypes.resolve(found[key]) != element for key in found.keys() & {"dtype", "out_dtype"}
                ):
                    name = "dtype"
        if name == "dtype" and name not in found and re.fullmatch(f"{_DTYPE}|format", letters):
            found[name] = text
        elif name:
            raise ValueError(
                f"{text!r} under {header!r:.40} looks like a {name}: head that column "
                + ("'dtype' or 'out_dtype'" if name == "dtype" else "'layout'")
                + ", or remove it"
            )


def read_integer(name: str, text: str) -> int:
    """A spreadsheet may add `.0` or group the digits. `4.096` and `4,000` depend on its language."""
    match = _INTEGER.fullmatch(text)
    if not match or re.fullmatch(r"\d+,000", text):
        raise ValueError(f"{name.upper()} is {text.upper()!r:.40}: write an integer, in digits alone")
    return int(re.sub(r"\D", "", match[1]))


def _value(name: str, text: str) -> Any:
    if name == "bias":
        if text not in _TRUTHS:
            raise ValueError(f"bias is {text!r:.40}, not true or false")
        return _TRUTHS[text]
    if name in ("alpha", "beta"):
        if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text):
            raise ValueError(f"{name} is {text!r:.40}: write a number, with a decimal point")
        return float(text)
    if name == "scales" and text == "none":
        return None
    return text if name in ("dtype", "out_dtype", "layout", "scales") else read_integer(name, text)


def _letters(header: str) -> str:
    return re.sub(r"(?<=\w)\s*[(\[].*|[\W_]", "", keyword(header).lower())
