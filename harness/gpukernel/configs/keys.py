"""The keys of users' dicts: the two meanings of `warp_m`, and misspellings."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Mapping
from typing import Any

# The predictor and benchmark files call the waves `warp_*`, and the warp tile `warp_tile_*`.
BENCHMARK_KEYS = {
    f"{ours}_{axis}": f"{theirs}_{axis}"
    for ours, theirs in (("wave", "warp"), ("warp", "warp_tile"))
    for axis in "mnk"
}
_CONFIG_KEYS = {theirs: ours for ours, theirs in BENCHMARK_KEYS.items()}
_LONG_NAMES = ("pipeline", "scheduler", "epilogue")
_UNREMARKABLE = frozenset(("name", "arch", "wildcard"))


def in_config_terms(decl: Mapping[str, Any], known: frozenset[str]) -> Mapping[str, Any]:
    """`decl` with the waves in `wave_*`. A misspelling of a missing `known` key is a `ValueError`."""
    if not isinstance(decl, Mapping):
        raise TypeError(f"expected a dict that describes a kernel, not {type(decl).__name__}")
    others = decl.keys() - known - _UNREMARKABLE
    for key in others:
        if (meant := _meant(key, known)) and meant not in decl:
            raise ValueError(f"{meant} is missing, and {key!r} is no field; rename it to {meant!r}")
    if others.isdisjoint(_CONFIG_KEYS):
        return decl
    converted = {_CONFIG_KEYS[key]: value for key, value in decl.items() if key in _CONFIG_KEYS}
    return converted | {key: value for key, value in decl.items() if key not in _CONFIG_KEYS}


@functools.lru_cache(maxsize=1024)
def _meant(key: object, known: frozenset[str]) -> str | None:
    if not isinstance(key, str):
        return None
    spellings = {_bare(name): name for name in known}
    similar = difflib.get_close_matches(_bare(key)[:20], _LONG_NAMES, n=1, cutoff=0.85)
    return spellings.get(similar[0] if similar else _bare(key))


def _bare(key: str) -> str:
    return "".join(filter(str.isalnum, key.lower()))
