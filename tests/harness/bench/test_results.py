from dataclasses import replace

import pytest

from gpukernel.bench import history, results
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
