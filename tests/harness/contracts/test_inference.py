import itertools

import pytest

from gpukernel import Gemm, GroupedGemm, KernelCheckError
from gpukernel.tuning import Family, measuring
from tests.zoo.inference import TWINS


@pytest.mark.parametrize("twin", TWINS, ids=lambda twin: f"{twin.kernel}-{twin.name}")
def test_a_faulty_twin_is_caught_and_no_cause_is_wrong(device, twin):
    if not device.emulated and any("race" in cause for cause in twin.causes):
        pytest.skip("on a card it would end the process, or may pass by luck")
    errors = list(itertools.islice(twin.verdicts(device, seed=1), 3))
    named = {error.cause for error in errors} - {None}
    assert errors and named <= {*twin.causes}, errors[-1:]
    assert named or not twin.causes


@pytest.mark.parametrize(
    ("kernel", "smallest"),
    [("w4a16", (1, 1, 32)), ("mxfp4", (1, 1, 32)), ("experts", (2, 1, 1)), ("geglu", (1, 2, 1))],
)
def test_each_kind_shrinks_and_is_tuned(device, kernel, smallest):
    twin = next(each for each in TWINS if each.kernel == kernel)
    _, error = itertools.islice(twin.verdicts(device, seed=1), 2)  # the first case may be the smallest
    problem, runs = error.smallest, [twin.right, twin.run]
    assert (problem.m, problem.n, problem.k) == smallest

    def run(*operands, config, **more):
        runs[config["twin"]](*operands, **more)

    family = Family(run, {"twin": [0, 1]}, prepare=twin.prepare)
    task = measuring.Task(problem, family.configs_for(problem, device))
    found = measuring.measure(device, family, task, measuring.Job("", seed=1, check_only=True))
    assert [each.status for each in found] == ["checked", "wrong"]


GPTQ = {"b_dtype": "uint4", "scales": "group", "group_size": 32, "zero_points": True}
TIMED = {
    "w4a16": Gemm(16, 32, 64, dtype="fp16", layout="rrr", **GPTQ),
    "mxfp4": Gemm(16, 32, 64, dtype="fp4", out_dtype="fp32", scales="mx"),
    "experts": GroupedGemm((5, 0, 11), 32, 64, dtype="fp32", bias=True),
    "geglu": Gemm(16, 32, 64, layout="rrr", bias=True, activation="gelu", gated=True),
}


@pytest.mark.parametrize("kernel", TIMED)
def test_each_kind_is_timed_only_if_it_is_right(device, gpu_benchmark, kernel):
    twin = next(each for each in TWINS if each.kernel == kernel)
    with pytest.raises(KernelCheckError):
        gpu_benchmark(twin.run, TIMED[kernel], prepare=twin.prepare)
    result = gpu_benchmark(twin.right, TIMED[kernel], prepare=twin.prepare)
    if not device.emulated:
        assert result.flops == 2 * 16 * 32 * 64 and result.median > 0
