"""Kernels that compute on the host, in fp32, so that a test needs no compiler."""

import numpy as np
import pytest

from gpukernel import KernelCheckError, check_kernel


def on_host(function, *, inputs=1, inout=0):
    """`function` gets 8- and 16-bit floats as fp32. Its results are rounded to the outputs' types."""

    def run(*arrays):
        values = (each.numpy() for each in arrays[:inputs])
        with np.errstate(all="ignore"):
            results = function(*(each.astype(np.float32) if _is_narrow(each) else each for each in values))
            results = results if isinstance(results, tuple) else (results,)
            for output, result in zip(arrays[:inout] + arrays[inputs:], results, strict=True):
                output.copy_from(np.asarray(result).astype(output.dtype).reshape(output.shape))

    return run


def _is_narrow(array):
    return "float" in array.dtype.name and array.itemsize < 4


def failure(*arguments, check=check_kernel, **options):
    with pytest.raises(KernelCheckError) as caught:
        check(*arguments, **{"seed": 0, **options})
    return caught.value


def normal(dtype, *shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape).astype(dtype) for shape in shapes]


def rounded(values, dtype):
    return values.astype(dtype).astype(np.float32)


def wide(function):
    return lambda *arrays: function(*(each.astype(np.float64) for each in arrays))


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
