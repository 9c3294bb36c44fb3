"""The columns of a profiling table: their names, and which of them are measurements."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

from gpukernel.shapes.text_files import keyword

Row = dict[str, str]

OP_STATE = "OP State"
ACCELERATOR_CORE = "Accelerator Core"
INPUT_SHAPES = "Input Shapes"
INPUT_DTYPES = "Input Data Types"
INPUT_FORMATS = "Input Formats"
OUTPUT_SHAPES = "Output Shapes"
OUTPUT_DTYPES = "Output Data Types"
OUTPUT_FORMATS = "Output Formats"
DESCRIPTIVE_COLUMNS = (
    OP_STATE,
    ACCELERATOR_CORE,
    INPUT_SHAPES,
    INPUT_DTYPES,
    INPUT_FORMATS,
    OUTPUT_SHAPES,
    OUTPUT_DTYPES,
    OUTPUT_FORMATS,
)
OPERATOR_TYPE = "Type"
EP_SIZE = "EP Size"
AVG_SEQ_LEN = "avg_seq_len"

RUNTIME_SOURCE_PROFILE = "Runtime source_profile"
RUNTIME_ACTUAL_SEQ_LENGTHS_SHAPE = "Runtime actual_seq_lengths_shape"
RUNTIME_ACTUAL_SEQ_LENGTHS_VALUES = "Runtime actual_seq_lengths_values"
RUNTIME_ACTUAL_SEQ_LENGTHS_KV_SHAPE = "Runtime actual_seq_lengths_kv_shape"
RUNTIME_ACTUAL_SEQ_LENGTHS_KV_VALUES = "Runtime actual_seq_lengths_kv_values"
RUNTIME_AVG_SEQ_LEN = "Runtime avg_seq_len"
RUNTIME_BLOCK_TABLE_SHAPE = "Runtime block_table_shape"
RUNTIME_BLOCK_TABLE_VALID_BLOCKS = "Runtime block_table_valid_blocks"
RUNTIME_NUM_HEADS = "Runtime num_heads"
RUNTIME_NUM_KEY_VALUE_HEADS = "Runtime num_key_value_heads"
RUNTIME_SPARSE_MODE = "Runtime sparse_mode"
RUNTIME_INPUT_LAYOUT = "Runtime input_layout"
RUNTIME_BLOCK_SIZE = "Runtime block_size"
RUNTIME_METADATA_COMPLETENESS = "Runtime metadata_completeness"
RUNTIME_OPERATOR_INPUT_SHAPES_RAW = "Runtime operator_input_shapes_raw"
RUNTIME_COLUMNS = (
    RUNTIME_SOURCE_PROFILE,
    RUNTIME_ACTUAL_SEQ_LENGTHS_SHAPE,
    RUNTIME_ACTUAL_SEQ_LENGTHS_VALUES,
    RUNTIME_ACTUAL_SEQ_LENGTHS_KV_SHAPE,
    RUNTIME_ACTUAL_SEQ_LENGTHS_KV_VALUES,
    RUNTIME_AVG_SEQ_LEN,
    RUNTIME_BLOCK_TABLE_SHAPE,
    RUNTIME_BLOCK_TABLE_VALID_BLOCKS,
    RUNTIME_NUM_HEADS,
    RUNTIME_NUM_KEY_VALUE_HEADS,
    RUNTIME_SPARSE_MODE,
    RUNTIME_INPUT_LAYOUT,
    RUNTIME_BLOCK_SIZE,
    RUNTIME_METADATA_COMPLETENESS,
    RUNTIME_OPERATOR_INPUT_SHAPES_RAW,
)

_MEASURED_WORDS = frozenset(
    ("duration", "latency", "time", "cycles", "ratio", "miss", "misses", "utilization", "utilisation")
)
_MEASURED_UNIT = re.compile(r"[(\[]\s*([mun\xb5\u03bc]?s|%|[gmt]b/s)\s*[)\]]", re.IGNORECASE)
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def _letters(header: str) -> str:
    return re.sub(r"[\W_]", "", keyword(header).lower())


_KNOWN = {
    _letters(column): column
    for column in (*DESCRIPTIVE_COLUMNS, *RUNTIME_COLUMNS, OPERATOR_TYPE, EP_SIZE, AVG_SEQ_LEN)
} | {"optype": OPERATOR_TYPE}


def known_column(header: str) -> str | None:
    """The usual spelling of a column that has a meaning here, whatever its case and spacing."""
    return _KNOWN.get(_letters(header))


@functools.lru_cache(1024)
def zero_fill_column(header: str) -> bool:
    """Whether the column is a measurement. Whole words decide, so `Operation` holds no `ratio`."""
    words = {word.lower() for word in _WORD.findall(header)}
    return bool(words & _MEASURED_WORDS or _MEASURED_UNIT.search(header))


def extend_theory_headers(headers: Iterable[str], extra_headers: Iterable[str] | None) -> list[str]:
    """`headers`, followed by those of `extra_headers` that are new."""
    return list(dict.fromkeys([*headers, *(extra_headers or ())]))
