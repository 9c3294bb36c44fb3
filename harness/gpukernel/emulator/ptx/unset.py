"""Gives garbage to the variables that device code declares without a value.

NVIDIA's compiler may choose any value for one, and often chooses just what the author forgot to write.
"""

from __future__ import annotations

import re

from gpukernel.compiler.declarations import COMMENT_OR_STRING, DIRECTIVE

_DIRECTIVE = re.compile(DIRECTIVE, re.MULTILINE)
_ON_THE_DEVICE = re.compile(r"\b__(global|device)__\b.*\)", re.DOTALL)
_AGGREGATE = re.compile(r"\b(struct|union|class)\b")
# A word in capitals may be a macro that says __shared__.
_DECLARATION = re.compile(
    r"\s*(?!(?:return|goto|delete|else|do|using|typedef|throw|struct|union|class|enum|[A-Z\d_]{2,})\b)"
    r"(?:(?:unsigned|long)\s+)*\w+\s+(?P<declarators>\w+\s*[\[,=].*|\w+\s*)",
    re.DOTALL,
)
_NESTED = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
# Larger arrays lie in local memory, which the engine fills. The byte is the one that g++ uses.
_FILL = (
    " if (__has_trivial_constructor(decltype({0})) && sizeof {0} <= 1024)"
    " memset((void*)&{0}, 0xFE, sizeof {0});"
)


def with_garbage(source: str) -> str:
    """Every line keeps its number."""
    bare = source
    for hidden in (COMMENT_OR_STRING, _DIRECTIVE):
        bare = hidden.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), bare)
    parts, copied, start, depth = [], 0, 0, 0
    in_device_code = [False]
    for token in re.finditer(r"[;{}()]", bare):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth or token[0] == ")":
            continue
        statement, start = bare[start : token.start()], token.end()
        if token[0] == "{":
            is_block = in_device_code[-1] and not _AGGREGATE.search(statement)
            in_device_code.append(is_block or bool(_ON_THE_DEVICE.search(statement)))
        elif token[0] == "}":
            in_device_code = in_device_code[:-1] or [False]
        elif in_device_code[-1]:
            parts += [source[copied:start], *map(_FILL.format, _unset_names(statement))]
            copied = start
    return "".join(parts) + source[copied:]


def _unset_names(statement: str) -> list[str]:
    if not (declaration := _DECLARATION.fullmatch(statement)):
        return []
    declarators, count = declaration["declarators"], 1
    while count:
        declarators, count = _NESTED.subn(lambda match: " " if match[0][0] == "[" else "!", declarators)
    # Past a template's bracket, a comma may part its arguments.
    return [each for each in map(str.strip, declarators.partition("<")[0].split(",")) if each.isidentifier()]
