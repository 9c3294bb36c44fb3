"""What isolation costs, and what xdist gains: python benchmarks/plugin.py [--workers 8]

Isolation is timed on examples/sgemm with a warm cache. The xdist suite compiles and checks 144 kernels
from a cold cache, and needs as many free cores as workers. Only the plugins that our installation brings
are loaded: others can add seconds to every process, which flatters the first figure and spoils the second.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples" / "sgemm"
PLUGINS = ["-p", "gpukernel", "-p", "xdist", "-p", "hypothesispytest", "-p", "no:cacheprovider"]
COMPILE_HEAVY = """
import pytest
from gpukernel import Gemm, check_gemm
from gpukernel_kernels import candidates, gemm

@pytest.mark.parametrize("rank", range(3))
@pytest.mark.parametrize("out_dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
@pytest.mark.parametrize("layout", ["rcr", "rrr", "crr", "ccr", "rcc", "rrc", "crc", "ccc"])
def test_kernel(device, layout, dtype, out_dtype, rank):
    problem = Gemm(301, 301, 301, dtype=dtype, out_dtype=out_dtype, layout=layout)
    config = candidates(problem, device)[rank]
    check_gemm(device, lambda *arguments: gemm(*arguments, config=config), problem)
"""


def seconds(folder, *arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "pytest", "-q", *PLUGINS, ".", *arguments]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - start


def isolation(rounds):
    sides = [f"--gpukernel-isolation={each}" for each in ("on", "off")]
    times = [[seconds(EXAMPLE, side) for side in sides] for _ in range(rounds + 1)][1:]
    with_it, without = map(statistics.median, zip(*times, strict=True))
    print(
        f"with isolation {with_it:.2f} s, without {without:.2f} s: {with_it / without - 1:+.1%}", flush=True
    )
    return with_it <= 1.1 * without


def xdist(workers):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_heavy.py").write_text(COMPILE_HEAVY)
        serial, spread = (seconds(folder, f"-n{n}", f"--gpukernel-cache-dir=cache{n}") for n in (0, workers))
    print(f"serially {serial:.1f} s, with -n {workers} {spread:.1f} s: {serial / spread:.2f} times as fast")
    return serial / spread >= 5 / 8 * workers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--workers", type=int, default=8, help="0 leaves xdist out")
    options = parser.parse_args()
    return not all([isolation(options.rounds), not options.workers or xdist(options.workers)])


if __name__ == "__main__":
    sys.exit(main())
