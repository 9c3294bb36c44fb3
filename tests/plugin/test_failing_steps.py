"""Each step of a build dies, or finds its disk full. test_stored.py does the same to the files of a run."""

import random
import shutil
import uuid

import pytest

from gpukernel.bench import results

WRONG = """
import numpy as np
from gpukernel import check_kernel
def test_wrong(device):
    copy = device.kernel("__global__ void k(float* x, float* y) {{ *y = -*x; }} // {unique}", "k")
    check_kernel(device, lambda x, y: copy(x, y, grid=1, block=1), np.copy, [np.ones(1, np.float32)])
"""
# The step has only so much room for a file. Past that, a write fails or the writer is killed.
CRAMPED = """
import contextlib, resource, signal, pytest
from gpukernel.compiler import cache, nvidia
from gpukernel.emulator import source
@contextlib.contextmanager
def cramped():
    print("cramped", flush=True)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {kills} else signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, -1))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
@pytest.fixture(autouse=True)
def harm(device):
    {function} = cramped()({function})
"""
WRITERS = {"cache": "cache.Cache.put", "temporary folder": "source.compile_request"}
PROGRAMS = {"compiler": "cc1plus", "linker": "collect2"}


@pytest.fixture(scope="module")
def gxx(tmp_path_factory):
    """It runs $HARM before it starts the program that $HARMED names."""
    outer, inner = (tmp_path_factory.mktemp("gxx") / name for name in ("g++", "step"))
    inner.write_text('#!/bin/sh\n[ "${1##*/}" = "$HARMED" ] && eval "$HARM"\nexec "$@"\n')
    outer.write_text(f'#!/bin/sh\nexec {shutil.which("g++")} -wrapper {inner} "$@"\n')
    for script in (outer, inner):
        script.chmod(0o755)
    return outer


@pytest.mark.slow
@pytest.mark.parametrize("kills", [True, False], ids=["killed", "disk full"])
@pytest.mark.parametrize("step", [*PROGRAMS, *WRITERS])
def test_a_wrong_kernel_never_passes_and_nothing_is_lost(project, monkeypatch, gxx, step, kills):
    def run(name):
        return project.run_pytest(name, "--gpukernel-engine=source", "--gpukernel-save=run.json")

    monkeypatch.setenv("CXX", str(gxx))
    project.makepyfile(test_wrong=WRONG.format(unique=uuid.uuid4()), test_kept="def test_kept(device): pass")
    run("test_kept.py").assert_outcomes(passed=1)
    room = random.Random(f"{step} {kills}").randrange(1, 400)
    with monkeypatch.context() as harm:
        harm.setenv("HARMED", PROGRAMS.get(step, ""))
        harm.setenv("HARM", "kill -9 $$" if kills else "trap '' XFSZ; ulimit -f 0")
        cramped = CRAMPED.format(function=WRITERS[step], room=room, kills=kills) if step in WRITERS else ""
        conftest = project.makeconftest(cramped)
        harmed = run("test_wrong.py")
    harmed.assert_outcomes(failed=1)
    assert harmed.ret == 1
    assert "cramped" in harmed.stdout.str() or "CompileError" in harmed.stdout.str()
    assert "test_kept" in repr(results.load(project.path / "run.json"))
    conftest.unlink()
    run("test_wrong.py").stdout.fnmatch_lines(["*KernelCheckError: values*"])
