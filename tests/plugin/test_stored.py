"""What a run that is cut short, or cannot write, does to results, reports and archives."""

import os
import signal
import subprocess
import sys
import time

import pytest

from gpukernel.bench import results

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
