"""The one way in which the bytes of a user's file become text."""

import json


def decode(content: bytes) -> str:
    """UTF-8, 16 or 32, with a byte-order mark or without. Lines end in a bare newline."""
    text = content.decode(json.detect_encoding(content), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
