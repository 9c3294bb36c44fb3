"""From saving a kernel to pytest's verdict on one 256^3 case: fresh, in watch mode, and with CuPy.

    python benchmarks/edit_to_verdict.py [--rounds N] [--earlier CHECKOUT]

It needs torch. On an NVIDIA GPU it needs CuPy too; with none, it uses the emulator and leaves CuPy out.
Each save changes the kernel, so every side compiles it. Each side loads only the plugins that its own
installation brings. A first round, not counted, fills the caches that outlast an edit. The sides take turns,
so a watcher has the others' time between two saves, as it would have its user's.
"""

import argparse
import contextlib
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gpukernel.device import visible_gpus

KERNEL = Path(__file__).parents[1] / "examples" / "sgemm" / "sgemm.cu"
OURS = """
from pathlib import Path
from gpukernel import Gemm, check_gemm

def test_sgemm(device):
    sgemm = device.kernel(Path("sgemm.cu"), "sgemm")

    def run(p, a, b, c):
        sgemm(p.m, p.n, p.k, p.alpha, a, p.lda, b, p.ldb, p.beta, c, p.ldc, grid=(16, 16), block=(16, 16))

    check_gemm(device, run, Gemm(256, 256, 256, layout="rrr"))
"""
CUPY = """
from pathlib import Path
import cupy
import numpy as np

def test_sgemm():
    sgemm = cupy.RawKernel(Path("sgemm.cu").read_text(), "sgemm")
    a, b = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
    c, n = cupy.empty((256, 256), np.float32), np.int32(256)
    arguments = (n, n, n, np.float32(1), cupy.asarray(a), n, cupy.asarray(b), n, np.float32(0), c, n)
    sgemm((16, 16), (16, 16), arguments)
    np.testing.assert_allclose(c.get(), a @ b, atol=1e-3)
"""
PLUGINS = ("-p", "pytest_gpukernel.plugin", "-p", "xdist.plugin", "-p", "_hypothesis_pytestplugin")
# A side, its peer, and the most that it may take of the peer's time.
BARS = (
    ("fresh", "CuPy", 1),
    ("watch", "CuPy", 0.25),
    ("watch, torch", "fresh, torch", 0.25),
    ("fresh", "fresh, earlier", 1),
)
SETTLING_SECONDS = 1.0  # after a verdict, in which a watcher prepares its next round and would slow another


class Side:
    def __init__(self, stack, test, *options, **variables):
        self.stack, self.pytest, self.watches = stack, None, "--gpukernel-watch" in options
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.command = [sys.executable, "-m", "pytest", "-q", *options]
        self.environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
        (self.folder / "test_sgemm.py").write_text(test)

    def seconds_to_verdict(self):
        edit = f"if (m == -{time.time_ns() % 10**9}) return;\n  float sum = 0;"
        source = KERNEL.read_text().replace("float sum = 0;", edit)
        start = time.perf_counter()
        (self.folder / "sgemm.cu").write_text(source)
        if not (self.watches and self.pytest):
            self.start()
        said = self.until(r" in [\d.]+s")
        seconds = time.perf_counter() - start
        if "1 passed" not in said:
            sys.exit(said)
        if self.watches:
            self.until("^watching")
            time.sleep(SETTLING_SECONDS)
        else:
            self.pytest.wait()
        return seconds

    def start(self):
        options = {"cwd": self.folder, "env": self.environment, "text": True, "stdin": subprocess.DEVNULL}
        process = subprocess.Popen(self.command, stdout=subprocess.PIPE, **options)
        self.pytest = self.stack.enter_context(process)
        self.stack.callback(process.send_signal, signal.SIGTERM)

    def until(self, pattern):
        said = ""
        for line in self.pytest.stdout:
            said += line
            if re.search(pattern, line):
                return said
        sys.exit(said)


def sides_of(stack, earlier):
    sides = {}
    for suffix, test in (("", OURS), (", torch", f"import torch{OURS}")):
        sides[f"watch{suffix}"] = Side(stack, test, *PLUGINS, "--gpukernel-watch")
        sides[f"fresh{suffix}"] = Side(stack, test, *PLUGINS)
    if visible_gpus():
        sides["CuPy"] = Side(stack, CUPY)
    if earlier:
        folders = (str(earlier.absolute() / name) for name in ("", "harness", "kernels", "models"))
        sides["fresh, earlier"] = Side(stack, OURS, *PLUGINS, PYTHONPATH=os.pathsep.join(folders))
    return sides


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--earlier", type=Path, help="a checkout of an earlier release, to time too")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        sides = sides_of(stack, arguments.earlier)
        times = {name: [] for name in sides}
        for _ in range(arguments.rounds + 1):
            for name, side in sides.items():
                times[name].append(side.seconds_to_verdict())
            print(*(f"{name}: {each[-1]:.3f} s" for name, each in times.items()), sep="; ", flush=True)
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    missed = False
    for name, peer, bar in (each for each in BARS if each[1] in sides):
        ratio = medians[name] / medians[peer]
        print(
            f"{name} ({medians[name]:.2f} s) takes {ratio:.2f} of {peer} ({medians[peer]:.2f} s); bar {bar}"
        )
        missed |= ratio > bar
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
