"""Check a kpack archive, or all the archives of a `.kpm` manifest."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gpukernel.core.elf import code_target, sections
from gpukernel.core.errors import DeviceError, GpuKernelError, Unsupported
from gpukernel.kpack import KpackError, Manifest, PackedKernelArchive, compatible_targets

if TYPE_CHECKING:
    from gpukernel.device import Device

__all__ = [
    "ArchiveCheckError",
    "check_archive",
    "check_archive_complete",
    "check_archive_intact",
    "check_archive_loads",
    "check_archive_targets",
]

_PathLike = str | os.PathLike[str]
_CODE_KINDS = ("hsaco", "cubin")
_PROBLEMS_SHOWN = 20


class ArchiveCheckError(GpuKernelError, AssertionError):
    """An archive failed a check. The message has the first of its `problems`."""

    def __init__(self, problems: list[str]) -> None:
        hidden = len(problems) - _PROBLEMS_SHOWN
        super().__init__(
            "\n".join(problems[:_PROBLEMS_SHOWN] + ([f"and {hidden} more"] if hidden > 0 else []))
        )
        self.problems = problems


def __tracebackhide__(failure: Any) -> bool:
    """Have pytest point at the user's line for a verdict, and at ours for anything else."""
    return failure is not None and isinstance(failure.value, ArchiveCheckError | Unsupported)


def check_archive(path: _PathLike) -> None:
    """Run the three checks that need no GPU, and report what all of them find."""
    with _Inspection(path) as inspection:
        inspection.check_intact(require_checksums=False)
        inspection.check_complete(names=(), targets=())
        inspection.check_targets()


def check_archive_intact(path: _PathLike, *, require_checksums: bool = False) -> None:
    """Check that every kernel can be read, and that a manifest's sizes and counts are true.

    Most damage to an archive without checksums cannot be seen; `require_checksums` makes that a failure.
    """
    with _Inspection(path) as inspection:
        inspection.check_intact(require_checksums=require_checksums)


def check_archive_complete(
    path: _PathLike, *, names: Iterable[str] = (), targets: Iterable[str] = ()
) -> None:
    """Check that every kernel is there for every declared target, and none for an undeclared one.

    `names` and `targets` are required on top. Code for `gfx90a` also serves `gfx90a:xnack-`.
    """
    with _Inspection(path) as inspection:
        inspection.check_complete(names=_as_list(names), targets=_as_list(targets))


def check_archive_targets(path: _PathLike) -> None:
    """Check that each hsaco and cubin was compiled for the target that it is filed under."""
    with _Inspection(path) as inspection:
        inspection.check_targets()


def check_archive_loads(device: Device, path: _PathLike) -> None:
    """Check that the driver loads each code object filed under this GPU's target.

    Raises `Unsupported`, which the plugin reports as a skip, with no real GPU or no code for it.
    """
    if device.info.mode != "hardware":
        raise Unsupported(f"only a real GPU can load code objects, and this device is {device.info.mode}")
    runnable = _runnable_on(device.info.target)
    with _Inspection(path) as inspection:
        kernels = [kernel for kernel in inspection.code_objects() if _canonical(kernel.arch) in runnable]
        if not kernels and not inspection.problems:
            raise Unsupported(f"{path} has no code object for {device.info.target}")
        for kernel, code in inspection.readable(kernels):
            try:
                sections(code)  # drivers take an image without its length, and would read past a cut one
                device.load_module(code)
            except (DeviceError, ValueError) as error:
                inspection.problems.append(f"{kernel} does not load on {device.info.name}: {error}")


class _Kernel(NamedTuple):
    path: Path
    archive: PackedKernelArchive
    name: str
    arch: str

    def __str__(self) -> str:
        return f"{self.path}: kernel {self.name!r} for {self.arch!r}"


class _Inspection:
    """Open archives and what has been found wrong with them, which the end of the `with` block raises."""

    def __init__(self, path: _PathLike) -> None:
        self.problems: list[str] = []
        self._path = Path(path)
        self._archives: dict[Path, PackedKernelArchive] = {}
        try:
            self._listed = Manifest.read(path).kpack_files if self._path.suffix == ".kpm" else None
            for file in self._files():
                self._archives[file] = PackedKernelArchive.read(file)
        except KpackError as error:
            raise ArchiveCheckError([str(error)]) from None
        self._kernels = [
            _Kernel(file, archive, *key)
            for file, archive in self._archives.items()
            for key in archive.kernels()
        ]

    def __enter__(self) -> _Inspection:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        for archive in self._archives.values():
            archive.close()
        if self.problems and kind is None:
            raise ArchiveCheckError(list(dict.fromkeys(self.problems)))

    def _files(self) -> list[Path]:
        if self._listed is None:
            return [self._path]
        files = list(dict.fromkeys(self._path.parent / entry.file for entry in self._listed.values()))
        if missing := [file for file in files if not file.is_file()]:
            raise ArchiveCheckError([f"{self._path}: its archive {file} is missing" for file in missing])
        return files

    def code_objects(self) -> list[_Kernel]:
        return [k for k in self._kernels if k.archive.toc[k.name][k.arch].get("type", "hsaco") in _CODE_KINDS]

    def readable(self, kernels: list[_Kernel]) -> Iterator[tuple[_Kernel, bytes]]:
        """Each kernel with its code, one at a time. The damaged ones become problems."""
        for kernel in kernels:
            try:
                code = kernel.archive.get_kernel(kernel.name, kernel.arch)
            except KpackError as error:
                self.problems.append(str(error))
            else:
                yield kernel, code or b""

    def check_intact(self, *, require_checksums: bool) -> None:
        for _ in self.readable(self._kernels):
            pass
        if require_checksums:
            self.problems += [
                f"{file} has no checksums" for file, a in self._archives.items() if not a.checksums
            ]
        for arch, entry in (self._listed or {}).items():
            file = self._path.parent / entry.file
            count = sum(arch in by_arch for by_arch in self._archives[file].toc.values())
            if (size := file.stat().st_size) != entry.size:
                self.problems.append(f"{self._path}: {entry.file} has {size} bytes, not {entry.size}")
            if count != entry.kernel_count:
                self.problems.append(
                    f"{self._path}: {entry.file} has {count} kernels for {arch!r}, not {entry.kernel_count}"
                )

    def check_complete(self, *, names: Iterable[str], targets: Iterable[str]) -> None:
        held: dict[str, set[str]] = {name: set() for name in names}
        for kernel in self._kernels:
            arches = held.setdefault(kernel.name, set())
            if kernel.arch in kernel.archive.gfx_arches:
                arches.add(_canonical(kernel.arch))
            else:
                self.problems.append(
                    f"{kernel}: the archive does not declare that target, so no loader finds it"
                )
        if not self._kernels:
            self.problems.append(f"{self._path} holds no kernels")
        declared = self._listed or [
            arch for archive in self._archives.values() for arch in archive.gfx_arches
        ]
        for target in dict.fromkeys([*declared, *targets]):
            runnable = _runnable_on(target)
            self.problems += [
                f"{self._path}: kernel {name!r} is missing for {target!r}"
                for name, arches in held.items()
                if runnable.isdisjoint(arches)
            ]

    def check_targets(self) -> None:
        kernels = self.code_objects()
        if not kernels:
            self.problems.append(f"{self._path} holds no hsaco or cubin")
        for kernel, code in self.readable(kernels):
            try:
                actual = code_target(code).arch
            except ValueError as error:
                self.problems.append(f"{kernel} is no code object: {error}")
                continue
            if _canonical(actual) not in _runnable_on(kernel.arch):
                self.problems.append(f"{kernel} was compiled for {actual}")


def _as_list(items: Iterable[str]) -> list[str]:
    return [items] if isinstance(items, str) else list(items)


def _canonical(target: str) -> str:
    """One spelling for targets that mean the same cards: `sm_90a` code runs on every `sm_90`."""
    processor, *features = next(iter(compatible_targets(target)), "").split(":")
    return ":".join([re.sub(r"^(sm_\d+)[af]$", r"\1", processor), *sorted(features)])


def _runnable_on(target: str) -> set[str]:
    return set(compatible_targets(_canonical(target)))
