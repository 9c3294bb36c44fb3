"""Each program takes several rows, so that it uses its shared memory again."""

import triton
import triton.language as tl


@triton.jit
def softmax(x, y, rows, columns, block: tl.constexpr):
    at = tl.arange(0, block)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=3):
        values = tl.load(x + row * columns + at, at < columns, -float("inf"))
        powers = tl.exp(values - tl.max(values))
        tl.store(y + row * columns + at, powers / tl.sum(powers), at < columns)


@triton.jit
def layer_norm(x, y, rows, columns, block: tl.constexpr):
    at = tl.arange(0, block)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        values = tl.load(x + row * columns + at, at < columns, 0.0)
        centred = tl.where(at < columns, values - tl.sum(values) / columns, 0.0)
        deviation = tl.sqrt(tl.sum(centred * centred) / columns + 1e-5)
        tl.store(y + row * columns + at, centred / deviation, at < columns)


@triton.jit
def running_square_sum(x, total, count: tl.constexpr):
    values = tl.load(x + tl.arange(0, count))
    tl.store(total, tl.load(total) / 2 + tl.sum(values * values))


@triton.jit
def halve(x, count: tl.constexpr):
    tl.store(x + tl.arange(0, count), tl.load(x + tl.arange(0, count)) / 2)


@triton.jit
def reverse(x, count: tl.constexpr):
    at = tl.arange(0, count)
    tl.store(x + at, tl.load(x + count - 1 - at))


@triton.jit
def centre_in_two_passes(x, count: tl.constexpr):
    at = tl.arange(0, count)
    first = tl.load(x + 3)
    top = tl.max(tl.load(x + at, eviction_policy="evict_last"))
    tl.store(x + at, tl.load(x + at, eviction_policy="evict_first") - top - first)
