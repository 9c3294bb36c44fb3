import pytest

from gpukernel import cdiv, gemm_cases


def cases(**limits):
    return gemm_cases(**{"dtype": "fp16", "layout": "rcr", "tile": (64, 32, 16), **limits})


def test_a_few_dozen_small_first_with_distinct_ids():
    found = cases()
    volumes = [each.m * each.n * each.k for each in found]
    assert 24 <= len(found) <= 48
    assert volumes == sorted(volumes)
    assert len({each.id for each in found}) == len(found)
    assert min(volumes) == 1


def test_k_covers_each_tile_count_and_both_sides_of_the_first_three():
    depths = {each.k for each in cases(stages=5)}
    assert depths >= {15, 17, 31, 33, 47, 49, *range(16, 7 * 16 + 1, 16)}
    assert max(depths) > 4096


def test_a_kernel_for_large_matrices_gets_a_second_tile_of_k():
    assert any(min(each.m, each.n) > 256 and each.k > 16 for each in cases())


@pytest.mark.parametrize(("side", "blocks"), [(64, 2 * 148), (128, 148)])
def test_tiles_outnumber_the_blocks_of_a_persistent_kernel(side, blocks):
    assert any(cdiv(each.m, side) * cdiv(each.n, side) > blocks for each in cases(tile=(side, side, 32)))


@pytest.mark.parametrize(
    "switches", [{}, {"huge": True, "misaligned": True, "stream": True, "nonfinite": True}]
)
def test_every_case_keeps_to_the_limits(switches):
    for each in cases(
        multiple_of=(64, 8, 16), min_k=40, strides=False, alpha_beta=False, bias=True, **switches
    ):
        assert (each.m % 64, each.n % 8, each.k % 16, each.alpha, each.beta) == (0, 0, 0, 1, 0)
        assert (each.lda, each.ldb, each.ldc, each.bias) == (each.k, each.k, each.n, True)
        assert each.k >= 40


@pytest.mark.parametrize("dtype", ["fp64", "bf16", "int8"])
def test_padding_keeps_rows_aligned_and_ragged_cases_end_at_the_guard(dtype):
    found, size = cases(dtype=dtype), {"fp64": 8, "bf16": 2, "int8": 1}[dtype]
    assert {(each.lda - each.k) * size for each in found} == {0, 16, 48}
    for ragged in (lambda p: p.m % 64, lambda p: p.k % 16):
        assert any(ragged(each) and each.m * each.lda * size % 256 == 0 for each in found)


def test_what_is_asked_for_is_added():
    usual = set(cases())
    assert {0} == {min(each.m, each.n, each.k) for each in set(cases(zero_sizes=True)) - usual}
    assert any((each.m - 1) * each.lda > 2**32 and each.lda < 2**31 for each in cases(huge=True))
    assert not any(each.stream or each.misaligned or each.nonfinite for each in usual)
    assert all(each.workspace == 4 * each.m for each in cases(workspace=lambda p: 4 * p.m))


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"tile": (16, 16)}, "tile must be"),
        ({"multiple_of": 0}, "multiple_of must be"),
        ({"colour": 1}, "colour"),
    ],
)
def test_bad_limits_are_named(limits, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cases(**limits)
