"""Extending a folder of profiling tables with rows that are still to be measured."""

from __future__ import annotations

import functools
import os
import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpukernel.shapes import columns, operators
from gpukernel.shapes.architecture import ModelConfig
from gpukernel.shapes.duplicates import SeenRows
from gpukernel.shapes.rows import collect_theory_generated_rows, sort_generated_rows
from gpukernel.shapes.saving import append_rows
from gpukernel.shapes.shape_text import parse_shape_text
from gpukernel.shapes.tables import Table, read_table
from gpukernel.shapes.text_files import BadFile
from gpukernel.shapes.theory_row import TheoryShapeRow

_TEXT_SUFFIXES = (".csv", ".tsv")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".xlsm", ".ods")


@dataclass(frozen=True)
class Plan:
    """What to generate. With no `models`, GEMMs take the full grid and the rest all built-in models."""

    config: operators.Config
    models: Sequence[ModelConfig]
    seed: int
    max_rows: int | None
    max_bytes: int | None
    dry_run: bool = False


@dataclass(frozen=True)
class Outcome:
    """What became of one file. `known` rows were in the table already; `over_cap` were not drawn."""

    path: Path
    status: Literal["done", "skipped", "failed"]
    reason: str = ""
    old: int = 0
    added: int = 0
    known: int = 0
    too_large: int = 0
    over_cap: int = 0


class Database:
    """The tables under one folder, each named after its operator."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise NotADirectoryError(f"there is no folder {folder}")
        self.folder = folder
        self.files = sorted(_table_files(folder, visited=set()))
        if not self.files:
            raise ValueError(f"there are no CSV tables under {folder}")
        self._metadata_in = functools.cache(operators.load_op_mapping_metadata)

    def extend(self, plan: Plan) -> Iterator[Outcome]:
        """Extend each table in turn. One that fails is left as it was, and does not stop the rest."""
        for position, path in enumerate(self.files, start=1):
            try:
                yield self._extend_file(path, position, plan)
            except (OSError, ValueError) as error:
                is_placed = isinstance(error, BadFile) or getattr(error, "filename", None) == str(path)
                yield Outcome(path, "failed", str(error) if is_placed else f"{path}: {error}")

    def _extend_file(self, path: Path, position: int, plan: Plan) -> Outcome:
        if path.suffix.lower() in _WORKBOOK_SUFFIXES:
            return Outcome(path, "skipped", "it is a workbook; save it as CSV")
        assigned = plan.config["assignments"]
        metadata = {_as_spelled(kernel, assigned): meta for kernel, meta in self._metadata_for(path).items()}
        operator = _as_spelled(path.stem, [*assigned, *metadata])
        name = operators.pattern_name(operator, plan.config, metadata)
        generated = operators.get_default_theory_generator(operator, plan.models, plan.config, metadata)
        if name is None or generated is None:
            return Outcome(path, "skipped", operators.why_no_pattern(operator, plan.config, metadata))

        table = read_table(path)
        seen = SeenRows(table.headers, operator)
        template = _note_calls(table, seen)
        old, distinct_before, counted = seen.offered, len(seen), _Counted(generated)
        new_rows = collect_theory_generated_rows(
            table.headers,
            [template or operators.empty_table_cells(plan.config["patterns"][name])],
            counted,
            csv_path=path,
            file_index=position,
            total_files=len(self.files),
            max_rows=plan.max_rows,
            # Seeded by operator, so that a table's rows do not depend on which others are present.
            rng=random.Random(f"{plan.seed} {operator}"),
            max_hbm_bytes=plan.max_bytes,
            keep=seen.is_new,
        )
        if not counted.count:
            return Outcome(path, "skipped", f"the pattern {name!r} gives no rows for these models")
        if new_rows and not plan.dry_run:
            append_rows(table, sort_generated_rows(new_rows))
        fitting, unseen = seen.offered - old, len(seen) - distinct_before
        return Outcome(
            path,
            "done",
            old=old,
            added=len(new_rows),
            known=fitting - unseen,
            too_large=counted.count - fitting,
            over_cap=unseen - len(new_rows),
        )

    def _metadata_for(self, path: Path) -> operators.Metadata:
        """That of the nearest op_mapping.yaml, from the table's folder up to the database's."""
        folders = (self.folder / parent for parent in path.relative_to(self.folder).parents)
        return next(filter(None, map(self._metadata_in, folders)), {})


class _Counted:
    """Passes rows on, and counts them."""

    def __init__(self, rows: Iterator[TheoryShapeRow]) -> None:
        self._rows = rows
        self.count = 0

    def __iter__(self) -> Iterator[TheoryShapeRow]:
        for row in self._rows:
            self.count += 1
            yield row


def _table_files(folder: Path, visited: set[str]) -> Iterator[Path]:
    # Links to folders are followed, but only once, as one may lead back up.
    visited.add(os.path.realpath(folder))
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            if os.path.realpath(path) not in visited and path.name != ".git":
                yield from _table_files(path, visited)
        elif path.suffix.lower() in (*_TEXT_SUFFIXES, *_WORKBOOK_SUFFIXES):
            yield path


def _as_spelled(name: str, known: Collection[str]) -> str:
    """The known operator that `name` stands for, in whatever letter case; else `name` itself."""
    if name in known:
        return name
    return next((operator for operator in known if operator.lower() == name.strip().lower()), name)


def _note_calls(table: Table, seen: SeenRows) -> columns.Row | None:
    """Returns the first row that has shapes: one of `N/A` has no dtypes to pass on."""
    template = None
    for record in table.records():
        if record.is_call:
            try:
                seen.is_new(record.cells)
            except ValueError as error:
                raise table.error(record.start, error) from None
            if template is None and parse_shape_text(record.cells[columns.INPUT_SHAPES]):
                template = record.cells
    return template
