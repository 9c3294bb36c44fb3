"""Guided tuning and its files, on made-up times."""

import gzip
import itertools
import math
import random
import runpy

import pytest

from gpukernel import Attention, Gemm
from gpukernel.tuning import Winners, sweeps, winners
from gpukernel.tuning.search import Budget, Search
from gpukernel.tuning.sweeps import Header, Measurement, Sweep, SweepError

HEADER = Header("mine.py:family", "Mock", "sm_90", 132)
SIDES = [8, 16, 32, 64, 128, 256]
CONFIGS = [
    {"rows": rows, "columns": columns, "num_warps": warps, "order": order}
    for rows, columns, warps, order in itertools.product(SIDES, SIDES, [1, 2, 4, 8], ["rows", "columns"])
]
PROBLEMS = [Gemm(128, 1024, 64), Gemm(512, 256, 64), Gemm(1024, 512, 64)]


def measured(problem, config):
    if config["rows"] * config["columns"] > 2**14:
        return Measurement(problem, config, "unsupported")
    misses = (config["rows"] * 8 / problem.m, config["columns"] * 8 / problem.n, config["num_warps"] / 4)
    slowdown = 1 + sum(abs(math.log2(each)) for each in misses) / 4 + (config["order"] == "rows") / 4
    return Measurement(problem, config, "timed", float(f"{slowdown * 1e-5:.6g}"))


def tune(path, budget, problems=PROBLEMS, **options):
    done = sweeps.resumed(path, HEADER)
    for chosen in Search(dict.fromkeys(problems, CONFIGS), budget, **options).rounds(done):
        batch = [measured(problem, config) for problem, configs in chosen.items() for config in configs]
        sweeps.append(path, HEADER, batch)
        done += batch
        yield


def finished(path, *arguments, **options):
    list(tune(path, *arguments, **options))
    return sweeps.read_sweep(path)


def test_a_tenth_of_the_trials_finds_the_best(tmp_path):
    sweep = finished(tmp_path / "sweep", Budget(share=0.1))
    assert len(sweep.measurements) == len(sweep.latest()) == 3 * 28
    assert [each.seconds for each in winners.best_of(sweep)] == [1e-5] * 3


def test_earlier_shapes_guide_a_new_one(tmp_path):
    new = Gemm(512, 512, 64)
    sweeps.append(
        tmp_path / "sweep", HEADER, [measured(each, one) for each in PROBLEMS for one in CONFIGS[::3]]
    )
    assert (
        min(each.seconds for each in finished(tmp_path / "sweep", Budget(4), [new]).times()[new]) <= 1.25e-5
    )


def test_a_given_model_chooses_first(tmp_path):
    def prior(problem, configs):
        return [1 / (measured(problem, each).seconds or 1) for each in configs]

    assert {each.seconds for each in finished(tmp_path / "sweep", Budget(1), prior=prior).measurements} == {
        1e-5
    }


def test_a_search_that_is_cut_anywhere_takes_the_same_course(tmp_path):
    """A kill leaves some first part of the file, whenever it comes."""
    path, whole, chance = tmp_path / "killed", tmp_path / "whole", random.Random(0)
    finished(whole, Budget(10))
    for size in [9, *sorted(chance.sample(range(whole.stat().st_size), 19))]:
        for _ in tune(path, Budget(10)):
            if path.stat().st_size >= size:
                break
        path.write_bytes(path.read_bytes()[:size])
    finished(path, Budget(10))
    assert path.read_bytes() == whole.read_bytes()


@pytest.fixture
def shards(tmp_path):
    for index, problem in enumerate(PROBLEMS[:2]):
        sweeps.append(tmp_path / str(index), HEADER, [measured(problem, each) for each in CONFIGS[:3]])
    return [(tmp_path / name).read_bytes() for name in "01"]


@pytest.mark.parametrize(
    ("join", "count"),
    [
        (lambda one, other: one + other, 6),
        (lambda one, other: one + other + one, 6),
        (lambda one, other: one[:-1] + other, 6),
        (lambda one, other: one[:-20] + other, 5),
        (lambda one, other: gzip.compress(one) + gzip.compress(other), 6),
        (lambda one, other: one + other.decode().encode("utf-8-sig"), 6),
        (lambda one, other: (one + other).decode().replace("\n", "\r\n").encode("utf-16"), 6),
    ],
    ids=["cat", "one twice", "no line end", "a killed shard", "gzipped", "a mark", "PowerShell"],
)
def test_joined_shards_read_as_both(tmp_path, shards, join, count):
    (tmp_path / "both").write_bytes(join(*shards))
    assert sum(map(len, sweeps.read_sweep(tmp_path / "both").times().values())) == count


def test_shards_of_two_cards_do_not_join(tmp_path, shards):
    (tmp_path / "both").write_bytes(shards[0] + shards[1].replace(b"Mock", b"Other"))
    with pytest.raises(SweepError, match="another sweep from line 5: its card is Other"):
        sweeps.read_sweep(tmp_path / "both")


def test_what_the_machine_spoiled_is_tried_again(tmp_path):
    failures = [
        Measurement(PROBLEMS[0], CONFIGS[retry], "uncompilable", retry=retry) for retry in (False, True)
    ]
    sweeps.append(tmp_path / "sweep", HEADER, failures)
    assert sweeps.resumed(tmp_path / "sweep", HEADER) == failures[:1]


def sweep_of(problems):
    return Sweep(HEADER, [measured(problem, config) for problem in problems for config in CONFIGS])


def test_a_launcher_reads_the_winners(tmp_path):
    for part in (PROBLEMS[:2], PROBLEMS[2:]):
        winners.write(tmp_path / "best.json", sweep_of(part))
    table = Winners(tmp_path / "best.json")
    assert table.pick(PROBLEMS[1]) == {"rows": 64, "columns": 32, "num_warps": 4, "order": "columns"}
    assert table.pick(100, 1100, 64)["rows"] == 16
    assert table.pick(Gemm(9000, 512, 64))["rows"] == 128


def test_a_pick_comes_from_a_problem_of_its_own_kind(tmp_path):
    problems = [Attention(1, 2, 64, 64, 64), Attention(1, 2, 900, 900, 64, causal=True)]
    timed = [Measurement(each, {"causal": each.causal}, "timed", 1.0) for each in problems]
    winners.write(tmp_path / "best.json", Sweep(HEADER, timed))
    assert Winners(tmp_path / "best.json").pick(Attention(1, 2, 65, 65, 64, causal=True)) == {"causal": True}


def test_winners_as_triton_configs(tmp_path):
    triton = pytest.importorskip("triton")
    winners.write(tmp_path / "best.py", sweep_of(PROBLEMS))
    written = runpy.run_path(tmp_path / "best.py")
    expected = triton.Config({"rows": 16, "columns": 128, "order": "columns"}, num_warps=4)
    assert written["BY_PROBLEM"][PROBLEMS[0].id].all_kwargs() == expected.all_kwargs()
    assert len(written["CONFIGS"]) == 3


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("kernel.py", "left alone"), ("config.json", "lacks"), ("best.txt", "takes a .json")],
)
def test_winners_replace_nothing_else(tmp_path, name, complaint):
    (tmp_path / name).write_text("{}")
    with pytest.raises(ValueError, match=complaint):
        winners.check_destination(tmp_path / name, HEADER)
