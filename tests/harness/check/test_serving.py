"""`graph=True` and `dependent=True`."""

import itertools
from dataclasses import replace
from pathlib import Path

import pytest

from gpukernel import Gemm, KernelCheckError, cdiv, check_gemm, gemm_cases, open_device
from gpukernel.core import journal

SOURCE = Path(__file__).with_name("serving.cu")
PROBLEM = Gemm(9, 70, 33, layout="rrr")


def launcher(device, *, waits=True, then=None):
    kernel = device.kernel(SOURCE, "gemm")

    def run(p, a, b, c, stream):
        kernel(
            p.m, p.n, p.k, a, b, c, waits, grid=(cdiv(p.n, 64), p.m), block=64, stream=stream, dependent=True
        )
        if then:
            then(c, stream)

    return run


def cause_of(device, run, **switches):
    with pytest.raises(KernelCheckError) as caught:
        check_gemm(device, run, replace(PROBLEM, **switches))
    return caught.value.cause


def test_a_right_kernel_passes_as_engines_launch_it(device):
    plain = {"strides": False, "alpha_beta": False}
    cases = gemm_cases(dtype="fp32", layout="rrr", graph=True, dependent=True, **plain)
    served = [each for each in cases if each.graph or each.dependent]
    assert {(each.graph, each.dependent, each.stream) for each in served} == {(1, 0, 1), (0, 1, 1)}
    for problem in served:
        check_gemm(device, launcher(device), problem)


def test_the_emulator_says_that_it_did_not_try():
    device, entries = open_device("cpu"), []
    with journal.listening(entries.append):
        check_gemm(device, launcher(device, waits=False), replace(PROBLEM, graph=True, dependent=True))
    assert any("were not tried" in str(each) for each in entries if isinstance(each, journal.Remark))


@pytest.mark.gpu_arch(">=sm_90")
def test_a_dependent_that_does_not_wait_is_caught(gpu):
    check_gemm(gpu, launcher(gpu, waits=False), replace(PROBLEM, stream=True))
    assert cause_of(gpu, launcher(gpu, waits=False), dependent=True) == "it does not wait for its predecessor"


@pytest.mark.gpu_arch(">=sm_70")
def test_what_the_host_counts_is_frozen_in_a_graph(gpu):
    spoil, tickets = gpu.kernel(SOURCE, "spoil_if_repeated"), itertools.count(1)
    run = launcher(gpu, then=lambda c, stream: spoil(c, next(tickets), grid=1, block=1, stream=stream))
    check_gemm(gpu, run, replace(PROBLEM, stream=True))
    assert cause_of(gpu, run, graph=True) == "it is wrong when a CUDA graph replays it"


@pytest.mark.gpu_arch(">=sm_70")
def test_a_wait_on_the_host_cannot_be_captured(gpu):
    run = launcher(gpu, then=lambda c, stream: stream.synchronize())
    assert cause_of(gpu, run, graph=True) == "it cannot be captured in a CUDA graph"
    check_gemm(gpu, launcher(gpu), replace(PROBLEM, graph=True))
