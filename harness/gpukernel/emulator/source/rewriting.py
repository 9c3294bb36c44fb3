"""Turns preprocessed CUDA or HIP into C++. Every line keeps its number, so messages stay true."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

UNSUPPORTED = "the emulator cannot run "
_HOME = "::gpukernel::emulator::"
CLAMPED = f"{_HOME}clamped"
_LINE_MARKER = re.compile(r'^# (\d+) "((?:\\.|[^"\\])*)"(.*)\n', re.MULTILINE)
_TOKEN = re.compile(
    r"""(?P<skipped>\s+|(?<![^\n])\#[^\n]*)
      | (?:u8|[uUL])?R"([^(\s]*)\(.*?\)\2" | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
      | \d[\w.']* | [\w$]+ | <<< | :: | -> | .""",
    re.VERBOSE | re.DOTALL,
)
_CLOSER = {"(": ")", "[": "]", "{": "}"}
_OPENER = {closer: opener for opener, closer in _CLOSER.items()}
_ATTRIBUTES = ("__attribute__", "alignas")
_ASM = ("asm", "__asm", "__asm__")
_VOLATILE = ("volatile", "__volatile", "__volatile__")
# Assembly that only waits for memory, or tunes the schedule.
_HARMLESS_ASM = re.compile(r"(\s|;|\\[nt]|s_(waitcnt|nop|setprio)\b[^\\;]*)*")
_STREAMS = ("cout", "cerr", "clog", "cin")
_CALLS_BY_POINTER = ("hipLaunchKernel", "hipLaunchCooperativeKernel")


class Rewritten(NamedTuple):
    text: str
    has_volatile: bool


def rewrite(preprocessed: str, *, clamp_shifts: bool = False) -> Rewritten:
    parts, has_volatile = [], False
    for is_users, text in _regions(preprocessed):
        if is_users:
            source = _Source(text)
            text = source.rewritten(clamp_shifts)
            has_volatile |= source.has_volatile
        parts.append(text)
    return Rewritten("".join(parts), has_volatile)


def _regions(text: str) -> Iterator[tuple[bool, str]]:
    """Alternating stretches of the user's text and of system headers, ours among them."""
    start, is_users = 0, False
    for marker in _LINE_MARKER.finditer(text):
        now_users = "3" not in marker[3].split() and marker[2] != "<gpukernel>"
        if now_users != is_users:
            yield is_users, text[start : marker.start()]
            start, is_users = marker.start(), now_users
    yield is_users, text[start:]


class _Source:
    """`words` is what is read; `out` is what each word becomes."""

    def __init__(self, text: str) -> None:
        self.has_volatile = False
        self._text = text
        self._spans = [each.span() for each in _TOKEN.finditer(text) if not each["skipped"]]
        self.words = [text[start:end] for start, end in self._spans]
        self.out = list(self.words)

    def rewritten(self, clamp_shifts: bool) -> str:
        rules: dict[str, Callable[[int], None]] = {
            "__shared__": self._shared,
            "<<<": self._launch,
            "__launch_bounds__": self._kernel_attribute,
            "__cluster_dims__": self._kernel_attribute,
            "ext_vector_type": self._vector_type,
            "__ext_vector_type__": self._vector_type,
            # The compiler would keep such values in registers across a barrier, as no GPU's compiler does.
            **dict.fromkeys(("__restrict__", "__restrict"), lambda at: self._replace(at, at)),
            **dict.fromkeys(_ASM, self._assembly),
            **dict.fromkeys(_CALLS_BY_POINTER, self._untyped_launch),
            **dict.fromkeys("<>" if clamp_shifts else "", self._shift),
        }
        for at, word in enumerate(self.words):
            if self.out[at] == word:
                self.has_volatile |= word in _VOLATILE
                try:
                    rules.get(word, int)(at)
                except IndexError:  # unbalanced, which the compiler will explain
                    break
        ends = [0, *(end for _, end in self._spans)]
        pieces = zip(ends, self._spans, self.out, strict=False)
        return (
            "".join(self._text[end:start] + word for end, (start, _), word in pieces) + self._text[ends[-1] :]
        )

    def _shared(self, at: int) -> None:
        """The declaration becomes a typedef, and each variable a reference to emulated shared memory."""
        first, end = self._statement_start(at), self._next(at, ";")
        names = list(self._declared_names(first, end))
        is_dynamic = "extern" in self.words[first:end]
        for index in self._outermost(first, end):
            if self.words[index] in ("__shared__", "static", "extern"):
                self._replace(index, index)
            elif self.words[index] in _ATTRIBUTES:
                self._replace(index, self._partner(index + 1))
        self.out[first] = f"typedef {self.out[first]}"
        for index in names:
            name = self.words[index]
            self.out[index] = kind = f"gk_{name}_type"
            # Static, so that a lambda does not capture a copy.
            self.out[end] += f" const bool gk_{name}_placing = {_HOME}placing();"
            if is_dynamic:
                self.out[end] += f" static {kind}& {name} = *({kind}*){_HOME}dynamic_shared();"
            else:
                self.out[end] += (
                    f' static const {_HOME}Shared<{kind}> gk_{name}_shared("{name}");'
                    f" static {kind}& {name} = *gk_{name}_shared;"
                    f" const bool gk_{name}_used = {_HOME}use_shared(gk_{name}_shared.place);"
                )
            self.out[end] += f" const bool gk_{name}_placed = {_HOME}placed();"

    def _declared_names(self, first: int, end: int) -> Iterator[int]:
        """In each declarator, the last word that is outside every bracket."""
        name, angles = first, 0
        for index in self._outermost(first, end + 1):
            word = self.words[index]
            angles += (word == "<") - (word == ">")
            if word in (",", ";") and not angles:
                yield name
            elif word.isidentifier() and word not in (*_ATTRIBUTES, "__shared__"):
                name = index

    def _launch(self, at: int) -> None:
        if self.words[at - 1] == "operator":
            return
        first, end = self._callee_start(at), at
        while self.words[end : end + 4] != [">", ">", ">", "("]:
            end = self._next(end + 1, ">")
        callee = " ".join(self.words[first:at])
        name = json.dumps(callee.replace(" ", "").replace(",", ", "))
        pick = f"[&](auto gk_pick) -> decltype(gk_pick({callee})) {{ return gk_pick({callee}); }}"
        call = f"[=](auto&... gk_values) {{ {callee}(gk_values...); }}"
        self._replace(first, at, f"{_HOME}chevrons({name}, {pick}, {call},")
        self._replace(end, end + 2, ")")
        for index in self._outermost(end + 4, self._partner(end + 3)):
            if self.words[index] == "__null":
                self.out[index] = "nullptr"

    def _callee_start(self, at: int) -> int:
        while True:
            word = self.words[at - 1]
            if word == ")" and not self.words[self._partner(at - 1) - 1].isidentifier():
                return self._partner(at - 1)
            if word in (")", "]"):
                at = self._partner(at - 1)
                if word == ")" and self.words[at - 1] in ("else", "do", "return"):
                    return at
            elif word == ">":
                at = self._template_start(at - 1)
            else:
                at -= 1 + (self.words[at - 2] == "template")
                if self.words[at - 1] not in ("::", ".", "->"):
                    return at
                at -= 1
                if self.words[at] == "::" and not re.fullmatch(r"(?!else$|do$)\w+|>", self.words[at - 1]):
                    return at

    def _template_start(self, at: int) -> int:
        depth = 0
        while True:
            depth += (self.words[at] == ">") - (self.words[at] == "<")
            if not depth:
                return at
            at = self._before(self._partner(at) if self.words[at] in _OPENER else at)

    def _shift(self, at: int) -> None:
        """Gives one by a variable count NVIDIA's meaning; see nvidia.h."""
        sign, second, first, then = self.words[at : at + 4] if at + 4 <= len(self.words) else "    "
        if sign != second or self._spans[at][1] != self._spans[at + 1][0] or self.words[at - 1] == "operator":
            return
        before = self.words[self._statement_start(at) : at]
        closes_templates = sign == ">" and "".join(before).replace("<<", "").count("<") > 1
        is_stream = any(word in _STREAMS or word.endswith('"') for word in (*before, first))
        if closes_templates or is_stream or (first[0].isdigit() and then not in "+-*/%"):
            return
        if first == "=":
            self.out[at + 2] += f" {CLAMPED} ="
        else:
            self.out[at + 1] += f" {CLAMPED} {sign}{sign}"

    def _kernel_attribute(self, at: int) -> None:
        """It becomes a call at the top of the kernel's body."""
        end = self._partner(at + 1)
        body = self._next(end + 1, "{", ";")
        if self.words[body] == "{":
            self.out[body] += f" {_HOME}{self.words[at].strip('_')}{' '.join(self.words[at + 1 : end + 1])};"
        self._replace(at, end)

    def _vector_type(self, at: int) -> None:
        """g++ sizes a vector in bytes, so the element's type is needed."""
        attribute, end = at, self._partner(at + 1)
        while self.words[attribute] != "__attribute__":
            attribute = self._before(attribute)
        first, last = self._statement_start(attribute), self._next(attribute, ";")
        around = [*self.words[first:attribute], *self.words[self._partner(attribute + 1) + 1 : last]]
        if "=" in around:
            element = around[around.index("=") + 1 :]
        else:
            element = [word for word in around[:-1] if word != "typedef"]
        count = " ".join(self.words[at + 1 : end + 1])
        self._replace(at, end, f"vector_size({count} * sizeof({' '.join(element)}))")

    def _assembly(self, at: int) -> None:
        opening = self._next(at, "(")
        end = self._partner(opening)
        strings = self.words[opening + 1 : min(end, self._next(opening + 1, ":", "::", ")"))]
        template = "".join(each.partition('"')[2][:-1] for each in strings)
        if self.words[at - 1] == ")" and opening == at + 1 and re.fullmatch(r"[\w$]+", template):
            return  # the name of a symbol
        if _HARMLESS_ASM.fullmatch(template):
            self._replace(at, end, 'asm volatile("" ::: "memory")')
            return
        found = re.findall(r"(?<![\w.%$@!])[a-z][\w.:]+", re.sub(r"\\[nt]|\.reg[^;]*;", " ", template))
        instruction = found[0] if found else template[:40]
        kind = "assembly" if re.match(r"[svd]s?_|(buffer|global|flat)_", instruction) else "PTX"
        message = f"{UNSUPPORTED}inline {kind} (`{instruction}` at {self._place(at)})"
        self._replace(at, end, f"{_HOME}unsupported({json.dumps(message, ensure_ascii=False)})")

    def _untyped_launch(self, at: int) -> None:
        """Drops a cast of the kernel to void*, which would lose its parameters."""
        cast = re.match(r"\( \( (const )?void \* \) ", " ".join(self.words[at + 1 : at + 8]))
        if cast:
            self._replace(at + 2, self._partner(at + 2))

    def _replace(self, first: int, last: int, text: str = "") -> None:
        self.out[first : last + 1] = [text] + [""] * (last - first)

    def _before(self, at: int) -> int:
        if at <= 0:
            raise IndexError(at)
        return at - 1

    def _partner(self, at: int) -> int:
        """The bracket that matches this one."""
        forwards, depth = self.words[at] in _CLOSER, 0
        while True:
            depth += (self.words[at] in _CLOSER) - (self.words[at] in _OPENER)
            if not depth:
                return at
            at = at + 1 if forwards else self._before(at)

    def _outermost(self, first: int, end: int) -> Iterator[int]:
        """The words of a range that are in no bracket, and the opening brackets themselves."""
        while first < end:
            yield first
            first = (self._partner(first) if self.words[first] in _CLOSER else first) + 1

    def _next(self, at: int, *wanted: str) -> int:
        for index in self._outermost(at, len(self.words)):
            if self.words[index] in wanted:
                return index
        raise IndexError(at)

    def _statement_start(self, at: int) -> int:
        while at and self.words[at - 1] not in (";", "{", "}", ":"):
            at = self._partner(at - 1) if self.words[at - 1] in _OPENER else at - 1
        return at

    def _place(self, at: int) -> str:
        offset = self._spans[at][0]
        *_, marker = _LINE_MARKER.finditer(self._text, 0, offset)
        return f"{marker[2]}:{int(marker[1]) + self._text.count(chr(10), marker.end(), offset)}"
