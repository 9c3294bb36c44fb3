"""Reading a profiling table or trace, however it was saved."""

from __future__ import annotations

import csv
import itertools
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gpukernel.shapes import columns
from gpukernel.shapes.columns import Row, extend_theory_headers, known_column
from gpukernel.shapes.text_files import BadFile, encoding_of, is_comment, read_lines

MAX_MIB = 1024
MAX_TITLE_LINES = 100

DELIMITERS = ",;\t|"
_MOST_HEADER_LINES = 50
# Read after the last line. If it does not come back as a row of its own, a quote was left open.
END_MARK = "\ud800"  # no file decodes to it


class NotATable(BadFile):
    """The file has no `Input Shapes` column."""


class Record(NamedTuple):
    """A row, the lines `start:end` (from 0) that hold it, and how many cells it has there."""

    cells: Row
    start: int
    end: int
    width: int

    @property
    def is_call(self) -> bool:
        """Whether it describes an operator call, as opposed to being a comment or a total."""
        if is_comment(next(iter(self.cells.values()))):
            return False
        if not (shapes := self.cells[columns.INPUT_SHAPES].strip()):
            return False
        return bool(self.cells.get(columns.INPUT_DTYPES, "").strip() or re.match(r"\W*[0-9;]", shapes))


@dataclass(frozen=True)
class Table:
    """How a table was saved, and where its header is. Known columns have their usual names.

    Its rows stay on disk, and are read again at each use.
    """

    path: Path
    encoding: str
    checksum: int
    delimiter: str
    headers: list[str]
    header_end: int

    @property
    def lines(self) -> Iterator[str]:
        return read_lines(self.path, self.encoding)

    def records(self) -> Iterator[Record]:
        """The rows below the header, without the empty ones and without repeats of the header."""
        body = itertools.islice(self.lines, self.header_end, None)
        reader = _reader(itertools.chain(body, [END_MARK]), self.delimiter)
        start, shapes_at = self.header_end, self.headers.index(columns.INPUT_SHAPES)
        while True:
            try:
                cells = next(reader)
            except csv.Error as error:
                raise self.error(start, f"{error}; is a quote left open?") from None
            end = self.header_end + reader.line_num
            if cells == [END_MARK]:
                return
            if cells and cells[-1].endswith(END_MARK):
                raise self.error(start, "a quote is never closed; is the file cut short?")
            shapes = cells[shapes_at] if shapes_at < len(cells) else ""
            if "".join(cells).strip(" \t\r\n\xa0\x1a") and known_column(shapes) != columns.INPUT_SHAPES:
                yield Record(self._by_header(cells, start), start, end, len(cells))
            start = end

    def error(self, line_index: int, problem: object) -> BadFile:
        """An error that names the file and the line."""
        return BadFile(f"{self.path}, line {line_index + 1}: {problem}")

    def _by_header(self, cells: list[str], start: int) -> Row:
        width = len(self.headers)
        if "".join(cells[width:]).strip() and not is_comment(cells[0]):
            raise self.error(
                start,
                f"{len(cells)} cells under {width} headers; a cell with {self.delimiter!r} needs quotes",
            )
        return dict(itertools.zip_longest(self.headers, cells[:width], fillvalue=""))


def read_table(path: str | os.PathLike[str]) -> Table:
    """Find the header, below any title and with any usual delimiter."""
    path = Path(path)
    encoding, checksum = encoding_of(path, max_mib=MAX_MIB), checksum_of(path)
    lines = list(itertools.islice(read_lines(path, encoding), 2 * MAX_TITLE_LINES + _MOST_HEADER_LINES))
    for start, delimiter in itertools.product(range(min(len(lines), MAX_TITLE_LINES + 1)), DELIMITERS):
        reader = _reader(lines[start : start + _MOST_HEADER_LINES], delimiter)
        try:
            cells = next(reader)
        except csv.Error:
            continue
        end = start + reader.line_num
        if _is_header(cells, delimiter, lines[end : end + MAX_TITLE_LINES]):
            return Table(path, encoding, checksum, delimiter, _column_names(path, cells), end)
    if not "".join(lines).strip():
        raise NotATable(f"{path} is empty: a table needs a header with an '{columns.INPUT_SHAPES}' column")
    raise NotATable(f"{path} has no '{columns.INPUT_SHAPES}' column in its first {MAX_TITLE_LINES} lines")


def checksum_of(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**16):
            checksum = zlib.crc32(block, checksum)
    return checksum


def load_csv_template_rows(
    path: str | os.PathLike[str], *, require_rows: bool, extra_headers: Iterable[str] | None = None
) -> tuple[list[str], list[Row]] | None:
    """The table's headers, followed by `extra_headers`, and its rows.

    A file with no rows or no `Input Shapes` column is an error if rows are required, else gives None.
    """
    try:
        table = read_table(path)
    except NotATable:
        if require_rows:
            raise
        return None
    rows = [record.cells for record in table.records()]
    if require_rows and not rows:
        raise BadFile(f"{path} has a header but no rows")
    return (extend_theory_headers(table.headers, extra_headers), rows) if rows else None


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _is_header(cells: list[str], delimiter: str, lines_below: list[str]) -> bool:
    if columns.INPUT_SHAPES not in map(known_column, cells):
        return False
    if sum(bool(cell.strip()) for cell in cells) > 1:
        return True
    # On its own it is a title, unless this is a table of one column.
    titled = any(re.search(r"input\W?shapes", line.replace("_", " "), re.IGNORECASE) for line in lines_below)
    return not titled and not any(other in cells[0] for other in DELIMITERS.replace(delimiter, ""))


def _column_names(path: Path, cells: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, start=1):
        name = known_column(cell) or cell.strip()
        if name in names and name in columns.DESCRIPTIVE_COLUMNS:
            raise BadFile(f"{path} has two '{name}' columns: remove or rename one")
        while name in names:
            name = f"{name} (column {position})"
        names[name] = None
    return list(names)
