"""Writes the C++ of a host function from its argument definitions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpukernel.core import dtypes

ArgDefs = Iterable[tuple[str, object]]

_ALWAYS_INCLUDED = (
    "<cstdint>",
    "<iostream>",
    "<cuda.h>",
    "<cuda_runtime.h>",
    "<cuda_fp16.h>",
    "<cuda_bf16.h>",
    "<cuda_fp8.h>",
)
_SCALARS: dict[object, str] = {bool: "bool", int: "int", float: "float"}
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class Argument(NamedTuple):
    name: str
    c_type: str
    element: dtypes.DType | None = None  # of a pointer


def generate(includes: Iterable[str], arg_defs: ArgDefs, body: str) -> str:
    """C++ source for a host function, `launch`, whose statements are `body`.

    `arg_defs` holds `(name, type)` pairs. A dtype makes a typed pointer; `bool`, `int` and `float`
    make scalars; a stream class makes a `cudaStream_t`. The body may set `__return_code`.
    """
    if isinstance(includes, str):
        raise TypeError(f"includes must be a tuple; write ({includes!r},)")
    if not isinstance(body, str):
        raise TypeError(f"body must be C++ statements in a str, not {body!r}")
    headers = dict.fromkeys([*_ALWAYS_INCLUDED, *map(_header, includes)])
    parameters = ", ".join([*_declarations(arguments(arg_defs)), "int& __return_code"])
    lines = [f"#include {header}" for header in headers]
    return "\n".join(
        [*lines, "", f'extern "C" void launch({parameters}) {{', '#line 1 "<body>"', body, "}", ""]
    )


def with_entry(code: str, entry: str, wanted: Sequence[Argument]) -> str:
    """`code` and a function `entry` that calls its `launch` and returns the code that it set."""
    passed = ", ".join([*(each.name for each in wanted), "__return_code"])
    return (
        f'{code}\n#line 1 "<arg_defs>"\n'
        + "".join(f"#include {header}\n" for header in _ALWAYS_INCLUDED)
        + f"namespace gpukernel_jit {{ int {entry}({', '.join(_declarations(wanted))}) "
        + f"{{ int __return_code = 0; ::launch({passed}); return __return_code; }} }}\n"
    )


def arguments(arg_defs: ArgDefs) -> list[Argument]:
    found: list[Argument] = []
    for pair in arg_defs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"arg_defs must hold (name, type) pairs, not {pair!r}")
        name, kind = pair
        if not isinstance(name, str) or not _IDENTIFIER.fullmatch(name):
            raise ValueError(f"{name!r} in arg_defs is not a C++ name")
        if any(name == other.name for other in found):
            raise ValueError(f"arg_defs names {name} twice")
        found.append(_argument(name, kind))
    return found


def _argument(name: str, kind: object) -> Argument:
    if isinstance(kind, type) and kind in _SCALARS:
        return Argument(name, _SCALARS[kind])
    # Ours, torch's and CuPy's, none of which needs importing to be recognised.
    if isinstance(kind, type) and kind.__name__.endswith("Stream"):
        return Argument(name, "cudaStream_t")
    try:
        element = dtypes.resolve(None if kind is str else kind)
    except ValueError:
        raise TypeError(
            f"the type of {name} must be a dtype, bool, int, float or a stream class, not {kind!r}"
        ) from None
    if element.cuda_type.startswith("__hip"):
        raise TypeError(f"CUDA has no type for {name}'s {element}; pass its bytes as uint8")
    return Argument(name, f"{element.cuda_type}*", element)


def _declarations(wanted: Iterable[Argument]) -> list[str]:
    return [f"{each.c_type} {each.name}" for each in wanted]


def _header(include: object) -> str:
    """DeepGEMM's callers write the brackets or quotes; a bare name or a path gets quotes."""
    text = str(include).strip()
    header = text if text.startswith(("<", '"')) else f'"{text}"'
    if not re.fullmatch(r'<[^<>\n]+>|"[^"\n]+"', header):
        raise ValueError(f"{include!r} in includes is not a header; write '<cuda.h>' or '\"kernel.cuh\"'")
    return header
