"""`PackedKernelArchive`, with the calls that `rocm_kpack.kpack` gives it."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpukernel.core.files import atomic_writer
from gpukernel.kpack import _format, _table
from gpukernel.kpack._format import PathLike, naming
from gpukernel.kpack._input import ArchiveInput
from gpukernel.kpack._output import ArchiveOutput
from gpukernel.kpack.compression import (
    CompressionInput,
    Compressor,
    NoOpCompressor,
    ZstdCompressor,
    for_archive,
    original_bytes,
    stored_bytes,
)
from gpukernel.kpack.errors import KpackError

__all__ = ["PackedKernelArchive", "PreparedKernel"]


@dataclass(frozen=True)
class PreparedKernel:
    """A compressed kernel on its way from `prepare_kernel` to `add_kernel`. Its fields are private."""

    _label: _table.Label
    _input: CompressionInput


class PackedKernelArchive:
    """GPU code by name and target, either built in memory or read from a file.

    `toc[name][arch]` is a kernel's entry: `type`, `ordinal`, `original_size` and any `metadata`.
    With `checksums=False` the file is the one that ROCm's writer makes. `KpackWriter` builds large archives.
    """

    MAGIC = _format.MAGIC
    FORMAT_VERSION = _format.VERSION
    HEADER_SIZE = _format.HEADER.size
    BLOB_ALIGNMENT = _format.PAYLOAD_START

    def __init__(
        self,
        group_name: str,
        gfx_arch_family: str,
        gfx_arches: Iterable[str],
        output_path: PathLike | None = None,
        compressor: Compressor | None = None,
        *,
        checksums: bool = True,
    ) -> None:
        if output_path is not None:
            raise KpackError("Streaming write mode not yet supported here: use KpackWriter, or call write()")
        self.group_name = group_name
        self.gfx_arch_family = gfx_arch_family
        self.toc: _table.Toc = {}
        table = _table.new_table(group_name, gfx_arch_family, gfx_arches, self.toc)
        self.gfx_arches: list[str] = table["gfx_arches"]
        self.checksums = checksums
        self._compressor = for_archive(compressor or NoOpCompressor(), checksums=checksums)
        self._added: list[bytes] = []
        self._input: ArchiveInput | None = None
        self._finalized = False
        self._lock = threading.Lock()

    @classmethod
    def read(cls, input_path: PathLike) -> PackedKernelArchive:
        """Load and check the table of contents. The file stays open for `get_kernel`, until `close`."""
        source = ArchiveInput(Path(input_path))
        archive = cls(
            source.table["group_name"],
            source.table["gfx_arch_family"],
            source.table["gfx_arches"],
            compressor=ZstdCompressor() if source.scheme == _format.ZSTD else NoOpCompressor(),
        )
        archive.toc = source.table["toc"]
        archive.checksums = source.checksums is not None
        archive._input = source
        archive._finalized = True
        return archive

    @staticmethod
    def compute_pack_filename(group_name: str, gfx_arch_family: str) -> str:
        """The file name that ROCm expects, such as `torch-gfx100X.kpack`."""
        return f"{group_name}-{gfx_arch_family}.kpack"

    @property
    def compression_scheme(self) -> str:
        """`none` or `zstd-per-kernel`."""
        return self._compressor.SCHEME_NAME

    def prepare_kernel(
        self,
        relative_path: str,
        gfx_arch: str,
        hsaco_data: bytes,
        metadata: dict[str, Any] | None = None,
        *,
        kind: str | None = None,
    ) -> PreparedKernel:
        """Compress a kernel, on any thread. `kind` is its entry's `type`: `cubin` for sm_*, else `hsaco`."""
        label, data = _table.accept_kernel(relative_path, gfx_arch, hsaco_data, kind, metadata)
        return PreparedKernel(label, self._compressor.prepare_kernel(data, f"{label.name}@{label.arch}"))

    def add_kernel(self, prepared: PreparedKernel) -> None:
        """Give a prepared kernel the next ordinal."""
        stored = stored_bytes(prepared._input, self.compression_scheme)
        with self._lock:
            if self._finalized:
                raise RuntimeError("Archive already finalized: no kernel can be added")
            prepared._label.enter(self.toc, len(self._added))
            self._added.append(stored)

    def finalize_archive(self) -> None:
        """End the adding of kernels, which `write` requires."""
        with self._lock:
            if self._finalized:
                raise RuntimeError("Archive already finalized")
            self._finalized = True

    def write(self, output_path: PathLike) -> None:
        """Write the archive atomically, as often as wanted, also over the file that it was read from."""
        if not self._finalized:
            raise RuntimeError("Archive not finalized: call finalize_archive() before write()")
        count = self._input.count if self._input else len(self._added)
        with naming(f"cannot write {output_path}"):
            table = self._checked_table(count)
            with atomic_writer(output_path) as file:
                output = ArchiveOutput(file, self.compression_scheme, checksums=self.checksums)
                for stored in self._stored_kernels(count):
                    output.append(stored)
                output.finish(table)

    def get_kernel(self, relative_path: str, gfx_arch: str) -> bytes | None:
        """A kernel's code, or `None` if there is none under exactly this name and arch. Thread-safe."""
        name = relative_path if relative_path in self.toc else _table.normal_name(relative_path)
        entry = self.toc.get(name, {}).get(gfx_arch)
        return None if entry is None else self._code(name, gfx_arch, entry)

    def kernels(self) -> list[tuple[str, str]]:
        """The name and arch of each kernel, in the table's order."""
        return [(name, arch) for name, arch, _ in _table.entries(self.toc)]

    def close(self) -> None:
        """Close the file of an archive that was read. Garbage collection does it otherwise."""
        if self._input:
            self._input.close()

    def __enter__(self) -> PackedKernelArchive:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return (
            f"PackedKernelArchive(group={self.group_name}, family={self.gfx_arch_family}, "
            f"binaries={len(self.toc)}, kernels={len(self.kernels())})"
        )

    def _code(self, name: str, arch: str, entry: _table.Entry) -> bytes:
        with naming(f"{self._origin()}: {_table.describe(name, arch)}"):
            stored = self._stored(entry["ordinal"])
            return original_bytes(stored, self.compression_scheme, entry.get("original_size"))

    def _origin(self) -> object:
        return self._input.path if self._input else self.group_name

    def _stored(self, ordinal: int) -> bytes:
        return self._input.stored(ordinal) if self._input else self._added[ordinal]

    def _stored_kernels(self, count: int) -> Iterator[bytes]:
        for ordinal in range(count):
            with naming(f"{self._origin()}: ordinal {ordinal}"):
                stored = self._stored(ordinal)
            yield stored

    def _checked_table(self, count: int) -> dict[str, Any]:
        """The attributes are public and may have been edited, so they get the reader's checks."""
        table = _table.without_layout(self._input.table) if self._input else {}
        table |= _table.new_table(self.group_name, self.gfx_arch_family, self.gfx_arches, self.toc)
        _table.check_entries(table, count, None)
        for name, arch, entry in _table.entries(self.toc):
            _format.check_metadata(entry.get("metadata"))
            if self._input and not self._input.checksums:
                # Unpacking is the only test there is, and new checksums must not vouch for old damage.
                entry.setdefault("original_size", len(self._code(name, arch, entry)))
        return table
