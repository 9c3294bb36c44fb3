"""Inputs that are updated in place, and values that the user did not give."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

from gpukernel import check_kernel
from gpukernel.bench.workload import workload
from gpukernel.contracts.reference import Reference
from gpukernel.core import journal
from tests.harness.contracts.reference.helpers import failure, normal, on_host, softmax, wide

X, Y = normal(np.float32, (8, 64), (8, 64))


def accumulate(total, x):
    return total + x, x.sum(-1)


def test_an_input_may_be_updated_in_place(device):
    run, given = on_host(accumulate, inputs=2, inout=1), X.copy()
    check_kernel(device, run, accumulate, [given, Y], inout=[0])
    check_kernel(device, run, accumulate, {"total": given, "x": Y}, inout="total")
    assert np.array_equal(given, X)
    twice = on_host(lambda total, x: (total + 2 * x, x.sum(-1)), inputs=2, inout=1)
    assert "elements of input 1 are wrong" in str(failure(device, twice, accumulate, [X, Y], inout=[0]))


def test_other_inputs_are_still_watched_and_the_message_says_to_name_them(device):
    def run(total, x):
        total.copy_from(total.numpy() + x.numpy())
        x.copy_from(0 * X)

    error = failure(device, run, np.add, [X, Y])
    assert error.cause == "input 1 is overwritten" and "pass inout=[0]" in str(error)
    error = failure(device, run, lambda total, x: total + x, {"total": X, "x": Y}, inout=["total"])
    assert error.check == "inputs" and "pass inout=['total', 'x']" in str(error)


def test_a_kernel_that_adds_to_its_output_is_told_of_inout(device):
    error = failure(device, lambda x, out: out.copy_from(0 * out.numpy() + x.numpy()), np.positive, [X])
    assert error.check == "unwritten" and "inout=" in str(error)


def unshifted_softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def variance(x, is_naive=False):
    return (x * x).mean(-1) - x.mean(-1) ** 2 if is_naive else x.var(-1)


def quantize(x, least=1e-10):
    return (x * (448 / np.maximum(np.abs(x).max(-1, keepdims=True), least))).astype(float8_e4m3fn)


def top_two(x, by_value=False):
    places = np.argsort(-x, -1)[:, :2]
    return (x[:, None] == np.take_along_axis(x, places, -1)[..., None]).argmax(-1) if by_value else places


def masked(x, keep, is_guarded=True):
    result = softmax(np.where(keep, x, -np.inf))
    return np.nan_to_num(result) if is_guarded else result


@pytest.mark.parametrize(
    ("right", "faulty", "inputs", "trial"),
    [
        (softmax, unshifted_softmax, [X], "scaled by 64"),
        (variance, lambda x: variance(x, True), [X], "added to input 1"),
        (lambda x: x.max(-1), lambda x: x.max(-1, initial=0), [X], "added to input 1"),
        (quantize, lambda x: quantize(x, 0), [X.astype(bfloat16)], "all zero"),
        (top_two, lambda x: top_two(x, True), [X], "with (row|only three|.* added)"),
        (masked, lambda x, keep: masked(x, keep, False), [X, Y > 0], "input 2 all False"),
    ],
    ids=["large logits", "a large mean", "all negative", "a zero row", "ties", "a masked row"],
)
def test_vary_finds_what_ordinary_values_hide(device, right, faulty, inputs, trial):
    reference = wide(right) if right is quantize else right
    check_kernel(device, on_host(right, inputs=len(inputs)), reference, inputs, vary=True, seed=0)
    run = on_host(faulty, inputs=len(inputs))
    check_kernel(device, run, reference, inputs, vary=False, seed=0)
    assert re.search(trial, str(failure(device, run, reference, inputs, vary=True)))


def remarks_of(*arguments, **options):
    heard = []
    with journal.listening(heard.append):
        check_kernel(*arguments, **options)
    return [each.text for each in heard if isinstance(each, journal.Remark)]


def test_by_default_it_is_a_note(device):
    (note,) = remarks_of(device, on_host(unshifted_softmax), softmax, [X])
    assert "scaled by 64 (vary=True makes this a failure" in note
    assert not remarks_of(device, on_host(unshifted_softmax), softmax, [X], vary=False)


def test_a_run_may_refuse_values_outside_its_domain(device):
    def kernel(x):
        if np.abs(x).max() > 10:
            raise ValueError("too large")
        return x

    assert "run refused" in remarks_of(device, on_host(kernel), np.positive, [X], vary=True)[0]


def test_indices_and_signs_are_left_alone(device):
    places, positive = np.arange(64, dtype=np.int32)[::-1].copy(), np.abs(X) + 1
    seen = []

    def kernel(x, at):
        seen.append((x.min() > 0, np.array_equal(at, places)))
        return x[:, at]

    check_kernel(device, on_host(kernel, inputs=2), lambda x, at: x[:, at], [positive, places], vary=True)
    assert len(seen) > 8 and set(seen) == {(True, True)}


def test_an_inputs_own_strides_are_tried(device):
    def dense(x, out):
        out.copy_from(x.view(x.shape, x.dtype, strides=(32 * 4, 4)).numpy())

    check_kernel(device, on_host(np.positive), np.positive, [X[:, :32]], vary=True)
    check_kernel(device, dense, np.positive, [X[:, :32]], vary=False)
    assert "at its own strides (64, 1)" in str(failure(device, dense, np.positive, [X[:, :32]], vary=True))
    assert failure(device, dense, np.positive, [device.array(X)[:, :32]], vary=False)


def test_a_kernel_and_its_baseline_are_each_timed_on_their_own_kind_of_array(device):
    torch = pytest.importorskip("torch")
    with workload(device, Reference(np.tanh, [X])) as operands:
        assert operands.bind(lambda x, out: x.ptr != out.ptr)()
        assert np.allclose(operands.bind(lambda x: torch.tanh(x))().cpu(), np.tanh(X))
