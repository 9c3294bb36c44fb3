"""`gpukernel report`: one page from the saved results of several shards and runs."""

from __future__ import annotations

import argparse
from pathlib import Path

from gpukernel import report
from gpukernel.bench import history, results


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="+", type=Path, help="files from --gpukernel-save, or folders of them"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("report.html"),
        help="a .html page or a .md summary (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    files = [file for path in args.results for file in results.files_in(path)]
    if not files:
        raise ValueError(f"there are no saved results in {', '.join(map(str, args.results))}")
    if args.output.suffix.lower() == ".json":
        raise ValueError(f"{args.output} would be a page, not JSON; name a .html or .md file")
    runs = history.merge_shards(map(results.load, files))
    report.write(args.output, runs)
    print(f"{args.output}: {len(runs[-1].tests)} tests, and {len(runs) - 1} earlier runs")
    return 0
