"""No compiler runs for ever, or outlives the process that wanted it."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpukernel import CompileError
from gpukernel.compiler.building import build
from gpukernel.compiler.cache import Cache
from gpukernel.compiler.nvidia import install
from gpukernel.compiler.records import VOID, Binary, Request
from gpukernel.core import arch, settings
from gpukernel.emulator import source as emulator

# Each level includes the next twice, so that this takes hours, and little memory.
ENDLESS = "#if DEPTH < {0}\n#include <level{1}.h>\n#include <level{1}.h>\n#endif\n"
KERNEL = "#define DEPTH 0\n#include <level0.h>\n__global__ void k() {}"


@pytest.fixture
def endless(tmp_path):
    for level in range(41):
        (tmp_path / f"level{level}.h").write_text(ENDLESS.format(40 - level, level + 1))
    return tmp_path


def working_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == folder and int(process.name) != os.getpid():
                found.append((process / "comm").read_text().strip())
    return found


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("tools", [None, emulator], ids=["NVRTC", "g++"])
def test_a_compile_that_takes_too_long_is_an_error(tools, endless, origins, monkeypatch):
    if not (tools or install.nvrtc()):
        pytest.skip("NVRTC is not installed")
    monkeypatch.chdir(endless)
    request, sm_80 = Request.of("kernel", KERNEL, "k", include_dirs=[endless]), arch.resolve("sm_80")
    with (
        settings.override(compile_timeout=0.3),
        pytest.raises(CompileError, match=r"in 0\.3 s; --gpukernel-compile-timeout"),
    ):
        build(request, sm_80, tools=tools)
    wait_for(lambda: not working_in(endless))
    assert tools or build(Request.of("kernel", "__global__ void k() {}", "k"), sm_80).resources


def test_a_kill_leaves_no_compiler_and_the_next_run_clears_its_folder(endless):
    script = f"""
import sys
from gpukernel.compiler.building import build
from gpukernel.compiler.records import Request
from gpukernel.core import arch
from gpukernel.emulator import source
build(Request.of("kernel", {KERNEL!r}, "k", include_dirs=["."]), arch.resolve("sm_80"), tools=source)
"""
    (endless / "tmp").mkdir()
    environment = {**os.environ, "TMPDIR": str(endless / "tmp")}
    later = [sys.executable, "-c", "from gpukernel.compiler.scratch import *\nwith scratch_folder(): pass"]
    with subprocess.Popen([sys.executable, "-c", script], cwd=endless, env=environment) as child:
        try:
            wait_for(lambda: "cc1plus" in working_in(endless))
            subprocess.run(later, env=environment, check=True)
        finally:
            child.kill()
    wait_for(lambda: not working_in(endless))
    assert list((endless / "tmp").iterdir()), "it was in use when another run came by"
    subprocess.run(later, env=environment, check=True)
    assert not list((endless / "tmp").iterdir())


def test_a_full_cache_is_not_scanned_at_every_write(tmp_path, monkeypatch):
    scans, entries = [], Cache._entries
    monkeypatch.setattr(Cache, "_entries", lambda self: scans.append(1) or entries(self))
    with settings.override(cache_dir=tmp_path, cache_bytes=2**20):
        for number in range(400):
            Cache().put(str(number), Binary("host", bytes(8000), "", (), VOID))
        assert len(scans) < 30
        assert 0.8 * 2**20 < Cache().size() <= 2**20
