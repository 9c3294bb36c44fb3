"""Decoding users' text files, whichever editor saved them."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

_MAX_LINE = 2**24
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LFS_POINTER = b"version https://git-lfs"


class BadFile(ValueError):
    """A file cannot be used. The message names it."""


def encoding_of(path: Path, *, max_mib: int) -> str:
    """Raises `BadFile` for what is too large, or plainly not text."""
    if path.stat().st_size > max_mib << 20:
        raise BadFile(f"{path} is larger than {max_mib} MiB, the limit for this kind of file")
    with path.open("rb") as file:
        head = file.read(len(_LFS_POINTER))
    if head.startswith(_WORKBOOKS):
        raise BadFile(f"{path} is a workbook or an archive, not text: save it as CSV")
    if head == _LFS_POINTER:
        raise BadFile(f"{path} is a Git LFS pointer, not the file itself: run `git lfs pull`")
    return json.detect_encoding(head)


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """With their ends as they are. Bytes of a legacy code page pass through UTF-8, as escapes."""
    try:
        with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
            while line := file.readline(_MAX_LINE + 1):
                if "\0" in line:
                    raise BadFile(f"{path} holds NUL bytes, so it is not text: save it as UTF-8")
                if len(line) > _MAX_LINE:
                    raise BadFile(f"{path} has a line of over {_MAX_LINE:,} characters, the limit")
                yield line
    except UnicodeDecodeError as error:
        raise BadFile(f"{path} is damaged {encoding} text: {error.reason}") from None


def read_text(path: Path, *, max_mib: int) -> str:
    return "".join(read_lines(path, encoding_of(path, max_mib=max_mib)))


def keyword(typed: str) -> str:
    """A name as it was meant: without full-width letters, quotes, spaces or a final period."""
    return unicodedata.normalize("NFKC", typed).strip().strip("\"'").rstrip(". ")


def is_comment(text: str) -> bool:
    """Whether a line starts with `#`, other than in a spreadsheet's error value such as `#N/A`."""
    return bool(re.match(r"\s*#(?!N/A\b|[A-Z/0]+[!?])", text))
