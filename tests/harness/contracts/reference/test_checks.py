from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from gpukernel import KernelCheckError, check_kernel, open_device

ROWS = (Path(__file__).parents[4] / "examples" / "any_kernel" / "rows.cu").read_text()
X = np.random.default_rng(0).normal(0, 3, (64, 300)).astype(np.float32)


def softmax(x):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def on_host(function):
    return lambda *arrays: arrays[-1].copy_from(function(*(each.numpy() for each in arrays[:-1])))


def failure(*arguments, **options):
    with pytest.raises(KernelCheckError) as caught:
        check_kernel(*arguments, **options)
    return caught.value


@pytest.mark.parametrize(
    ("old", "new", "check"),
    [
        ("i < width; i += THREADS) sum += __expf", "i < width - 1; i += THREADS) sum += __expf", "values"),
        ("- top) / sum;", "- top) / sum * 1.0005f;", "precision"),
        ("i < width; i += THREADS) y[i]", "i < width - 1; i += THREADS) y[i]", "unwritten"),
        ("y[i] = __expf", "y[i] = 0 * y[i] + __expf", "unwritten"),
        ("i < width; i += THREADS) top", "i <= width; i += THREADS) top", "bounds"),
        ("y[i] = __expf", "y[i] = const_cast<float*>(x)[i] = __expf", "inputs"),
        ("__syncthreads();\n  const float total", "const float total", "race"),
    ],
)
def test_each_check_catches_its_fault(old, new, check):
    assert ROWS.count(old) == 1
    device = open_device("cpu")
    kernel = device.kernel(ROWS.replace(old, new), "softmax")
    assert failure(device, lambda x, y: kernel(x, y, 300, grid=64, block=128), softmax, [X]).check == check


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.cumsum(np.abs(x), axis=1),
        lambda x: np.cumsum(x.ravel())[-1],
        lambda x: x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))),
        lambda x: (
            (x - x.mean(1, keepdims=True))
            / np.sqrt((x * x).mean(1, keepdims=True) - x.mean(1, keepdims=True) ** 2)
        ),
        lambda x: np.cumsum(x[:, None] * x, axis=2)[..., -1],
        softmax,
    ],
    ids=["scan", "sum", "gelu", "layer_norm", "gram", "softmax"],
)
def test_honest_arithmetic_is_never_blamed(device, function, dtype):
    working = np.float64 if dtype is np.float64 else np.float32
    run = on_host(lambda x: np.atleast_1d(function(x.astype(working))))
    check_kernel(device, run, lambda x: function(x.astype(np.float64)), [X.astype(dtype)], seed=0)


def test_weaker_arithmetic_must_be_declared(device):
    run = on_host(lambda x: np.cumsum(x.astype(np.float16), axis=1)[:, -1])
    assert "pass compute=" in str(failure(device, run, lambda x: x.sum(axis=1), [X]))
    check_kernel(device, run, lambda x: x.sum(axis=1), [X], compute="fp16")


def test_masked_elements_are_not_judged(device):
    def run(x, out):
        out[:10].copy_from(x[:10])

    check_kernel(device, run, lambda x: np.ma.masked_array(x, np.indices(x.shape)[0] >= 10), [X])
    error = failure(device, run, lambda x: np.ma.masked_array(x, np.indices(x.shape)[0] >= 11), [X])
    assert "unwritten: 300 of 19,200 elements" in str(error)


def test_named_inputs_scalars_and_several_outputs(device):
    def run(top, place, x, scale):
        top.copy_from(scale * x.numpy().max(axis=1))
        place.copy_from(x.numpy().argmax(axis=1) + (scale == 3))

    def reference(x, scale):
        return scale * x.max(axis=1), x.argmax(axis=1)

    check_kernel(device, run, reference, {"x": X, "scale": 2})
    assert "elements of output 2 are wrong" in str(failure(device, run, reference, {"x": X, "scale": 3}))


def test_a_function_gives_fresh_inputs_and_a_run_may_return(device):
    seen = set()

    def run(x):
        seen.add(x.numpy().tobytes())
        return 2 * x.numpy()

    check_kernel(device, run, lambda x: 2 * x, lambda random: [random.random(5, np.float32)])
    assert len(seen) == 3


def test_a_run_that_launches_nothing_is_told_so(device):
    assert "run launched nothing" in str(failure(device, lambda x, y: None, softmax, [X]))
