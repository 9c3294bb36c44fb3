"""Convolution dicts, judged as the GEMM that computes them. We have no kernels for them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from gpukernel.configs import keys, tables
from gpukernel.configs.correction import explain
from gpukernel.configs.expansion import TRAITS, expand, integer_at, is_star, notes
from gpukernel.configs.record import DEFAULTS, WARP_TILE, WAVES, Values, target_of, triple
from gpukernel.configs.rules import Fault, fault, listed
from gpukernel.configs.space import NoValidConfig, TargetLacksDtype
from gpukernel.configs.validation import judge, verdict

# The key of a convolution dict that holds each field of its GEMM.
KEYS = {
    "gfx_arch": "arch",
    "dtype_a": "dtype",
    "tile_m": "tile_k",
    "tile_n": "tile_c",
    **{name: name for name in WAVES + WARP_TILE + TRAITS},
}
_NAMES = {"conv_type": tuple(tables.CONV_TYPES), "layout": tables.CONV_LAYOUTS}  # the first is the default
_KNOWN_KEYS = frozenset((*KEYS.values(), *_NAMES))
_DEFAULTS = DEFAULTS | {"tile_k": tables.CONV_TILE_K, "pipeline": "compv3"}


def validate_conv_kernel_config(decl: Mapping[str, Any], arch: str | None = None) -> tuple[bool, str | None]:
    """Check every rule, for `arch`, or else the dict's own target, or else gfx942.

    Returns `(True, None)`, or `(False, text)` with one line for each broken rule.
    """
    try:
        decl = keys.in_config_terms(decl, _KNOWN_KEYS)
    except ValueError as error:
        return False, str(error)
    if unknown := _unknown_names(decl):
        return verdict(unknown, decl)
    values = _read(decl, arch)
    return verdict(_in_conv_terms(judge(values, values["variant"])[1]), {"arch", *decl})


def expand_conv_declaration_with_arch_filter(
    decl: Mapping[str, Any], arch: str | None = None
) -> list[dict[str, Any]]:
    """Return a list of one dict: the first valid convolution that the wildcards of `decl` stand for.

    If there is none, it is the nearest valid one, and `corrections` lists the changes. The list is
    empty only where the target (`arch`, else the dict's own, else gfx942) lacks the dtype.
    """
    decl = keys.in_config_terms(decl, _KNOWN_KEYS)
    if unknown := _unknown_names(decl):
        raise NoValidConfig(*unknown)
    given, wild = _read(decl, arch), _wildcards(decl)
    try:
        expansion = expand(given, wild, given["variant"])
    except TargetLacksDtype:
        return []
    except NoValidConfig as error:
        raise NoValidConfig(*_in_conv_terms(error.faults)) from None
    values, changed = expansion.configs[0], _renamed(expansion.changed)
    corrections = explain(_renamed(given), changed, _in_conv_terms(expansion.faults))
    first = {**decl, **changed, **notes(decl, given, expansion, corrections)}
    if wild:
        first |= {name: values[name] for name in (*WAVES, *WARP_TILE, "pipeline", "scheduler")}
        first |= {"name": decl.get("name", _name(values)), "wildcard": False}
    return [first]


def declaration_of(values: Values, conv_type: str, layout: str) -> dict[str, Any]:
    """The dict of the convolution that a GEMM's fields describe."""
    return {"name": _name(values), "conv_type": conv_type, "layout": layout, **_renamed(values)}


def _read(decl: Mapping[str, Any], arch: str | None) -> Values:
    values = _DEFAULTS | {name: decl[key] for name, key in KEYS.items() if key in decl}
    values["gfx_arch"], values["variant"] = target_of(decl, arch), decl.get("conv_type", "forward")
    values["dtype_b"] = values["dtype_c"] = values["dtype_a"]
    return values


def _unknown_names(decl: Mapping[str, Any]) -> list[Fault]:
    return [
        fault({key: decl[key]}, f"unknown name (not one of {listed(names)})", {key: names[0]})
        for key, names in _NAMES.items()
        if key in decl and not (isinstance(decl[key], str) and decl[key] in names)
    ]


def _wildcards(decl: Mapping[str, Any]) -> list[str]:
    wild = [name for name in ("pipeline", "scheduler") if is_star(decl.get(name))]
    for names in (WAVES, WARP_TILE):
        if any(integer_at(decl, name, 0) == -1 for name in names[:2]):
            wild += names
    return wild


def _renamed(values: Values) -> Values:
    return {KEYS[name]: value for name, value in values.items() if name in KEYS}


def _in_conv_terms(faults: Iterable[Fault]) -> list[Fault]:
    return [
        fault(given, each.reason, _renamed(each.remedy)) for each in faults if (given := _renamed(each.given))
    ]


def _name(values: Values) -> str:
    traits = (values[name] for name in ("variant", "dtype_a", "pipeline", "scheduler"))
    sizes = (triple(values, names) for names in (("tile_m", "tile_n"), WAVES, WARP_TILE))
    return "_".join(map(str, ("conv", *traits, *sizes)))
