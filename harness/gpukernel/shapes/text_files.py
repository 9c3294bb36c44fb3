"""Decoding users' text files, whichever editor saved them."""

from __future__ import annotations

import codecs
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

# UTF-32 comes first, as its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Encoding:
    """How a file stores text. Bytes of a legacy code page pass through UTF-8 unharmed, as escapes."""

    codec: str = "utf-8"
    mark: bytes = b""

    def encode(self, text: str) -> bytes:
        """The bytes of a whole file that holds `text`."""
        return self.mark + text.encode(self.codec, "surrogateescape")


def read_text(path: Path, *, max_mib: int) -> tuple[str, Encoding]:
    """The file's text, with its line ends as they are, and how to write it back."""
    if path.stat().st_size > max_mib << 20:
        raise ValueError(f"{path} is larger than {max_mib} MiB, the limit for this kind of file")
    data = path.read_bytes()
    if data.startswith(_WORKBOOKS):
        raise ValueError(f"{path} is a workbook or an archive, not text: save it as CSV")
    if data.startswith(_LFS_POINTER):
        raise ValueError(f"{path} is a Git LFS pointer, not the file itself: run `git lfs pull`")
    encoding = _detect(data)
    try:
        text = data[len(encoding.mark) :].decode(encoding.codec, "surrogateescape")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is damaged {encoding.codec} text: {error.reason}") from None
    if "\0" in text:
        raise ValueError(f"{path} holds NUL bytes, so it is not text: save it as UTF-8")
    return text, encoding


def keyword(typed: str) -> str:
    """A name as it was meant: without full-width letters, quotes, spaces or a final period."""
    return unicodedata.normalize("NFKC", typed).strip().strip("\"'").rstrip(". ")


def is_comment(text: str) -> bool:
    """Whether a line starts with `#`, other than in a spreadsheet's error value such as `#N/A`."""
    return bool(re.match(r"\s*#(?!N/A\b|[A-Z/0]+[!?])", text))


def _detect(data: bytes) -> Encoding:
    for mark, codec in _MARKS.items():
        if data.startswith(mark):
            return Encoding(codec, mark)
    # These files start with ASCII, so a zero byte gives away UTF-16 that has no mark.
    if data[:2].count(0) == 1:
        return Encoding("utf-16-le" if data[0] else "utf-16-be")
    return Encoding()
