"""Settings that the harness reads with or without pytest: `GPUKERNEL_*` variables, or an override."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

BACKENDS = ("auto", "cuda", "pycuda", "hip", "cpu")


@dataclass(frozen=True)
class Settings:
    """The values in force."""

    backend: str  # what `open_device("auto")` opens
    arch: str | None  # what the emulator imitates unless told
    seed: int | None  # of a check that is given none
    cache_dir: Path
    cache_bytes: int
    archive: Path | None  # prebuilt kernels, tried before any compiler


_overrides: list[dict[str, Any]] = []


def current() -> Settings:
    """The settings now: the innermost override, else the environment, else the default."""
    cache_home = _variable("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (never raises)
    archive, cache_megabytes = _variable("GPUKERNEL_ARCHIVE"), _integer("GPUKERNEL_CACHE_MB")
    settings = Settings(
        backend=_variable("GPUKERNEL_BACKEND") or "auto",
        arch=_variable("GPUKERNEL_ARCH"),
        seed=_integer("GPUKERNEL_SEED"),
        cache_dir=Path(_variable("GPUKERNEL_CACHE_DIR") or Path(cache_home, "gpukernel")).absolute(),
        cache_bytes=(2048 if cache_megabytes is None else cache_megabytes) * 2**20,
        archive=Path(archive) if archive else None,
    )
    for changes in _overrides:
        settings = replace(settings, **changes)
    return settings


@contextlib.contextmanager
def override(**changes: Any) -> Iterator[None]:
    """Change fields of `Settings` for the whole process until the block ends."""
    _overrides.append(changes)
    try:
        yield
    finally:
        _overrides[:] = [other for other in _overrides if other is not changes]


def shard_of(text: str) -> tuple[int, int]:
    """The index, from 1, and the count in text such as `2/8`."""
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError(f"use INDEX/COUNT, from 1/8 to 8/8 for eight shards, not {text!r}")
    return int(match[1]), int(match[2])


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _integer(name: str) -> int | None:
    text = _variable(name)
    if text is not None and not text.isdecimal():
        raise ValueError(f"{name} must be a whole number, not {text!r}")
    return None if text is None else int(text)
