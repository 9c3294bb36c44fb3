"""A bf16 GEMM in Triton, with the five parameters that `autotune` lists usually vary."""

import functools

import torch
import triton
import triton.language as tl

from gpukernel import Gemm, cdiv
from gpukernel.tuning import Family

SPACE = {
    "block_m": [16, 32, 64, 128],
    "block_n": [16, 32, 64, 128],
    "block_k": [32, 64, 128, 256],
    "num_warps": [2, 4, 8],
    "num_stages": [2, 3, 4],
}
# Multiples of 16, so that Triton compiles each config once for all of them.
SIZES = [
    (16, 4096, 4096),
    (32, 7168, 2048),
    (64, 1024, 4096),
    (128, 5120, 1024),
    (208, 1008, 1200),
    (256, 2048, 2048),
    (512, 512, 2048),
    (768, 3072, 768),
    (1024, 1024, 1024),
    (2048, 2048, 256),
    (3008, 96, 1536),
    (4096, 512, 512),
    # The search was developed on the last eight alone.
    (16, 2048, 3072),
    (48, 4096, 1536),
    (96, 1536, 2048),
    (320, 640, 2560),
    (384, 4096, 1024),
    (1008, 704, 1504),
    (1536, 1536, 512),
    (6000, 256, 768),
]
PROBLEMS = [Gemm(*sizes, dtype="bf16", layout="rcr") for sizes in SIZES]
RAGGED = Gemm(144, 176, 592, dtype="bf16", layout="rcr")


@triton.jit
def matmul(a, b, c, m, n, k, block_m: tl.constexpr, block_n: tl.constexpr, block_k: tl.constexpr):
    rows = tl.program_id(0) * block_m + tl.arange(0, block_m)[:, None]
    columns = tl.program_id(1) * block_n + tl.arange(0, block_n)[None, :]
    along = tl.arange(0, block_k)
    a, b = a + rows * k + along[None, :], b + columns * k + along[:, None]
    sums = tl.zeros((block_m, block_n), tl.float32)
    for start in range(0, k, block_k):
        x = tl.load(a + start, (rows < m) & (along[None, :] < k - start), 0.0)
        y = tl.load(b + start, (columns < n) & (along[:, None] < k - start), 0.0)
        sums = tl.dot(x, y, sums)
    tl.store(c + rows * n + columns, sums, (rows < m) & (columns < n))


@functools.lru_cache(maxsize=3)
def tensor(array):
    return torch.from_dlpack(array)


def run(p, a, b, c, config):
    grid = cdiv(p.m, config["block_m"]), cdiv(p.n, config["block_n"])
    matmul[grid](tensor(a), tensor(b), tensor(c), p.m, p.n, p.k, **config)


family = Family(run, SPACE)
