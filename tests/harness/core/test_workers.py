import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpukernel.core.workers import run_tasks

from . import worker_tasks

PF_EXITING = 4


def eventually(condition, patience=20):
    deadline = time.monotonic() + patience
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def running(pid):
    """Not by its state: Linux may take many seconds over a killed process before it is a zombie."""
    try:
        return not int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[6]) & PF_EXITING
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_one_worker_serves_many_tasks_in_order():
    big = b"x" * 5_000_000
    first, echo, last = run_tasks(worker_tasks.obey, ["pid", big, "pid"])
    assert first.value == last.value != os.getpid()
    assert echo.ok
    assert echo.value == big
    assert not running(first.value)


def test_workers_run_side_by_side(tmp_path):
    outcomes = run_tasks(worker_tasks.meet, [tmp_path] * 3, workers=2, timeout=20)
    assert [outcome.status for outcome in outcomes] == ["done"] * 3
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("order", "status", "cause"),
    [
        ("segfault", "crashed", "signal 11"),
        ("exit", "crashed", "status 3"),
        ("fork and die", "crashed", "status 4"),
        ("poison", "raised", "RuntimeError: the context is dead"),
        ("unpicklable", "raised", "lambda"),
    ],
)
def test_a_bad_task_is_reported_and_the_rest_go_on(order, status, cause):
    before, bad, after = run_tasks(worker_tasks.obey, ["a", order, "b"])
    assert (before.value, after.value) == ("a", "b")
    assert (bad.task, bad.status, bad.ok) == (order, status, False)
    assert cause in bad.error
    assert ("Traceback" in bad.traceback) == (status == "raised")


def test_a_task_that_hangs_is_stopped():
    hung, after = run_tasks(worker_tasks.obey, ["hang", "b"], timeout=1)
    assert (hung.status, hung.error) == ("timeout", "no answer within 1 s")
    assert after.value == "b"


def test_tasks_are_taken_as_needed_and_closing_ends_the_workers():
    outcomes = run_tasks(worker_tasks.obey, itertools.repeat("pid"), workers=2)
    pid = next(outcomes).value
    assert running(pid)
    outcomes.close()
    assert not running(pid)


def test_nothing_outlives_a_killed_parent(tmp_path):
    path = tmp_path / "pids"
    script = (
        "import sys, worker_tasks; from gpukernel.core.workers import run_tasks;"
        "list(run_tasks(worker_tasks.hang_with_a_child, [None, sys.argv[1]]))"
    )
    with subprocess.Popen([sys.executable, "-c", script, path], cwd=Path(__file__).parent) as parent:
        started = eventually(path.exists)
        parent.kill()
    assert started
    assert eventually(lambda: not any(map(running, path.read_text().split())))


def test_a_function_that_cannot_load_fails_the_run_once():
    with pytest.raises(ChildProcessError, match="could not start: ValueError"):
        list(run_tasks(worker_tasks.FailsToLoad(), range(100)))


@pytest.mark.parametrize("option", [{"workers": 0}, {"timeout": 0}, {"timeout": float("nan")}])
def test_bad_options_are_refused_at_the_call(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        run_tasks(print, [], **option)
