"""Which pattern each operator has: the built-in file, users' own, and a database's op_mapping.yaml."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from gpukernel.shapes.attention import generate_fused_attention_rows
from gpukernel.shapes.models import QWEN3_32B_CONFIG, Models
from gpukernel.shapes.moe import generate_dispatch_ffn_combine_rows, generate_grouped_matmul_rows
from gpukernel.shapes.rope import generate_split_qkv_rmsnorm_rope_rows
from gpukernel.shapes.templates import (
    ATTRIBUTE_COLUMNS,
    COMMON_KEYS,
    as_list,
    as_mapping,
    attribute_cells,
    check_keys,
    generate_from_template,
    suggest,
)
from gpukernel.shapes.text_files import keyword
from gpukernel.shapes.theory_row import TheoryShapeRow
from gpukernel.shapes.yaml_files import read_yaml

BUILT_IN_OPERATORS = Path(__file__).with_name("operators.yaml")
FORMAT_VERSION = 1
SKIP = "skip"

Config = dict[str, dict[str, Any]]
Metadata = Mapping[str, Mapping[str, Any]]

_NO_KERNEL_FLAGS = ("zero_cost", "composite", "communication")
_ELEMENTWISE_PATTERN = "elementwise_binary"
_GENERATORS: dict[str, Callable[[Models], Iterator[TheoryShapeRow]]] = {
    generator.__name__: generator
    for generator in (
        generate_dispatch_ffn_combine_rows,
        generate_fused_attention_rows,
        generate_grouped_matmul_rows,
        generate_split_qkv_rmsnorm_rope_rows,
    )
}


def load_shape_grid_config(path: str | os.PathLike[str] = BUILT_IN_OPERATORS) -> Config:
    """The `patterns` and `assignments` of one operator file, with every pattern checked."""
    document = read_yaml(Path(path))
    try:
        return _checked_config(as_mapping(document, "the file"))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def load_operators(user_files: Iterable[str | os.PathLike[str]] = ()) -> Config:
    """The built-in operators, with each of the user's files laid over them in turn."""
    merged = load_shape_grid_config()
    for path in user_files:
        config = load_shape_grid_config(path)
        merged["patterns"] |= config["patterns"]
        for operator, name in config["assignments"].items():
            if name != SKIP and name not in merged["patterns"]:
                hint = suggest(name, [*merged["patterns"], SKIP])
                raise ValueError(f"{path}: {operator} is assigned the unknown pattern {name!r}; {hint}")
        merged["assignments"] |= config["assignments"]
    return merged


def load_op_mapping_metadata(directory: str | os.PathLike[str]) -> dict[str, dict[str, Any]]:
    """What the folder's `op_mapping.yaml` says of each kernel; nothing if there is no such file."""
    path = Path(directory) / "op_mapping.yaml"
    if not path.exists():
        return {}
    document = read_yaml(path)
    try:
        mappings = as_mapping(as_mapping(document, "the file").get("operator_mappings"), "operator_mappings")
        return _kernel_metadata([as_mapping(entry, name) for name, entry in mappings.items()])
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def get_default_theory_generator(
    op: str, model_names: Models, config: Config, op_meta: Metadata | None
) -> Iterator[TheoryShapeRow] | None:
    """The operator's rows, or None if it is skipped, has no kernel of its own, or has no pattern."""
    name = pattern_name(op, config, op_meta or {})
    return None if name is None else _generate(config["patterns"][name], model_names)


def pattern_name(operator: str, config: Config, op_meta: Metadata) -> str | None:
    """The operator's own pattern, else that of the kernel it stands in for, else the elementwise one."""
    meta = op_meta.get(operator, {})
    if any(meta.get(flag) for flag in _NO_KERNEL_FLAGS):
        return None
    name = config["assignments"].get(operator) or config["assignments"].get(meta.get("alternates_of", ""))
    if name is None and meta.get("query_mode") == "elementwise":
        return _ELEMENTWISE_PATTERN if _ELEMENTWISE_PATTERN in config["patterns"] else None
    if name not in (None, SKIP, *config["patterns"]):
        raise ValueError(f"{operator} is assigned the unknown pattern {name!r}")
    return None if name == SKIP else name


def why_no_pattern(operator: str, config: Config, op_meta: Metadata) -> str:
    """The reason, for a person, that `pattern_name` gave None."""
    meta = op_meta.get(operator, {})
    if flags := [flag for flag in _NO_KERNEL_FLAGS if meta.get(flag)]:
        return f"op_mapping.yaml flags it as {flags[0]}"
    if SKIP in (config["assignments"].get(name) for name in (operator, meta.get("alternates_of", ""))):
        return "it is assigned 'skip'"
    return f"no pattern for the operator {operator!r}; add one with --operators"


def empty_table_cells(pattern: Mapping[str, Any]) -> dict[str, str]:
    """The dtypes and formats to start from in a table that has no row to copy them from."""
    lists = as_mapping(pattern.get("empty_table"), "empty_table")
    check_keys(lists, ATTRIBUTE_COLUMNS)
    return attribute_cells(lists)


def _generate(pattern: Mapping[str, Any], model_names: Models) -> Iterator[TheoryShapeRow]:
    if "generator_function" not in pattern:
        return generate_from_template(pattern, model_names)
    check_keys(pattern, ("generator_function", *COMMON_KEYS))
    name = pattern["generator_function"]
    if not isinstance(name, str) or name not in _GENERATORS:
        raise ValueError(
            f"unknown generator_function {reprlib.repr(name)}; use one of {', '.join(_GENERATORS)}"
        )
    return _GENERATORS[name](model_names)


def _checked_config(document: Mapping[str, Any]) -> Config:
    version = document.get("version", FORMAT_VERSION)
    if version not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise ValueError(
            f"it has version {reprlib.repr(version)}; this release reads version {FORMAT_VERSION}"
        )
    check_keys(document, ("version", "patterns", "assignments"))
    config = {key: dict(as_mapping(document.get(key), key)) for key in ("patterns", "assignments")}
    if not any(config.values()):
        raise ValueError("it has neither 'patterns' nor 'assignments'")
    for name, pattern in config["patterns"].items():
        try:
            empty_table_cells(as_mapping(pattern, "it"))
            # Making the generator checks the pattern. A model is named in case it has no fallback.
            _generate(pattern or {}, [QWEN3_32B_CONFIG])
        except ValueError as error:
            raise ValueError(f"pattern {name!r}: {error}") from None
    for operator, name in config["assignments"].items():
        if not isinstance(name, str):
            raise ValueError(
                f"{operator} must be assigned a pattern's name or 'skip', not {reprlib.repr(name)}"
            )
        config["assignments"][operator] = name.strip()
    return config


def _kernel_metadata(entries: list[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    entries = [
        {**entry, "kernel_type": keyword(entry["kernel_type"])}
        for entry in entries
        if isinstance(entry.get("kernel_type"), str)
    ]
    metadata: dict[str, dict[str, Any]] = {}
    for entry in entries:
        meta = {
            "zero_cost": _flag(entry, "zero_cost"),
            "composite": _flag(entry, "composite"),
            "communication": entry.get("category") == "communication",
            "query_mode": entry.get("query_mode"),
        }
        # Several operators may map to one kernel. It needs rows if any of them really runs it.
        earlier = metadata.get(entry["kernel_type"])
        if earlier is None or any(earlier[flag] for flag in _NO_KERNEL_FLAGS):
            metadata[entry["kernel_type"]] = meta
    for entry in entries:
        main = entry["kernel_type"]
        for alternate in as_list(entry.get("alternate_kernel_types"), "alternate_kernel_types"):
            if not isinstance(alternate, str):
                raise ValueError(f"alternate_kernel_types of {main} must be names")
            metadata.setdefault(keyword(alternate), dict(metadata[main])).setdefault("alternates_of", main)
    return metadata


def _flag(entry: Mapping[str, Any], key: str) -> bool:
    value = entry.get(key) or False
    if value not in (True, False):
        raise ValueError(f"{key} of {entry['kernel_type']} must be true or false, not {reprlib.repr(value)}")
    return bool(value)
