"""Other people's correct GEMMs, on a card, must raise no false alarm."""

import pytest

from gpukernel import Gemm, KernelCheckError, check_gemm, gemm_cases
from gpukernel.bench import cublas

pytestmark = pytest.mark.gpu_arch(">=sm_89")
DEPTHS = [1, 2, 3, 7, 16, 32, 48, 64, 100, 128, 1000, 1024, 4096, 4112, 16384, 65536]
SIZES = [(64, 48), (256, 512), (32, 2048)]


@pytest.fixture
def torch(monkeypatch):
    torch = pytest.importorskip("torch")
    for kind in ("fp16", "bf16"):
        monkeypatch.setattr(torch.backends.cuda.matmul, f"allow_{kind}_reduced_precision_reduction", False)
    return torch


def scaled_mm(torch, fast):
    def run(p, a, b, c, scale_a, scale_b):
        a, b, c, scale_a, scale_b = map(torch.from_dlpack, (a, b, c, scale_a, scale_b))
        return torch._scaled_mm(a, b, scale_a, scale_b, out_dtype=c.dtype, use_fast_accum=fast)

    return run


@pytest.mark.parametrize("layout", ["rcr", "rrr"])
@pytest.mark.parametrize(
    ("dtype", "compute"), [("fp64", None), ("fp32", None), ("fp32", "tf32"), ("fp16", None), ("bf16", None)]
)
def test_torch_matmul(gpu, torch, monkeypatch, dtype, compute, layout):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", compute == "tf32")
    for k in DEPTHS:
        for m, n in SIZES:
            problem = Gemm(m, n, k, dtype=dtype, layout=layout)
            check_gemm(
                gpu, lambda p, a, b, c: torch.from_dlpack(a) @ torch.from_dlpack(b), problem, compute=compute
            )


def test_torch_int8(gpu, torch):
    for k in (each for each in DEPTHS if each % 16 == 0):
        for m, n in SIZES:
            run = lambda p, a, b, c: torch._int_mm(torch.from_dlpack(a), torch.from_dlpack(b))  # noqa: E731
            check_gemm(gpu, run, Gemm(m, n, k, dtype="int8"))


@pytest.mark.parametrize("out_dtype", ["bf16", "fp32"])
@pytest.mark.parametrize("compute", [None, "fp8-fast"])
def test_torch_fp8(gpu, torch, compute, out_dtype):
    for k in (each for each in DEPTHS if each % 16 == 0):
        for m, n in SIZES:
            problem = Gemm(m, n, k, dtype="fp8", out_dtype=out_dtype, scales="tensor")
            check_gemm(gpu, scaled_mm(torch, bool(compute)), problem, compute=compute)


@pytest.mark.gpu_arch("sm_90")
def test_weaker_arithmetic_is_caught_where_it_is_not_declared(gpu, torch, monkeypatch):
    with pytest.raises(KernelCheckError, match="compute='fp8-fast'"):
        check_gemm(gpu, scaled_mm(torch, True), Gemm(256, 256, 4096, dtype="fp8", scales="tensor"))
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    with pytest.raises(KernelCheckError, match="compute='tf32'"):
        check_gemm(gpu, lambda p, a, b, c: torch.from_dlpack(a) @ torch.from_dlpack(b), Gemm(256, 256, 256))


@pytest.mark.parametrize(
    ("dtype", "compute"),
    [("fp32", "tf32"), ("fp16", None), ("bf16", None), ("int8", None), ("fp8", "fp8-fast")],
)
def test_a_triton_matmul(gpu, torch, dtype, compute):
    pytest.importorskip("triton")
    from tests.harness.check.triton_matmul import matmul

    for k in DEPTHS:
        run = lambda p, *operands: matmul(*map(torch.from_dlpack, operands))  # noqa: E731
        check_gemm(gpu, run, Gemm(144, 80, k, dtype=dtype), compute=compute)


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_cublas_passes_every_case(gpu, dtype):
    for problem in gemm_cases(dtype=dtype, layout="rcr", stream=True, nonfinite=True):
        check_gemm(gpu, cublas(gpu), problem)
