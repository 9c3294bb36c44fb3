"""Names read from source text. They only make messages clearer: types come from the compiler."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_ATTRIBUTE = re.compile(r"__(?:launch_bounds|cluster_dims|attribute|maxnreg)__\s*\((?:[^()]|\([^()]*\))*\)")
# A type, then the name, then at most array bounds.
_DECLARATOR = re.compile(r"[A-Za-z_][\w\s:<>,*&]*?[\s*&>]([A-Za-z_]\w*)\s*(?:\[[^\]]*\]\s*)*")
_TYPE_WORDS = {"char", "const", "double", "float", "int", "long", "short", "__restrict", "__restrict__"}


def kernel_names(text: str) -> list[str]:
    """The `__global__` functions that `text` declares."""
    found = re.findall(r"__global__[^(;]*?(\w+)\s*\(", _bare(text))
    return list(dict.fromkeys(found))


def parameter_names(name: str, count: int, texts: Iterable[str]) -> list[str]:
    """The names of the `count` parameters of function `name`; each is "" if no declaration is found."""
    plain_name = name.partition("<")[0].rpartition("::")[2].strip()
    opening = re.compile(rf"[\w*&>]\s+[*&]?{re.escape(plain_name)}\s*\(")
    for text in (_bare(text) for text in texts if plain_name in text):
        for match in opening.finditer(text):
            declarators = [_DECLARATOR.fullmatch(each) for each in split_parameters(text, match.end())]
            names = [each[1] for each in declarators if each and each[1] not in _TYPE_WORDS]
            if len(names) == len(declarators) == count:
                return names
    return [""] * count


def _bare(text: str) -> str:
    return _ATTRIBUTE.sub(" ", _COMMENT_OR_STRING.sub(" ", text))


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
