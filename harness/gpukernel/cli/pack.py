"""`gpukernel pack`: create, list, extract, verify and compare kpack archives."""

from __future__ import annotations

import argparse
import fnmatch
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path

from gpukernel.audit import archives as checks
from gpukernel.cli.progress import progress
from gpukernel.kpack import (
    KpackError,
    KpackWriter,
    Manifest,
    NoOpCompressor,
    PackedKernelArchive,
    ZstdCompressor,
)
from gpukernel.kpack._folders import KernelFile, extract, kernel_files

_Action = Callable[[argparse.Namespace], int]
_MAX_JSON_DEPTH = 100


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(name: str, function: _Action, summary: str) -> argparse.ArgumentParser:
        subparser = actions.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(action=function)
        return subparser

    _configure_create(action("create", _create, "pack files and folders of code objects"))

    listing = action("list", _list, "print the table of contents")
    listing.add_argument("archive", type=Path, help="an archive or a .kpm manifest")
    listing.add_argument("--json", action="store_true", help="print JSON, with each kernel's metadata")
    _configure_selection(listing)

    extracting = action("extract", _extract, "write kernels to FOLDER/ARCH/NAME")
    extracting.add_argument("archive", type=Path)
    extracting.add_argument("folder", type=Path)
    extracting.add_argument("--force", action="store_true", help="replace files that exist")
    _configure_selection(extracting)

    verifying = action("verify", _verify, "read every kernel, and exit 1 on any damage")
    verifying.add_argument("archives", nargs="+", type=Path, help="archives or .kpm manifests")
    verifying.add_argument("--require-checksums", action="store_true", help="fail an archive that has none")
    verifying.add_argument(
        "--complete", action="store_true", help="need each kernel for each declared target"
    )
    verifying.add_argument(
        "--targets", action="store_true", help="need code to be for the target it is under"
    )

    comparing = action("diff", _diff, "compare contents, however compressed, and exit 1 if they differ")
    comparing.add_argument("old", type=Path)
    comparing.add_argument("new", type=Path)


def run(args: argparse.Namespace) -> int:
    status: int = args.action(args)
    return status


def _configure_create(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("archive", type=Path)
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="a folder, a file, or NAME=FILE")
    parser.add_argument(
        "--arch", help="the target of all inputs (default: each one's ARCH/ folder or header)"
    )
    parser.add_argument("--group", help="the group name (default: from a file name GROUP-FAMILY.kpack)")
    parser.add_argument("--family", help="the architecture family (default: likewise, else 'any')")
    parser.add_argument("--compression", choices=("zstd", "none"), default="zstd")
    parser.add_argument("--level", type=int, default=3, help="the zstd level, up to 22 (default: 3)")
    parser.add_argument("--no-checksums", action="store_true", help="write just what ROCm's writer would")
    parser.add_argument("--workers", type=int, help="compressing threads (default: all cores)")
    parser.add_argument("--force", action="store_true", help="replace ARCHIVE even if it is not an archive")


def _configure_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", action="append", metavar="GLOB", help="only these kernels; may be repeated")
    parser.add_argument("--arch", action="append", metavar="GLOB", help="only these targets; may be repeated")


def _create(args: argparse.Namespace) -> int:
    if not args.force:
        _refuse_to_replace_other_files(args.archive)
    files = [file for text in args.inputs for file in _input_files(text, args.arch)]
    files = [file for file in files if file.path.resolve() != args.archive.resolve()]
    if not files:
        raise KpackError(f"no files to pack in {', '.join(args.inputs)}")
    group, _, family = args.archive.stem.rpartition("-")
    writer = KpackWriter(
        args.archive,
        args.group or group or family,
        args.family or (family if group else "any"),
        compressor=ZstdCompressor(args.level) if args.compression == "zstd" else NoOpCompressor(),
        checksums=not args.no_checksums,
        workers=args.workers,
    )
    with writer, progress("packing", len(files)) as advance:
        for file in files:
            writer.add(file.name, *file.load())
            advance()
    print(f"{args.archive}: {_kernels(len(files))} in {args.archive.stat().st_size:,} bytes")
    return 0


def _refuse_to_replace_other_files(path: Path) -> None:
    """With `create *.hsaco`, the first input would be taken for the archive and lost."""
    if path.is_dir():
        raise KpackError(f"{path} is a folder; the archive comes first, then its inputs")
    if path.exists() and path.suffix != ".kpack":
        with path.open("rb") as file:
            if not PackedKernelArchive.MAGIC.startswith(file.read(4)):
                raise KpackError(f"{path} exists and is not an archive; --force replaces it")


def _input_files(text: str, arch: str | None) -> list[KernelFile]:
    path = Path(text)
    if path.is_dir():
        return list(kernel_files(path, arch))
    name, _, file = text.partition("=")
    return [
        KernelFile(Path(file), name, arch)
        if file and not path.exists()
        else KernelFile(path, path.name, arch)
    ]


def _list(args: argparse.Namespace) -> int:
    if args.archive.suffix == ".kpm":
        return _list_manifest(args)
    with PackedKernelArchive.read(args.archive) as archive:
        kernels = [{"name": n, "arch": a, **archive.toc[n][a]} for n, a in _selected(archive, args)]
    keys = ("group_name", "gfx_arch_family", "gfx_arches", "compression_scheme", "checksums")
    heading = {key: getattr(archive, key) for key in keys}
    if args.json:
        print(json.dumps(_plain({**heading, "kernels": kernels}), indent=1))
        return 0
    _print_columns(
        [(f"{key}:", " ".join(value) if isinstance(value, list) else value) for key, value in heading.items()]
    )
    print()
    rows = [(k["arch"], k.get("type", "?"), k.get("original_size", "?"), k["name"]) for k in kernels]
    _print_columns([("ARCH", "TYPE", "BYTES", "NAME"), *rows])
    return 0


def _list_manifest(args: argparse.Namespace) -> int:
    manifest = Manifest.read(args.archive)
    files = {arch: vars(entry) for arch, entry in manifest.kpack_files.items() if _fits(arch, args.arch)}
    if args.json:
        print(json.dumps({**vars(manifest), "kpack_files": files}, indent=1))
        return 0
    _print_columns([("component_name:", manifest.component_name), ("prefix:", manifest.prefix)])
    print()
    rows = [(arch, entry["kernel_count"], entry["size"], entry["file"]) for arch, entry in files.items()]
    _print_columns([("ARCH", "KERNELS", "BYTES", "FILE"), *rows])
    return 0


def _extract(args: argparse.Namespace) -> int:
    with PackedKernelArchive.read(args.archive) as archive:
        kernels = _selected(archive, args)
        if not kernels and (args.name or args.arch):
            raise KpackError(f"no kernel in {args.archive} fits the selection")
        extract(archive, kernels, args.folder, force=args.force)
    print(f"{args.folder}: {_kernels(len(kernels))}")
    return 0


def _verify(args: argparse.Namespace) -> int:
    status = 0
    for path in args.archives:
        problems = _problems(path, args)
        for line in problems or [f"{path}: ok{_caveat(path)}"]:
            print(_printable(line))
        status |= bool(problems)
    return status


def _problems(path: Path, args: argparse.Namespace) -> list[str]:
    wanted: list[tuple[bool, Callable[[Path], None]]] = [
        (True, lambda path: checks.check_archive_intact(path, require_checksums=args.require_checksums)),
        (args.complete, checks.check_archive_complete),
        (args.targets, checks.check_archive_targets),
    ]
    problems = []
    for check in (check for is_wanted, check in wanted if is_wanted):
        try:
            check(path)
        except checks.ArchiveCheckError as error:
            problems += error.problems
    return list(dict.fromkeys(problems))


def _caveat(path: Path) -> str:
    if path.suffix == ".kpm":
        return max(
            (_caveat(path.parent / entry.file) for entry in Manifest.read(path).kpack_files.values()),
            default="",
        )
    with PackedKernelArchive.read(path) as archive:
        return "" if archive.checksums else ", but without checksums most damage cannot be seen"


def _diff(args: argparse.Namespace) -> int:
    status = 0
    with PackedKernelArchive.read(args.old) as old, PackedKernelArchive.read(args.new) as new:
        for line in _differences(old, new):
            print(_printable(line))
            status = 1
    return status


def _differences(old: PackedKernelArchive, new: PackedKernelArchive) -> Iterator[str]:
    for key in ("group_name", "gfx_arch_family", "gfx_arches"):
        if getattr(old, key) != getattr(new, key):
            yield f"~ {key}: {getattr(old, key)!r} -> {getattr(new, key)!r}"
    for name, arch in sorted({*old.kernels(), *new.kernels()}):
        before, after = old.get_kernel(name, arch), new.get_kernel(name, arch)
        if before is None or after is None:
            yield f"{'+' if before is None else '-'} {arch} {name}"
            continue
        if before != after:
            yield f"~ {arch} {name}: code differs ({len(before):,} -> {len(after):,} bytes)"
        for key in ("type", "metadata"):
            was, now = old.toc[name][arch].get(key), new.toc[name][arch].get(key)
            if was != now and repr(was) != repr(now):  # NaN differs from itself
                yield f"~ {arch} {name}: {key} {was!r} -> {now!r}"


def _selected(archive: PackedKernelArchive, args: argparse.Namespace) -> list[tuple[str, str]]:
    return [
        (name, arch) for name, arch in archive.kernels() if _fits(name, args.name) and _fits(arch, args.arch)
    ]


def _fits(text: str, patterns: list[str] | None) -> bool:
    return not patterns or any(text == pattern or fnmatch.fnmatchcase(text, pattern) for pattern in patterns)


def _kernels(count: int) -> str:
    return "1 kernel" if count == 1 else f"{count:,} kernels"


def _printable(value: object) -> str:
    """Names come from the archive, and must not steer the terminal."""
    text = str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def _print_columns(rows: list[tuple[object, ...]]) -> None:
    cells = [list(map(_printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join([*map(str.ljust, row[:-1], widths), row[-1]]))


def _plain(value: object, depth: int = 0) -> object:
    """MessagePack has values that JSON lacks: bytes become hex, the others text."""
    if depth > _MAX_JSON_DEPTH:
        raise KpackError(f"metadata is nested more than {_MAX_JSON_DEPTH} deep")
    if isinstance(value, dict):
        return {str(_plain(key)): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    is_json = isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else str(value)
