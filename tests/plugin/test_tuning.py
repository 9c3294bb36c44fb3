"""A user's family through `tune`, `train` and the model checks, in processes of their own."""

import json
import random
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

from gpukernel.audit import ModelCheckError, check_model, check_model_picks
from gpukernel.tuning import Winners, sweeps

# On the mock of the driver, the tile nearest to M is the fastest.
TIMED = """
import math, os
from gpukernel.tuning import Family

def run(p, a, b, c, config):
    kernel = c.device.kernel('extern "C" __global__ void work(float microseconds) {}', "work")
    takes = (3 + p.flops / 2e6) * (1 + abs(math.log2(config["tile"] / p.m)) / 2)
    kernel(takes * float(os.environ.get("SLOWER", 1)), grid=1, block=1)

family = Family(run, {"tile": [16, 64, 256]})
"""
MIXED = """
import os, time
from gpukernel import Unsupported
from gpukernel.tuning import Family
from gpukernel_kernels import plain_gemm

def run(p, a, b, c, config):
    if config["kind"] == "crashes": os.abort()
    if config["kind"] == "refuses": raise Unsupported("not this one")
    if config["kind"] == "typo": c.device.kernel("__global__ void k() { typo }", "k")
    c.fill(1) if config["kind"] == "wrong" else plain_gemm(p, a, b, c)

family = Family(run, {"kind": ["right", "wrong", "crashes", "refuses", "typo"]})
"""
SHAPES = [f"{m}x{n}x{k}" for m in (16, 64, 256) for n in (32, 64, 128, 256) for k in (32, 128, 256)]
TUNE = ["tune", "--family=mine.py:family", "--dtype=fp32", "--jobs=1"]


def command(project, *words):
    return project.run(sys.executable, "-m", "gpukernel", *words, timeout=240)


def measured(path):
    return sweeps.read_sweep(path).measurements


def test_tune_train_and_check(machine, monkeypatch):
    machine.makepyfile(mine=TIMED)
    for shard in "12":
        assert command(machine, *TUNE, *SHAPES, f"--shard={shard}/2", "-o", f"{shard}.jsonl").ret == 0
    keys = [each.key for shard in "12" for each in measured(machine.path / f"{shard}.jsonl")]
    assert len(keys) == len(set(keys)) == 3 * len(SHAPES)

    assert command(machine, "train", "1.jsonl", "2.jsonl", "-o", "model").ret == 0
    manifest = json.loads((machine.path / "model/train_manifest.json").read_text())
    assert (manifest["card"], manifest["unique_nk_pairs"]) == ("Mock 0", 12)
    assert manifest["efficiency"]["model"]["mean"] == 1 > 0.7 > manifest["efficiency"]["first_config"]["mean"]
    check_model("model")
    assert check_model_picks("model", "1.jsonl")["min"] == 1
    with pytest.raises(ModelCheckError, match=r"reach 100\.0% of the best"):
        check_model_picks("model", "1.jsonl", mean=1.01)

    assert command(machine, *TUNE, "64x96x96", "--model=model", "--top=1", "-o", "top.jsonl").ret == 0
    assert [each.config for each in measured(machine.path / "top.jsonl")] == [{"tile": 64}]

    machine.makepyfile(
        test_model="""
    from gpukernel import Gemm, audit
    from mine import family
    def test_live(gpu): audit.check_model_live(gpu, "model", family, [Gemm(64, 96, 96)])
    def test_drift(gpu): audit.check_model_drift(gpu, "model", family, [Gemm(64, 128, 128)])
    """
    )
    machine.run_pytest().assert_outcomes(passed=2)
    monkeypatch.setenv("SLOWER", "1.5")
    result = machine.run_pytest()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*model has drifted*run at 6?% of the predicted speed*"])


@pytest.mark.slow
def test_a_sweep_that_is_killed_twenty_times_is_as_one_run(machine):
    """Half of the kills fall at any moment, and half just as it writes."""
    machine.makepyfile(mine=TIMED)
    words, sweep, chance = [*TUNE, *SHAPES, "-o"], machine.path / "killed.jsonl", random.Random(0)
    assert command(machine, *words, "whole.jsonl").ret == 0
    sweep.touch()
    for kill in range(20):
        size, deadline = sweep.stat().st_size, time.monotonic() + (240 if kill % 2 else chance.random() / 2)
        enough = size + 400  # more than the header
        with subprocess.Popen([sys.executable, "-m", "gpukernel", *words, sweep]) as process:
            while process.poll() is None and sweep.stat().st_size < enough and time.monotonic() < deadline:
                time.sleep(0.001)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        sweep.write_bytes(sweep.read_bytes()[: max(size, sweep.stat().st_size - chance.randrange(200))])
    done = len(measured(sweep))
    command(machine, *words, sweep).stdout.fnmatch_lines([f"{3 * len(SHAPES) - done} meas*; {done} are done"])
    assert done and measured(sweep) == measured(machine.path / "whole.jsonl")


OWN = """
import math
import numpy as np
from dataclasses import dataclass
from gpukernel.check.contract import Contract
from gpukernel.core.problem import Problem
from gpukernel.tuning import Family

def work(device, rows, config):
    # The last needs more shared memory than any card has.
    source = 'extern "C" __global__ void work(float us) { __shared__ volatile char s[%d]; s[int(us)] = 0; }'
    kernel = device.kernel(source % (10**6 if config["tile"] == 1024 else 1), "work")
    kernel(5 + abs(math.log2(config["tile"] / rows)), grid=1, block=1)

class Idle(Contract):
    def declare(self): self.operands.add("x", (self.problem.rows,), "fp32")
    def fill(self, recipe, conditions): pass
    def judge(self, recipe, results): pass

@dataclass(frozen=True)
class Rows(Problem):
    __contract__ = Idle
    rows: int

def zeros(x, y, config):
    work(x.device, x.shape[0], config)
    y.fill(0)

SPACE = {"tile": [4, 16, 1024]}
contract = Family(lambda p, x, config: work(x.device, p.rows, config), SPACE, problems=Rows)
reference = Family(zeros, SPACE, reference=lambda x: 0 * x, inputs=lambda rng, rows: [np.zeros(rows, "f")])
"""


@pytest.mark.parametrize("name", ["contract", "reference"])
def test_any_kernel_is_tuned_on_a_budget(machine, name):
    machine.makepyfile(own=OWN)
    words = ["4", "16", "--budget=100%", "--winners=best.json", "--jobs=1", "-o", "sweep.jsonl"]
    result = command(machine, "tune", f"--family=own.py:{name}", *words)
    result.stdout.fnmatch_lines(["*4*: * us with {'tile': 4}", "4 timed, 2 unsupported"])
    assert result.ret == 0
    assert [Winners(machine.path / "best.json").pick(rows) for rows in (3, 20)] == [{"tile": 4}, {"tile": 16}]


def test_bad_configs_are_recorded_and_the_sweep_goes_on(project):
    project.makepyfile(mine=MIXED)
    assert command(project, *TUNE, "8x8x8", "9x9x9", "--check-only", "-o", "sweep.jsonl").ret == 1
    statuses = Counter(each.status for each in measured(project.path / "sweep.jsonl"))
    assert statuses == dict.fromkeys(("checked", "wrong", "crashed", "unsupported", "uncompilable"), 2)
    command(project, "train", "sweep.jsonl", "-o", "model").stderr.fnmatch_lines(
        ["*needs times for at least two*"]
    )


@pytest.mark.parametrize(
    ("words", "complaint"),
    [(["8x8x8"], "there is no GPU"), (["8x8"], "neither MxNxK nor a file"), ([], "give some shapes")],
)
def test_bad_usage(project, words, complaint):
    result = command(project, "tune", *words, "-o", "sweep.jsonl")
    assert result.ret == 2
    assert complaint in result.stderr.str()
