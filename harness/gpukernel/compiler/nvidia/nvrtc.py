"""Compiles device code with NVRTC, in a child process that is kept for the next kernel."""

from __future__ import annotations

import atexit
import marshal
import os
import re
import selectors
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from gpukernel.compiler import flags, reads
from gpukernel.compiler.diagnostics import compile_error
from gpukernel.compiler.entry import expressions, translation_unit
from gpukernel.compiler.nvidia import install, output
from gpukernel.compiler.programs import Program, file_identity, time_limit
from gpukernel.compiler.records import Binary, Request
from gpukernel.core.arch import Arch

# The few standard headers that kernels include out of habit; NVRTC has none.
STAND_INS = Path(__file__).with_name("include")
HOST_CODE = re.compile(
    r"cannot open source file|host (function|variable)s? |execution space|namespace \"std\""
)
_FOR_THE_HOST = re.compile(
    r"-O\d?|-g|-(Xcompiler|ccbin|cudart|default-stream|Xfatbin|Xnvlink)=.*"
    r"|--?(expt-[\w-]+|extended-lambda|forward-unknown-[\w-]+|Wno-deprecated-gpu-targets)"
)
_CHILD = Path(__file__).with_name("nvrtc_child.py")
_idle: dict[tuple[int, Path], list[Program]] = {}  # by process, as a fork must not share its parent's


def identity() -> str:
    """Names the libraries that may be used; empty if there is none."""
    return " ".join(
        file_identity(each.library) for each in (install.nvrtc(), *install.nvrtc_wheels()) if each
    )


def compile_kernel(found: install.Nvrtc, request: Request, arch: Arch) -> Binary:
    options = [
        f"--gpu-architecture={output.target(request, arch)}",
        "--ptxas-options=-v",
        # NVRTC's own cache would start the driver, and a hit there has no assembler's report.
        *(["--no-cache"] if found.version >= (12, 9) else []),
        *filter(None, map(_respelled, output.common_options(request))),
        *(f"-I{folder}" for folder in (*found.include_dirs, STAND_INS)),
    ]
    names = [f"&{name}".encode() for name in expressions(request)]
    job = bytes(Path.cwd()), translation_unit(request, on_host=False), names, [*map(os.fsencode, options)]
    result = _run(found.library, request, job)
    entered, log = [*map(os.fsdecode, result["entered"])], result["log"].decode(errors="replace")
    is_whole = bool(entered) if result["status"] else "__nv_name_map" in entered  # which it includes last
    reads.note(entered, is_whole=is_whole)
    if result["status"]:
        raise compile_error(request, "NVRTC", log)
    symbols = [symbol.decode() for symbol in result["symbols"]]
    return output.kernel_binary(
        request, result["cubin"], result["ptx"].decode(errors="replace"), symbols, log
    )


def _run(library: Path, request: Request, job: tuple[Any, ...]) -> Any:
    idle = _idle.setdefault((os.getpid(), library), [])
    try:
        child = idle.pop()
        if child.poll() is not None:
            child.end()
            raise IndexError
    except IndexError:
        command = [sys.executable, "-I", "-S", str(_CHILD), str(library)]
        child = Program(request, "NVRTC", command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    assert child.stdin and child.stdout
    try:
        child.stdin.write(marshal.dumps(job))
        child.stdin.flush()
        with selectors.PollSelector() as selector:
            selector.register(child.stdout, selectors.EVENT_READ)
            if not selector.select(time_limit()):
                raise child.timeout(request)
        result = marshal.load(child.stdout)
    except BaseException as error:
        child.end()
        if isinstance(error, EOFError | BrokenPipeError):
            raise child.crash(request, "") from None
        raise
    idle.append(child)
    return result


@atexit.register
def _end_children() -> None:
    for (pid, _), children in _idle.items():
        for child in children if pid == os.getpid() else ():
            child.end()


def _respelled(option: str) -> str | None:
    if search := flags.SEARCH_FLAG.fullmatch(option):
        return f"-I{search[2]}"
    if option.startswith("-include"):
        return f"--pre-include={option.removeprefix('-include')}"
    return None if _FOR_THE_HOST.fullmatch(option) or flags.LINK_FLAG.fullmatch(option) else option
