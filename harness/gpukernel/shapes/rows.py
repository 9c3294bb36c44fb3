"""Turning generated shapes into rows of one table."""

from __future__ import annotations

import itertools
import logging
import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gpukernel.shapes import columns, slots
from gpukernel.shapes.columns import Row, zero_fill_column
from gpukernel.shapes.memory import exceeds_memory_budget
from gpukernel.shapes.shape_text import (
    Shape,
    align_shape_slot_count,
    build_shape_cell,
    parse_shape_text,
    split_slots,
)
from gpukernel.shapes.text_files import keyword
from gpukernel.shapes.theory_row import TheoryShapeRow

_log = logging.getLogger(__name__)

_INPUT_COLUMNS = (columns.INPUT_SHAPES, columns.INPUT_DTYPES, columns.INPUT_FORMATS)
_OUTPUT_COLUMNS = (columns.OUTPUT_SHAPES, columns.OUTPUT_DTYPES, columns.OUTPUT_FORMATS)
_FORMULA_STARTS = ("=", "+", "-", "@")


def build_row_template(headers: Sequence[str], source: Mapping[str, str]) -> Row:
    """A copy of `source` with no input shapes and with every measurement at 0."""
    row = {header: "0" if zero_fill_column(header) else source.get(header) or "" for header in headers}
    return row | {columns.INPUT_SHAPES: ""}


def build_generated_row(
    headers: Sequence[str],
    source: Mapping[str, str],
    input_shapes: Sequence[Shape],
    output_shapes: Sequence[Shape],
    extra_values: Mapping[str, str] | None = None,
) -> Row:
    """An unmeasured row with these shapes, described like `source` but for `extra_values`."""
    return _Form(headers, source, extra_values or {}, input_shapes, output_shapes).row(
        input_shapes, output_shapes
    )


def collect_theory_generated_rows(
    headers: Sequence[str],
    source_rows: Sequence[Mapping[str, str]],
    generated: Iterable[TheoryShapeRow],
    *,
    csv_path: str | os.PathLike[str],
    file_index: int,
    total_files: int,
    max_rows: int | None,
    rng: random.Random | None,
    max_hbm_bytes: int | None = None,
    keep: Callable[[Row], bool] | None = None,
) -> list[Row]:
    """Rows modelled on the first source row: those that fit in memory and that `keep` accepts.

    The cap comes last, so that `max_rows` arrive if there are that many: a sample drawn with
    `rng`, or else the first ones.
    """
    rows = _build_rows(headers, source_rows[0] if source_rows else {}, generated, max_hbm_bytes)
    chosen = _capped(filter(keep, rows), max_rows, rng)
    _log.info("table %s of %s, %s: %d rows", file_index, total_files, csv_path, len(chosen))
    return chosen


def build_input_shapes_sort_key(row: Mapping[str, str]) -> tuple[Shape, ...]:
    """The row's input shapes as numbers, so that 200 sorts before 1000."""
    return tuple(parse_shape_text(row.get(columns.INPUT_SHAPES) or ""))


def sort_generated_rows(rows: Iterable[Row]) -> list[Row]:
    """The rows in the order of their input shapes."""
    return sorted(rows, key=build_input_shapes_sort_key)


def inert(text: str) -> str:
    """`text`, marked as such if a spreadsheet would run it as a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


class _Side(NamedTuple):
    """The slots of a row's inputs, or of its outputs."""

    dtypes: list[str]
    formats: list[str]
    absent: list[int]

    def fit(self, shapes: Sequence[Shape]) -> Sequence[Shape]:
        if len(shapes) == len(self.dtypes) and not self.absent:
            return shapes
        fitted = align_shape_slot_count(self.dtypes, shapes)
        for position in self.absent:
            fitted[position] = ()
        return fitted


class _Form:
    """All of a row but its shapes. Rows with the same extra values and slot counts share one."""

    def __init__(
        self,
        headers: Sequence[str],
        source: Mapping[str, str],
        extra_values: Mapping[str, str],
        input_shapes: Sequence[Shape],
        output_shapes: Sequence[Shape],
    ) -> None:
        self.inputs = _side(_INPUT_COLUMNS, source, extra_values, input_shapes)
        self.outputs = _side(_OUTPUT_COLUMNS, source, extra_values, output_shapes)
        # Any other column tells of the source row's own run, and would be stale in a new row.
        description = {column: keyword(source.get(column) or "") for column in columns.DESCRIPTIVE_COLUMNS}
        cells = build_row_template(headers, description) | dict(extra_values)
        for (_, dtype_column, format_column), side in (
            (_INPUT_COLUMNS, self.inputs),
            (_OUTPUT_COLUMNS, self.outputs),
        ):
            if dtype_column in cells:
                cells[dtype_column] = ";".join(side.dtypes)
            if format_column in cells:
                cells[format_column] = ";".join(side.formats)
        if columns.AVG_SEQ_LEN in cells and columns.RUNTIME_AVG_SEQ_LEN in extra_values:
            cells[columns.AVG_SEQ_LEN] = extra_values[columns.RUNTIME_AVG_SEQ_LEN]
        self._cells = {column: inert(str(cell)) for column, cell in cells.items()}

    def row(self, input_shapes: Sequence[Shape], output_shapes: Sequence[Shape]) -> Row:
        row = self._cells.copy()
        row[columns.INPUT_SHAPES] = build_shape_cell(self.inputs.fit(input_shapes))
        if columns.OUTPUT_SHAPES in row:
            row[columns.OUTPUT_SHAPES] = build_shape_cell(self.outputs.fit(output_shapes))
        return row

    def exceeds(self, shapes: TheoryShapeRow, max_bytes: int) -> bool:
        inputs, outputs = self.inputs.fit(shapes.input_shapes), self.outputs.fit(shapes.output_shapes)
        return exceeds_memory_budget(inputs, outputs, self.inputs.dtypes, self.outputs.dtypes, max_bytes)[0]


def _side(
    names: tuple[str, str, str], source: Mapping[str, str], extra: Mapping[str, str], shapes: Sequence[Shape]
) -> _Side:
    shape_column, dtype_column, format_column = names
    dtypes, formats = (split_slots(extra.get(name, source.get(name) or "")) for name in names[1:])
    # A shape cell cannot show a final empty slot, so the dtype cell gives the count where it can.
    count = max(len(shapes), len(dtypes) or len(parse_shape_text(source.get(shape_column) or "")))
    if dtype_column in extra and format_column not in extra:
        formats = [
            slots.DEFAULT_FORMAT if slots.marks_absent(name) else name for name in formats[: len(dtypes)]
        ]
    filled = align_shape_slot_count(range(count), shapes)
    first_dtype = next(itertools.filterfalse(slots.marks_absent, dtypes), slots.DEFAULT_DTYPE)
    dtypes += [first_dtype if shape else slots.ABSENT_DTYPE for shape in filled[len(dtypes) :]]
    formats += [slots.DEFAULT_FORMAT if shape else slots.ABSENT_FORMAT for shape in filled[len(formats) :]]
    absent = [at for at in range(count) if slots.marks_absent(dtypes[at]) or slots.marks_absent(formats[at])]
    return _Side(dtypes, formats[:count], absent)


def _build_rows(
    headers: Sequence[str],
    source: Mapping[str, str],
    generated: Iterable[TheoryShapeRow],
    max_bytes: int | None,
) -> Iterator[Row]:
    form, form_key = None, None
    for shapes in generated:
        inputs, outputs = shapes.input_shapes, shapes.output_shapes
        key = (shapes.extra_values, [*map(bool, inputs)], [*map(bool, outputs)])
        if form is None or key != form_key:
            form, form_key = _Form(headers, source, shapes.extra_values, inputs, outputs), key
        if not (max_bytes and form.exceeds(shapes, max_bytes)):
            yield form.row(inputs, outputs)


def _capped(rows: Iterator[Row], max_rows: int | None, rng: random.Random | None) -> list[Row]:
    chosen = list(itertools.islice(rows, max_rows or None))
    if rng is not None:
        # Reservoir sampling: a large grid is never held whole.
        for seen, row in enumerate(rows, start=len(chosen) + 1):
            if (position := int(rng.random() * seen)) < len(chosen):
                chosen[position] = row
    return chosen
