"""Find the code for a device among archives, by the rule of ROCm's loader."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from gpukernel.kpack._format import PathLike, check_limit
from gpukernel.kpack.errors import KernelNotFound
from gpukernel.kpack.kpack import PackedKernelArchive
from gpukernel.kpack.manifest import Manifest

__all__ = ["compatible_targets", "find_kernel"]

_TRIPLE = "amdgcn-amd-amdhsa--"
_PLACEHOLDER = "@GFXARCH@"
_MAX_FEATURES = 8  # real targets have two, and the candidates double with each

_Source = PackedKernelArchive | PathLike


def compatible_targets(target: str) -> list[str]:
    """The targets whose code runs on a device, best first: its processor with each subset of its features."""
    processor, *parts = (target.removeprefix(_TRIPLE) or target).split(":")
    features = [part for part in parts if part]
    check_limit(f"the number of features in {target!r}", len(features), _MAX_FEATURES)
    if not processor:
        return []
    masks = itertools.product((True, False), repeat=len(features))
    return [":".join([processor, *itertools.compress(features, mask)]) for mask in masks]


def find_kernel(name: str, arches: str | Iterable[str], archives: _Source | Iterable[_Source]) -> bytes:
    """The best code for a device: by the order of `arches`, then of their candidates, then of `archives`.

    Each of `archives` is an archive, its path (where `@GFXARCH@` stands for each candidate) or the path of a
    `.kpm` manifest. Absent files are passed over, but damaged ones are not. Raises `KernelNotFound`.
    """
    arches = [arches] if isinstance(arches, str) else list(arches)
    sources = [archives] if isinstance(archives, str | os.PathLike | PackedKernelArchive) else list(archives)
    candidates = [candidate for arch in arches for candidate in compatible_targets(arch)]
    with contextlib.ExitStack() as resources:
        opened = [archive for source in sources for archive in _open(source, candidates, resources)]
        qualified = [
            (archive, arch) for arch in candidates for archive in opened if arch in archive.gfx_arches
        ]
        for archive, arch in qualified:
            if (code := archive.get_kernel(name, arch)) is not None:
                return code
    where = ", ".join(map(str, sources)) or "an empty list"
    if qualified:
        raise KernelNotFound(f"no kernel {name!r} for {', '.join(arches)} in {where}", missing="kernel")
    if opened:
        declared = ", ".join(sorted({arch for archive in opened for arch in archive.gfx_arches}))
        raise KernelNotFound(
            f"nothing for {', '.join(arches)} in {where}, only for {declared}", missing="arch"
        )
    raise KernelNotFound(f"no archive found at {where}", missing="archive")


def _open(
    source: _Source, candidates: list[str], resources: contextlib.ExitStack
) -> list[PackedKernelArchive]:
    if isinstance(source, PackedKernelArchive):
        return [source]
    pattern = os.fspath(source)
    paths = [pattern.replace(_PLACEHOLDER, arch) for arch in candidates] or [pattern]
    opened = []
    for path in map(Path, dict.fromkeys(paths)):
        if path.is_file():
            files = _listed_files(path, candidates) if path.suffix == ".kpm" else [path]
            opened += [resources.enter_context(PackedKernelArchive.read(file)) for file in files]
    return opened


def _listed_files(path: Path, candidates: list[str]) -> list[Path]:
    """A manifest's archives for the candidates, or else all, so that the error can say what there is."""
    listed = Manifest.read(path).kpack_files
    wanted = [entry for arch, entry in listed.items() if arch in candidates] or listed.values()
    return [file for file in dict.fromkeys(path.parent / entry.file for entry in wanted) if file.is_file()]
