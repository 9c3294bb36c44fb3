"""What a run that is cut short, or cannot write, does to results, reports and archives."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from gpukernel.bench import results
from gpukernel.kpack import PackedKernelArchive

HANGS = """
import pathlib, time, pytest
def hang():
    pathlib.Path("hanging").touch()
    time.sleep(60)
@pytest.fixture
def slow_start(device): hang()
def test_first(device): pass
def test_call(device): hang()
def test_setup(slow_start): pass
"""


@pytest.mark.parametrize(("test", "workers"), [("call", "0"), ("setup", "0"), ("call", "1")])
def test_ctrl_c_marks_the_test_and_the_run(project, ctrl_c, test, workers):
    project.makepyfile(test_it=HANGS)
    options = ["--gpukernel-save=run.json", "--gpukernel-report=page.html,summary.md", "-n", workers]
    command = [sys.executable, "-m", "pytest", "-k", f"first or {test}", *options]
    with subprocess.Popen(command, start_new_session=True, stdout=subprocess.DEVNULL) as process:
        while not (project.path / "hanging").exists():
            assert process.poll() is None
            time.sleep(0.02)
        time.sleep(0.3 * int(workers))  # for the worker's reports to reach the controller
        os.killpg(process.pid, signal.SIGINT)
    run = results.load(project.path / "run.json")
    assert run.interrupted
    assert {each.id: each.outcome for each in run.tests} == {
        "test_it.py::test_first": "passed",
        f"test_it.py::test_{test}": "interrupted",
    }
    for name in ("page.html", "summary.md"):
        assert "The run was interrupted during test" in (project.path / name).read_text()


def test_a_test_that_takes_its_worker_down_is_saved_as_failed(project):
    project.makepyfile("import os\ndef test_it(device): os._exit(1)")
    project.run_pytest("-n1", "--gpukernel-isolation=off", "--gpukernel-save=run.json")
    assert [each.outcome for each in results.load(project.path / "run.json").tests] == ["failed"]


BUILDS = """
import os, pytest
@pytest.mark.parametrize("n", range(int(os.environ.get("COUNT", 4))))
def test_it(device, n):
    assert os.environ.get("FAILS") != str(n)
    device.kernel(f"__global__ void k{n}() {{}}", f"k{n}")
"""
STORING = ("--gpukernel-compile-only", "--gpukernel-write-archive=all.kpack", "--gpukernel-save=run.json")


def stored(project):
    """How many kernels the archive has, and how many tests the results."""
    kernels = PackedKernelArchive.read(project.path / "all.kpack").toc
    return len(kernels), len(results.load(project.path / "run.json").tests)


@pytest.mark.slow
def test_only_a_whole_run_drops_what_was_stored(project, monkeypatch):
    project.makepyfile(test_it=BUILDS, test_other="def test_other(device): pass")
    project.run_pytest(*STORING)
    assert stored(project) == (4, 5)
    monkeypatch.setenv("COUNT", "2")
    for narrowing in (
        ["-k", "1"],
        ["-k", "1", "-n1"],
        ["test_it.py"],
        ["--ignore=test_it.py"],
        ["--gpukernel-shard=1/2"],
        ["--collect-only"],
    ):
        assert project.run_pytest(*STORING, *narrowing).ret == 0
        assert stored(project) == (4, 5), narrowing
    with monkeypatch.context() as failing:
        failing.setenv("FAILS", "1")
        assert project.run_pytest(*STORING, "-x").ret == 1
        assert stored(project) == (4, 5)
        project.run_pytest(*STORING)
        assert stored(project) == (4, 3)
    project.run_pytest(*STORING, ".")
    assert stored(project) == (2, 3)


def test_a_time_is_kept_until_it_is_taken_again(tmp_path):
    path = tmp_path / "run.json"
    shutil.copy(Path(__file__).parents[1] / "formats/results/v1-first.json", path)
    before = results.load(path)
    fresh, failed, skipped, *_ = timed = [each for each in before.tests if each.benchmarks]
    tests = (
        replace(fresh, benchmarks=(replace(fresh.benchmarks[0], name="new"),)),
        replace(failed, outcome="failed", benchmarks=()),
        results.Result(skipped.id, "skipped"),
    )
    for partial, kept in ((True, timed[1:]), (False, [failed, skipped])):
        results.save(results.Run("2030-01-01T00:00:00", tests=tests), path, partial=partial)
        after = {each.id: each for each in results.load(path).tests if each.benchmarks}
        assert [each.name for each in after.pop(fresh.id).benchmarks] == ["new"]
        assert {name: each.benchmarks for name, each in after.items()} == {t.id: t.benchmarks for t in kept}
        assert all(each.kept_from.startswith(before.created) for each in after.values())


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("write-archive=folder.html", "*folder.html: it is a folder, not a file"),
        ("write-archive=notes.txt", "*notes.txt*It is left as it is*"),
        ("write-archive=pipe", "*pipe: it is not a regular file"),
        ("save=notes.txt/run.json", "*run.json: Not a directory"),
        ("report=folder.html", "*folder.html: it is a folder, not a file"),
    ],
)
def test_a_file_that_cannot_be_written_is_refused_before_the_tests(project, option, cause):
    project.mkdir("folder.html")
    notes = project.maketxtfile(notes="mine")
    os.mkfifo(project.path / "pipe")
    result = project.run_pytest(f"--gpukernel-{option}")
    assert (result.ret, result.outlines, notes.read_text()) == (pytest.ExitCode.USAGE_ERROR, [], "mine")
    result.stderr.fnmatch_lines([f"ERROR: --gpukernel-{option.partition('=')[0]}: {cause}"])


FULL_DISK = """
import os, pytest, resource, signal
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_sessionfinish():
    import gpukernel.compiler.archive, gpukernel.kpack, gpukernel.report
    signal.signal(signal.SIGXFSZ, getattr(signal, os.environ["THEN"]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(os.environ["ROOM"]), -1))
    try:
        return (yield)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
"""


@pytest.mark.parametrize(("option", "name"), [(STORING[1], "all.kpack"), (STORING[2], "run.json")])
def test_a_kill_or_a_full_disk_while_writing_loses_nothing(project, monkeypatch, option, name):
    project.makepyfile(test_it=BUILDS)
    options, path = (STORING[0], option, "-p", "no:cacheprovider"), project.path / name
    project.run_pytest(*options)
    before, chance = path.read_bytes(), random.Random(name)
    project.makeconftest(FULL_DISK)
    for then, fails, status in (("SIG_IGN", "", 4), ("SIG_IGN", "2", 1), ("SIG_DFL", "2", -signal.SIGXFSZ)):
        room = chance.randrange(1, len(before) // 2)
        for variable, value in {"THEN": then, "FAILS": fails, "ROOM": str(room)}.items():
            monkeypatch.setenv(variable, value)
        done = subprocess.run([sys.executable, "-Bm", "pytest", *options], capture_output=True, text=True)
        assert (done.returncode, path.read_bytes(), done.stderr) == (status, before, ""), room
        assert status < 0 or f"{name} could not be written: File too large\n" in done.stdout
