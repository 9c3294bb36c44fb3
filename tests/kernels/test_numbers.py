"""The kernels' own small floats against ml_dtypes, for every bit pattern and every rounding boundary."""

from pathlib import Path

import numpy as np
import pytest

from gpukernel.core import dtypes
from gpukernel_kernels._launch import SOURCES

TYPES = ("fp16", "bf16", "fp8", "bf8", "fp8_fnuz", "bf8_fnuz")


def every_value(dtype):
    with np.errstate(invalid="ignore"):
        return np.arange(2**dtype.bits).astype(f"u{dtype.size}").view(dtype.numpy).astype(np.float64)


def convert(device, dtype, values):
    """What each bit pattern decodes to, and what each of `values` is rounded to."""
    kernel = device.kernel(Path(__file__).with_name("convert.cu"), "convert", include_dirs=[SOURCES])
    codes, decoded = device.empty(len(values), "uint32"), device.empty(len(values), "fp32")
    kernel(TYPES.index(dtype.name), codes, decoded, device.array(values), len(values), grid=1, block=32)
    return decoded.numpy(), every_value(dtype)[codes.numpy()]


@pytest.fixture(params=TYPES)
def dtype(request):
    return dtypes.resolve(request.param)


def test_every_value_is_decoded_and_encoded_again(device, dtype):
    values = every_value(dtype)
    decoded, rounded = convert(device, dtype, values)
    np.testing.assert_array_equal(decoded, values)
    np.testing.assert_array_equal(rounded, values)


def test_rounding_is_to_nearest_and_ties_go_to_even(device, dtype):
    values = every_value(dtype)[: 2 ** (dtype.bits - 1)]
    values = values[np.isfinite(values)]
    low, high = values[:-1], values[1:]
    tie, even = (low + high) / 2, np.where(np.arange(len(low)) % 2, high, low)
    # A double's last bit decides, though it would be lost on the way through a float.
    given = np.concatenate([np.nextafter(tie, 0), tie, np.nextafter(tie, np.inf)])
    expected = np.concatenate([low, even, high])
    _, rounded = convert(device, dtype, np.concatenate([given, -given]))
    np.testing.assert_array_equal(rounded, np.concatenate([expected, -expected]))


def test_only_8_bit_floats_saturate(device, dtype):
    _, rounded = convert(device, dtype, np.array([1e300, -2 * dtype.format.largest]))
    limit = dtype.format.largest if dtype.is_float8 else np.inf
    assert list(rounded) == [limit, -limit]
