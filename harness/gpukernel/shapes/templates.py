"""Patterns that describe an operator's shapes with expressions over a grid of values."""

from __future__ import annotations

import difflib
import itertools
import math
import re
import reprlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from gpukernel.shapes import columns, slots
from gpukernel.shapes.expressions import Compiler, Values
from gpukernel.shapes.grids import GRIDS
from gpukernel.shapes.models import Models
from gpukernel.shapes.shape_text import MAX_NUMBER
from gpukernel.shapes.theory_row import TheoryShapeRow
from gpukernel.shapes.weights import model_nk_pairs

MAX_COMBINATIONS = 10_000_000

ATTRIBUTE_COLUMNS = {
    "input_dtypes": columns.INPUT_DTYPES,
    "input_formats": columns.INPUT_FORMATS,
    "output_dtypes": columns.OUTPUT_DTYPES,
    "output_formats": columns.OUTPUT_FORMATS,
}
COMMON_KEYS = ("description", "empty_table")
_GRID_KEYS = ("iterators", "model_nk_pairs", "fallback_iterators", "constants", "constraints")
_KEYS = (*_GRID_KEYS, "inputs", "outputs", *ATTRIBUTE_COLUMNS, *COMMON_KEYS)


def generate_from_template(pattern: Mapping[str, Any], model_names: Models) -> Iterator[TheoryShapeRow]:
    """A row for each combination of the pattern's iterators that meets its constraints.

    The last iterator runs fastest. A bad pattern, or too large a grid, is refused by the call itself.
    """
    check_keys(as_mapping(pattern, "a pattern"), _KEYS)
    names, combinations = _grid(pattern, model_names)
    constants = {
        name: _integer(value, f"constant {name}", least=-MAX_NUMBER)
        for name, value in as_mapping(pattern.get("constants"), "constants").items()
    }
    if twice := constants.keys() & names:
        raise ValueError(f"{min(twice)} is both a constant and an iterator")
    compiler = Compiler(constants, names)
    for constraint in _texts(pattern, "constraints"):
        combinations = filter(compiler.expression(constraint), combinations)
    inputs, outputs = (
        [compiler.shape(text) for text in _texts(pattern, key)] for key in ("inputs", "outputs")
    )
    if not inputs:
        raise ValueError("'inputs' is missing: list one shape for each input, such as \"(tokens, D)\"")
    cells = attribute_cells(pattern)
    _check_slot_counts(cells, inputs=len(inputs), outputs=len(outputs))
    return (
        TheoryShapeRow(
            [shape(values) for shape in inputs], [shape(values) for shape in outputs], cells.copy()
        )
        for values in combinations
    )


def attribute_cells(lists: Mapping[str, Any]) -> dict[str, str]:
    """The dtype and format cells that lists such as `input_dtypes` stand for."""
    cells = {}
    for key, column in ATTRIBUTE_COLUMNS.items():
        # YAML reads a bare NULL as nothing.
        names = [slots.ABSENT_FORMAT if name is None else name for name in as_list(lists.get(key), key)]
        for name in names:
            if not isinstance(name, str) or not re.fullmatch(r"\s*\w{0,64}\s*", name, re.ASCII):
                raise ValueError(f"{key}: {reprlib.repr(name)} is not a name such as DT_BF16 or ND")
        if names:
            cells[column] = ";".join(name.strip() for name in names)
    return cells


def check_keys(mapping: Mapping[str, Any], allowed: Collection[str]) -> None:
    """Refuse a key that would be ignored, since it is most likely a misspelling."""
    for key in mapping:
        if key not in allowed:
            raise ValueError(f"unknown key {reprlib.repr(key)}; {suggest(key, allowed)}")


def suggest(word: str, choices: Collection[str]) -> str:
    """The nearest choice as a question, or else all choices."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:100].lower(), by_lower_case, n=1)
    return f"did you mean {by_lower_case[close[0]]!r}?" if close else f"use one of {', '.join(choices)}"


def as_mapping(value: object, what: str) -> Mapping[str, Any]:
    """`value` if it maps names to values; an empty mapping for None."""
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise ValueError(f"{what} must map names to values, not be {reprlib.repr(value)}")
    for key in value:
        if not isinstance(key, str):
            raise ValueError(f"{what}: the key {reprlib.repr(key)} must be a name; put it in quotes")
    return value


def as_list(value: object, what: str) -> list[Any]:
    """`value` as a list. A lone item is a list of one."""
    if isinstance(value, Mapping):
        raise ValueError(f"{what} must be a list, not {reprlib.repr(value)}")
    if isinstance(value, range) and value[MAX_COMBINATIONS:]:
        raise ValueError(f"{what} has more than {MAX_COMBINATIONS:,} values")
    if isinstance(value, list | tuple | range):
        return list(value)
    return [] if value is None else [value]


def _grid(pattern: Mapping[str, Any], model_names: Models) -> tuple[list[str], Iterator[Values]]:
    """The iterators' names, and every combination of their values."""
    axes = _axes(pattern, "iterators")
    fallback = _axes(pattern, "fallback_iterators")
    from_models = pattern.get("model_nk_pairs") or False
    if not isinstance(from_models, bool):
        raise ValueError(f"model_nk_pairs must be true or false, not {reprlib.repr(from_models)}")
    pairs = model_nk_pairs(model_names) if from_models and model_names else []
    axes |= {name: values for name, values in fallback.items() if name not in axes}
    if pairs:
        axes = {name: values for name, values in axes.items() if name not in ("N", "K")}
    elif from_models and not axes.keys() >= {"N", "K"}:
        raise ValueError("model_nk_pairs needs a named model, or fallback_iterators for N and K")
    count = math.prod(map(len, axes.values())) * (len(pairs) or 1)
    if count > MAX_COMBINATIONS:
        size = f"{count:,}" if count <= MAX_NUMBER else "more than 2**63"
        raise ValueError(f"the grid has {size} combinations, and the limit is {MAX_COMBINATIONS:,}")
    combinations = itertools.product(*axes.values())
    if pairs:
        return [*axes, "N", "K"], (values + pair for values in combinations for pair in pairs)
    return list(axes), combinations


def _axes(pattern: Mapping[str, Any], key: str) -> dict[str, list[int]]:
    return {name: _axis(name, values) for name, values in as_mapping(pattern.get(key), key).items()}


def _axis(name: str, given: object) -> list[int]:
    what = f"iterator {name}"
    if not name.isidentifier():
        raise ValueError(f"iterator {reprlib.repr(name)} needs a name made of letters, digits and _")
    if isinstance(given, str) and not given.strip().isdecimal():
        if given.strip() not in GRIDS:
            raise ValueError(f"{what}: unknown grid {reprlib.repr(given)}; {suggest(given, GRIDS)}")
        return GRIDS[given.strip()]
    values = as_list(given, what)
    if not values:
        raise ValueError(f"{what} has no values")
    if set(map(type, values)) == {int} and min(values) >= 0 and max(values) <= MAX_NUMBER:
        return values
    return [_integer(value, what, least=0) for value in values]


def _integer(value: Any, what: str, *, least: int) -> int:
    if isinstance(value, str) and re.fullmatch(r"\s*-?[0-9]{1,19}\s*", value):
        value = int(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise ValueError(f"{what}: {reprlib.repr(value)} is not an integer")
    if not least <= value <= MAX_NUMBER:
        raise ValueError(f"{what}: a value is {'negative' if value < 0 else 'too large'}")
    return int(value)


def _texts(pattern: Mapping[str, Any], key: str) -> list[str]:
    texts = []
    for item in as_list(pattern.get(key), key):
        if type(item) not in (str, int) or str(item).count("(") != str(item).count(")"):
            # Without quotes, YAML cuts [(tokens, D)] in two at the comma.
            raise ValueError(
                f'{key}: {reprlib.repr(item)} is not a whole expression; write it in quotes, as "(tokens, D)"'
            )
        texts.append(str(item))
    return texts


def _check_slot_counts(cells: Mapping[str, str], *, inputs: int, outputs: int) -> None:
    for key, column in ATTRIBUTE_COLUMNS.items():
        wanted = inputs if key.startswith("input") else outputs
        if column in cells and (given := cells[column].count(";") + 1) < wanted:
            raise ValueError(f"{key} has {given} entries for {wanted} shapes")
