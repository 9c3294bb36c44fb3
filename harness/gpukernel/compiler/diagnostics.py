"""Reads a failed compiler's log, to tell a wrong source from a wrong name or a failing machine."""

from __future__ import annotations

import errno
import os
import re

from gpukernel.compiler.declarations import kernel_names
from gpukernel.compiler.entry import ENTRY_LABEL
from gpukernel.compiler.records import Request
from gpukernel.core.errors import CompileError

_MISSING = re.compile("cannot open source|No such file|file not found")
_SHORTAGES = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.ENOMEM, errno.EMFILE, errno.EIO, errno.EROFS)
# A driver outlives the programs that it runs, and reports their death as an error of its own.
_DEATH = re.compile(
    "|".join(map(os.strerror, (*_SHORTAGES, errno.EAGAIN)))
    + r"|internal (compiler )?error|(with|to|by) signal|signal terminated|^(Killed|Terminated|Aborted)"
    r"|Segmentation fault|File size limit|out of memory|memory exhausted|cannot execute|unable to execute"
    r"|(error|while|when) (writing|closing)|write (error|failed)|could not (open|write) output",
    re.IGNORECASE | re.MULTILINE,
)
_OUR_FILES = (ENTRY_LABEL, "<gpukernel>", "__nv_name_map")  # the last is NVRTC's own look-up of the name


def compile_error(request: Request, compiler: str, log: str) -> CompileError:
    """The error for a compiler that ended with a failure."""
    without_source = re.sub(r"(?m)^ .*", "", log)
    if not log.strip() or _DEATH.search(without_source):
        return crash(request, compiler, log)
    text = f"{compiler} could not build {request.subject}:\n{log.strip()}"
    error = CompileError(text, log=log, cause="missing" if _MISSING.search(without_source) else "source")
    if request.siblings and ENTRY_LABEL in log:  # one of them may have been misread
        error.cause = "entry"
    if not error.errors or not all(any(label in line for label in _OUR_FILES) for line in error.errors):
        return error
    known = ", ".join(kernel_names(request.text)) if request.kind == "kernel" else ""
    text = f"{request.label} has no single {request.kind} named {request.name!r}"
    text += f"; it declares {known}" if known else ""
    advice = (
        "A template needs its arguments, as in 'gemm<128, 64>'; an overload its parameters, "
        "as in 'scale(float*, int)'; a host launcher needs device.function"
    )
    return CompileError(f"{text}. {advice}.\n{compiler} says: {error.diagnostic}", log=log, cause="entry")


def crash(request: Request, compiler: str, log: str) -> CompileError:
    """The error for a build that ended with no verdict on the source."""
    return CompileError(
        f"{compiler} did not finish building {request.subject}; "
        f"check the free memory, the room in TMPDIR, and ulimit:\n{log.strip()}",
        log=log,
        cause="crash",
    )
