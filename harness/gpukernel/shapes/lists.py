"""GEMMs as people list them: one MxNxK a line, or a table with the columns M, N and K."""

from __future__ import annotations

import contextlib
import csv
import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpukernel.core.gemm import Gemm
from gpukernel.shapes.tables import DELIMITERS, MAX_TITLE_LINES, NotATable
from gpukernel.shapes.text_files import is_comment, keyword, read_text
from gpukernel.shapes.traces import table_gemms

_MAX_MIB = 16
_BETWEEN = r"\s*[xX\u00d7,;\s]\s*"
SIZES = re.compile(_BETWEEN.join([r"(\d{1,18})"] * 3))
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def listed_gemms(path: Path, **defaults: Any) -> list[Gemm]:
    """The GEMMs of a list, a profiling table or a trace. `defaults` fill in what a list leaves out."""
    with contextlib.suppress(NotATable):
        return table_gemms(path)
    lines = read_text(path, max_mib=_MAX_MIB)[0].splitlines()
    start, read = _find_header(lines) or (0, _read_sizes)
    found = []
    for number, line in enumerate(lines[start:], start + 1):
        if line.strip(f' \xa0\x1a"{DELIMITERS}') and not is_comment(line):
            try:
                found.append(Gemm(**defaults | read(line)))
            except (ValueError, csv.Error) as error:
                raise ValueError(f"{path}, line {number}: {error}") from None
    return found


def _read_sizes(line: str) -> dict[str, Any]:
    text = line.partition("#")[0].strip()
    if not (match := SIZES.fullmatch(text)):
        raise ValueError(f"{text!r:.40} is not MxNxK, and no header names the columns M, N and K")
    return dict(zip("mnk", map(int, match.groups()), strict=True))


def _find_header(lines: list[str]) -> tuple[int, Callable[[str], dict[str, Any]]] | None:
    """The first line below the header, and how to read one."""
    for (number, line), delimiter in itertools.product(enumerate(lines[:MAX_TITLE_LINES], 1), DELIMITERS):
        headers = [keyword(cell).lower() for cell in line.split(delimiter)]
        if set("mnk") <= set(headers):
            return number, lambda row: _read_row(row, delimiter, headers)  # noqa: B023 (the loop ends here)
    return None


def _read_row(line: str, delimiter: str, headers: list[str]) -> dict[str, Any]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    if "".join(cells[len(headers) :]).strip():
        raise ValueError(f"{len(cells)} cells under {len(headers)} headers")
    fields: dict[str, Any] = {}
    for name, cell in itertools.zip_longest(headers, cells, fillvalue=""):
        text = keyword(cell).lower()
        if name in ("m", "n", "k") or (text and name == "batch"):
            # A spreadsheet may add ".0". "4,096" and "4.096" mean different things in different places.
            if not (match := re.fullmatch(r"(\d{1,18})(\.00?)?", text)):
                raise ValueError(f"{name.upper()} is {cell!r:.40}: write an integer, in digits alone")
            fields[name] = int(match[1])
        elif text and name == "bias":
            if text not in _TRUTHS:
                raise ValueError(f"bias is {cell!r:.40}, not true or false")
            fields[name] = _TRUTHS[text]
        elif text and name in ("dtype", "out_dtype", "layout"):
            fields[name] = text
    return fields
