"""The `gpukernel` command. It exits 0, 1 (the answer is no) or 2 (bad usage or input)."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from gpukernel.core.errors import GpuKernelError

# Each is a module of this package with `configure(parser)` and `run(args)`.
_COMMANDS = {
    "info": "list devices and compilers, and what is missing",
    "stress": "test config validation, correction and expansion on random configs",
    "tune": "time a kernel family's configs over shapes",
    "train": "turn sweeps into a predictor model",
    "pack": "create, list, extract, verify and compare kpack archives",
    "shapes": "print a model's GEMMs, or extend profiling tables with real shapes",
    "report": "make a page from saved results",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    args = _parser(words[0] if words else "").parse_args(words)
    try:
        status: int = args.run_command(args)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (GpuKernelError, OSError, ValueError) as error:
        print(f"gpukernel {words[0]}: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gpukernel", description="Tools for testing GPU kernels.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:  # the others' imports would only cost time
            module = importlib.import_module(f"{__name__}.{name}")
            module.configure(subparser)
            subparser.set_defaults(run_command=module.run)
    return parser
