"""Runs compilers as child processes, in scratch folders."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from gpukernel.compiler.entry import compile_error, define_lines
from gpukernel.compiler.records import PathLike, Request


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gpukernel-") as folder:
        yield Path(folder)


def run_compiler(request: Request, compiler: str, command: Sequence[PathLike], scratch: Path) -> str:
    """Run one step of a build and return what it printed. A failure or a crash is a `CompileError`."""
    # Messages are parsed, so they must be in English; and a killed compiler leaves its litter in TMPDIR.
    environment = {**os.environ, "LC_ALL": "C", "TMPDIR": str(scratch)}
    try:
        done = subprocess.run(command, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, env=environment)
    except OSError as error:
        raise compile_error(request, compiler, f"it could not be started: {error}") from None
    log = done.stdout.decode(errors="replace")
    if done.returncode < 0:
        log += f"\n{compiler} crashed: {signal.strsignal(-done.returncode)}"
    if done.returncode:
        raise compile_error(request, compiler, log)
    return log


def ask(*command: PathLike) -> str:
    """What a program prints about itself; nothing if it cannot run."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(command, input="", capture_output=True, errors="replace", timeout=60).stdout
    return ""


def file_identity(path: PathLike) -> str:
    """Text that changes when a program or library is replaced, without the cost of running it."""
    real = Path(path).resolve()
    status = real.stat()
    return f"{real}:{status.st_size}:{status.st_mtime_ns}"


def link_inputs(request: Request, scratch: Path, *, linker_prefix: str = "-Wl,") -> list[str]:
    """Compiler arguments for the further files of a host function. Sources see its macros and prelude."""
    arguments = []
    for index, path in enumerate(request.linked):
        if ".so" in path.suffixes:
            arguments += [f"-L{path.parent}", f"-l:{path.name}", f"{linker_prefix}-rpath,{path.parent}"]
        elif path.suffix in (".a", ".o", ".c"):
            arguments.append(str(path))
        else:
            wrapper = scratch / f"linked{index}.cu"
            text = f'{define_lines(request)}{request.prelude}\n#include "{path}"\n'
            wrapper.write_text(text, encoding="utf-8")
            arguments.append(str(wrapper))
    return arguments
