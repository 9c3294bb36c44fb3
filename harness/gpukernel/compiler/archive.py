"""Build once, run elsewhere: binaries in a kpack archive, filed under their fingerprints."""

from __future__ import annotations

import functools
import json
import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gpukernel.compiler import encoding
from gpukernel.compiler.programs import file_identity
from gpukernel.compiler.records import Binary, Read
from gpukernel.core import files, journal

if TYPE_CHECKING:
    from gpukernel.kpack import PackedKernelArchive

_FORMAT_VERSIONS = (1, 2)  # the second is for a host library with several entry points


def offer(name: str, arch: str, binary: Binary) -> None:
    journal.record(journal.Archivable(name, arch, functools.partial(encoding.encode, binary)))


def write_archive(path: Path, binaries: Iterable[tuple[str, str, bytes]], *, partial: bool = False) -> int:
    """Write `binaries` (name, target, encoded) without repeats, and return how many the archive holds.

    They replace what `path` holds for their targets, or are added to it if they are `partial`.
    """
    from gpukernel.kpack import KpackWriter

    new = {(name, arch): encoding.decode(content) for name, arch, content in binaries}
    replaced = set() if partial else {arch for _, arch in new}
    with files.updating(path):
        stored = replaceable_entries(path)
        entries = sorted({*new, *(each for each in stored if each[1] not in replaced)})
        with KpackWriter(path, "gpukernel", "any") as writer:
            for name, arch in entries:
                binary = new.get((name, arch)) or find(path, name, arch)
                assert binary is not None
                own = (Read(each.path, each.digest) for each in binary.reads.files if not each.is_installed)
                binary = replace(binary, reads=binary.reads._replace(files=tuple(own)))
                # The description holds the assembly, and the table of contents is not compressed.
                description = zlib.compress(json.dumps(encoding.describe(binary)).encode())
                metadata = {"gpukernel_version": 2 if binary.suffix else 1, "description": description}
                writer.add(name, arch, binary.image, metadata, kind=binary.format)
    return len(entries)


def replaceable_entries(path: Path) -> list[tuple[str, str]]:
    """The names and targets in `path`. Raises if it cannot be written, or is not an archive of ours."""
    files.check_writable(path)
    if not path.exists() or not path.stat().st_size:
        return []
    try:
        table = _open(path, file_identity(path)).toc
        entries = [(name, arch) for name, targets in table.items() for arch in targets]
        versions = {table[name][arch].get("metadata", {}).get("gpukernel_version") for name, arch in entries}
        if versions.difference(_FORMAT_VERSIONS):
            raise ValueError(f"{path} was written by another program, or by a newer pytest-gpukernel")
    except ValueError as error:
        raise ValueError(f"{error}. It is left as it is: remove it, or write elsewhere") from None
    return entries


def find(path: Path, name: str, arch: str) -> Binary | None:
    """The binary filed under `name`, if the archive has one."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no kernel archive {path}")
    archive = _open(path, file_identity(path))
    image = archive.get_kernel(name, arch)
    if image is None:
        return None
    metadata = archive.toc[name][arch].get("metadata", {})
    if (version := metadata.get("gpukernel_version")) not in _FORMAT_VERSIONS:
        raise ValueError(f"{path} holds kernels in format {version}, which needs a newer pytest-gpukernel")
    return encoding.restore(json.loads(zlib.decompress(metadata["description"])), image)


@functools.lru_cache(maxsize=4)
def _open(path: Path, _version: str) -> PackedKernelArchive:
    from gpukernel.kpack import PackedKernelArchive

    return PackedKernelArchive.read(path)
