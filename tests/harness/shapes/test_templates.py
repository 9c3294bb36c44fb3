import pytest

from gpukernel.shapes import grids
from gpukernel.shapes.templates import generate_from_template
from gpukernel.shapes.theory_row import TheoryShapeRow

GEMM = {
    "iterators": {"M": [1]},
    "model_nk_pairs": True,
    "fallback_iterators": {"N": [2, 3], "K": [5]},
    "inputs": ["(M, K)", "(N, K)"],
    "outputs": ["(M, N)"],
}


def weights(pattern, models):
    return [row.input_shapes[1] for row in generate_from_template(pattern, models)]


def test_constants_expressions_and_attributes():
    pattern = {
        "iterators": {"tokens": [128]},
        "constants": {"hidden": 512, "rope_dim": 64},
        "inputs": ["(tokens, hidden + rope_dim*2)", "(max(tokens, 2048), rope_dim)", "(tokens,)"],
        "outputs": ["(tokens, hidden)"],
        "input_dtypes": ["DT_BF16", "DT_BF16", "DT_INT64"],
        "input_formats": ["ND", "ND", "ND"],
    }
    cells = {"Input Data Types": "DT_BF16;DT_BF16;DT_INT64", "Input Formats": "ND;ND;ND"}
    rows = generate_from_template(pattern, None)
    assert next(rows) == TheoryShapeRow([(128, 640), (2048, 64), (128,)], [(128, 512)], cells)
    assert next(rows, None) is None


def test_the_last_iterator_runs_fastest():
    pattern = {"iterators": {"a": [1, 2], "b": "HEAD_DIM_GRID"}, "inputs": ["(a, b)"]}
    shapes = [row.input_shapes[0] for row in generate_from_template(pattern, None)]
    assert shapes == [(1, 64), (1, 128), (1, 256), (2, 64), (2, 128), (2, 256)]


def test_weights_come_from_the_fallback_without_models():
    assert weights(GEMM, None) == weights(GEMM, []) == [(2, 5), (3, 5)]


def test_weights_of_named_models_are_their_real_layers():
    qwen = {(10240, 5120), (5120, 8192), (51200, 5120), (151936, 5120), (25600, 5120), (1280, 5120)}
    deepseek = {(24576, 1536), (32768, 512), (7168, 16384), (16384, 512)}
    found = weights(GEMM, ["Qwen/Qwen3-32B", "deepseek-ai/DeepSeek-V3"])
    assert set(found) >= qwen | deepseek
    assert len(found) == len(set(found))


def test_constraints_hold_for_named_models_too():
    assert weights(GEMM | {"constraints": ["N < 0"]}, ["Qwen3-32B"]) == []
    assert weights(GEMM | {"constraints": ["N > 100000"]}, ["Qwen3-32B"]) == [(151936, 5120)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"iterators": dict.fromkeys("abcdM", range(1, 317)) | {"e": [1]}}, "combinations, and the limit"),
        ({"iterators": {"M": range(10**12)}}, "more than 10,000,000 values"),
        ({"iterators": {"M": "MGRID"}}, "did you mean 'M_GRID'"),
        ({"iterators": {"M": []}}, "has no values"),
        ({"iterators": {"M": [-1]}}, "negative"),
        ({"iterators": {"M": [1.5]}}, "not an integer"),
        ({"iterators": {"M": [True]}}, "not an integer"),
        ({"iterators": [1]}, "must map names"),
        ({"constants": {"M": 1}}, "both a constant and an iterator"),
        ({"constraint": ["M > 1"]}, "did you mean 'constraints'"),
        ({"inputs": []}, "'inputs' is missing"),
        ({"inputs": ["(M", "K)"]}, "write it in quotes"),
        ({"inputs": ["(M, Q)"]}, "unknown name 'Q'"),
        ({"input_dtypes": ["=cmd()", "ND"]}, "is not a name"),
        ({"input_dtypes": ["DT_BF16"]}, "1 entries for 2 shapes"),
        ({"fallback_iterators": None}, "needs a named model"),
        ({"model_nk_pairs": "no"}, "true or false"),
    ],
)
def test_a_bad_pattern_is_refused_before_any_row(change, cause):
    with pytest.raises(ValueError, match=cause):
        generate_from_template(GEMM | change, None)


def test_a_bad_dimension_names_the_combination():
    with pytest.raises(ValueError, match="'N - 3' with M=1, N=2, K=5: a dimension cannot be -1"):
        list(generate_from_template(GEMM | {"outputs": ["(N - 3,)"]}, None))


def test_grids():
    required = [*range(1, 9), 10, 12, 14, 16, 20, 24, 28, 32, 48, 64, 80, 96, 128, 160, 192, 256, 384, 512]
    assert set(grids.M_GRID) >= {*required, 768, 1024, 2048, 4096, 8192, 16384, 32768}
    assert all(values == sorted(set(values)) for values in grids.GRIDS.values())
    assert [len(values) for values in grids.GRIDS.values()] == [37, 37, 37, 13, 17, 15, 9, 16, 6, 3, 25]
