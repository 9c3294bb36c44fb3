import pickle

import ml_dtypes
import numpy as np
import pytest

from gpukernel import Gemm, KernelCheckError, cdiv
from gpukernel.core import arch, dtypes, files, settings


@pytest.mark.parametrize("dtype", [each for each in dtypes.DTYPES.values() if each.format], ids=str)
def test_float_formats_agree_with_ml_dtypes(dtype):
    theirs = ml_dtypes.finfo(dtype.numpy)
    ours = (dtype.format.largest, dtype.format.smallest_normal, 2 * dtype.format.unit_roundoff)
    assert ours == (float(theirs.max), float(theirs.smallest_normal), float(theirs.eps))


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("Float16", "fp16"),
        ("torch.bfloat16", "bf16"),
        (np.float32, "fp32"),
        (np.dtype("i1"), "int8"),
        (ml_dtypes.float8_e5m2fnuz, "bf8_fnuz"),
        ("e4m3", "fp8"),
        ("fp8fnuz", "fp8_fnuz"),
    ],
)
def test_usual_spellings_resolve(spelling, name):
    assert Gemm(1, 1, 1, dtype=spelling).dtype == name


def test_a_gemm_reads_back_filled_in():
    problem = Gemm(2, 3, 5, dtype="fp8", layout="CRC")
    assert (problem.lda, problem.ldb, problem.ldc, problem.out_dtype) == (2, 3, 2, "bf16")
    assert Gemm(2, 3, 5, dtype="int8").out_dtype == "int32"
    assert len({Gemm(2, 3, 5, name="one"), Gemm(2, 3, 5, lda=5, name="other")}) == 1


def test_a_gemms_repr_and_id_show_what_is_unusual():
    problem = Gemm(2, 3, 5, dtype="bf16", out_dtype="fp32", lda=8, beta=0.5, bias=True, name="up proj")
    assert eval(repr(problem)) == problem
    assert problem.id == "up_proj-2x3x5-bf16-rcr-to_fp32-lda8-beta0.5-bias"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"m": -1}, "m must be at least 0"),
        ({"k": 2.0}, "k must be an integer"),
        ({"lda": 4}, "lda must be at least 5"),
        ({"layout": "rc"}, "three letters"),
        ({"dtype": "int64"}, "dtype must be one of"),
        ({"alpha": float("nan")}, "finite"),
        ({"dtype": "int8", "beta": 0.5}, "must be an integer"),
        ({"scales": "column"}, "tensor, row, block"),
        ({"batch": 0}, "batch must be at least 1"),
    ],
)
def test_a_bad_gemm_names_the_field(changes, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Gemm(**{"m": 2, "n": 3, "k": 5, **changes})


def test_cdiv_rounds_up():
    assert [cdiv(size, 16) for size in (0, 1, 16, 17)] == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("target", "pattern", "expected"),
    [
        ("sm_90a", "sm_90", True),
        ("sm_100", ">=sm_90", True),
        ("sm_86", ">=sm_89", False),
        ("gfx942", ">=sm_80", False),
        ("gfx90a", ">gfx908", True),
        ("gfx942:xnack-", "gfx94*", True),
        ("gfx90a:sramecc+:xnack-", "gfx90a:xnack-", True),
        ("gfx90a:sramecc+:xnack-", "gfx90a:xnack+", False),
    ],
)
def test_architectures_match(target, pattern, expected):
    assert arch.matches(target, pattern) is expected


def test_a_card_newer_than_the_table_is_described():
    card = arch.of_card("sm_103", shared_memory=1234, lanes=32)
    assert (card.name, card.shared_memory, card.family) == ("sm_103", 1234, "Blackwell")


def test_errors_keep_their_facts_between_processes():
    error = pickle.loads(pickle.dumps(KernelCheckError("wrong", check="values")))
    assert (str(error), error.check) == ("wrong", "values")


def test_an_override_outranks_the_environment(monkeypatch):
    monkeypatch.setenv("GPUKERNEL_CACHE_MB", "3")
    assert settings.current().cache_bytes == 3 << 20
    with settings.override(cache_bytes=5):
        assert settings.current().cache_bytes == 5
    monkeypatch.setenv("GPUKERNEL_CACHE_MB", "lots")
    with pytest.raises(ValueError, match="GPUKERNEL_CACHE_MB: use a non-negative integer"):
        settings.current().cache_bytes  # noqa: B018


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    path.chmod(0o640)
    with pytest.raises(RuntimeError), files.atomic_writer(path) as file:
        file.write(b"half")
        raise RuntimeError
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    files.write_atomically(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o640)
