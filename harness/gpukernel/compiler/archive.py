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
from gpukernel.core import journal

if TYPE_CHECKING:
    from gpukernel.kpack import PackedKernelArchive

_FORMAT_VERSIONS = (1, 2)  # the second is for a host library with several entry points


def offer(name: str, arch: str, binary: Binary) -> None:
    journal.record(journal.Archivable(name, arch, functools.partial(encoding.encode, binary)))


def write_archive(path: Path, binaries: Iterable[tuple[str, str, bytes]]) -> int:
    """Write `binaries` (name, target, encoded) without repeats, and return how many the archive holds."""
    from gpukernel.kpack import KpackWriter

    distinct = {(name, arch): content for name, arch, content in binaries}
    with KpackWriter(path, "gpukernel", "any") as writer:
        for (name, arch), content in sorted(distinct.items()):
            binary = encoding.decode(content)
            own = (Read(each.path, each.digest) for each in binary.reads.files if not each.is_installed)
            binary = replace(binary, reads=binary.reads._replace(files=tuple(own)))
            # The description holds the assembly, and the table of contents is not compressed.
            description = zlib.compress(json.dumps(encoding.describe(binary)).encode())
            metadata = {"gpukernel_version": 2 if binary.suffix else 1, "description": description}
            writer.add(name, arch, binary.image, metadata, kind=binary.format)
    return len(distinct)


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
