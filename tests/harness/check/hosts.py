"""GEMMs in NumPy, as `run` functions. They share nothing with the checks' own reference."""

import math

import numpy as np

ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: x * (x > 0),
    "gelu": np.vectorize(lambda x: x * math.erfc(-x / math.sqrt(2)) / 2, "d"),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))),
    "silu": lambda x: x / (1 + np.exp(-x)),
}


def read(array):
    return array.numpy().astype(np.float64)


def dequantized(p, values, scale, zero, depth_axis):
    """`depth_axis` is -1 for A, and -2 for B."""

    def spread(array):
        if not p.scale_depth:
            return (
                read(array)[..., None, None]
                if p.scales == "tensor"
                else np.expand_dims(read(array), depth_axis)
            )
        along = np.take(read(array), np.arange(p.k) // p.scale_depth, depth_axis)
        return along.repeat(128, -1)[..., : p.n] if (p.scales, depth_axis) == ("block", -2) else along

    result = (read(values) - (spread(zero) if zero else 0)) * (spread(scale) if scale else 1)
    return result.reshape(values.shape)


def exact_result(
    p, a, b, c, bias=None, scale_a=None, scale_b=None, zero_a=None, zero_b=None, offsets=None, **_
):
    a, b, bias = (
        dequantized(p, a, scale_a, zero_a, -1),
        dequantized(p, b, scale_b, zero_b, -2),
        read(bias) if bias else 0,
    )
    with np.errstate(all="ignore"):
        if offsets:
            product = np.concatenate(
                [rows @ each for rows, each in zip(np.split(a, offsets.numpy()[:-1]), b, strict=True)]
            )
            bias = np.repeat(bias, p.rows, 0) if p.bias else 0
        else:
            product = a @ b
        result = (
            (p.alpha * product if p.alpha else np.zeros(product.shape))
            + (p.beta * read(c) if p.beta else 0)
            + bias
        )
        if not p.gated:
            return ACTIVATIONS[p.activation](result)
        gate, up = np.split(result, 2, -1) if p.gated == "halves" else (result[..., ::2], result[..., 1::2])
        return ACTIVATIONS[p.activation](gate) * up


def numpy_gemm(p, a, b, c, **extras):
    result = exact_result(p, a, b, c, **extras)
    c.copy_from(np.rint(result) if "int" in p.out_dtype else result)


def spoiled(change):
    """A GEMM whose result goes through `change(result, a, b)`."""

    def run(p, a, b, c):
        result = exact_result(p, a, b, c)
        changed = change(result, read(a), read(b))
        c.copy_from(result if changed is None else changed)

    return run


def summed_in(dtype, step=16):
    def change(result, a, b):
        total = np.zeros(result.shape, dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            for k in range(0, a.shape[1], step):
                total = (total + a[:, k : k + step] @ b[k : k + step]).astype(dtype)
        return total

    return change


def zeroed(*place):
    def change(result, a, b):
        result[place] = 0

    return change


def tile_misses_a_step(result, a, b):
    result[32:48, 16:32] -= a[32:48, 1000:1001] @ b[1000:1001, 16:32]


def truncated(result, a, b):
    return (result.astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)


# The eight that checking a bf16 product with one tolerance is known to miss.
OUTPUT_FAULTS = {
    "last K step dropped": lambda result, a, b: a[:, :-1] @ b[:-1],
    "one element zeroed": zeroed(70, 33),
    "one row zeroed": zeroed(70),
    "one tile zeroed": zeroed(slice(32, 48), slice(16, 32)),
    "one tile missing a K step": tile_misses_a_step,
    "an fp16 accumulator": summed_in(np.float16),
    "a truncated output": truncated,
    "a scale off by 0.5%": lambda result, a, b: result * 1.005,
}
