from dataclasses import replace

import pytest

from gpukernel import Attention, Gemm, GroupedGemm
from gpukernel.bench import history, plain, results
from gpukernel.core.problem import Problem
from tests.formats import RESULTS

FIRST, SECOND = map(results.load, RESULTS)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\n")])
def test_a_file_as_windows_saves_it(tmp_path, encoding, newline):
    (tmp_path / "run.json").write_text(RESULTS[0].read_text(), encoding, newline=newline)
    assert results.load(tmp_path / "run.json") == FIRST


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: "", "it is empty"),
        (lambda text: text[:999], "not JSON"),
        (lambda text: "<<<<<<< ours\n" + text, "merge conflict markers"),
        (lambda text: "[" * 10**6, "nested too deeply"),
        (lambda text: "[]", "does not hold saved results"),
        (lambda text: text.replace('"median": ', '"median": -'), r"timing\.median: -2.* is out of range"),
        (lambda text: text.replace('"hardware"', '"emulated"'), "only a test that ran on hardware"),
    ],
)
def test_a_damaged_file_is_named_and_never_replaced(tmp_path, damage, words):
    path, text = tmp_path / "run.json", damage(RESULTS[0].read_text())
    path.write_text(text)
    with pytest.raises(results.ResultsError, match=words):
        results.load(path)
    if text:
        with pytest.raises(results.ResultsError, match="left as it is"):
            results.save(FIRST, path)
        assert path.read_text() == text


def test_shards_of_one_commit_are_one_run():
    shards = [replace(FIRST, tests=FIRST.tests[start::2]) for start in (0, 1)]
    merged, later = history.merge_shards([SECOND, *shards])
    assert set(merged.tests) == set(FIRST.tests)
    assert later == SECOND


def test_problems_stay_apart_in_a_file():
    problems = [
        Gemm(3, 64, 128, dtype="bf16"),
        Gemm(3, 64, 128, dtype="bf16", activation="silu", gated=True, ldc=64),
        Gemm(3, 64, 128, dtype="fp4", scales="nvfp4"),
        *(GroupedGemm(rows, 64, 128, dtype="bf16") for rows in ((1, 2), (2, 1), [1] * 999, [1] * 998 + [2])),
        *(Attention(1, 2, 3, 4, 64, causal=causal) for causal in (False, True)),
    ]
    read = [plain.from_plain(Problem, plain.to_plain(each)) for each in problems]
    assert read == list(map(plain.as_saved, problems))
    assert len(set(read)) == len(problems)
