"""Quantized, grouped and fused GEMMs, all checked exactly by `check_gemm`."""

import inference_gemms as ours
import pytest

from gpukernel import check_gemm


@pytest.mark.parametrize("problem", ours.W4A16_CASES)
def test_w4a16(device, problem):
    check_gemm(device, ours.w4a16, problem, prepare=ours.pack_gptq)


@pytest.mark.parametrize("problem", ours.MXFP4_CASES)
def test_mxfp4(device, problem):
    check_gemm(device, ours.mxfp4, problem, prepare=ours.pack_mx)


@pytest.mark.parametrize("problem", ours.EXPERTS_CASES)
def test_experts(device, problem):
    check_gemm(device, ours.experts, problem)


@pytest.mark.parametrize("problem", ours.GEGLU_CASES)
def test_geglu(device, problem):
    check_gemm(device, ours.geglu, problem)
