"""Blanks the host code of an extension that an entry point cannot reach, so that it blocks nothing."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from gpukernel.compiler.declarations import ATTRIBUTE, COMMENT_OR_STRING, DIRECTIVE
from gpukernel.compiler.records import Request

_WORD = re.compile(r"[A-Za-z_]\w*|<<<")
_TOKEN = re.compile(rf"{DIRECTIVE}|[;{{}}()]", re.MULTILINE)
_SCOPE = re.compile(r"\s*(extern|(inline\s+)?namespace\b[\w\s:]*)\s*")
_INVOCATION = re.compile(r"\s*([A-Z][A-Z\d_]+)\s*\(")
_FUNCTION = re.compile(r"[\s*&](\w+)\s*(<[^()]*>\s*)?\(")
_REGISTRATION = re.compile(r"PYBIND11_\w+|(STABLE_)?TORCH_LIBRARY\w*|REGISTER_EXTENSION")
_ON_THE_HOST = re.compile(r"torch|at|c10|py|pybind11|Tensor|<<<|(TORCH|AT|C10|PYBIND11)_\w+")
_ON_THE_DEVICE = {"__global__", "__device__", "C10_DEVICE", "C10_HOST_DEVICE"}


class _Piece(NamedTuple):
    """A declaration, a definition or a macro's use, outside any other."""

    kind: Literal["macro", "function", "invocation", "other"]
    name: str
    span: range
    words: frozenset[str]
    head: frozenset[str] = frozenset()  # the words before a function's parameters


def pruned(request: Request) -> str:
    """The request's text, with every line in its place."""
    text = request.text
    pieces = [*_pieces(COMMENT_OR_STRING.sub(lambda match: _blank(match[0]), text))]
    by_name = defaultdict(list)
    for piece in (each for each in pieces if each.kind in ("macro", "function")):
        by_name[piece.name].append(piece)

    def reach(words: Iterable[str], kinds: tuple[str, ...] = ("macro", "function")) -> set[str]:
        found, waiting = set(words), [*words]
        while waiting:
            for piece in (each for each in by_name.get(waiting.pop(), ()) if each.kind in kinds):
                waiting += piece.words - found
                found |= piece.words
        return found

    def may_go(piece: _Piece) -> bool:
        if piece.kind == "invocation" and _REGISTRATION.fullmatch(piece.name):
            return True
        if piece.kind == "other" or (piece.kind == "invocation" and request.kind == "function"):
            return False  # a macro may paste the launcher's name together
        is_device_code = _ON_THE_DEVICE & reach(piece.head or piece.words, ("macro",))
        return not is_device_code and any(map(_ON_THE_HOST.fullmatch, reach(piece.words)))

    spare = [each for each in pieces if each.kind != "macro" and may_go(each)]
    kept = (each.words for each in pieces if each.kind != "macro" and each not in spare)
    needed = reach(set(_WORD.findall(" ".join((*request.names, request.prelude)))).union(*kept))
    for piece in spare if not request.linked else (each for each in spare if each.kind == "invocation"):
        if piece.kind == "invocation" or piece.name not in needed:
            start, end = piece.span.start, piece.span.stop
            text = text[:start] + _blank(text[start:end], but=DIRECTIVE) + text[end:]
    return text


def _blank(text: str, but: str = "(?!)") -> str:
    return re.sub(rf"(?m)({but}|\\$)|.", lambda match: match[1] or " ", text)


def _pieces(bare: str) -> Iterator[_Piece]:
    start = depth = 0
    for token in _TOKEN.finditer(bare):
        head, end = bare[start : token.start()], token.end()
        if token[1] is not None:
            if macro := re.match(r"\s*#\s*define\s+(\w+)", token[0]):
                yield _Piece("macro", macro[1], range(0), frozenset(_WORD.findall(token[0])))
            start = end if not head.strip() else start
        elif not depth and (token[0] == "}" or (token[0] == "{" and _SCOPE.fullmatch(head))):
            start = end
        else:
            depth += (token[0] in "({") - (token[0] in ")}")
            ends_a_use = token[0] == ")" and _INVOCATION.match(head) and _ends_its_line(bare, end)
            if not depth and (token[0] in ";}" or ends_a_use):
                yield _piece(bare[start:end], range(start, end))
                start = end


def _ends_its_line(bare: str, position: int) -> bool:
    return bool(re.compile(r"[ \t]*\n(?!\s*\{)").match(bare, position))


def _piece(text: str, span: range) -> _Piece:
    words = frozenset(_WORD.findall(text))
    if use := _INVOCATION.match(text):
        return _Piece("invocation", use[1], span, words)
    head = ATTRIBUTE.sub(" ", re.sub(r"(?s)^\s*template\s*<.*?>(?=\s+[\w:])", " ", text.partition("{")[0]))
    function = _FUNCTION.search(head)
    before = head[: function.start(1)] if function else "("
    if not function or re.search(r"[(=]|\b(operator|using|typedef|struct|class|enum|union)\b", before):
        return _Piece("other", "", span, words)
    return _Piece("function", function[1], span, words, frozenset(_WORD.findall(before)))
