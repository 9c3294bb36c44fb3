"""`.kpm` manifests, which say which archive holds each target of a component."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gpukernel.core.files import write_atomically
from gpukernel.kpack._format import (
    VERSION,
    PathLike,
    check_limit,
    check_version,
    decode,
    encode,
    expect,
    field,
    naming,
    natural,
)
from gpukernel.kpack.errors import KpackError
from gpukernel.kpack.kpack import PackedKernelArchive

__all__ = ["Manifest", "ManifestEntry"]

_MAX_BYTES = 1 << 20  # as in ROCm's loader


@dataclass(frozen=True)
class ManifestEntry:
    """One target: its archive, relative to the manifest's folder, that file's size, and its own kernels."""

    file: str
    size: int
    kernel_count: int


@dataclass(frozen=True)
class Manifest:
    """A component's archives by target. Several targets may share one."""

    component_name: str
    prefix: str
    kpack_files: dict[str, ManifestEntry]

    @classmethod
    def read(cls, path: PathLike) -> Manifest:
        """Read a manifest, without opening its archives."""
        with Path(path).open("rb") as file, naming(path):
            check_limit("the size of the manifest", os.fstat(file.fileno()).st_size, _MAX_BYTES)
            return cls._from_record(decode(file.read(_MAX_BYTES)))

    @classmethod
    def for_archives(
        cls, component_name: str, prefix: str, archives: Iterable[PathLike], *, folder: PathLike
    ) -> Manifest:
        """Describe archives on disk, for a manifest that will be written into `folder`."""
        files: dict[str, ManifestEntry] = {}
        for path in archives:
            relative = os.path.relpath(path, folder)
            with PackedKernelArchive.read(path) as archive:
                counts = Counter(arch for _, arch in archive.kernels())
            for arch in dict.fromkeys(archive.gfx_arches):
                if arch in files:
                    raise KpackError(f"both {files[arch].file} and {relative} declare {arch}")
                files[arch] = ManifestEntry(relative, Path(path).stat().st_size, counts[arch])
        return cls(component_name, prefix, files)

    def write(self, path: PathLike) -> None:
        """Write the manifest atomically."""
        with naming(f"cannot write {path}"):
            record = {"format_version": VERSION, **asdict(self)}
            self._from_record(record)
            packed = encode(record)
            check_limit("the size of the manifest", len(packed), _MAX_BYTES)
        write_atomically(path, packed)

    @classmethod
    def _from_record(cls, record: Any) -> Manifest:
        check_version(field(expect(record, dict, "a manifest"), "format_version", int))
        files = {}
        for arch, entry in field(record, "kpack_files", dict).items():
            with naming(f"the entry for {expect(arch, str, 'an arch')!r}"):
                file = field(expect(entry, dict, "it"), "file", str)
                if not file or "\0" in file:
                    raise KpackError(f"{file!r} is no file name")
                files[arch] = ManifestEntry(file, natural(entry, "size"), natural(entry, "kernel_count"))
        return cls(field(record, "component_name", str), field(record, "prefix", str), files)
