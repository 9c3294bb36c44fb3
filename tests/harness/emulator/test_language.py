"""These run on a card too where there is one, which holds the emulator to the hardware."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from pytest_gpukernel import Capture

HERE = Path(__file__).parent
pytestmark = pytest.mark.gpu_arch("sm_*")


def kernel(device, name):
    return device.kernel(HERE / "language.cu", name)


def zeros(device, count, dtype):
    return device.array(np.zeros(count, dtype))


def test_shuffles_and_votes(device):
    out = device.empty((32, 8), "int32")
    kernel(device, "shuffles")(out, grid=1, block=32)
    assert out.numpy().tolist() == [
        [
            5,
            lane - 3 if lane % 8 >= 3 else lane,
            lane + 3 if lane % 16 < 13 else lane,
            lane ^ 9,
            sum(1 << each for each in range(0, 32, 3)),
            1,
            lane ^ 2 if lane % 2 else -1,
            lane // 4 * 4 + 1,
        ]
        for lane in range(32)
    ]


def test_atomics(device):
    arrays = [zeros(device, 6, kind) for kind in (np.int32, np.float32, np.float16, ml_dtypes.bfloat16)]
    kernel(device, "atomics")(*arrays, grid=3, block=64)
    whole, real, small, brain = (each.numpy().tolist() for each in arrays)
    assert whole == [sum(range(192)), 191, 255, 1, 1, 16 + 100 * (64 % 10)]
    assert (real[0], small[:3], brain[:2]) == (96, [0, 192, 0], [192, 0])


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("__half", np.float16),
        ("__nv_bfloat16", ml_dtypes.bfloat16),
        ("__nv_fp8_e4m3", ml_dtypes.float8_e4m3fn),
        ("__nv_fp8_e5m2", ml_dtypes.float8_e5m2),
    ],
)
def test_small_floats_round_every_tie_to_even(device, name, dtype):
    size = np.dtype(dtype).itemsize
    with np.errstate(invalid="ignore"):
        every = np.arange(256**size).astype(f"u{size}").view(dtype).astype(np.float32)
    every = np.unique(every[np.isfinite(every)])
    ties = every[:-1] / 2 + every[1:] / 2
    values = np.concatenate(
        [every, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [np.nan]], dtype="f4"
    )
    narrowed, widened = device.empty(values.size, dtype), device.empty(values.size, "fp32")
    kernel(device, f"convert<{name}>")(values.size, device.array(values), narrowed, widened, grid=1, block=64)
    np.testing.assert_array_equal(widened.numpy(), values.astype(dtype).astype(np.float32))


def test_shared_memory_in_every_spelling(device):
    out = device.empty(32, "fp32")
    kernel(device, "spellings<32>")(out, grid=2, block=32, shared=128)
    assert out.numpy().tolist() == [5 * j + j // 4 * 4 for j in reversed(range(32))]


def test_volatile_code_sees_a_warp_in_step(device):
    out = device.empty(1, "fp32")
    kernel(device, "in_step")(out, grid=1, block=64)
    assert out.numpy()[0] == sum(range(64))


def test_blocks_may_wait_for_each_other(device):
    order = zeros(device, 6, np.int32)
    kernel(device, "relay")(zeros(device, 1, np.int32), order, grid=6, block=1)
    assert order.numpy().tolist() == [5, 4, 3, 2, 1, 0]


def test_printf(device):
    greet = kernel(device, "greet")
    with Capture() as capture:
        greet(2, grid=1, block=2)
    assert sorted(capture.capture().splitlines()) == ["thread 0 of 2: 0.5", "thread 1 of 2: 0.5"]


@pytest.mark.parametrize(
    ("types", "stored", "summed", "shape"),
    [
        ("half, half, float", "fp16", "fp32", (16, 16, 16)),
        ("half, half, half", "fp16", "fp16", (32, 8, 16)),
        ("__nv_bfloat16, __nv_bfloat16, float", "bf16", "fp32", (8, 32, 16)),
        ("nvcuda::wmma::precision::tf32, float, float", "fp32", "fp32", (16, 16, 8)),
        ("signed char, signed char, int", "int8", "int32", (16, 16, 16)),
    ],
)
def test_wmma(device, types, stored, summed, shape):
    m, n, k = shape
    random = np.random.default_rng(0)
    hosts = [random.integers(-4, 5, size) for size in ((m, k), (n, k), (m, n))]
    a, b, c = (
        device.empty(host.shape, kind) for host, kind in zip(hosts, (stored, stored, summed), strict=True)
    )
    for array, host in zip((a, b, c), hosts, strict=True):
        array.copy_from(host)
    held = device.empty((32, 8), summed)
    device.kernel(HERE / "wmma.cu", f"product<{types}, {m}, {n}, {k}>")(a, b, c, held, grid=1, block=32)
    expected = 2 * (hosts[0] @ hosts[1].T + hosts[2])
    np.testing.assert_array_equal(c.numpy(), expected)
    if m == n:
        rows, columns = [1, 1, 9, 9, 1, 1, 9, 9], [2, 3, 2, 3, 10, 11, 10, 11]
        np.testing.assert_array_equal(held.numpy()[5], expected[rows, columns])
