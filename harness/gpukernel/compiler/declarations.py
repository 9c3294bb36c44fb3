"""Names read from source text. They are only hints: types come from the compiler."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator

COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
ATTRIBUTE = re.compile(r"__(?:launch_bounds|cluster_dims|attribute|maxnreg)__\s*\((?:[^()]|\([^()]*\))*\)")
# A type, then the name, then at most array bounds.
_DECLARATOR = re.compile(r"[A-Za-z_][\w\s:<>,*&]*?[\s*&>]([A-Za-z_]\w*)\s*(?:\[[^\]]*\]\s*)*")
_TYPE_WORDS = {"char", "const", "double", "float", "int", "long", "short", "__restrict", "__restrict__"}
DIRECTIVE = r"^[ \t]*#[ \t]*(\w*)(?:.*\\\n)*.*"
_INCLUDE_GUARD = re.compile(r"\A\s*#\s*ifndef\s+(\w+)\s+#\s*define\s+\1\b")
_SCOPE = re.compile(r"\s*(?:extern|namespace\s+([\w:]+))\s*")
_FUNCTION_HEAD = re.compile(r"\s*([\w:][\w\s:<>,*&]*[\s*&])(\w+)\s*\([^{]*\)\s*")
# Of a function that has no single address, that may not be in the binary, or that a macro may hide as either.
_NOT_PLAIN = re.compile(
    r"\b(template|inline|constexpr|auto|operator|struct|class|__(?!global__)\w+__|[A-Z_]{2,})\b"
)


def entry_points(text: str, *, kernels: bool) -> list[str]:
    """The kernels, or else the host functions, that `text` plainly defines, whatever the macros are."""
    bare, found, seen = _INCLUDE_GUARD.sub("", _bare(text)), [], Counter[str]()
    scopes: list[str | None] = []  # a namespace's prefix, or None inside anything else
    start = conditions = 0
    pending: tuple[str, int] | None = None  # a static function, which counts if it launches a kernel
    for match in re.finditer(rf"{DIRECTIVE}|[;{{}}]|<<<", bare, re.MULTILINE):
        head, start = bare[start : match.start()], match.end()
        if match[1] is not None:
            conditions = max(conditions + match[1].startswith("if") - (match[1] == "endif"), 0)
        elif match[0] == "}":
            del scopes[-1:]
            pending = pending if pending and len(scopes) > pending[1] else None
        elif match[0] == "<<<" and pending:
            found.append(pending[0])
        elif match[0] == "{":
            scope, function = _SCOPE.fullmatch(head), None not in scopes and _FUNCTION_HEAD.fullmatch(head)
            if function:
                words, name = function[1].split(), "".join(filter(None, scopes)) + function[2]
                seen[name] += 1
                if (
                    not conditions
                    and ("__global__" in words) == kernels
                    and not _NOT_PLAIN.search(function[1])
                ):
                    found += [] if "static" in words else [name]
                    pending = (name, len(scopes)) if "static" in words and not kernels else None
            scopes.append(scope and (f"{scope[1]}::" if scope[1] else ""))
    return [name for name in dict.fromkeys(found) if seen[name] == 1 and name != "main"]


def kernel_names(text: str) -> list[str]:
    """The `__global__` functions that `text` declares."""
    found = re.findall(r"__global__[^(;]*?(\w+)\s*\(", _bare(text))
    return list(dict.fromkeys(found))


def parameter_names(name: str, count: int, texts: Iterable[str]) -> list[str]:
    """The names of the `count` parameters of function `name`; each is "" if no declaration is found."""
    plain_name = split_signature(name)[0].partition("<")[0].rpartition("::")[2].strip()
    opening = re.compile(rf"[\w*&>]\s+[*&]?{re.escape(plain_name)}\s*\(")
    for text in (_bare(text) for text in texts if plain_name in text):
        for match in opening.finditer(text):
            declarators = [_DECLARATOR.fullmatch(each) for each in split_parameters(text, match.end())]
            names = [each[1] for each in declarators if each and each[1] not in _TYPE_WORDS]
            if len(names) == len(declarators) == count:
                return names
    return [""] * count


def split_signature(name: str) -> tuple[str, str]:
    """Of 'scale<2>(float*, int)', the name and the parameters that choose an overload, if it has them."""
    depth = 0
    for position in reversed(range(len(name) if name.endswith(")") else 0)):
        if not (depth := depth + (name[position] == ")") - (name[position] == "(")):
            return name[:position], name[position:]
    return name, ""


def _bare(text: str) -> str:
    return ATTRIBUTE.sub(" ", COMMENT_OR_STRING.sub(" ", text))


def split_parameters(text: str, start: int) -> Iterator[str]:
    """Split the list that opens at `start` on its own commas, and drop default values."""
    depth = 0
    for match in re.compile(r"[(<\[{,}\]>)]").finditer(text, start):
        depth += (match[0] in "(<[{") - (match[0] in ")>]}")
        if depth < 0 or (depth == 0 and match[0] == ","):
            yield text[start : match.start()].partition("=")[0].strip()
            start = match.end()
        if depth < 0:
            return
