"""An fp32 GEMM in CUDA C++, with six parameters."""

import functools
import itertools
from pathlib import Path

from gpukernel import Gemm, cdiv
from gpukernel.tuning import Family

SOURCE = Path(__file__).with_name("simt.cu")
SPACE = {
    "tile_m": [16, 32, 64, 128],
    "tile_n": [16, 32, 64, 128],
    "tile_k": [8, 16, 32],
    "each_m": [2, 4, 8],
    "each_n": [2, 4, 8],
    "prefetch": [0, 1],
}
SIZES = [
    (16, 4096, 512),
    (32, 1024, 1024),
    (64, 8192, 256),
    (128, 128, 1024),
    (200, 1000, 300),
    (256, 2048, 512),
    (512, 512, 512),
    (768, 768, 128),
    (1024, 1024, 256),
    (2048, 2048, 64),
    (3000, 96, 384),
    (4096, 512, 128),
    # The search was developed on the last eight alone.
    (8, 2048, 768),
    (48, 3072, 512),
    (96, 640, 896),
    (320, 320, 640),
    (384, 4096, 192),
    (1000, 700, 250),
    (1536, 1536, 128),
    (6000, 48, 256),
]
PROBLEMS = [Gemm(*sizes, dtype="fp32", layout="rrr") for sizes in SIZES]
RAGGED = Gemm(150, 139, 77, dtype="fp32", layout="rrr")


def threads(config):
    return config["tile_m"] // config["each_m"] * (config["tile_n"] // config["each_n"])


def is_sensible(config):
    """A thread prefetches at most 64 values."""
    staged = (config["tile_m"] + config["tile_n"]) * config["tile_k"]
    return max(32, staged // 64) <= threads(config) <= 512


@functools.cache
def kernel(device, name):
    return device.kernel(SOURCE, name)


def run(p, a, b, c, config):
    name = "simt<{tile_m}, {tile_n}, {tile_k}, {each_m}, {each_n}, {prefetch}>".format_map(config)
    grid = cdiv(p.n, config["tile_n"]), cdiv(p.m, config["tile_m"])
    kernel(c.device, name)(a, b, c, p.m, p.n, p.k, grid=grid, block=threads(config))


_GRID = (dict(zip(SPACE, values, strict=True)) for values in itertools.product(*SPACE.values()))
family = Family(run, list(filter(is_sensible, _GRID)))
