"""A launcher, and the cases that it takes, for each kernel in this folder."""

from pathlib import Path

from gpukernel import cdiv, gemm_cases, grouped_cases
from gpukernel.packing import pack_e8m0, pack_fp4, pack_int4

HERE = Path(__file__).parent
PLAIN = {"tile": (16, 16, 32), "strides": False, "alpha_beta": False}


def tiles(rows, columns):
    return {"grid": (cdiv(columns, 16), cdiv(rows, 16)), "block": (16, 16)}


GPTQ = {"b_dtype": "uint4", "scales": "group", "group_size": 32, "zero_points": True}
W4A16_CASES = gemm_cases(dtype="fp16", layout="rrr", **GPTQ, **PLAIN)


def pack_gptq(p, b, **others):
    return {"b": pack_int4(b, axis=0, dtype="uint32")}


def w4a16(p, a, words, c, scale_b, zero_b, source=HERE / "w4a16.cu"):
    kernel = c.device.kernel(source, "w4a16")
    kernel(a, words, scale_b, zero_b, c, p.m, p.n, p.k, p.group_size, **tiles(p.m, p.n))


MXFP4_CASES = gemm_cases(dtype="fp4", out_dtype="fp32", layout="rcr", scales="mx", **PLAIN)


def pack_mx(p, a, b, scale_a, scale_b, **others):
    values = {"a": pack_fp4(a, axis=1), "b": pack_fp4(b.numpy().T, axis=1)}
    return values | {"scale_a": pack_e8m0(scale_a), "scale_b": pack_e8m0(scale_b).T.copy()}


def mxfp4(p, a, b, c, scale_a, scale_b, source=HERE / "mxfp4.cu"):
    c.device.kernel(source, "mxfp4")(a, b, scale_a, scale_b, c, p.m, p.n, p.k, **tiles(p.m, p.n))


EXPERTS_CASES = grouped_cases(dtype="fp32", bias=True, **PLAIN)


def experts(p, a, b, c, bias, offsets, source=HERE / "experts.cu"):
    most_rows = p.m + 15 * p.groups  # if each expert's last tile holds only one
    c.device.kernel(source, "experts")(a, b, bias, offsets, c, p.groups, p.n, p.k, **tiles(most_rows, p.n))


GEGLU_CASES = gemm_cases(dtype="fp32", layout="rrr", bias=True, activation="gelu", gated=True, **PLAIN)


def geglu(p, a, b, c, bias, source=HERE / "geglu.cu"):
    c.device.kernel(source, "geglu")(a, b, bias, c, p.m, p.n, p.k, **tiles(p.m, p.n // 2))
