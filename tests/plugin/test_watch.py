"""`--gpukernel-watch`, driven as an editor would."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import sys
from pathlib import Path

from gpukernel.bench import results
from tests.harness.core.test_workers import eventually, running
from tests.plugin.test_timing import TIMED


class Session:
    def __init__(self, process, terminal):
        self.process, self.terminal, self._text = process, terminal, ""

    def until(self, words):
        while words not in self._text:
            assert select.select([self.terminal], [], [], 60)[0], self._text
            self._text += os.read(self.terminal, 65536).decode(errors="replace")
        self.said, _, self._text = self._text.partition(words)
        return self.said

    def verdicts(self):
        """Those of the next round, in order."""
        return re.findall(r"::test_(\S+) (PASSED|FAILED)", self.until("Ctrl-C quits"))

    def after(self, name, text):
        draft = Path(f".{Path(name).name}.swp")
        draft.write_text(text)
        draft.replace(name)
        return self.verdicts()


@contextlib.contextmanager
def watching(*options):
    near, far = pty.openpty()
    command = ["setsid", "--ctty", sys.executable, "-m", "pytest", "--gpukernel-watch", "-v", "--color=no"]
    with subprocess.Popen([*command, *options], stdin=far, stdout=far, stderr=far) as process:
        os.close(far)
        try:
            yield Session(process, near)
        finally:
            process.kill()
            os.close(near)


def processes_in(session):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if os.getsid(pid := int(path.parent.name)) == session.process.pid and running(pid):
                found.append(path.read_text())
    return found


KERNEL = (
    '#define CONFIG "../shared/value.tpp"\n#include CONFIG\n__global__ void put(int* x) { *x = VALUE; }\n'
)
TESTS = """
import functools, pathlib, pytest
from expected import VALUE
@functools.cache
def put(device): return device.kernel(pathlib.Path("src/put.cu"), "put")
def test_plain(): pathlib.Path("made.txt").write_text(str(id(object))); pathlib.Path("made.txt").read_text()
@pytest.mark.parametrize("n", range(2))
def test_put(device, n):
    put(device)(x := device.empty(1, "int32"), grid=1, block=1)
    assert n == 0 or x.numpy()[0] == VALUE
"""


def test_a_save_reruns_what_it_affects_with_the_last_failure_first(project, ctrl_c):
    project.makefile(".cu", **{"src/put": KERNEL})
    project.makefile(".tpp", **{"shared/value": "#define VALUE 1"})
    project.makepyfile(test_a=TESTS, test_b="import expected\ndef test_other(): pass", expected="VALUE = 1")
    right, wrong = [("put[1]", "PASSED"), ("put[0]", "PASSED")], [("put[0]", "PASSED"), ("put[1]", "FAILED")]
    plain, other = ("plain", "PASSED"), ("other", "PASSED")
    with watching("-n2") as session:
        assert session.verdicts() == [plain, *right[::-1], other]
        assert session.after("shared/value.tpp", "#define VALUE 2") == wrong
        assert "1 failing, as test_a.py::test_put[1]" in session.said
        assert session.after("expected.py", "VALUE = 2") == [right[0], plain, right[1], other]
        assert session.after("expected.py", "VALUE = 3") == [plain, *wrong, other]  # in the same second
        assert session.after("test_b.py", "def test_other(:") == []
        assert "SyntaxError" in session.said
        assert session.after("test_b.py", "def test_mended(): pass") == [("mended", "PASSED")]
        project.mkdir("more")
        assert session.after("more/test_c.py", "def test_new(): pass") == [("new", "PASSED")]
        assert session.after("conftest.py", "import") == []
        assert "SyntaxError" in session.said
        assert len(session.after("conftest.py", "import expected; expected.VALUE = 2")) == 5
        assert "none failing" in session.said
        os.write(session.terminal, b"\n")
        assert len(session.verdicts()) == 5
        assert session.after("pytest.ini", "[pytest]\naddopts = -k new") == [("new", "PASSED")]
        os.write(session.terminal, b"\x03")
        assert session.process.wait(20) == 0
        assert eventually(lambda: not processes_in(session)), processes_in(session)


def test_it_survives_a_crash_and_a_hang(project, ctrl_c):
    project.makepyfile(
        test_it="""
    import pathlib
    from faults import FAULTS, poke
    def test_it(device):
        fault = pathlib.Path("fault.txt").read_text()
        print("about to", fault)
        FAULTS.get(fault, poke)(device)
    """
    )
    Path("fault.txt").write_text("segfault")
    with watching("-s") as session:
        session.verdicts()
        assert "killed by signal 11" in session.said
        session.after("fault.txt", "abort")
        assert "killed by signal 6" in session.said
        Path("fault.txt").write_text("hang")
        session.until("about to hang")
        session.after("fault.txt", "nothing")
        assert re.search("cancelled by a save.*1 passed", session.said, re.DOTALL)
        session.process.send_signal(signal.SIGKILL)
        assert eventually(lambda: not processes_in(session)), processes_in(session)


def test_what_the_summary_imports_is_ready_in_the_next_round(project):
    project.makeconftest("""
    import sys
    def pytest_terminal_summary(terminalreporter):
        terminalreporter.line(f"ready: {'sched' in sys.modules}")
        import sched
    """)
    project.makepyfile(test_it="def test_one(): pass")
    with watching() as session:
        session.verdicts()
        assert "ready: False" in session.said
        session.after("test_it.py", "def test_two(): pass")
        assert "ready: True" in session.said


def test_a_benchmark_shows_its_change_and_saving_loses_nothing(machine):
    timed = TIMED.replace('os.environ.get("TAKES", 100)', 'open("takes.txt").read()')
    machine.makepyfile(test_timed=timed)
    Path("takes.txt").write_text("100")
    with watching("--gpukernel-save=saved.json") as session:
        assert len(session.verdicts()) == 2
        assert session.after("takes.txt", "80") == [("changing", "PASSED")]
        assert re.search(r"test_changing .*: 80 µs, was 100 µs \(-20.0%\)", session.said)
    assert len(results.load(Path("saved.json")).tests) == 2
