"""Quantized, grouped and fused GEMMs: their reference, their refusals and their packings."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gpukernel import Gemm, GroupedGemm, check_gemm, grouped_cases
from gpukernel.packing import AWQ_ORDER, pack_e8m0, pack_fp4, pack_int4, swizzle_scales
from tests.harness.check.hosts import exact_result

FORMATS = [
    *({"dtype": each} for each in ("fp64", "fp32", "fp16", "bf16", "fp8", "bf8", "fp8_fnuz", "int8")),
    *({"dtype": "fp8", "scales": each} for each in ("tensor", "row", "block", "mx")),
    *(
        {"dtype": each, "b_dtype": "int4", "scales": "group", "group_size": 32}
        for each in ("fp16", "bf16", "fp8")
    ),
    *({"dtype": "fp16", "b_dtype": each, "scales": "channel"} for each in ("int8", "fp8", "bf8")),
    *({"dtype": "bf16", "b_dtype": "fp4", "scales": each} for each in ("mx", "nvfp4")),
    *({"dtype": "fp4", "scales": each} for each in ("mx", "nvfp4")),
    {"dtype": "fp16", "b_dtype": "uint4", "scales": "group", "group_size": 64, "zero_points": True},
    {"dtype": "bf16", "b_dtype": "uint8", "scales": "channel", "zero_points": True},
    *(
        {"dtype": "int8", "out_dtype": "fp16", "scales": each, "zero_points": True}
        for each in ("row", "tensor")
    ),
    {"dtype": "int8", "b_dtype": "int4"},
    {"dtype": "int4"},
]


@st.composite
def problems(draw):
    def one_of(*options):
        return draw(st.sampled_from(options))

    keywords = {
        "layout": draw(st.text("rc", min_size=3, max_size=3)),
        "out_dtype": one_of(None, None, "fp16", "fp32"),
        "alpha": one_of(1, 1, -2, 0.3, 1e-7, 1e5), "beta": one_of(0, 0, 0, 1), "bias": draw(st.booleans()),
        "extremes": draw(st.booleans()), **one_of(*FORMATS),
        **one_of({}, {}, {}, {"activation": "relu"}, {"activation": "gelu"},
                 {"activation": "gelu_tanh", "gated": True}, {"activation": "silu", "gated": "interleaved"}),
    }  # fmt: skip
    m, n, k = one_of(1, 70, (3, 0, 65, 1), (0, 2)), one_of(2, 118, 140), one_of(64, 192, 1088)
    try:
        return (
            Gemm(m, n, k, batch=one_of(1, 1, 2), **keywords)
            if isinstance(m, int)
            else GroupedGemm(m, n, k, **keywords)
        )
    except ValueError:
        assume(False)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(problem=problems())
def test_the_reference_agrees_with_numpy_in_float64(device, problem):
    def run(p, a, b, c, **extras):
        with np.errstate(all="ignore"):
            c.copy_from(exact_result(p, a, b, c, **extras).astype(c.dtype))

    check_gemm(device, run, problem, seed=0)
    assert eval(repr(problem)) == problem == dataclasses.replace(problem)


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"b_dtype": "int4", "scales": "group", "group_size": 48}, "48 steps of K, which does not divide 64"),
        ({"scales": "group"}, "need each other"),
        ({"scales": "group", "group_size": -1}, "scales='channel'"),
        ({"b_dtype": "uint4", "scales": "channel"}, "needs zero_points=True"),
        ({"scales": "row", "zero_points": True}, "zero points go with"),
        ({"scales": "nvfp4", "b_dtype": "fp8"}, "nvfp4 scales are for fp4"),
        ({"b_dtype": "fp32"}, "must be a narrower type"),
        ({"gated": True}, "gated needs an activation"),
        ({"gated": True, "activation": "silu"}, "N must be even"),
        ({"activation": "tanh"}, "activation must be None or one of relu"),
        ({"workspace": 4, "zeroed_workspace": 8}, "more than the workspace's 4 bytes"),
    ],
)
def test_a_senseless_problem_is_refused_with_the_reason(keywords, reason):
    with pytest.raises(ValueError, match=reason):
        Gemm(8, 7, 64, dtype="fp16", **keywords)


@pytest.mark.parametrize(
    ("rows", "reason"), [(5, "must list"), ((), "1 to"), ((3, -1), "at least 0"), ((2**31,), "int32")]
)
def test_bad_groups_are_refused(rows, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        GroupedGemm(rows, 8, 8, dtype="bf16")


def test_grouped_cases_have_empty_single_and_lopsided_groups():
    cases = grouped_cases(dtype="bf16", tile=(16, 16, 16))
    rows = [each.rows for each in cases]
    assert len({each.id for each in cases}) == len(cases)
    assert any(each[0] == 0 for each in rows)
    assert any(each[-1] == 0 for each in rows)
    assert any(set(each) == {1} and len(each) > 8 for each in rows)
    assert max(map(len, rows)) > 256
    for each in grouped_cases(dtype="bf16", multiple_of=(8, 1, 1), groups=4):
        assert (each.groups, {count % 8 for count in each.rows}) == (4, {0})


def test_the_packings_are_those_of_their_formats():
    eight = np.arange(8).reshape(8, 1)
    assert pack_int4(eight, axis=0, dtype="uint32").tolist() == [[0x76543210]]
    assert pack_int4(eight.T, axis=1, dtype="uint32", order=AWQ_ORDER).tolist() == [[0x75316420]]
    assert pack_int4(np.int8([-8, 7, -1]), axis=0).tolist() == [0x78, 0x0F]
    assert pack_int4(np.int8([-8, 7]), axis=0, offset=8).tolist() == [0xF0]
    codes = np.arange(16, dtype=np.uint8)
    assert np.array_equal(
        pack_fp4(codes.view(ml_dtypes.float4_e2m1fn).astype("f"), axis=0), pack_int4(codes, axis=0)
    )
    powers = 2.0 ** np.array([-127, 0, 127])
    assert np.array_equal(pack_e8m0(powers).view(ml_dtypes.float8_e8m0fnu).astype(float), powers)
    scales = np.arange(130 * 5).reshape(130, 5)
    flat = swizzle_scales(scales)
    assert (flat.size, flat[1 * 16 + 2 * 4 + 3], flat[512], flat[1024 + 16]) == (
        2048,
        scales[65, 3],
        4,
        scales[129, 0],
    )


@pytest.mark.parametrize(
    "pack",
    [
        lambda: pack_int4(np.int8([-1, 9]), axis=0),
        lambda: pack_fp4(np.ones(2) * 5, axis=0),
        lambda: pack_e8m0(np.ones(1) * 3),
    ],
)
def test_a_value_that_the_format_lacks_is_refused(pack):
    with pytest.raises(ValueError, match=r"do not fit|holds only"):
        pack()
