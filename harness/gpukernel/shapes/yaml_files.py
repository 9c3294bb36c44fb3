"""Reading users' YAML, within limits."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from gpukernel.shapes.text_files import read_text

MAX_MIB = 4
MAX_DEPTH = 30
MAX_VALUES = 1_000_000


def read_yaml(path: Path) -> Any:
    """The one document in the file, as plain data."""
    text = read_text(path, max_mib=MAX_MIB)
    # Bytes that are not UTF-8 are harmless in a comment, and fail a later check anywhere else.
    text = text.encode(errors="replace").decode().replace("\xa0", " ")
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    try:
        _check(yaml.parse(text, loader))
        documents = [document for document in yaml.load_all(text, loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        tabs = " (indent with spaces, not tabs)" if "\n\t" in text else ""
        raise ValueError(f"{path}{line}: not valid YAML: {error.problem}{tabs}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
    if len(documents) > 1:
        raise ValueError(f"{path} holds {len(documents)} YAML documents: join them into one")
    return documents[0] if documents else None


@dataclass
class _Collection:
    """A list or mapping whose end is still to come."""

    anchor: str | None
    values_before: int
    is_mapping: bool
    children: int = 0
    keys: set[str] = field(default_factory=set)

    def add(self, event: Any) -> None:
        if self.is_mapping and self.children % 2 == 0 and isinstance(event, yaml.ScalarEvent):
            if event.value in self.keys and event.value != "<<":
                line = event.start_mark.line + 1 if event.start_mark else "?"
                raise ValueError(f"line {line} repeats the key {reprlib.repr(event.value)}")
            self.keys.add(event.value)
        self.children += 1


def _check(events: Iterable[yaml.Event]) -> None:
    """Refuse deep nesting, aliases that expand without bound, and keys that would hide one another."""
    stack: list[_Collection] = []
    sizes: dict[str | None, int] = {}
    values = 0
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            done = stack.pop()
            sizes[done.anchor] = values - done.values_before
        elif isinstance(event, yaml.NodeEvent):
            if stack:
                stack[-1].add(event)
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append(_Collection(event.anchor, values, isinstance(event, yaml.MappingStartEvent)))
            values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(stack) > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        if values > MAX_VALUES:
            raise ValueError(f"it holds more than {MAX_VALUES:,} values, counting those behind aliases")
