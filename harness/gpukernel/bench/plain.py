"""Turns records into JSON's values and back, checking each value against its field's annotation."""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
import zlib
from typing import Any, Literal, TypeVar

from gpukernel.core.gemm import Gemm
from gpukernel.core.problem import Problem

Record = TypeVar("Record")
_LARGEST = 1e30  # far above any rate or count, and safe to multiply
_LONGEST_CODE = 2000
_NAMES = {str: "text", bool: "true or false", int: "an integer", float: "a number"}


class Mismatch(ValueError):
    """A value does not fit its field. `place` is the way to it, innermost step first."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.place: list[str] = []

    def __str__(self) -> str:
        return f"{''.join(reversed(self.place)).lstrip('.') or 'the content'}: {self.problem}"


@dataclasses.dataclass(frozen=True, repr=False)
class SavedProblem(Problem):
    """All that a file keeps of a problem other than a plain `Gemm`, so that it opens without its class."""

    code: str
    id: str = ""
    flops: int = 0
    bytes_moved: int = 0
    sizes: tuple[int, ...] = ()

    def __repr__(self) -> str:
        return self.code


def as_saved(problem: Any) -> Any:
    """Equal to what a file gives back for it."""
    if problem is None or type(problem) in (Gemm, SavedProblem):
        return problem
    if len(code := repr(problem)) > _LONGEST_CODE:
        code = f"{code[:_LONGEST_CODE]}... #{zlib.crc32(code.encode()):08x}"
    return SavedProblem(
        code, problem.id[:_LONGEST_CODE], problem.flops, problem.bytes_moved, sizes_of(problem)
    )


def sizes_of(problem: Any) -> tuple[int, ...]:
    """Its integers, in the order in which it takes them. Several lengths count as their sum."""
    if isinstance(problem, Gemm):
        return problem.m, problem.n, problem.k, getattr(problem, "groups", problem.batch)
    if hasattr(problem, "sizes"):
        return tuple(problem.sizes)
    given = (getattr(problem, each.name) for each in dataclasses.fields(problem))
    summed = (sum(each) if type(each) is tuple and set(map(type, each)) == {int} else each for each in given)
    return tuple(each for each in summed if type(each) is int and each >= 0)


def to_plain(value: Any) -> Any:
    """Fields at their default are left out, and so are those that do not count for equality."""
    if type(value) is Gemm:
        return _gemm_keywords(value)
    value = as_saved(value) if isinstance(value, Problem) else value
    if dataclasses.is_dataclass(value):
        fields = ((each, getattr(value, each.name)) for each in dataclasses.fields(value) if each.compare)
        return {each.name: to_plain(content) for each, content in fields if content != each.default}
    if isinstance(value, tuple | list):
        return [to_plain(each) for each in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value


def from_plain(kind: type[Record], value: object) -> Record:
    """Raises `Mismatch`. Unknown keys are ignored, so that a format can gain fields within a version."""
    record: Record = _read(kind, value)
    return record


def _gemm_keywords(problem: Gemm) -> dict[str, Any]:
    always = {name: getattr(problem, name) for name in ("m", "n", "k", "dtype", "layout")}
    return always | problem._unusual() | ({} if problem.name is None else {"name": problem.name})


@functools.cache
def _gemm_fields() -> list[str]:
    return [each.name for each in dataclasses.fields(Gemm) if each.compare or each.name == "name"]


@functools.cache
def _fields(kind: type) -> list[tuple[str, Any, bool]]:
    hints = typing.get_type_hints(kind)
    stored = (each for each in dataclasses.fields(kind) if each.compare)
    return [(each.name, hints[each.name], each.default is dataclasses.MISSING) for each in stored]


def _read(kind: Any, value: Any) -> Any:
    if kind in _NAMES:
        return _scalar(kind, value)
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):  # always "something or None"
        return None if value is None else _read(options[0], value)
    if origin is Literal:
        if value not in options:
            raise Mismatch(f"expected one of {', '.join(options)}, not {value!r:.40}")
        return value
    if origin is tuple:
        if not isinstance(value, list):
            raise Mismatch(f"expected a list, not {value!r:.40}")
        return tuple(_within(f"[{index}]", options[0], each) for index, each in enumerate(value))
    if not isinstance(value, dict):
        raise Mismatch(f"expected an object, not {value!r:.40}")
    if kind in (Problem, Gemm):
        kind = SavedProblem if "code" in value else Gemm
    return _record(kind, value)


def _record(kind: type, value: dict[str, Any]) -> Any:
    if kind is Gemm:
        keywords = {name: value[name] for name in _gemm_fields() if name in value}
    else:
        keywords = {}
        for name, hint, required in _fields(kind):
            if name in value:
                keywords[name] = _within(f".{name}", hint, value[name])
            elif required:
                raise Mismatch(f"{name!r} is missing")
    try:
        return kind(**keywords)
    except (TypeError, ValueError, OverflowError) as error:
        raise Mismatch(str(error)) from None


def _within(step: str, kind: Any, value: object) -> Any:
    try:
        return _read(kind, value)
    except Mismatch as error:
        error.place.append(step)
        raise


def _scalar(kind: type, value: Any) -> Any:
    if kind in (int, float) and type(value) in (int, float):
        if value and not 1 / _LARGEST < value < _LARGEST:
            raise Mismatch(f"{value!r:.40} is out of range")
        if kind is float or value == int(value):  # some tools write 2e9, or 3 for 3.0
            return kind(value)
    elif type(value) is kind:
        return value
    raise Mismatch(f"expected {_NAMES[kind]}, not {value!r:.40}")
