"""Runs compilers as child processes, which end with this one, or when their time is up."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Any

from gpukernel.compiler import reads
from gpukernel.compiler.diagnostics import compile_error, crash
from gpukernel.compiler.entry import define_lines, include_line, write_source
from gpukernel.compiler.records import PathLike, Request
from gpukernel.core import settings
from gpukernel.core.errors import CompileError
from gpukernel.core.processes import kill_group_on_hangup

# Each run of g++ adds to one list, as a Makefile's rule, and each run of clang to the other, a file a line.
_GCC_READS, _CLANG_READS = "gcc.reads", "clang.reads"
_LONGEST_POLL = 2e6  # seconds


class Program(subprocess.Popen[bytes]):
    """A compiler and all that it starts, as a process group that the kernel kills if we die."""

    def __init__(self, request: Request, name: str, command: Sequence[PathLike], **options: Any) -> None:
        self.name, (hangup, lifeline) = name, os.pipe()
        self._lifeline = os.fdopen(lifeline, "wb")
        try:
            super().__init__(command, start_new_session=True, pass_fds=[hangup], **options)
            kill_group_on_hangup(hangup, self.pid)
        except OSError as error:
            self._lifeline.close()
            raise crash(request, name, f"it could not be started: {error}") from None
        finally:
            os.close(hangup)

    def end(self) -> None:
        if self.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
        self._lifeline.close()
        with contextlib.suppress(BrokenPipeError):
            self.__exit__(None, None, None)

    def crash(self, request: Request, log: str) -> CompileError:
        how = signal.strsignal(-self.returncode) if self.returncode < 0 else f"status {self.returncode}"
        return crash(request, self.name, f"{log}\n{self.name} crashed: {how}")

    def timeout(self, request: Request) -> CompileError:
        return CompileError(
            f"{self.name} did not finish building {request.subject} in {time_limit():g} s; "
            "--gpukernel-compile-timeout sets that limit",
            cause="crash",
        )


def time_limit() -> float:
    return min(settings.current().compile_timeout, _LONGEST_POLL)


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
    child = Program(request, compiler, command, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, env=environment)
    try:
        printed, _ = child.communicate(timeout=time_limit())
    except subprocess.TimeoutExpired:
        raise child.timeout(request) from None
    finally:
        child.end()
    log = printed.decode(errors="replace")
    reads.note(path for path in _files_read(scratch, printed) if not path.startswith(str(scratch)))
    if child.returncode < 0:
        raise child.crash(request, log)
    if child.returncode:
        raise compile_error(request, compiler, re.sub(r"(?m)^/\S*(\.so[.\d]*|\.[ao])\n", "", log))  # --trace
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


def link_inputs(request: Request, scratch: Path) -> tuple[list[str], list[str]]:
    """The further files of a host function, under names in `scratch`, and the options for shared libraries.

    Sources see the function's macros and prelude.
    """
    files, options = [], []
    for index, path in enumerate(request.linked):
        name = scratch / f"linked{index}{path.suffix if path.suffix in ('.a', '.o', '.c') else '.cu'}"
        if ".so" in path.suffixes:
            options += [*search_at_run_time(path.parent), f"-l:{path.name}"]
            continue
        if name.suffix in (".a", ".o"):
            name.symlink_to(path)
        else:
            first = f"{define_lines(request)}{request.prelude}\n" if name.suffix == ".cu" else ""
            write_source(name, first + include_line(path))
        files.append(str(name))
    return files, options


def search_at_run_time(folder: Path) -> list[str]:
    return [f"-L{folder}", "-Xlinker", "-rpath", "-Xlinker", str(folder)]  # -Wl would split at commas
