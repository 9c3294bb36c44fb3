"""GEMMs as people list them: one MxNxK a line, or a table with the columns M, N and K."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gpukernel.core.gemm import Gemm
from gpukernel.shapes.list_columns import Columns, field_of, read_integer
from gpukernel.shapes.tables import DELIMITERS, END_MARK, MAX_TITLE_LINES, NotATable
from gpukernel.shapes.text_files import BadFile, is_comment, keyword, read_text
from gpukernel.shapes.traces import table_gemms

_MAX_MIB = 16
_TIMES = r"[x\u00d7*]"
_THREE_NUMBERS = re.compile(r"(\d{1,18})(\s*[x\u00d7,;\s]\s*)(\d{1,18})(\s*[x\u00d7,;\s]\s*)(\d{1,18})")
_SUMMARY = re.compile(
    r"\W*((grand|sub)\W?)?(totals?|sum|summe|gesamt|average|avg|mean|median|\u5408\u8ba1|\u603b\u8ba1)\W*(\(.*\))?"
)
_RULE = f' \xa0\x1a"\r\n-:+={DELIMITERS}'  # of an empty row, or a line under a header


def listed_gemms(path: Path, **defaults: Any) -> list[Gemm]:
    """The GEMMs of a list, a profiling table or a trace. `defaults` fill in what a list leaves out."""
    with contextlib.suppress(NotATable):
        return table_gemms(path)
    reader = _Reader(read_text(path, max_mib=_MAX_MIB))
    found: list[Gemm] = []
    try:
        for keywords in reader.rows():
            found.append(Gemm(**defaults | keywords))
            last_line = reader.number
    except (ValueError, csv.Error) as error:
        raise BadFile(f"{path}, line {reader.number}: {error}") from None
    if not found:
        raise BadFile(f"{path} lists no shapes")
    if _ends_in_total(found):
        raise BadFile(
            f"{path}, line {last_line}: its sizes are the sums of those above. "
            "Remove it if it is a total, and move it up if it is a GEMM"
        )
    return found


def parse_sizes(text: str) -> dict[str, Any] | None:
    """M, N and K from `1024x4096x512`, `1,024 x 4,096 x 512` or `1024, 4096, 512`; None for other text."""
    text = keyword(text).lower().strip(f" ()[]{DELIMITERS}")
    parts = [part.strip() for part in re.split(_TIMES, text)]
    if len(parts) == 3 and all(part[:1].isdecimal() for part in parts):
        return {axis: read_integer(axis, part) for axis, part in zip("mnk", parts, strict=True)}
    if not (match := _THREE_NUMBERS.fullmatch(text)):
        return None
    m, first, n, second, k = match.groups()
    for left, between, right in ((m, first, n), (n, second, k)):
        if _may_be_one_number(left, between, right) and (first != second or right[0] == "0"):
            raise ValueError(
                f"in {text!r:.40}, {left}{between}{right} may be one number or two: write all of MxNxK"
            )
    return {"m": int(m), "n": int(n), "k": int(k)}


def listed_sizes(given: str) -> list[tuple[int, ...]]:
    """Any number of sizes joined by `x`, or a file with such a line for each problem."""
    is_file = Path(given[:255]).is_file()
    lines = read_text(Path(given), max_mib=_MAX_MIB).splitlines() if is_file else [given]
    found = []
    for number, line in enumerate(lines, 1):
        if text := keyword(line.lstrip("\ufeff").partition("#")[0]).lower():
            try:
                found.append(tuple(read_integer("a size", each.strip()) for each in re.split(_TIMES, text)))
            except ValueError:
                place = (
                    f"{given}, line {number}: {text!r:.40} is not"
                    if is_file
                    else f"{given!r} is no file, nor"
                )
                raise ValueError(f"{place} sizes joined by x, as in 4096x1024") from None
    if not found:
        raise BadFile(f"{given} lists no shapes")
    return found


class _Reader:
    """`number` is that of the line last read. Lists joined by `cat` may each have their own header."""

    def __init__(self, text: str) -> None:
        self.number = 0
        self._text = io.StringIO(text, newline="").readlines()

    def rows(self) -> Iterator[dict[str, Any]]:
        lines, header = self._lines(), None
        titles = next((at for at, line in enumerate(self._text[:MAX_TITLE_LINES]) if _header(line)), 0)
        for line in lines:
            line = line.lstrip("\ufeff")
            if not line.strip(_RULE):
                continue
            if found := _header(line):
                header = found[0], Columns(found[1])
            elif is_comment(line):
                continue
            elif header and not _is_product(line):
                yield from _table_row(*header, itertools.chain([line], lines, [END_MARK]))
            elif sizes := parse_sizes(text := line.partition("#")[0].strip()):
                yield sizes
            elif self.number > titles and not _SUMMARY.fullmatch(re.sub(r"\d.*", "", text.lower())):
                raise ValueError(f"{text!r:.40} is not MxNxK, and no header names the columns M, N and K")

    def _lines(self) -> Iterator[str]:
        for self.number, line in enumerate(self._text, 1):  # noqa: B020 (it is kept for messages)
            yield line


def _header(line: str) -> tuple[str, list[str]] | None:
    """The delimiter and the cells, if the line names M, N and K."""
    if "m" in line.lower() or not line.isascii():  # spares most rows the search
        for delimiter in f"{DELIMITERS} ":
            with contextlib.suppress(csv.Error):
                cells = next(csv.reader([line.rstrip()], delimiter=delimiter, skipinitialspace=True), [])
                if len(cells) > 2 and set("mnk") <= set(map(field_of, cells)):
                    return None if delimiter == " " and _is_prose(line) else (delimiter, cells)
    return None


def _is_product(line: str) -> bool:
    return bool(re.fullmatch(rf"\s*\d+(\s*{_TIMES}\s*\d+){{2}}\s*(#.*\s*)?", line, re.IGNORECASE))


def _is_prose(line: str) -> bool:
    return is_comment(line) or bool(re.search(rf"[,;:]|\s{_TIMES}\s|\sand\s", line))


def _table_row(delimiter: str, columns: Columns, lines: Iterator[str]) -> Iterator[dict[str, Any]]:
    """Takes more than one line where a quoted cell does."""
    cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    if cells[-1].endswith(END_MARK):
        raise ValueError("a quote is never closed")
    if any(_SUMMARY.fullmatch(keyword(cell).lower()) for cell in cells):
        return
    keywords = columns.read(cells)
    for (left, right), name in zip(itertools.pairwise(cells), columns.fields, strict=False):
        if name and _may_be_one_number(left, delimiter, right) and right[0] == "0":
            raise ValueError(f"{left}{delimiter}{right} may be one number or two: write it in digits alone")
    yield keywords


def _may_be_one_number(left: str, between: str, right: str) -> bool:
    return bool(re.fullmatch(r"[1-9]\d{0,2}[, ]\d{3}", left + between + right))


def _ends_in_total(gemms: Sequence[Gemm]) -> bool:
    """A total with no label, or one that we do not know. A series such as 64, 128, 192 is not one."""
    *above, (m, n, k) = [(each.m, each.n, each.k) for each in gemms]
    is_sum = len(above) > 1 and tuple(map(sum, zip(*above, strict=True))) == (m, n, k)
    return is_sum and any(a * n != b * m or a * k != c * m for a, b, c in above)
