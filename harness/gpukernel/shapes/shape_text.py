"""Shape cells: slots (tensors) are separated by `;` and dimensions by `,`."""

from __future__ import annotations

import functools
import re
import reprlib
from collections.abc import Iterable, Sequence

Shape = tuple[int, ...]

MAX_NUMBER = 2**63 - 1
NO_VALUE = frozenset({"", "N/A", "NA", "NULL", "NONE", "UNDEFINED"})

# Straight and typographic quotes, and the spaces that editors leave around them.
_WRAPPING = "\"'\u201c\u201d\u2018\u2019 \t\r\n\xa0\u200b\ufeff"
_DIMENSION = re.compile(r"\s*[0-9]{1,19}\s*")
# The same few slots recur in most rows of a table.
_CACHED_SLOTS = 1 << 14


def parse_shape_text(text: str) -> list[Shape]:
    """Read `136,7168;7168,3584` as one tuple for each slot. An empty slot is `()`.

    Enclosing quotes are ignored, a final `;` opens no slot, and `N/A` or `NULL` has no slots.
    """
    bare = unquoted(text)
    if bare.upper() in NO_VALUE:
        return []
    try:
        return list(map(_parse_slot, bare.removesuffix(";").split(";")))
    except ValueError as error:
        raise ValueError(f"bad shape text {reprlib.repr(bare)}: {error}") from None


def build_shape_text(shapes: Iterable[Sequence[int]]) -> str:
    """Write shapes as `136,7168;7168,3584`."""
    return ";".join([_slot_text(*shape) for shape in shapes])


def build_shape_cell(shapes: Iterable[Sequence[int]]) -> str:
    """Shape text in its own quotes, which keep a spreadsheet from reading `128,512` as a number."""
    return f'"{build_shape_text(shapes)}"'


def align_shape_slot_count(template: Sequence[object], generated: Sequence[Shape]) -> list[Shape]:
    """`generated`, with empty slots added until it has as many as `template`."""
    return [*generated, *[()] * (len(template) - len(generated))]


def split_slots(cell: str) -> list[str]:
    """The slots of a dtype or format cell. Unlike a shape cell, it shows every slot."""
    bare = unquoted(cell)
    return [] if bare.upper() in ("", "N/A", "NA") else [slot.strip() for slot in bare.split(";")]


def unquoted(cell: str) -> str:
    """The cell without the quotes and spaces around it."""
    return cell.strip(_WRAPPING)


@functools.lru_cache(_CACHED_SLOTS)
def _parse_slot(slot: str) -> Shape:
    slot = unquoted(slot)
    if slot[:1] + slot[-1:] in ("()", "[]"):
        slot = slot[1:-1].strip().removesuffix(",")
    if slot.upper() in NO_VALUE:
        return ()
    dimensions = slot.split(",")
    for dimension in dimensions:
        if not _DIMENSION.fullmatch(dimension) or int(dimension) > MAX_NUMBER:
            raise ValueError(f"{reprlib.repr(dimension)} is not a dimension (an integer, 0 to 2**63 - 1)")
    return tuple(map(int, dimensions))


@functools.lru_cache(_CACHED_SLOTS, typed=True)
def _slot_text(*dimensions: int) -> str:
    text = ",".join(map(str, dimensions))
    if dimensions and not re.fullmatch("[0-9]+(,[0-9]+)*", text):
        raise ValueError(f"{reprlib.repr(dimensions)} is not a shape: dimensions are integers from 0")
    return text
