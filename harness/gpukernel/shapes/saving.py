"""Writing a table with new rows, so that nothing already in it can be lost."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence

from gpukernel.core.files import atomic_writer
from gpukernel.shapes.columns import extend_theory_headers
from gpukernel.shapes.tables import Table

_Rows = Sequence[Mapping[str, str]]


def replace_csv_with_generated_rows(
    path: str | os.PathLike[str], headers: Sequence[str], source_rows: _Rows, generated_rows: _Rows
) -> None:
    """Write the old rows and then the new as a plain CSV, adding any column that `headers` lacks.

    The file changes in one step or not at all, and keeps its permissions.
    """
    rows = [*source_rows, *generated_rows]
    headers = _with_columns_of(headers, rows)
    text = _csv_text([dict(zip(headers, headers, strict=True)), *rows], headers, ",", "\r\n")
    with atomic_writer(path) as file:
        file.write(text.encode(errors="surrogateescape"))


def append_rows(table: Table, new_rows: _Rows) -> None:
    """Add rows below the table's last call, in the file's own delimiter, encoding and line ends.

    Every old line stays as it is, apart from empty cells under any column that the new rows add.
    """
    headers = _with_columns_of(table.headers, new_rows)
    header_line = table.lines[table.header_end - 1]
    newline = header_line[len(header_line.rstrip("\r\n")) :] or "\r\n"
    lines, last = list(table.lines), table.header_end - 1
    added = headers[len(table.headers) :]
    lines[last] = _lengthened(header_line, "".join(table.delimiter + header for header in added))
    for record in table.records():
        if record.is_call:
            last = record.end - 1
            if added:
                lines[last] = _lengthened(lines[last], table.delimiter * (len(headers) - record.width))
    if not lines[last].endswith(("\r", "\n")):
        lines[last] += newline
    lines[last] += _csv_text(new_rows, headers, table.delimiter, newline)
    with atomic_writer(table.path) as file:
        stored = table.path.read_bytes()
        if stored.decode(table.encoding, "surrogateescape") != "".join(table.lines):
            raise OSError("it changed while its rows were generated, and was left alone: run again")
        file.write(_encoded("".join(lines), table.encoding, stored))


def _with_columns_of(headers: Sequence[str], rows: _Rows) -> list[str]:
    layouts = dict.fromkeys(map(tuple, rows))
    return extend_theory_headers(headers, (column for layout in layouts for column in layout))


def _lengthened(line: str, ending: str) -> str:
    content = line.rstrip("\r\n")
    return content + ending + line[len(content) :]


def _csv_text(rows: Iterable[Mapping[str, str]], headers: Sequence[str], delimiter: str, newline: str) -> str:
    text = io.StringIO(newline="")
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline)
    writer.writerows(map(row.get, headers) for row in rows)
    return text.getvalue()


def _encoded(text: str, encoding: str, stored: bytes) -> bytes:
    if encoding in ("utf-16", "utf-32") and stored[0] != 0xFF:  # these would write the host's byte order
        text, encoding = f"\ufeff{text}", f"{encoding}-be"
    return text.encode(encoding, "surrogateescape")
