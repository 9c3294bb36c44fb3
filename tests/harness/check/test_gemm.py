import itertools
import pickle
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpukernel import Gemm, KernelCheckError, Unsupported, check_gemm, gemm_cases
from gpukernel.core import journal
from gpukernel.core.dtypes import GEMM_DTYPES
from tests.harness.check.hosts import OUTPUT_FAULTS, exact_result, numpy_gemm, read, spoiled, summed_in
from tests.zoo.specimens import FAULTY

SMALL = Gemm(20, 24, 40)
LONG = Gemm(96, 80, 4096, dtype="bf16")


def failure(device, run, problem, **options):
    with pytest.raises(KernelCheckError) as caught:
        check_gemm(device, run, problem, **options)
    return caught.value


@st.composite
def problems(draw):
    dtype = draw(st.sampled_from(GEMM_DTYPES))
    out_dtype = draw(st.none() | st.sampled_from(GEMM_DTYPES))
    is_whole = "int" in (out_dtype or dtype)
    factors = st.sampled_from([1, 0, -1, 2, 3] + [0.5, 0.3, -1.7, 1e-3, 40.0] * (not is_whole))
    m, n, k = (
        draw(st.sampled_from(sizes)) for sizes in ((0, 1, 7, 70), (0, 1, 5, 400), (0, 1, 3, 130, 1100))
    )
    return Gemm(
        m, n, k, dtype=dtype, out_dtype=out_dtype, layout=draw(st.text("rc", min_size=3, max_size=3)),
        lda=draw(st.sampled_from([None, 1200])), ldc=draw(st.sampled_from([None, 403])),
        alpha=draw(factors), beta=draw(factors), batch=draw(st.sampled_from([1, 1, 3])),
        scales=draw(st.sampled_from([None, None, "tensor", "row", "block"])),
        bias=draw(st.booleans()), workspace=draw(st.sampled_from([0, 9])),
        misaligned=draw(st.booleans()), stream=draw(st.booleans()), nonfinite=draw(st.booleans()),
    )  # fmt: skip


@settings(max_examples=250, derandomize=True, deadline=None)
@given(problem=problems())
def test_the_reference_agrees_with_numpy_in_float64(device, problem):
    def run(p, a, b, c, **extras):
        result = exact_result(p, a, b, c, **extras)
        c.copy_from(
            np.rint(result).clip(np.iinfo(c.dtype).min, np.iinfo(c.dtype).max)
            if "int" in p.out_dtype
            else result
        )

    check_gemm(device, run, problem, seed=0)


@pytest.mark.parametrize(("dtype", "out_dtype"), [("bf16", "bf16"), ("int8", "int32"), ("fp8", "fp8")])
def test_tall_operands_are_made_and_judged_a_word_at_a_time(device, dtype, out_dtype):
    problem = Gemm(1100, 496, 24, dtype=dtype, out_dtype=out_dtype, layout="rcr")
    check_gemm(device, numpy_gemm, problem, seed=0, skip=["precision"])
    for row, column in zip((0, 500, 700, 1099), (0, 9, 250, 495), strict=True):

        def run(p, a, b, c, place=(row, column)):
            numpy_gemm(p, a, b, c)
            c[place].fill(2 if c[place].numpy() == 1 else 1)

        message = str(failure(device, run, problem, seed=0))
        assert "values: 1 of 545,600 elements" in message
        assert f"C[{row}, {column}]" in message


@pytest.mark.parametrize("fault", OUTPUT_FAULTS)
def test_the_eight_output_faults_are_caught(device, fault):
    error = failure(device, spoiled(OUTPUT_FAULTS[fault]), LONG, seed=0)
    assert error.check == (
        "precision" if fault in ("an fp16 accumulator", "a truncated output") else "values"
    )


@pytest.mark.parametrize("fault", ["an fp16 accumulator", "a truncated output", "a scale off by 0.5%"])
def test_precision_alone_catches_the_subtle_ones(device, fault):
    assert failure(device, spoiled(OUTPUT_FAULTS[fault]), LONG, skip=["values"], seed=0).check == "precision"


@pytest.mark.parametrize("k", [1, 300, 65536])
def test_values_holds_for_sums_kept_in_bf16_at_any_k(device, k):
    run = spoiled(summed_in(ml_dtypes.bfloat16, step=128))
    check_gemm(device, run, Gemm(8, 8, k, dtype="bf16"), skip=["precision"], seed=0)


@pytest.mark.parametrize("k", [1, 64, 20000])
def test_tf32_is_told_from_fp32_at_any_k(device, k):
    def chopped(x):
        return (x.astype(np.float32).view(np.uint32) & 0xFFFFE000).view(np.float32).astype(np.float64)

    run, problem = spoiled(lambda _, a, b: chopped(a) @ chopped(b)), Gemm(8, 8, k)
    assert "pass compute='tf32'" in str(failure(device, run, problem, seed=0))
    check_gemm(device, run, problem, compute="tf32", seed=0)


@pytest.mark.parametrize(
    "name",
    [
        "c_read_at_beta_0",
        "store_into_padding",
        "unused_read_past_k",
        "workspace_assumed_clean",
        "tf32_for_fp32",
    ],
)
def test_skipping_its_check_lets_a_fault_pass(device, name):
    specimen = FAULTY[name]
    run = specimen.run_on(device)
    for case in specimen.cases():
        check_gemm(device, run, case, skip=[specimen.check], seed=0)


def test_inputs_can_be_skipped(device):
    def run(p, a, b, c):
        numpy_gemm(p, a, b, c)
        b[3, 4].fill(77)

    assert failure(device, run, SMALL).cause == "B is overwritten"
    check_gemm(device, run, SMALL, skip="inputs")


def test_without_unwritten_values_still_sees_a_missed_element(device):
    def run(p, a, b, c):
        result, before = exact_result(p, a, b, c), read(c)
        assert np.isfinite(before).all()
        assert before.all()
        result[2, 3] = before[2, 3]
        c.copy_from(result)

    assert failure(device, run, SMALL, skip=["unwritten"]).check == "values"


@pytest.mark.parametrize("beta", [0, 1, 2])
def test_a_run_that_launches_nothing_is_told_so(device, beta):
    assert "run launched nothing" in str(failure(device, lambda p, a, b, c: None, Gemm(9, 9, 9, beta=beta)))


def test_an_operand_cached_from_an_earlier_call(device):
    kept = {}

    def run(p, a, b, c):
        c.copy_from(read(a) @ kept.setdefault(b.ptr, read(b)))

    error = failure(device, run, SMALL)
    assert (error.check, error.cause) == ("repeat", "state is kept between calls")


def test_a_returned_array_is_the_result(device):
    entries = []
    with journal.listening(entries.append):
        check_gemm(device, lambda p, a, b, c: read(a) @ read(b), SMALL)
    assert any(
        "could not watch the output" in entry.text for entry in entries if isinstance(entry, journal.Remark)
    )
    assert failure(device, lambda p, a, b, c: -read(a) @ read(b), SMALL).check == "values"
    assert "shape (24, 20)" in str(failure(device, lambda p, a, b, c: (read(a) @ read(b)).T, SMALL))
    check_gemm(device, lambda *operands: numpy_gemm(*operands) or 0, SMALL)


def test_prepared_operands_are_guarded_like_the_rest(device):
    def prepare(p, a, b, c):
        return {"b": read(b).T.reshape(-1), "width": p.k}

    def run(p, a, b, c, width):
        c.copy_from(read(a) @ read(b).reshape(-1, width).T)

    def careless(p, a, b, c, width):
        run(p, a, b, c, width)
        b[:1].fill(9)

    check_gemm(device, run, SMALL, prepare=prepare)
    assert failure(device, careless, SMALL, prepare=prepare).cause == "the prepared b is overwritten"


@pytest.mark.parametrize("layout", ["".join(each) for each in itertools.product("rc", repeat=3)])
def test_operands_follow_the_contract(device, layout):
    problem = Gemm(
        3, 200, 130, dtype="fp8", layout=layout, lda=256, batch=2, bias=True, scales="block", workspace=10
    )
    seen = []

    def run(p, a, b, c, **extras):
        seen.append(read(a).tobytes())
        assert all(each.ptr % 256 == 0 for each in (a, b, c, *extras.values()))
        assert a.strides[1:] == ((256, 1) if layout[0] == "r" else (1, 256))
        assert extras["scale_b"].strides[1:] == ((8, 4) if layout[1] == "r" else (4, 8))
        shapes = {name: each.shape for name, each in extras.items()}
        assert shapes == {"bias": (200,), "workspace": (10,), "scale_a": (2, 3, 2), "scale_b": (2, 2, 2)}
        numpy_gemm(p, a, b, c, **extras)

    check_gemm(device, run, problem, seed=5)
    first, seen[:] = seen[:], []
    check_gemm(device, run, problem, seed=5)
    assert seen == first
    assert len(set(first)) == len(first) > 2


def test_the_message_says_what_where_why_and_how_to_repeat(device):
    case = next(each for each in gemm_cases(dtype="fp32", layout="rrr", tile=(16, 16, 16)) if each.k == 41)
    error = failure(device, FAULTY["k_tail_lost"].run_on(device), case, seed=7)
    text = str(error)
    assert text.startswith("values: ")
    assert "elements of C are wrong" in text
    assert "likely cause: a K range is missed" in text
    assert "multiple_of=(16, 16, 16)" in text
    assert "check_gemm(device, run, Gemm(1, 1, 1, dtype='fp32', layout='rrr'), seed=7)" in text
    assert "#" in error.error_map[1]
    assert pickle.loads(pickle.dumps(error)).cause == error.cause


def test_a_case_shrinks_only_within_its_limits(device):
    tried = []

    def run(p, a, b, c):
        tried.append(p)
        c.copy_from(exact_result(p, a, b, c) + (p.k > 40 and p.n > 4))

    cases = gemm_cases(dtype="fp32", layout="rcr", tile=(16, 16, 16), multiple_of=(8, 4, 4), min_k=24)
    case = max(cases, key=lambda each: each.k)
    smallest = failure(device, run, case).smallest
    assert (smallest.m, smallest.n, smallest.k) == (8, 8, 44)
    assert all(p.m % 8 == p.n % 4 == p.k % 4 == 0 and p.k >= 24 for p in tried)


def test_a_run_that_closes_over_its_problem_is_not_shrunk(device):
    case = gemm_cases(dtype="fp32", layout="rcr", tile=(16, 16, 16))[-2]
    assert failure(device, lambda p, a, b, c: c.copy_from(np.ones((case.m, case.n))), case).smallest is None


@pytest.mark.parametrize(
    ("name", "argument"), [("lda_ignored", "strides=False"), ("beta_ignored", "alpha_beta=False")]
)
def test_a_missing_feature_names_the_argument(device, name, argument):
    assert argument in str(next(FAULTY[name].verdicts(device, seed=0)))


def test_bad_arguments_are_named(device):
    with pytest.raises(ValueError, match="skip names 'speed'"):
        check_gemm(device, numpy_gemm, SMALL, skip=["speed"])
    with pytest.raises(ValueError, match="compute must be None or one of tf32"):
        check_gemm(device, numpy_gemm, SMALL, compute="fp4")
    with pytest.raises(TypeError, match="problem must be a Gemm"):
        check_gemm(device, numpy_gemm, (1, 2, 3))
    with pytest.raises(Unsupported, match=r"needs 12288\.0 GiB"):
        check_gemm(device, numpy_gemm, Gemm(2**20, 2**20, 2**20))


def test_a_passing_check_does_not_import_numpy():
    code = """
import sys
from gpukernel import Gemm, check_gemm, open_device
from tests.zoo.specimens import SGEMM
device = open_device()
check_gemm(device, SGEMM.run_on(device), Gemm(9, 9, 9, layout="rrr"))
assert device.backend != "cpu" or "numpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[3])
