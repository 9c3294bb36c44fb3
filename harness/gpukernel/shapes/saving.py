"""Writing a table with new rows, so that nothing already in it can be lost."""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import BinaryIO

from gpukernel.core.files import atomic_writer
from gpukernel.shapes.columns import extend_theory_headers
from gpukernel.shapes.tables import Table, checksum_of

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
    added = headers[len(table.headers) :]
    lines = table.lines
    with atomic_writer(table.path) as file:
        write = _writer(file, table)

        def copy(count: int, ending: str) -> str:
            """Copy that many lines, lengthen the last, and return its line end."""
            for line in itertools.islice(lines, count - 1):
                write(line)
            content = (line := next(lines, "")).rstrip("\r\n")
            write(content + ending + line[len(content) :])
            return line[len(content) :]

        line_end = copy(table.header_end, "".join(table.delimiter + header for header in added))
        newline, copied = line_end or "\r\n", table.header_end
        for record in table.records():
            if record.is_call:
                padding = table.delimiter * (len(headers) - record.width) if added else ""
                line_end, copied = copy(record.end - copied, padding), record.end
        write(("" if line_end else newline) + _csv_text(new_rows, headers, table.delimiter, newline))
        for line in lines:
            write(line)
        if checksum_of(table.path) != table.checksum:
            raise OSError("it changed while its rows were generated, and was left alone: run again")


def _writer(file: BinaryIO, table: Table) -> Callable[[str], object]:
    encoding = table.encoding
    with table.path.open("rb") as stored:
        # These codecs would write the host's byte order.
        if encoding in ("utf-16", "utf-32") and stored.read(1) != b"\xff":
            encoding += "-be"
            file.write("\ufeff".encode(encoding))
    encoder = codecs.getincrementalencoder(encoding)("surrogateescape")
    return lambda text: file.write(encoder.encode(text))


def _with_columns_of(headers: Sequence[str], rows: _Rows) -> list[str]:
    layouts = dict.fromkeys(map(tuple, rows))
    return extend_theory_headers(headers, (column for layout in layouts for column in layout))


def _csv_text(rows: Iterable[Mapping[str, str]], headers: Sequence[str], delimiter: str, newline: str) -> str:
    text = io.StringIO(newline="")
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline)
    writer.writerows(map(row.get, headers) for row in rows)
    return text.getvalue()
