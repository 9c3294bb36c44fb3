"""A failure names its pattern, and a call that cannot be checked says why."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from gpukernel import LaunchError, check_kernel
from tests.harness.contracts.reference.helpers import failure, normal, on_host, softmax, wide

ROWS, COLUMNS = np.indices((24, 70))
(X,) = normal(np.float32, ROWS.shape)


def doubled(x):
    return 2 * x


@pytest.mark.parametrize(
    ("spoil", "cause", "detail"),
    [
        (lambda y: y * 1.02, "a wrong scale", "1.02 times"),
        (lambda y: y + 0.25, "a wrong offset", "0.25 too high"),
        (lambda y: y * (1 + ROWS / 100 + 0.01), "each row has a wrong scale of its own", "1.01 to 1.24"),
        (lambda y: y + np.sin(COLUMNS + 1), "each column has a wrong offset of its own", "a bias"),
        (lambda y: np.where(ROWS == 5, y**2, y), "one row is wrong", "row 5"),
        (lambda y: np.where(COLUMNS >= 64, y**2, y), "the last columns are wrong", "tiles of 64"),
        (lambda y: np.where(COLUMNS == 9, y**2, y), "one column is wrong", "column 9 of 70"),
        (lambda y: np.roll(y, 1, 1), "the result is shifted", "left neighbour"),
        (lambda y: y.T, "the result is transposed", "swapped"),
        (lambda y: y * 0, "the result is zero", "every wrong element"),
    ],
)
def test_the_pattern_is_named(device, spoil, cause, detail):
    error = failure(device, on_host(lambda x: spoil(2 * x)), doubled, [X])
    assert (error.check, error.cause) == ("values", cause)
    assert detail in str(error) and "advice" not in str(error)


def test_a_few_elements_at_the_limit_are_told_as_the_bias_of_all(device):
    error = failure(device, on_host(lambda x: x * 2.04), wide(doubled), normal(bfloat16, 4096))
    assert "the output is 2% too large" in str(error)


def test_truncation_is_named(device):
    run = on_host(lambda x: (x.view(np.uint32) & 0xFFFF0000).view(np.float32))
    assert failure(device, run, lambda x: x.astype(bfloat16), [X]).cause == "the result is truncated"


@pytest.mark.parametrize(("shape", "axis"), [((2000, 8), 0), ((8, 2000), 1)])
def test_a_total_that_stalls_is_named(device, shape, axis):
    x = np.abs(normal(bfloat16, shape)[0])
    reference = wide(lambda x: x.cumsum(axis))
    error = failure(device, on_host(lambda x: x.astype(bfloat16).cumsum(axis)), reference, [x])
    assert error.cause == "a running total stalls" and f"axis {axis}" in str(error)
    for other in (
        lambda x: 0.5 * reference(x),
        lambda x: np.concatenate([reference(half) for half in np.split(x, 2, axis)], axis),
    ):
        assert failure(device, on_host(other), reference, [x]).cause != error.cause


def test_nan_on_a_masked_row_is_named(device):
    def kernel(x, keep):
        return softmax(np.where(keep, x, -np.inf))

    run, inputs = on_host(kernel, inputs=2), [X, (ROWS != 7) & (COLUMNS < 50)]
    error = failure(device, run, lambda x, keep: np.nan_to_num(kernel(x, keep)), inputs)
    assert error.cause == "NaN on a fully masked row" and "row 7" in str(error)


def test_a_wrong_out_dtype_gets_a_hint(device):
    def run(x, out):
        out.view(out.shape, "bf16").copy_from((2 * x.numpy()).astype(bfloat16))

    inputs = [X.astype(np.float16)]
    assert "pass out_dtype='bf16'" in str(failure(device, run, wide(doubled), inputs))
    assert "out_dtype" not in str(failure(device, on_host(lambda x: 0 * x), lambda x: x + 9, [X]))


SOURCE = """
#include <cuda_fp16.h>
__global__ void gather(const float* x, const int* at, float* y) { y[threadIdx.x] = x[at[threadIdx.x] & 63]; }
"""


@pytest.mark.parametrize("dtype", ["int64", "float16"])
def test_an_array_of_another_type_than_its_pointer_gets_a_hint(device, dtype):
    kernel = device.kernel(SOURCE, "gather")
    error = failure(
        device,
        lambda x, at, y: kernel(x, at, y, grid=1, block=32),
        lambda x, at: x[at[:32].astype(int)],
        [X[0], np.arange(64)[::-1].astype(dtype)],
    )
    assert f"Input 2 holds {dtype.replace('float', 'fp')}, but the kernel takes it as" in str(error)
    assert "convert it to int32" in str(error)


def test_an_output_of_another_float_than_its_pointer_gets_a_hint(device):
    kernel = device.kernel(SOURCE, "gather")
    with pytest.raises(LaunchError, match="pass out_dtype='fp32'"):
        check_kernel(
            device,
            lambda x, at, y: kernel(x, at, y, grid=1, block=32),
            lambda x, at: x[at].astype(np.float16),
            [X[0], np.arange(32, dtype=np.int32)],
        )


@pytest.mark.parametrize(
    ("reference", "inputs", "options", "message"),
    [
        (None, [X], {}, "reference must be a function"),
        (lambda x: None, [X], {}, "reference returned None"),
        (lambda x: {"y": x}, [X], {}, "result 1 of the reference is a dict"),
        (np.fft.fft, [X], {}, "complex results cannot be judged"),
        (doubled, 3, {}, "inputs must be a list or a dict"),
        (doubled, [np.array(["a"])], {}, "input 1, a ndarray, cannot be an input"),
        (doubled, [X], {"inout": [1]}, "inout names 1, but the arrays among the inputs are 0"),
        (doubled, {"x": X}, {"inout": ["x", 0]}, "inout names 'x', twice"),
        (np.sum, [X], {"inout": [0]}, "must return the new values of input 1"),
        (doubled, [X], {"out_dtype": ["fp16", "fp16"]}, "out_dtype names 2 types"),
        (doubled, [X], {"rtol": -1}, "rtol must be a number of 0 or more"),
        (doubled, [X], {"vary": "yes"}, "vary must be True, False or None"),
        (doubled, [X], {"compute": "half"}, "compute must be None or one of fp32"),
    ],
)
def test_what_cannot_be_checked_is_refused_with_the_reason(device, reference, inputs, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check_kernel(device, on_host(doubled), reference, inputs, **options)
