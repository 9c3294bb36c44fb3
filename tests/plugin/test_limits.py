"""Kernels that never end, or never stop printing."""

import pytest

FLOOD = """
import os, pytest
SOURCE = '''
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
long long flood(long long lines) {
  static char line[1 << 16];
  memset(line, 'x', sizeof line - 1);
  line[sizeof line - 1] = 10;
  long long most = 0;
  struct stat status;
  write(1, "first words", 11);
  for (long long n = 0; n != lines; n++) {
    write(1, line, sizeof line);
    fstat(1, &status);
    if (status.st_size > most) most = status.st_size;
    if (n % 16 == 0) usleep(5000);
  }
  write(1, "last words", 10);
  return most;
}'''
def test_ends(device):
    print(f" largest file: {device.function(SOURCE, 'flood')(2048) >> 20} MiB")
    assert False
@pytest.mark.gpu_timeout(0.5)
def test_hangs(device): device.function(SOURCE, "flood")(-1)
"""


@pytest.mark.parametrize(("isolation", "tests"), [("on", ["ends", "hangs"]), ("off", ["ends"])])
def test_a_flood_of_output_keeps_its_head_and_tail(project, isolation, tests):
    project.makepyfile(test_it=FLOOD)
    result = project.run_pytest(f"--gpukernel-isolation={isolation}", "-k", " or ".join(tests), "--tb=short")
    assert result.parseoutcomes()["failed"] == len(tests)
    text = result.stdout.str()
    assert text.count("first wordsxxx") == text.count("too much output") == len(tests)
    assert len(text) < len(tests) * 2.1 * 2**20
    assert int(text.partition("last words largest file: ")[2].split()[0]) < 100  # of the 128 written


def test_pytest_timeout_stops_a_hung_kernel(project):
    pytest.importorskip("pytest_timeout")
    project.makepyfile("""
    import os, time, pytest
    from faults import FAULTS, poke
    @pytest.fixture
    def built(device): poke(device)
    @pytest.mark.timeout(0.3, func_only=True)
    def test_signal(device, built): FAULTS["hang"](device)
    @pytest.mark.timeout(0.3, func_only=True, method="thread")
    def test_thread(device, built): FAULTS["hang"](device)
    def test_python(device): time.sleep(60)
    @pytest.mark.timeout(0)
    def test_no_limit(device): time.sleep(0.1)
    """)
    result = project.run_pytest("--timeout=1")
    result.assert_outcomes(failed=3, passed=1)
    stopped = ["Timeout: *pytest-timeout's limit of 0.3 s, during call", "last launch: poke*"]
    result.stdout.fnmatch_lines([*stopped, *stopped, "E*Failed: Timeout*"])
