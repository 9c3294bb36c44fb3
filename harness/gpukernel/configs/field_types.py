"""Brings what users put in a config to the plain types that the rules expect."""

from __future__ import annotations

import contextlib
import operator
from typing import Any

from gpukernel.configs.record import DEFAULTS, Values
from gpukernel.configs.rules import Fault, fault
from gpukernel.configs.space import DTYPE_FIELDS, IDENTITY, NoValidConfig
from gpukernel.core import dtypes

_LARGEST = 2**31 - 1
_KINDS = {name: type(value) for name, value in DEFAULTS.items() if name not in ("dtype_acc", "block_size")}
_EXPECTED = tuple(_KINDS.values())
_judged = operator.itemgetter(*_KINDS)
_numbers = operator.itemgetter(*(name for name, kind in _KINDS.items() if kind is int))


def settle_types(values: Values) -> list[Fault]:
    """Replace each value of the wrong type by its likely meaning, and report it.

    Raises `NoValidConfig` for a target, dtype or layout, at which we never guess.
    """
    given = _judged(values)
    if tuple(map(type, given)) == _EXPECTED and sum(map(abs, _numbers(values))) <= _LARGEST:
        return []
    faults = []
    for (name, kind), value in zip(_KINDS.items(), given, strict=True):
        if type(value) is kind and (kind is not int or abs(value) <= _LARGEST):
            continue
        values[name], reason = _READERS[kind](name, value)
        if reason:
            faults.append(fault({name: value}, reason, {name: values[name]}))
    if any(name in IDENTITY for each in faults for name in each.given):
        raise NoValidConfig(*faults)
    return faults


def _read_number(name: str, value: Any) -> tuple[Any, str]:
    number, reason = DEFAULTS[name], f"must be an integer, not {type(value).__name__}"
    if not isinstance(value, bool):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            number = int(value) if isinstance(value, str | float) else number
            number, reason = operator.index(value), ""
    if abs(number) > _LARGEST:
        return DEFAULTS[name], "must be a positive integer of at most 31 bits"
    return number, reason


def _read_flag(name: str, value: Any) -> tuple[Any, str]:
    if getattr(value, "ndim", 0) == 0 and value in (True, False):
        return bool(value), ""
    spelled = {"true": True, "false": False}.get(value.lower()) if isinstance(value, str) else None
    return DEFAULTS[name] if spelled is None else spelled, "must be True or False"


def _read_name(name: str, value: Any) -> tuple[Any, str]:
    if isinstance(value, str):
        return str.__str__(value), ""
    if name in DTYPE_FIELDS:
        with contextlib.suppress(ValueError):
            return dtypes.resolve(value).name, ""
    return DEFAULTS[name], f"must be a string, not {type(value).__name__}"


_READERS = {int: _read_number, bool: _read_flag, str: _read_name}
