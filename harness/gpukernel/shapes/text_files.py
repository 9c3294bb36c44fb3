"""Decoding users' text files, whichever editor saved them."""

from __future__ import annotations

import json
import re
import unicodedata
from pathlib import Path

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LFS_POINTER = b"version https://git-lfs"


class BadFile(ValueError):
    """A file cannot be used. The message names it."""


def read_text(path: Path, *, max_mib: int) -> tuple[str, str]:
    """The file's text, and its encoding. Bytes of a legacy code page pass through UTF-8, as escapes."""
    if path.stat().st_size > max_mib << 20:
        raise BadFile(f"{path} is larger than {max_mib} MiB, the limit for this kind of file")
    data = path.read_bytes()
    if data.startswith(_WORKBOOKS):
        raise BadFile(f"{path} is a workbook or an archive, not text: save it as CSV")
    if data.startswith(_LFS_POINTER):
        raise BadFile(f"{path} is a Git LFS pointer, not the file itself: run `git lfs pull`")
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding, "surrogateescape")
    except UnicodeDecodeError as error:
        raise BadFile(f"{path} is damaged {encoding} text: {error.reason}") from None
    if "\0" in text:
        raise BadFile(f"{path} holds NUL bytes, so it is not text: save it as UTF-8")
    return text, encoding


def keyword(typed: str) -> str:
    """A name as it was meant: without full-width letters, quotes, spaces or a final period."""
    return unicodedata.normalize("NFKC", typed).strip().strip("\"'").rstrip(". ")


def is_comment(text: str) -> bool:
    """Whether a line starts with `#`, other than in a spreadsheet's error value such as `#N/A`."""
    return bool(re.match(r"\s*#(?!N/A\b|[A-Z/0]+[!?])", text))
