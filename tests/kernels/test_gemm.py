"""Our kernels through `check_gemm`."""

import pytest

from gpukernel import Gemm, check_gemm, gemm_cases, open_device
from gpukernel.configs import validate_kernel_config
from gpukernel_kernels import candidates, gemm, hopper, plain_gemm

DTYPES = ["fp32", "fp16", "bf16", "fp8", "int8"]
LAYOUTS = ["rcr", "rrr", "crr", "ccr"]


def some(cases, device, step):
    """All of them on a card."""
    return cases[step // 2 :: step] if device.emulated else cases


@pytest.mark.parametrize(("dtype", "layout"), [*zip(DTYPES, [*LAYOUTS, "rcc"], strict=True), ("fp64", "ccc")])
@pytest.mark.parametrize("run", [plain_gemm, gemm], ids=["plain", "tiled"])
def test_every_kind_of_case(device, run, dtype, layout):
    switches = dict.fromkeys(("zero_sizes", "misaligned", "stream", "nonfinite"), True)
    for problem in some(gemm_cases(dtype=dtype, layout=layout, tile=(16, 32, 64), **switches), device, 3):
        check_gemm(device, run, problem)


@pytest.mark.parametrize("scales", ["tensor", "row", "block"])
def test_scales_bias_and_batches(device, scales):
    check_gemm(device, gemm, Gemm(37, 150, 300, dtype="fp8", scales=scales, bias=True, batch=2, beta=1))


def test_offsets_past_32_bits(device):
    huge = [
        each
        for each in gemm_cases(dtype="bf16", layout="rcr", multiple_of=8, huge=True)
        if each.lda + each.ldb + each.ldc > 2**20
    ]
    assert len(huge) == 6
    for problem in huge:
        check_gemm(device, gemm, problem)


@pytest.fixture
def sm_90(device):
    return device if device.arch == "sm_90" else open_device("cpu", arch="sm_90")


@pytest.mark.parametrize(
    "problem",
    [
        Gemm(200, 328, 200, dtype="bf16"),
        Gemm(5, 264, 1096, dtype="fp16", layout="rrr", beta=2, bias=True),
        Gemm(136, 72, 136, dtype="bf16", out_dtype="fp32", layout="ccc", batch=2, alpha=-1),
        Gemm(130, 272, 400, dtype="fp8", scales="block"),
        Gemm(24, 200, 528, dtype="bf8", scales="row", bias=True, stream=True),
    ],
)
def test_the_hopper_family(sm_90, problem):
    configs = candidates(problem, sm_90)
    assert all(each.pipeline == "wgmma" and validate_kernel_config(each).is_valid for each in configs)
    for config in configs[:: 13 if sm_90.emulated else 4]:
        check_gemm(
            sm_90,
            lambda *operands, config=config, **extras: gemm(*operands, config=config, **extras),
            problem,
        )


def test_hopper_leaves_what_it_cannot_copy_to_the_general_kernel(sm_90):
    problem = Gemm(33, 35, 37, dtype="bf16")

    def run(p, a, b, c):
        assert "multiples of 16 bytes" in hopper.refusal(p, a, b, c)
        gemm(p, a, b, c)

    check_gemm(sm_90, run, problem)
