"""A kernel with parameters of its own, described once for the stress test, the tuner and the gate."""

from pathlib import Path

from gpukernel import cdiv
from gpukernel.tuning import Family

SPACE = {"tile": [32, 64], "each": [2, 4], "depth": [8, 32]}


def build(device, config):
    name = "blocked<{tile}, {each}, {depth}>".format_map(config)
    return device.kernel(Path(__file__).with_name("blocked.cu"), name)


def run(p, a, b, c, config):
    tile, threads = config["tile"], (config["tile"] // config["each"]) ** 2
    build(c.device, config)(a, b, c, p.m, p.n, p.k, grid=(cdiv(p.n, tile), cdiv(p.m, tile)), block=threads)


family = Family(run, SPACE)
