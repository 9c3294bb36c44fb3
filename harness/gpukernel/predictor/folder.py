"""A model's folder: its spec, and LightGBM text that may be gzipped."""

from __future__ import annotations

import contextlib
import gzip
import json
import re
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpukernel.core.errors import GpuKernelError
from gpukernel.core.files import write_atomically
from gpukernel.core.text import decode

SPEC, MANIFEST = "feature_spec.json", "train_manifest.json"
FORMAT_VERSION = 1  # of what we add to a spec; Composable Kernel's have none
MAX_MODEL_BYTES = 256 * 2**20  # five times the largest that Composable Kernel's settings give
_MAX_SPEC_BYTES = 2**22
_SPEC_TYPES = {
    "feature_names": list,
    "log_targets": list,
    "hardware": dict,
    "ranges": dict,
    "parameters": dict,
    "dtype": str,
    "relative_to": str,
}
_SPEC_ENTRIES: dict[str, Callable[[Any], bool]] = {
    "ranges": lambda span: (
        isinstance(span, list) and [type(end) in (int, float) for end in span] == [True] * 2
    ),
    "parameters": lambda names: names is None or (isinstance(names, list) and set(map(type, names)) == {str}),
}


class ModelError(GpuKernelError, ValueError):
    """A model's files are damaged, or of a newer format."""


def read_spec(folder: Path) -> dict[str, Any]:
    path = folder / SPEC
    if not path.is_file():
        missing = f"{folder} has no {SPEC}" if folder.is_dir() else f"there is no model folder {folder}"
        raise FileNotFoundError(missing)
    try:
        if path.stat().st_size > _MAX_SPEC_BYTES:
            raise ValueError(f"it is larger than {_MAX_SPEC_BYTES >> 20} MiB")
        spec = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is damaged: {error}") from None
    if not isinstance(spec, dict) or not spec.get("feature_names"):
        raise ModelError(f"{path} is damaged: it lists no feature_names")
    for key, kind in _SPEC_TYPES.items():
        if spec.get(key) is not None and not isinstance(spec[key], kind):
            raise ModelError(f"{path} is damaged: {key} must be a {kind.__name__}")
    for key, holds in _SPEC_ENTRIES.items():
        if not all(map(holds, (spec.get(key) or {}).values())):
            raise ModelError(f"{path} is damaged: {key} has an entry of the wrong kind")
    if spec.get("gpukernel_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise ModelError(
            f"{path} has format version {spec['gpukernel_version']!r:.20}: upgrade pytest-gpukernel"
        )
    return {key: value for key, value in spec.items() if value is not None}


def model_file(folder: Path, target: str) -> Path | None:
    names = (folder / f"model_{target}.lgbm{suffix}" for suffix in (".gz", ""))
    return next((path for path in names if path.is_file()), None)


def read_model(path: Path) -> str:
    """The text. Of a `.gz`, a plain copy is kept beside it where the folder allows."""
    if path.suffix != ".gz":
        return _with_sound_trees(_checked(_read(path), path), path)
    plain = path.with_suffix("")
    copy = b""
    with contextlib.suppress(OSError, ModelError):
        copy = _read(plain)
    # A gzip file ends in the checksum and the length of its content.
    trailer = zlib.crc32(copy).to_bytes(4, "little") + len(copy).to_bytes(4, "little")
    packed = _read(path)
    if copy and packed.endswith(trailer):
        return _checked(copy, path)
    content = _unpacked(path)
    text = _checked(content, path)
    with contextlib.suppress(OSError):
        if copy != content:
            _keep_if_newer(plain, path, copy)
            write_atomically(plain, content, durable=False)
    return text


def _keep_if_newer(plain: Path, packed: Path, content: bytes) -> None:
    """It may be a model that somebody trained, and not a copy at all."""
    with contextlib.suppress(ModelError):
        if (
            content
            and plain.stat().st_mtime_ns > packed.stat().st_mtime_ns + 60 * 10**9
            and _checked(content, plain)
        ):
            write_atomically(kept := plain.with_suffix(".replaced"), content)
            warnings.warn(
                f"{plain} differed from {packed.name}, which counts; it is kept as {kept.name}", stacklevel=1
            )


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ModelError(f"{path} is larger than the limit for a model, {MAX_MODEL_BYTES >> 20} MiB")
    return path.read_bytes()


def _unpacked(path: Path) -> bytes:
    try:
        with gzip.open(path) as file:
            content = file.read(MAX_MODEL_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ModelError(f"{path} is damaged: {error}") from None
    if len(content) > MAX_MODEL_BYTES:
        raise ModelError(f"{path} expands past the limit for a model, {MAX_MODEL_BYTES >> 20} MiB")
    return content


def _checked(content: bytes, path: Path) -> str:
    """LightGBM trusts the sizes in the header, and ends the process where they are wrong."""
    text = decode(content)
    header, _, rest = text.partition("\nTree=0\n")
    if not text.startswith("tree\n") or "\nend of trees" not in rest or "\0" in text:
        raise ModelError(f"{path} is damaged: it is not a whole LightGBM model")
    # Without them it reads tree by tree, and raises. What follows the trees has no part in a prediction.
    rest = rest.partition("\nend of trees")[0] + "\nend of trees\n"
    return re.sub(r"^tree_sizes=.*\n", "", header, flags=re.MULTILINE) + "\nTree=0\n" + rest


def _with_sound_trees(text: str, path: Path) -> str:
    """Plain text has no checksum, and LightGBM follows a wrong index into a loop or out of its arrays."""
    header, *trees = text.split("\nTree=")
    last_feature = re.search(r"^max_feature_idx=(\d+)", header, re.MULTILINE)
    for number, tree in enumerate(trees):
        title, *lines = tree.split("\n")
        fields = {name: values.split() for name, _, values in (line.partition("=") for line in lines)}
        with contextlib.suppress(KeyError, ValueError):
            (leaves,) = map(int, fields["num_leaves"])
            children = sorted(map(int, fields["left_child"] + fields["right_child"]))
            if (
                last_feature
                and title == str(number)
                and len(fields["leaf_value"]) == leaves
                and (leaves == 1 or children == [*range(-leaves, 0), *range(1, leaves - 1)])
                and all(0 <= int(each) <= int(last_feature[1]) for each in fields["split_feature"])
            ):
                continue
        raise ModelError(f"{path} is damaged in tree {number}")
    return text
