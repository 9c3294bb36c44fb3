"""GEMMs in NumPy, as `run` functions. They share nothing with the checks' own reference."""

import numpy as np


def read(array):
    return array.numpy().astype(np.float64)


def exact_result(p, a, b, c, bias=None, scale_a=None, scale_b=None, workspace=None, stream=None):
    a, b = read(a), read(b)
    if p.scales == "block":
        a = a * read(scale_a).repeat(128, -1)[..., : p.k]
        b = b * read(scale_b).repeat(128, -2).repeat(128, -1)[..., : p.k, : p.n]
    elif p.scales:
        a, b = a * read(scale_a)[..., :, None], b * read(scale_b)[..., None, :]
    with np.errstate(invalid="ignore"):
        result = p.alpha * (a @ b) if p.alpha else np.zeros(c.shape)
        return result + (p.beta * read(c) if p.beta else 0) + (read(bias) if p.bias else 0)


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
