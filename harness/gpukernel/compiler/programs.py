"""Runs compilers as child processes, in scratch folders."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from gpukernel.compiler import reads
from gpukernel.compiler.diagnostics import compile_error, crash
from gpukernel.compiler.entry import define_lines
from gpukernel.compiler.records import PathLike, Request

# Each run of g++ adds to one list, as a Makefile's rule, and each run of clang to the other, a file a line.
_GCC_READS, _CLANG_READS = "gcc.reads", "clang.reads"


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder, under a name that any compiler can take."""
    with tempfile.TemporaryDirectory(prefix="gpukernel-") as folder:
        yield plain_name(Path(folder).parent) / Path(folder).name


def plain_name(folder: Path) -> Path:
    """A name for `folder` with no space, comma, quote or other character that a shell or nvcc acts on."""
    is_plain = re.fullmatch(r"[\w/.+-]+", str(folder), re.ASCII)
    return folder if is_plain else _alias(folder, folder.stat().st_ino, os.getpid())


@functools.cache
def _alias(folder: Path, _inode: int, pid: int) -> Path:
    return Path(f"/proc/{pid}/fd/{os.open(folder, os.O_RDONLY)}")


def clang_reporting(scratch: Path) -> list[str]:
    """The options that have clang say what it reads."""
    wanted = ("-header-include-file", str(scratch / _CLANG_READS), "-sys-header-deps")
    return [word for option in wanted for word in ("-Xclang", option)]


def run_compiler(request: Request, compiler: str, command: Sequence[PathLike], scratch: Path) -> str:
    """Run one step of a build and return what it printed. A failure or a crash is a `CompileError`."""
    # Messages are parsed, so they must be in English; and a killed compiler leaves its litter in TMPDIR.
    environment = {**os.environ, "LC_ALL": "C", "TMPDIR": str(scratch)}
    environment.pop("DEPENDENCIES_OUTPUT", None)  # it would win over the next, and omits -isystem's files
    environment["SUNPRO_DEPENDENCIES"] = str(scratch / _GCC_READS)
    try:
        done = subprocess.run(command, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, env=environment)
    except OSError as error:
        raise crash(request, compiler, f"it could not be started: {error}") from None
    log = done.stdout.decode(errors="replace")
    reads.note(path for path in _files_read(scratch, done.stdout) if not path.startswith(str(scratch)))
    if done.returncode < 0:
        raise crash(request, compiler, f"{log}\n{compiler} crashed: {signal.strsignal(-done.returncode)}")
    if done.returncode:
        raise compile_error(request, compiler, log)
    return log


def _files_read(scratch: Path, log: bytes) -> Iterator[str]:
    with contextlib.suppress(FileNotFoundError):
        for word in re.findall(r"(?:\\[ \t]|[^ \t\n])+", os.fsdecode((scratch / _GCC_READS).read_bytes())):
            yield re.sub(r"\\([ \t#])|\$(\$)", r"\1\2", word)
    with contextlib.suppress(FileNotFoundError):
        yield from re.sub(r"\\(.)", r"\1", os.fsdecode((scratch / _CLANG_READS).read_bytes())).split("\n")
    # The linker's --trace. A shared library is not part of the result.
    yield from re.findall(r"(?m)^\(?(.+?\.[ao])(?:$|[()])", os.fsdecode(log))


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
