import os
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from tests.harness.core.test_workers import eventually, running

TEN_TESTS = """
import pytest
from faults import FAULTS, poke
{start}
@pytest.mark.gpu_timeout(1.5 if {fault!r} == "hang" else 60)
@pytest.mark.parametrize("number", range(10))
def test_it(device, number):
    print("output so far")
    FAULTS[{fault!r}](device) if number == 1 else poke(device)
"""
# Stands in for a module that starts CUDA at import, after which a fork is of no use.
NO_FORK = """
from pytest_gpukernel.isolation import process
process.gpu_has_started = lambda: True
"""
SIGNS = {
    "address": "*illegal *",
    "assert": "*assert*",
    "hang": "*overran its timeout of 1.5 s*",
    "segfault": "*killed by signal 11*",
    "exit": "*exited with status 0*",
    "abort": "*killed by signal 6*",
    "torch": "*illegal memory access*",
}


def expect_one_failure(project, fault, *arguments, start=""):
    project.makepyfile(test_ten=TEN_TESTS.format(fault=fault, start=start))
    result = project.run_pytest("--junitxml=junit.xml", *arguments)
    result.assert_outcomes(passed=9, failed=1)
    assert result.ret == 1
    result.stdout.fnmatch_lines([SIGNS[fault], "*Captured stdout call*", "output so far"])
    cases = ElementTree.parse(project.path / "junit.xml").findall(".//testcase")
    assert len(cases) == 10
    assert [case.get("name") for case in cases if case.find("failure") is not None] == ["test_it[1]"]
    return result


@pytest.mark.parametrize("workers", ["0", "2"])
@pytest.mark.parametrize("fault", ["address", "assert", "hang", "segfault", "exit", "abort"])
def test_a_fault_fails_exactly_its_test(project, fault, workers):
    result = expect_one_failure(project, fault, "-n", workers)
    if fault in ("address", "assert", "hang"):
        result.stdout.fnmatch_lines(["last launch: poke, grid=(1, 1, 1), block=(1, 1, 1)"])
    else:
        result.stdout.fnmatch_lines(["last launch: launcher, a host function", "last words*"])


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_new_pytest_runs_them_where_a_fork_cannot(project, workers):
    result = expect_one_failure(project, "segfault", "-n", workers, start=NO_FORK)
    assert result.stdout.str().count("test session starts") == 1
    assert "Warning" not in result.stderr.str()


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("fault", "workers", "start"),
    [
        ("address", "0", ""),
        ("assert", "2", ""),
        ("hang", "0", ""),
        ("address", "2", "import gpukernel; gpukernel.open_device()"),
        ("torch", "0", "import torch; torch.zeros(1).cuda()"),
    ],
)
def test_on_a_card(project, fault, workers, start):
    if fault == "torch":
        pytest.importorskip("torch")
    expect_one_failure(
        project, fault, "-n", workers, "--gpukernel-backend=auto", "--gpukernel-required", start=start
    )


@pytest.mark.slow
def test_500_tests_with_50_faults_leave_nothing_behind(project):
    project.makeconftest("""
    import os, pathlib
    def pytest_runtest_logfinish():
        pages = pathlib.Path("/proc/self/statm").read_text().split()[1]
        with open("usage", "a") as file:
            print(len(os.listdir("/proc/self/fd")), pages, file=file)
    """)
    project.makepyfile("""
    import numpy, pytest
    from faults import FAULTS, poke
    @pytest.mark.parametrize("number", range(500))
    def test_it(device, number):
        kind = ["address", "assert", "segfault", "exit", "abort"][number // 10 % 5]
        FAULTS[kind](device) if number % 10 == 3 else poke(device)
    """)
    result = project.run_pytest("-q", "--tb=line", "-rf")
    result.assert_outcomes(passed=450, failed=50)
    failed = [line.split("[")[1].split("]")[0] for line in result.outlines if line.startswith("FAILED")]
    assert failed == [str(number) for number in range(3, 500, 10)]
    usage = [tuple(map(int, line.split())) for line in (project.path / "usage").read_text().splitlines()]
    assert usage[-2][0] == usage[48][0]  # after the very last test, the child is gone
    assert usage[-1][1] - usage[49][1] < 2500  # pages; pytest keeps every report


def test_stop_on_first_last_failed_and_no_capture(project):
    project.makepyfile(test_ten=TEN_TESTS.format(fault="abort", start=""))
    project.run_pytest("-x").assert_outcomes(passed=1, failed=1)
    result = project.run_pytest("--lf", "-s", "-v")
    assert result.parseoutcomes()["failed"] == 1
    result.stdout.fnmatch_lines(["*test_it?1? output so far", "last words*FAILED"])


def test_uncaptured_output_stays_in_order_with_the_verdicts(project):
    project.makeconftest("import time\ndef pytest_report_teststatus(): time.sleep(0.02)")
    project.makepyfile("""
    import pytest
    @pytest.fixture
    def talker():
        yield
        print(" afterwards")
    def test_it(device, talker): print("within ", end="")
    """)
    project.run_pytest("-s", "-v").stdout.fnmatch_lines(["*test_it within PASSED afterwards"])


def test_pdb_stops_in_the_test(project):
    project.makepyfile(
        "def test_it(device):\n    secret = 6 * 7\n    assert not secret\ndef test_next(device): pass"
    )
    command = [sys.executable, "-m", "pytest", "--pdb"]
    result = project.run(*command, stdin=b"p secret + 100\nc\n", timeout=60)
    result.stdout.fnmatch_lines(["*142*", "*1 failed, 1 passed*"])
    assert project.run(*command, stdin=b"q\n", timeout=60).ret == pytest.ExitCode.INTERRUPTED


@pytest.mark.parametrize("start", ["", NO_FORK], ids=["forked", "new"])
def test_coverage_counts_tests_before_a_crash(project, start):
    pytest.importorskip("pytest_cov")
    project.makepyfile(
        mine="def used():\n    return 1\ndef later():\n    return 2\ndef unused():\n    return 3"
    )
    project.makepyfile(f"""
import os, mine
{start}
def test_first(device): mine.used()
def test_crash(device): os.abort()
def test_later(device): mine.later()
""")
    project.run_pytest("--cov=mine", "--cov-report=term-missing").stdout.fnmatch_lines(
        ["mine.py * 6 * 1 * 83% * 6"]
    )


def test_fixtures_are_torn_down_once_by_whoever_made_them(project):
    project.makeconftest("""
    import os, pytest
    def noted(name):
        with open("log", "a") as file: print("made", name, file=file)
        yield os.getpid()
        with open("log", "a") as file: print("gone", name, file=file)
    @pytest.fixture(scope="session")
    def early(): yield from noted("early")
    @pytest.fixture(scope="session")
    def late(): yield from noted("late")
    @pytest.fixture(scope="module")
    def module(): yield from noted("module")
    """)
    project.makepyfile(
        test_a="def test_plain(early): pass",
        test_b="import os, warnings\ndef test_gpu(device, early, late, module, tmp_path):\n"
        "    assert early != os.getpid() == late\n    warnings.warn('careful')\n"
        "def test_beside(module): pass",
        test_c="import os\ndef test_plain(early): assert early == os.getpid()",
    )
    result = project.run_pytest()
    result.assert_outcomes(passed=4, warnings=1)
    log = (project.path / "log").read_text().split("\n")
    assert log == ["made early", "made late", "made module", "gone module", "gone late", "gone early", ""]


def test_a_change_of_parameter_leaves_the_supervisors_fixture_alone(project):
    project.makeconftest("""
    import os, pytest
    @pytest.fixture(scope="session")
    def sized(request):
        maker = os.getpid()
        yield
        assert maker == os.getpid()
    """)
    test = "import pytest\n@pytest.mark.parametrize('sized', [{}], indirect=True)\ndef test(sized, {}): pass"
    project.makepyfile(test_a=test.format(1, ""), test_b=test.format(2, "device"))
    project.run_pytest().assert_outcomes(passed=2)


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_pytest(project, ctrl_c, sign):
    project.makepyfile("""
    import os, pathlib
    from faults import FAULTS, poke
    def test_it(device):
        poke(device)
        pathlib.Path("pid").write_text(str(os.getpid()))
        FAULTS["hang"](device)
    """)
    with subprocess.Popen(
        [sys.executable, "-m", "pytest"], start_new_session=True, stdout=subprocess.PIPE
    ) as run:
        while not (project.path / "pid").exists() or not (pid := (project.path / "pid").read_text()):
            assert run.poll() is None
            time.sleep(0.02)
        (os.killpg if sign == signal.SIGINT else os.kill)(run.pid, sign)
        output = run.communicate(timeout=5)[0]
    assert (b"KeyboardInterrupt" in output and run.returncode == 2) or sign == signal.SIGKILL
    assert eventually(lambda: not running(pid), patience=2)  # before the kernel ends by itself


def test_a_crash_under_hypothesis_names_the_example(project):
    project.makepyfile("""
    from hypothesis import given, strategies as st
    from faults import FAULTS, poke
    @given(size=st.integers(0, 100))
    def test_crash(device, size):
        FAULTS["abort"](device) if size > 10 else poke(device)
    @given(size=st.integers(0, 100))
    def test_fault(device, size):
        FAULTS["address"](device) if size > 10 else poke(device)
    """)
    result = project.run_pytest()
    result.assert_outcomes(failed=2)
    result.stdout.re_match_lines([r"example: +size=\d\d", r".*size=11"])


def test_leaked_memory_is_named(project):
    project.makepyfile(
        "kept = []\ndef test_leaks(device): kept.append(device.empty(2**20, 'int8'))\n"
        "def test_not(device): device.empty(9, 'int8')"
    )
    result = project.run_pytest()
    assert [line for line in result.outlines if "leaked" in line and "::" in line] == [
        "test_leaked_memory_is_named.py::test_leaks leaked 1.0 MiB of device memory"
    ]


@pytest.mark.gpu_arch("sm_*")
def test_the_sanitizers_findings_fail_the_right_test(project):
    from pytest_gpukernel.isolation import sanitizer

    try:
        sanitizer.program()
    except pytest.UsageError as error:
        pytest.skip(str(error))
    project.makepyfile("""
    import pytest
    SOURCE = '''__global__ void k(int* x, int race) {
        __shared__ int s[64];
        s[threadIdx.x] = 1;
        if (!race) __syncthreads();
        x[threadIdx.x] = s[63 - threadIdx.x];
    }'''
    @pytest.mark.parametrize("race", [0, 1, False])
    def test_it(gpu, race):
        gpu.kernel(SOURCE, "k")(gpu.empty(64, "int32"), race, grid=1, block=64)
    """)
    result = project.run_pytest("--gpukernel-backend=auto", "--gpukernel-sanitizer=racecheck", "-rf")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["FAILED *test_it?1? - *compute-sanitizer: *Race reported*"])


def test_a_package_is_torn_down_when_its_last_test_ran_in_the_child(project):
    project.mkpydir("first").joinpath("conftest.py").write_text(
        "import pytest\n@pytest.fixture(scope='package')\n"
        "def shared():\n    yield\n    raise OSError('torn down')"
    )
    tests = {"first/test_a": "shared", "first/test_b": "device", "second/test_c": ""}
    project.makepyfile(**{name: f"def test_it({fixture}): pass" for name, fixture in tests.items()})
    result = project.run_pytest()
    result.assert_outcomes(passed=3, errors=1)
    result.stdout.fnmatch_lines(["ERROR first/test_b.py::test_it - OSError: torn down"])
