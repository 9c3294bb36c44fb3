"""torch's and cuBLAS's quantized, grouped and fused GEMMs, on a card, pass all their cases."""

import pytest

from gpukernel import Unsupported, check_gemm, gemm_cases, grouped_cases
from gpukernel.bench import cublas
from gpukernel.packing import pack_int4

pytestmark = pytest.mark.gpu_arch("sm_90")
PLAIN = {"layout": "rcr", "strides": False, "alpha_beta": False, "tile": (64, 64, 64)}


@pytest.fixture
def torch(gpu, monkeypatch):
    torch = pytest.importorskip("torch")
    for kind in ("fp16", "bf16"):
        monkeypatch.setattr(torch.backends.cuda.matmul, f"allow_{kind}_reduced_precision_reduction", False)
    return torch


@pytest.fixture
def passes(gpu, torch):
    def check(function, cases, **options):
        def run(p, a, b, c, **extras):
            tensors = {name: torch.from_dlpack(each) for name, each in extras.items()}
            return function(p, torch.from_dlpack(a), torch.from_dlpack(b), **tensors)

        for problem in cases:
            check_gemm(gpu, run, problem, **options)

    return check


@pytest.mark.parametrize("layout", ["rrr", "rcr"])
def test_grouped_mm(torch, passes, layout):
    cases = grouped_cases(dtype="bf16", layout=layout, tile=(64, 64, 64), multiple_of=(1, 8, 8))
    passes(lambda p, a, b, offsets: torch._grouped_mm(a, b, offs=offsets), cases)


def test_scaled_grouped_mm(torch, passes):
    def run(p, a, b, scale_a, scale_b, offsets):
        return torch._scaled_grouped_mm(a, b, scale_a, scale_b, offs=offsets, out_dtype=torch.bfloat16)

    passes(run, grouped_cases(dtype="fp8", layout="rcr", scales="row", tile=(64, 64, 64), multiple_of=16))


@pytest.mark.parametrize("compute", [None, "fp8-fast"])
@pytest.mark.parametrize(("scales", "out_dtype"), [("tensor", "bf16"), ("tensor", "fp16"), ("row", "bf16")])
def test_scaled_mm(torch, passes, scales, out_dtype, compute):
    def run(p, a, b, scale_a, scale_b, bias):
        if scales == "row":
            scale_a, scale_b = scale_a[:, None], scale_b[None]
        return torch._scaled_mm(
            a, b, scale_a, scale_b, bias, out_dtype=bias.dtype, use_fast_accum=bool(compute)
        )

    contract = {"scales": scales, "out_dtype": out_dtype, "bias": True, "multiple_of": (1, 16, 16)}
    cases = gemm_cases(dtype="fp8", **contract, **PLAIN)
    if scales == "row" and compute:  # cuBLAS has no such kernel for a long, thin problem
        cases = [each for each in cases if each.k < 4096]
    passes(run, cases, compute=compute)


def test_int_mm(torch, passes):
    passes(lambda p, a, b: torch._int_mm(a, b), gemm_cases(dtype="int8", multiple_of=(24, 8, 8), **PLAIN))


@pytest.mark.parametrize("group_size", [32, 128])
@pytest.mark.parametrize("b_dtype", ["int4", "uint4"])
def test_int4_matmul(torch, passes, b_dtype, group_size):
    def prepare(p, b, scale_b, zero_b=None, **_):
        """It computes (q - 8) * scale + shift, from bytes whose first value is in the high half."""
        codes = pack_int4(b.numpy().T, axis=1, offset=0 if zero_b else 8, order=(1, 0))
        scales = torch.from_dlpack(scale_b)
        shifts = (8 - torch.from_dlpack(zero_b).to(scales.dtype)) * scales if zero_b else 0 * scales
        packed = torch._convert_weight_to_int4pack(torch.from_numpy(codes).cuda(), 2)
        return {"b": packed, "scale_b": torch.stack([scales, shifts], -1).contiguous()}

    def run(p, a, b, scale_b, **_):
        return torch._weight_int4pack_mm(a, b, group_size, scale_b)

    weights = {
        "b_dtype": b_dtype,
        "scales": "group",
        "group_size": group_size,
        "zero_points": b_dtype == "uint4",
    }
    passes(run, gemm_cases(dtype="bf16", multiple_of=(1, 8, 32), **weights, **PLAIN), prepare=prepare)


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("activation", ["relu", "gelu_tanh"])
def test_cublas_epilogues(torch, passes, activation, dtype):
    def run(p, a, b, bias):
        return torch._addmm_activation(bias, a, b, use_gelu=activation != "relu")

    passes(run, gemm_cases(dtype=dtype, bias=True, activation=activation, multiple_of=8, **PLAIN))


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("activation", ["silu", "gelu"])
def test_an_unfused_gated_pair(torch, passes, activation, dtype):
    def run(p, a, b):
        gate, up = (a @ b).chunk(2, -1)
        return getattr(torch.nn.functional, activation)(gate) * up

    passes(run, gemm_cases(dtype=dtype, activation=activation, gated=True, **PLAIN))


@pytest.mark.parametrize(
    ("dtype", "compute", "more"),
    [
        *((each, None, {}) for each in ("fp64", "fp32", "fp16", "bf16")),
        ("fp32", "tf32", {}),
        ("int8", None, {"multiple_of": 16}),
        ("fp8", None, {"multiple_of": 16, "scales": "tensor", "out_dtype": "fp32"}),
        ("fp8", None, {"multiple_of": (16, 128, 128), "scales": "block"}),
    ],
)
def test_cublas_on_extreme_values(gpu, dtype, compute, more):
    run, passed = cublas(gpu, compute=compute), 0
    for problem in gemm_cases(dtype=dtype, layout="rcr", **more):
        try:
            check_gemm(gpu, run, problem, compute=compute, prepare=run.prepare)
        except Unsupported:
            continue
        passed += problem.extremes
    assert passed >= 3
