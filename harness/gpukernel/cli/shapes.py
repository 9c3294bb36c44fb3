"""`gpukernel shapes`: print a model's GEMMs, or extend profiling tables with real shapes."""

from __future__ import annotations

import argparse
import csv
import glob
import json
import math
import random
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gpukernel.cli.arguments import non_negative
from gpukernel.cli.progress import progress
from gpukernel.core.gemm import Gemm
from gpukernel.shapes import model_gemms, table_gemms
from gpukernel.shapes.database import Database, Outcome, Plan
from gpukernel.shapes.layers import DEFAULT_TOKENS
from gpukernel.shapes.memory import DEFAULT_MAX_BYTES
from gpukernel.shapes.models import resolve_configs
from gpukernel.shapes.operators import load_operators

_DEFAULT_DEVICE = "ATLAS_800_A3_752T_128G_DIE"
_DEFAULT_ROWS = 1000
_GEMM_FIELDS = ("name", "m", "n", "k", "batch", "dtype", "out_dtype", "layout", "bias")
_COUNTS = ("old", "added", "known", "too_large", "over_cap")
_MODEL_OPTIONS = ("tp", "ep", "tokens", "dtype")
_VERSION_OPTIONS = ("vllm_version", "torch_version", "cann_version")
_EXTEND_OPTIONS = (
    *("database_path", "target_models", "rows", "seed", "max_hbm_gb", "operators", "dry_run", "device"),
    *_VERSION_OPTIONS,
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("print GEMMs").add_argument
    add(
        "source", nargs="?", help="a built-in model, config.json or its folder, hub id, or CSV table or trace"
    )
    add("--tp", type=int, metavar="N", help="tensor-parallel ranks (default: 1)")
    add("--ep", type=int, metavar="N", help="groups of those ranks that hold different experts (default: 1)")
    add("--tokens", type=_counts, metavar="M,...", help=f"default: {','.join(map(str, DEFAULT_TOKENS))}")
    add("--dtype", help="default: bf16")
    add("--operator", metavar="NAME", help="the operator of a table that is not named after it")
    add("--format", choices=("table", "csv", "json"), help="default: table")

    add = parser.add_argument_group("extend profiling tables").add_argument
    add("--database-path", type=Path, metavar="DIR", help="searched recursively for <Operator>.csv")
    add("--target-models", metavar="MODEL,...", help="default: the full grid and all built-in models")
    add(
        "--rows",
        type=non_negative,
        metavar="N",
        help=f"most new rows per table, 0 for all (default: {_DEFAULT_ROWS})",
    )
    add("--seed", type=int, help="seeds the choice of rows (default: a new one, which is printed)")
    add("--max-hbm-gb", type=_gib, metavar="GIB", help="most memory per row, 0 for any (default: 32)")
    add("--operators", type=Path, action="append", metavar="YAML", help="your own patterns; repeatable")
    add("--dry-run", action="store_true", default=None, help="report, but write nothing")
    add(
        "--device",
        help=f"picks the folder DEVICE/vllm_ascend/vllmV_torchV_cannV (default: {_DEFAULT_DEVICE})",
    )
    for option in _VERSION_OPTIONS:
        add(_flag(option), metavar="V", help="see --device")


def run(args: argparse.Namespace) -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
        if args.source is None:
            _refuse(args, (*_MODEL_OPTIONS, "operator", "format"), "needs a model or table to print")
            return _extend(args)
        _refuse(args, _EXTEND_OPTIONS, f"is for extending tables, not for printing {args.source!r}")
        _print_gemms(_gemms(args), args.format or "table")
        return 0


def _gemms(args: argparse.Namespace) -> list[Gemm]:
    if Path(args.source).suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".xls"):
        _refuse(args, _MODEL_OPTIONS, "is for a model: a table gives its own sizes and dtypes")
        return table_gemms(args.source, operator=args.operator)
    _refuse(args, ["operator"], "is for a table, not a model")
    return model_gemms(args.source, **{name: getattr(args, name) for name in _given(args, _MODEL_OPTIONS)})


def _print_gemms(gemms: Sequence[Gemm], style: str) -> None:
    rows = [[getattr(gemm, field) for field in _GEMM_FIELDS] for gemm in gemms]
    if style == "json":
        print(json.dumps([dict(zip(_GEMM_FIELDS, row, strict=True)) for row in rows], indent=2))
    elif style == "csv":
        csv.writer(sys.stdout, lineterminator="\n").writerows([_GEMM_FIELDS, *rows])
    else:
        _print_aligned(_GEMM_FIELDS, rows)


def _extend(args: argparse.Namespace) -> int:
    database = Database(_database_folder(args))
    names = [name for name in (args.target_models or "").split(",") if name.strip()]
    plan = Plan(
        config=load_operators(args.operators or ()),
        models=resolve_configs(names) if names else [],
        seed=random.randrange(1 << 32) if args.seed is None else args.seed,
        max_rows=_DEFAULT_ROWS if args.rows is None else args.rows,
        max_bytes=DEFAULT_MAX_BYTES if args.max_hbm_gb is None else math.ceil(args.max_hbm_gb * 2**30),
        dry_run=bool(args.dry_run),
    )
    outcomes = []
    try:
        with progress("tables", len(database.files)) as advance:
            for outcome in database.extend(plan):
                outcomes.append(outcome)
                advance()
    finally:  # also after Ctrl-C, to show which tables were written
        _summarise(outcomes, database.folder, plan)
    return 2 if any(outcome.status == "failed" for outcome in outcomes) else 0


def _database_folder(args: argparse.Namespace) -> Path:
    root: Path = (args.database_path or Path()).expanduser()
    if not _given(args, ("device", *_VERSION_OPTIONS)):
        if args.database_path is None:
            raise ValueError("name a model to print its GEMMs, or give --database-path to extend tables")
        return root
    vllm, torch, cann = (glob.escape(getattr(args, option) or "") or "*" for option in _VERSION_OPTIONS)
    wanted = f"{glob.escape(args.device or _DEFAULT_DEVICE)}/vllm_ascend/vllm{vllm}_torch{torch}_cann{cann}"
    if root.resolve().match(wanted):
        return root
    found = sorted(glob.glob(wanted, root_dir=root))  # noqa: PTH207 - Path.glob refuses an absolute --device
    if not found:
        raise ValueError(f"there is no folder {root / wanted}")
    if len(found) > 1:
        raise ValueError(f"several folders match; give all three versions: {', '.join(found)}")
    return root / found[0]


def _summarise(outcomes: Sequence[Outcome], folder: Path, plan: Plan) -> None:
    def name(outcome: Outcome) -> str:
        return _printable(str(outcome.path.relative_to(folder)))

    done = [outcome for outcome in outcomes if outcome.status == "done"]
    if done:
        rows = [[name(outcome), *(getattr(outcome, count) for count in _COUNTS)] for outcome in done]
        _print_aligned(["table", *(count.replace("_", " ") for count in _COUNTS)], rows)
    for outcome in outcomes:
        if outcome.status == "skipped":
            print(f"skipped {name(outcome)}: {_printable(outcome.reason)}")
        elif outcome.status == "failed":
            print(f"gpukernel shapes: error: {_printable(outcome.reason)}", file=sys.stderr)
    tally = Counter(outcome.status for outcome in outcomes)
    verb = "Dry run: would add" if plan.dry_run else "Added"
    print(
        f"{verb} {sum(outcome.added for outcome in done)} unmeasured rows to "
        f"{sum(outcome.added > 0 for outcome in done)} of {len(outcomes)} tables "
        f"({tally['skipped']} skipped, {tally['failed']} failed; seed {plan.seed})."
    )


def _print_aligned(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [headers, *rows]
    widths = [max(len(str(cell)) for cell in column) for column in zip(*lines, strict=True)]
    sides = [">" if type(cell) is int else "<" for cell in lines[-1]]
    for line in lines:
        cells = (f"{cell!s:{side}{width}}" for cell, side, width in zip(line, sides, widths, strict=True))
        print("  ".join(cells).rstrip())


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _given(args: argparse.Namespace, options: Sequence[str]) -> list[str]:
    return [option for option in options if getattr(args, option) is not None]


def _refuse(args: argparse.Namespace, options: Sequence[str], why: str) -> None:
    if given := _given(args, options):
        raise ValueError(f"{_flag(given[0])} {why}")


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def _counts(text: str) -> list[int]:
    return [non_negative(part) for part in text.replace(",", " ").split()]


def _gib(text: str) -> float:
    try:
        if 0 <= float(text) < 1e9:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a size in GiB of 0 or more")
