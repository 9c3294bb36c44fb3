"""Kernels as files, laid out as FOLDER/ARCH/NAME."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gpukernel.core.elf import code_target
from gpukernel.core.files import write_atomically
from gpukernel.kpack._format import MAX_KERNEL_BYTES, check_limit
from gpukernel.kpack._table import describe
from gpukernel.kpack.errors import KpackError
from gpukernel.kpack.kpack import PackedKernelArchive

_TARGET = re.compile(r"(gfx\d[0-9a-f]{2,3}|gfx[\d-]+-generic)(:\w+[+-])*|sm_\d+[af]?")
_DESKTOP_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")
_MAX_PART_BYTES = 255


class KernelFile(NamedTuple):
    """A file to pack. Without an `arch`, its own header must name one."""

    path: Path
    name: str
    arch: str | None

    def load(self) -> tuple[str, bytes]:
        check_limit(f"the size of {self.path}", self.path.stat().st_size, MAX_KERNEL_BYTES)
        code = self.path.read_bytes()
        try:
            return self.arch or code_target(code).arch, code
        except ValueError as error:
            raise KpackError(
                f"cannot tell the target of {self.path} ({error}): give --arch, or put it in an ARCH/ folder"
            ) from error


def kernel_files(folder: Path, arch: str | None) -> Iterator[KernelFile]:
    """The files under a folder in a fixed order, but for those that file managers leave."""
    for path in _walk(folder, above=()):
        first, *rest = parts = path.relative_to(folder).parts
        if arch is None and rest and _TARGET.fullmatch(first):
            yield KernelFile(path, "/".join(rest), first)
        else:
            yield KernelFile(path, "/".join(parts), arch)


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if folder.resolve() in above:
        raise KpackError(f"{folder} is a link to a folder that holds it")
    for path in sorted(folder.iterdir()):
        if _DESKTOP_LITTER.fullmatch(path.name):
            continue
        if path.is_dir():
            yield from _walk(path, (*above, folder.resolve()))
        elif path.is_file():
            yield path
        else:
            raise KpackError(f"{path} is a broken link or a special file")


def extract(
    archive: PackedKernelArchive, kernels: list[tuple[str, str]], folder: Path, *, force: bool
) -> None:
    """Write kernels under a folder. Every name is checked before the first is written."""
    root = Path(os.path.realpath(folder))
    places = {_place(root, name, arch, force=force): (name, arch) for name, arch in kernels}
    for place, kernel in places.items():
        if clash := next((parent for parent in place.parents if parent in places), None):
            raise KpackError(f"{describe(*kernel)} needs a folder where {describe(*places[clash])} is a file")
    root.mkdir(parents=True, exist_ok=True)
    for place, kernel in places.items():
        write_atomically(place, archive.get_kernel(*kernel) or b"", durable=False)


def _place(root: Path, name: str, arch: str, *, force: bool) -> Path:
    parts = [arch, *name.split("/")]
    if not all(map(_is_plain, parts)):
        raise KpackError(
            f"{describe(name, arch)} is not a plain relative path, so nothing was extracted; "
            "choose the others with --name or --arch"
        )
    place = root.joinpath(*parts)
    if Path(os.path.realpath(place)) != place:
        raise KpackError(f"{place} leads through a symbolic link, so nothing was extracted")
    if place.exists() and not force:
        raise KpackError(f"{place} exists, so nothing was extracted; --force replaces it")
    return place


def _is_plain(part: str) -> bool:
    fits = len(part.encode()) <= _MAX_PART_BYTES
    return fits and part not in ("", ".", "..") and not any(character in part for character in "/\\\0")
