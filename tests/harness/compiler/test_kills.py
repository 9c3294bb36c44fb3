"""Workers that share a cache are killed at random while they compile."""

import subprocess
import sys

import pytest

# Forks, so that each worker is in the compiler or the cache from its first millisecond.
SCRIPT = """
import os, random, signal, time
from gpukernel.compiler.building import build
from gpukernel.compiler.records import Request
from gpukernel.core import arch

def is_right(number):
    request = Request.of("kernel", f"__global__ void store(int* x) {{ *x = {70000 + number}; }}", "store")
    return str(70000 + number) in build(request, arch.resolve("sm_80")).assembly

def worker(first):
    if pid := os.fork():
        return pid
    try:
        for number in range(first, first + 1000):
            if not is_right(number):
                break
    finally:
        os._exit(1)

is_right(-1)
start = time.perf_counter()
is_right(-2)
one_build, draw = time.perf_counter() - start, random.Random(0)
for first in range(0, 100, 2):
    for pid in [worker(first), worker(first)]:
        time.sleep(draw.uniform(0, 1.5 * one_build))
        os.kill(pid, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL
print(sum(map(is_right, range(100))), "are right")
"""


@pytest.mark.slow
def test_a_hundred_kills_leave_no_wrong_binary_and_no_lock(tmp_path, monkeypatch):
    pytest.importorskip("cuda.bindings.nvrtc")
    monkeypatch.setenv("GPUKERNEL_CACHE_DIR", str(tmp_path))
    assert (
        subprocess.check_output([sys.executable, "-c", SCRIPT], text=True, timeout=280) == "100 are right\n"
    )
