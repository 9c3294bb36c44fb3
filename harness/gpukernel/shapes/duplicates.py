"""Telling whether two rows describe the same operator call."""

from __future__ import annotations

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path

from gpukernel.shapes import columns
from gpukernel.shapes.columns import Row, zero_fill_column
from gpukernel.shapes.shape_text import NO_VALUE, Shape, parse_shape_text, split_slots, unquoted
from gpukernel.shapes.slots import DEFAULT_FORMAT, plain_attribute

_Cells = Mapping[str, str]
_BUCKETS = 16381


class SeenRows:
    """The signatures of the rows met so far in one operator's table.

    Without an operator, a row's signature is all its cells but the measurements.
    """

    def __init__(self, headers: Sequence[str], operator: str | None) -> None:
        self._signature: Callable[[_Cells], Hashable] = (
            functools.partial(_dedupe_key, headers)
            if operator is None
            else _SIGNATURES.get(operator.lower(), _general)
        )
        # Hashes, packed into buckets: 8 bytes a row, where a set of signatures takes a kilobyte.
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._distinct = self.offered = 0

    def __len__(self) -> int:
        return self._distinct

    def is_new(self, row: _Cells) -> bool:
        """Note the row, and say whether none like it came before."""
        self.offered += 1
        code = hash(self._signature(row))
        bucket, packed = self._buckets[code % _BUCKETS], code.to_bytes(8, "little", signed=True)
        if packed in bucket:
            return False
        bucket += packed
        self._distinct += 1
        return True


def dedupe_generated_rows(
    headers: Sequence[str],
    source_rows: Iterable[_Cells],
    generated_rows: Iterable[Row],
    csv_path: str | os.PathLike[str] | None = None,
) -> list[Row]:
    """The generated rows, in order, that repeat neither a source row nor an earlier one.

    The name of `csv_path` gives the operator, and so which cells count.
    """
    seen = SeenRows(headers, None if csv_path is None else Path(csv_path).stem)
    for row in source_rows:
        seen.is_new(row)
    return list(filter(seen.is_new, generated_rows))


def _dedupe_key(headers: Sequence[str], row: _Cells) -> tuple[str, ...]:
    return tuple((row.get(header) or "").strip() for header in headers if not zero_fill_column(header))


def _general(row: _Cells) -> Hashable:
    inputs = _shapes(row, columns.INPUT_SHAPES)
    context = row.get(columns.RUNTIME_AVG_SEQ_LEN) or row.get(columns.AVG_SEQ_LEN)
    return (
        inputs,
        _attributes(row, columns.INPUT_DTYPES, inputs),
        _attributes(row, columns.INPUT_FORMATS, inputs),
        _outputs(row),
        _number(context),
    )


def _matmul(row: _Cells) -> Hashable:
    """M, N and K, whichever way the operands are transposed."""
    inputs, outputs = _shapes(row, columns.INPUT_SHAPES), _shapes(row, columns.OUTPUT_SHAPES)
    if len(inputs) < 2 or not outputs or not len(inputs[0]) == len(inputs[1]) == len(outputs[0]) == 2:
        return _general(row)
    (a, b, *others), (m, n) = inputs, outputs[0]
    k = a[1] if a[0] == m else a[0]
    if a not in ((m, k), (k, m)) or b not in ((n, k), (k, n)):
        return _general(row)
    return (
        (m, n, k, *others),
        _attributes(row, columns.INPUT_DTYPES, inputs),
        _attributes(row, columns.INPUT_FORMATS, inputs),
        _attributes(row, columns.OUTPUT_DTYPES, outputs),
    )


def _first_input(row: _Cells) -> Hashable:
    """For operators whose other inputs are only offsets or axes."""
    first = _shapes(row, columns.INPUT_SHAPES)[:1]
    return first, _attributes(row, columns.INPUT_DTYPES, first), DEFAULT_FORMAT, _outputs(row)


def _index(row: _Cells) -> Hashable:
    first, outputs = _shapes(row, columns.INPUT_SHAPES)[:1], _shapes(row, columns.OUTPUT_SHAPES)
    if not outputs:
        return _general(row)
    return first, _attributes(row, columns.INPUT_DTYPES, first), outputs[0][:1]


def _with_ep_size(row: _Cells) -> Hashable:
    return _general(row), _number(row.get(columns.EP_SIZE))


_SIGNATURES: dict[str, Callable[[_Cells], Hashable]] = {
    **dict.fromkeys(("matmulv2", "matmulv3", "matmulcommon"), _matmul),
    **dict.fromkeys(("slice", "sliceaicore", "transpose", "transposeaicore"), _first_input),
    "index": _index,
    "dispatchffncombine": _with_ep_size,
}


def _outputs(row: _Cells) -> Hashable:
    outputs = _shapes(row, columns.OUTPUT_SHAPES)
    return outputs, _attributes(row, columns.OUTPUT_DTYPES, outputs)


def _shapes(row: _Cells, column: str) -> tuple[Shape, ...]:
    shapes = parse_shape_text(row.get(column) or "")
    while shapes and not shapes[-1]:
        shapes.pop()
    return tuple(shapes)


def _attributes(row: _Cells, column: str, shapes: Sequence[Shape]) -> tuple[str, ...]:
    return _attributes_of_filled_slots(row.get(column) or "", *map(bool, shapes))


@functools.lru_cache(1024)
def _attributes_of_filled_slots(cell: str, *filled: bool) -> tuple[str, ...]:
    names = split_slots(cell)
    return tuple(plain_attribute(name) for name, is_filled in zip(names, filled, strict=False) if is_filled)


def _number(cell: str | None) -> float | str | None:
    """The same value for `4096.000000` and for the `4096` or `4096,0` that a spreadsheet makes of it."""
    if not cell or (text := unquoted(cell)).upper() in NO_VALUE:
        return None
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return text
