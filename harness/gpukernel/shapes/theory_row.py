"""The record that every generator yields."""

from __future__ import annotations

from dataclasses import dataclass, field

from gpukernel.shapes.shape_text import Shape


@dataclass(slots=True)
class TheoryShapeRow:
    """One call of an operator. `extra_values` are cells, by column, that override the table's own."""

    input_shapes: list[Shape]
    output_shapes: list[Shape]
    extra_values: dict[str, str] = field(default_factory=dict)
