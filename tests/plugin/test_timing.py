"""`gpu_benchmark`, the gate and the report. On the mock, a kernel takes the time it is told."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from gpukernel.bench import results
from tests.harness.check import test_contract

TIMED = """
import os, pytest
from gpukernel import Gemm

@pytest.fixture
def work(gpu):
    kernel = gpu.kernel('extern "C" __global__ void work(float microseconds) {}', "work")
    return lambda microseconds: lambda *operands: kernel(microseconds, grid=1, block=1)

def test_steady(gpu_benchmark, work):
    result = gpu_benchmark(work(10), Gemm(100, 100, 500), baseline=work(25))
    assert result.median == pytest.approx(10e-6, rel=1e-3)
    assert (result.tflops, result.speedup.value) == pytest.approx((1, 2.5), rel=1e-3)

def test_changing(gpu_benchmark, work):
    gpu_benchmark(work(float(os.environ.get("TAKES", 100))))
"""


@pytest.fixture
def saved(machine):
    machine.makepyfile(test_timed=TIMED)
    machine.run_pytest("--gpukernel-save=saved.json").assert_outcomes(passed=2)
    return machine.path / "saved.json"


def test_another_process_on_the_card_is_not_taken_for_throttling(machine, monkeypatch):
    monkeypatch.setenv("MOCK_SHARED", "1")
    test = "def test_clock(gpu_benchmark, work): assert not gpu_benchmark(work(10)).throttled"
    machine.makepyfile(test_timed=TIMED + test)
    machine.run_pytest("-k", "test_clock").assert_outcomes(passed=1)


def test_a_saved_run_says_where_it_was_measured(saved):
    steady = results.load(saved).tests[1]
    assert (steady.device.name, steady.device.driver) == ("Mock 0", "CUDA 13.0")
    assert steady.device.compiler.startswith("NVRTC")
    assert steady.benchmarks[0].problem.k == 500


@pytest.mark.parametrize(
    ("takes", "verdict", "options"),
    [(101, "same +1.0%", ()), (90, "faster -10.0%", ()), (105, "same +5.0%", ("--gpukernel-threshold=8",))],
)
def test_no_regression_passes(machine, saved, monkeypatch, takes, verdict, options):
    monkeypatch.setenv("TAKES", str(takes))
    result = machine.run_pytest("--gpukernel-compare=saved.json", *options)
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines([f"test_changing *{verdict}*", "test_steady * 10 µs *2.50x*same*"])


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_slower_kernel_fails_its_test(machine, saved, monkeypatch, workers):
    monkeypatch.setenv("TAKES", "105")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    options = (
        "--gpukernel-compare=saved.json",
        "--gpukernel-report=page.html,summary.md",
        "--junitxml=j.xml",
    )
    machine.run_pytest("-n", workers, *options).assert_outcomes(passed=1, failed=1)
    (failure,) = ElementTree.parse(machine.path / "j.xml").findall(
        ".//testcase[@name='test_changing']/failure"
    )
    assert "5.0% more than the saved 100.0 us, in two measurements" in failure.text
    assert all("slower +5.0%" in (machine.path / name).read_text() for name in ("page.html", "summary.md"))


def test_another_card_new_tests_and_vanished_ones(machine, saved, monkeypatch):
    machine.makepyfile(test_timed=TIMED.replace("test_changing", "test_renamed"))
    lines = ["new (1): *test_renamed", "vanished, or not selected (1): *test_changing"]
    machine.run_pytest("--gpukernel-compare=saved.json").stdout.fnmatch_lines(lines)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    result = machine.run_pytest("--gpukernel-compare=saved.json")
    result.stdout.fnmatch_lines(["not compared: saved on Mock 0, but this is Mock 2*"])


@pytest.mark.parametrize("option", ["save", "compare"])
def test_a_newer_file_is_refused_and_left_as_it_is(project, example, option):
    text = json.dumps({"format": "gpukernel-results", "version": 2})
    (project.path / "new.json").write_text(text)
    result = project.run_pytest(f"--gpukernel-{option}=new.json")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*new.json has format version 2*upgrade*"])
    assert (project.path / "new.json").read_text() == text


def test_the_emulator_checks_but_gives_no_number(project):
    project.makepyfile("""
    from gpukernel import Gemm
    from gpukernel_kernels import plain_gemm
    def test_right(gpu_benchmark): gpu_benchmark(plain_gemm, Gemm(8, 8, 8))
    def test_figure(gpu_benchmark): gpu_benchmark(plain_gemm, Gemm(8, 8, 8)).tflops
    def test_wrong(gpu_benchmark): gpu_benchmark(lambda p, a, b, c: c.fill(1), Gemm(8, 8, 8))
    """)
    project.run_pytest("--gpukernel-save=saved.json").assert_outcomes(passed=1, skipped=1, failed=1)
    run = results.load(project.path / "saved.json")
    assert len(run.tests) == 3
    assert not run.is_timed


ANY_TYPE = """
import dataclasses, numpy
from gpukernel.bench import cublas_api

@dataclasses.dataclass(frozen=True)
class Own(Transpose):
    dtype: object

PROBLEMS = [Gemm(32, 32, 64, dtype=each, out_dtype="fp32") for each in ("fp4", "int4", "fp8_fnuz")]
PROBLEMS += [Own(4, 4, each) for each in (numpy.float32, "uint8", "posit16")]

@pytest.mark.parametrize("problem", PROBLEMS, ids=repr)
def test_any_type(gpu_benchmark, work, problem, monkeypatch):
    monkeypatch.setattr(cublas_api, "version", lambda: "13.0")  # as if it were installed
    gpu_benchmark(work(10), problem, skip=["values", "unwritten"])
"""


def test_a_type_with_no_known_peak_is_timed_saved_and_drawn(machine):
    contract = Path(test_contract.__file__).read_text()
    machine.makepyfile(own=contract, test_timed=f"from own import Transpose\n{TIMED}{ANY_TYPE}")
    options = ("--gpukernel-save=saved.json", "--gpukernel-report=page.html")
    machine.run_pytest("-k", "test_any_type", *options).assert_outcomes(passed=6)
    rooflines = (test.benchmarks[0].roofline for test in results.load(machine.path / "saved.json").tests)
    has_peak = {each.arithmetic: bool(each.peak) for each in rooflines}
    assert has_peak == {"fp32": True} | dict.fromkeys(("fp4", "int4", "fp8_fnuz", "uint8", "posit16"), False)
