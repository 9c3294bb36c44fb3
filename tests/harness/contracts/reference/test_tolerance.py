"""Each right kernel passes, and its twin with one small fault does not."""

import math

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

from gpukernel import check_kernel
from gpukernel.core import journal
from tests.harness.contracts.reference.helpers import failure, normal, on_host, rounded, softmax, wide


def bf16(values):
    return rounded(values, bfloat16)


def attention(is_faulty):
    def kernel(q, k, v):
        return bf16(softmax(bf16(bf16(q @ k.T) / math.sqrt(32 - is_faulty)))) @ v

    reference = wide(lambda q, k, v: softmax(q @ k.T / math.sqrt(32)) @ v)
    return kernel, reference, normal(bfloat16, (32, 32), (64, 32), (64, 32))


def untraceable_attention(is_faulty):
    kernel, reference, inputs = attention(is_faulty)
    return kernel, lambda *arrays: reference(*map(np.asarray, arrays)), inputs


def rms_norm(is_faulty):
    """The fault is an eighth of a step of bf16, and no one element shows it."""

    def kernel(x, weight):
        return bf16(x / np.sqrt((x * x).sum(-1, keepdims=True) / (512 - is_faulty))) * weight

    reference = wide(lambda x, weight: x / np.sqrt((x * x).mean(-1, keepdims=True)) * weight)
    return kernel, reference, normal(bfloat16, (64, 512), 512)


def rms_norm_with_a_rounded_factor(is_faulty):
    """Its rows are of one size, so all of them round the same way."""

    def kernel(x):
        return x * bf16(1 / np.sqrt((x * x).mean(-1, keepdims=True) + 0.03 * is_faulty))

    reference = wide(lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True)))
    return kernel, reference, [(reference(*normal(float, (256, 128))) / 1.003).astype(bfloat16)]


def scan_that_carries_in_bf16(is_faulty):
    def kernel(x):
        tiles, total = [], np.zeros((len(x), 1))
        for index, tile in enumerate(np.split(x, 64, -1)):
            tiles.append(bf16(bf16(tile.cumsum(-1)) + total * (not is_faulty or index != 40)))
            total = tiles[-1][:, -1:]
        return np.concatenate(tiles, -1)

    return kernel, wide(lambda x: x.cumsum(-1)), normal(bfloat16, (8, 2048))


def long_scaling(is_faulty):
    return lambda x: x * (3.06 if is_faulty else 3), wide(lambda x: 3 * x), normal(bfloat16, 2**17)


def one_bias_dropped(is_faulty):
    """Sums in bf16 would excuse an error of this size, but not in one column alone."""
    a, b, bias = normal(bfloat16, (64, 1024), (1024, 64), 64)
    bias[-1] = 1.5

    def kernel(a, b, bias):
        return a @ b + bias * (np.arange(64) < 64 - is_faulty)

    return kernel, wide(lambda a, b, bias: a @ b + bias), [a, b, bias]


def long_softmax(is_faulty):
    return lambda x: softmax(x) * (not is_faulty), wide(softmax), [np.ones((1, 2**16), np.float16)]


def sum_of_equal_terms(is_faulty):
    def kernel(x):
        return np.cumsum(x[:, 20 * is_faulty :], -1)[:, -1]

    return kernel, wide(lambda x: x.sum(-1)), [np.full((4, 10_000), 0.1, np.float32)]


def rope(is_faulty):
    """fp32 blurs a large angle."""

    def turn(x, positions, dtype, first=0):
        angles = (positions[:, None] + first).astype(dtype) * (1e4 ** -np.linspace(0, 1, 32)).astype(dtype)
        return x * np.cos(angles)

    inputs = [*normal(np.float16, (16, 32)), np.arange(30_000, 30_016, dtype=np.int32)]
    return lambda *given: turn(*given, np.float32, is_faulty), lambda *given: turn(*given, float), inputs


def quantizer(is_faulty):
    """Each code may be a few steps off, so only their sum shows a wrong scale."""

    def kernel(x):
        return np.rint(bf16(x * bf16(np.float32(30.4 if is_faulty else 30.1))))

    return kernel, lambda x: np.rint(x.astype(float) * 30.1).astype(np.int16), normal(bfloat16, (16, 512))


def ties_away_from_zero(is_faulty):
    halves = np.random.default_rng(0).integers(-40, 40, (8, 256)) / 2 + 0.5

    def kernel(x):
        return np.sign(x) * np.floor(np.abs(x) + (1 if is_faulty else 0.5))

    return kernel, lambda x: np.rint(x.astype(float)).astype(np.int8), [halves.astype(bfloat16)]


def fp8_quantizer(is_faulty):
    def kernel(x):
        scaled = x * (448 / np.abs(x).max(-1, keepdims=True))
        return (scaled.view(np.uint32) & 0xFFF00000).view(np.float32) if is_faulty else scaled

    reference = wide(lambda x: (x / (np.abs(x).max(-1, keepdims=True) / 448)).astype(float8_e4m3fn))
    return kernel, reference, normal(bfloat16, (8, 512))


def last_of_equals(keys, count):
    return keys.shape[-1] - 1 - np.argsort(-keys[:, ::-1], -1, kind="stable")[:, :count]


def argmax(is_faulty):
    (x,) = normal(bfloat16, (256, 64))
    x[0, [3, 9]] = 9
    return lambda x: last_of_equals(x[:, : 64 - is_faulty], 1), lambda x: x.argmax(-1), [x]


def router(is_faulty):
    """Rounding makes ties of keys that differ in the reference."""

    def kernel(x, bias):
        scores = bf16(softmax(x))
        experts = last_of_equals(bf16(scores + bias * (not is_faulty) / 64), 4)
        return np.take_along_axis(scores, experts, -1), experts

    def reference(x, bias):
        experts = np.argsort(-(softmax(x) + bias / 64), -1)[:, :4]
        return np.take_along_axis(softmax(x), experts, -1), experts

    return kernel, wide(reference), normal(bfloat16, (64, 64), 64)


TWINS = [
    attention,
    untraceable_attention,
    rms_norm,
    rms_norm_with_a_rounded_factor,
    long_scaling,
    long_softmax,
    scan_that_carries_in_bf16,
    one_bias_dropped,
    sum_of_equal_terms,
    rope,
    quantizer,
    ties_away_from_zero,
    fp8_quantizer,
    argmax,
    router,
]


@pytest.mark.parametrize("twin", TWINS)
def test_a_right_kernel_passes(device, twin):
    kernel, reference, inputs = twin(False)
    check_kernel(device, on_host(kernel, inputs=len(inputs)), reference, inputs, seed=0, vary=False)


@pytest.mark.parametrize("twin", TWINS)
def test_a_fault_of_logic_is_caught_and_never_told_to_loosen(device, twin):
    kernel, reference, inputs = twin(True)
    error = failure(device, on_host(kernel, inputs=len(inputs)), reference, inputs, vary=False)
    assert error.check == "values" and "compute=" not in str(error)


def test_a_tie_may_go_either_way_but_no_index_comes_twice(device):
    def reference(x):
        return np.argsort(-x, -1)[:, :2]

    inputs = [np.tile(np.float32([1, 5, 5, 5, 2]), (3, 1))]
    check_kernel(device, on_host(lambda x: np.tile([3, 1], (3, 1))), reference, inputs)
    assert failure(device, on_host(lambda x: np.full((3, 2), 2)), reference, inputs).cause == (
        "an index is repeated"
    )


def test_the_strict_claim_refuses_16_bit_intermediates(device):
    def formula(x, y, rounding=lambda each: each):
        return rounding(x * y) - rounding(y * y)

    inputs, rough = normal(bfloat16, 2048, 2048), on_host(lambda x, y: formula(x, y, bf16), inputs=2)
    check_kernel(device, on_host(formula, inputs=2), wide(formula), inputs, compute="fp32")
    check_kernel(device, rough, wide(formula), inputs)
    error = failure(device, rough, wide(formula), inputs, compute="fp32")
    assert error.check == "precision" and "leave out compute='fp32'" in str(error)


def test_a_16_bit_sum_must_be_declared(device):
    run = on_host(lambda x: np.cumsum(x.astype(np.float16), -1)[:, -1])
    reference, inputs = wide(lambda x: x.sum(-1)), normal(np.float16, (64, 1024))
    assert "pass compute='fp16'" in str(failure(device, run, reference, inputs))
    check_kernel(device, run, reference, inputs, compute="fp16", vary=False)


def test_rtol_and_atol_replace_the_tolerance(device):
    inputs, run = [np.linspace(1, 2, 50, dtype=np.float32)], on_host(lambda x: x * 1.01)
    check_kernel(device, run, np.positive, inputs, rtol=0.011, atol=0)
    check_kernel(device, run, np.positive, inputs, rtol=0, atol=0.021)
    assert "25 of 50" in str(failure(device, run, np.positive, inputs, rtol=0.005, atol=0.0075))
    one_step = on_host(lambda x: np.nextafter(x, np.float32(9)))
    check_kernel(device, one_step, np.positive, inputs)
    assert "rtol=0, atol=0" in str(failure(device, one_step, np.positive, inputs, rtol=0, atol=0))


def test_a_check_that_could_see_little_says_so(device):
    heard, inputs = [], [each + bfloat16(200) for each in normal(bfloat16, (8, 64))]

    def centred(x):
        return x - x.mean(-1, keepdims=True)

    with journal.listening(heard.append):
        check_kernel(device, on_host(lambda x: x - bf16(x.mean(-1, keepdims=True))), wide(centred), inputs)
    assert any("little was checked" in getattr(each, "text", "") for each in heard)
