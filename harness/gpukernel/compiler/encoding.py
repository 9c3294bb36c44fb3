"""A `Binary` as plain data, for the cache and for archives."""

from __future__ import annotations

import base64
import hashlib
import json
import struct
from dataclasses import asdict, replace
from typing import Any

from gpukernel.compiler.records import Binary, Parameter, Read, Reads, Resources

_MAGIC = b"gpukernel binary 1\n"
_HEADER = struct.Struct(f"<{len(_MAGIC)}s32sQ")  # then the description as JSON, then the image


def describe(binary: Binary) -> dict[str, Any]:
    """All of a binary but its image."""
    description = asdict(replace(binary, reads=Reads(), siblings=()))  # asdict is slow on many files
    del description["image"]
    siblings = [
        (name, describe(each), base64.b64encode(each.image).decode()) for name, each in binary.siblings
    ]
    return description | {"reads": binary.reads, "siblings": siblings}


def restore(description: dict[str, Any], image: bytes) -> Binary:
    folders, files = description.get("reads", Reads())
    records: dict[str, Any] = {
        "parameters": tuple(Parameter(**each) for each in description["parameters"]),
        "reads": Reads(tuple(folders), tuple(map(Read._make, files))),
        "siblings": tuple(
            (name, restore(each, base64.b64decode(own)))
            for name, each, own in description.get("siblings", ())
        ),
        "result": Parameter(**description["result"]),
        "resources": description["resources"] and Resources(**description["resources"]),
    }
    return Binary(**description | records, image=image)


def encode(binary: Binary) -> bytes:
    description = json.dumps(describe(binary)).encode()
    body = description + binary.image
    return _HEADER.pack(_MAGIC, hashlib.sha256(body).digest(), len(description)) + body


def decode(content: bytes) -> Binary:
    """Undo `encode`. Any damage is a `ValueError`."""
    magic, digest, length = _HEADER.unpack(content[: _HEADER.size].ljust(_HEADER.size))
    body = content[_HEADER.size :]
    if magic != _MAGIC or digest != hashlib.sha256(body).digest() or length > len(body):
        raise ValueError("the stored binary is damaged")
    return restore(json.loads(body[:length]), body[length:])
