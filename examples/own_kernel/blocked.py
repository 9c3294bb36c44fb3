"""A kernel with parameters of its own, described once for the stress test, the tuner and the gate."""

from pathlib import Path

from gpukernel import cdiv
from gpukernel.tuning import Family

SPACE = {"tile": [32, 64], "each": [2, 4], "depth": [8, 32]}


def run(p, a, b, c, config):
    tile, each, depth = (config[name] for name in SPACE)
    kernel = c.device.kernel(Path(__file__).with_name("blocked.cu"), f"blocked<{tile}, {each}, {depth}>")
    kernel(a, b, c, p.m, p.n, p.k, grid=(cdiv(p.n, tile), cdiv(p.m, tile)), block=(tile // each) ** 2)


family = Family(run, SPACE)
