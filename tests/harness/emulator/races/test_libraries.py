import pytest

from gpukernel import open_device
from gpukernel.core import journal
from tests.harness.emulator.races.subjects import SUBJECTS

NEEDS = {"Triton": "triton", "CUTLASS": "cutlass_library"}


@pytest.mark.slow
@pytest.mark.parametrize("name", SUBJECTS)
def test_no_race_is_reported_in_a_right_kernel(name):
    (arch, check), entries = SUBJECTS[name], []
    pytest.importorskip(NEEDS.get(name.split()[0], "numpy"))
    with journal.listening(entries.append):
        check(open_device("cpu", arch=arch), ())
    assert any(isinstance(each, journal.Launching) and not each.internal for each in entries)
    assert not [each for each in entries if "`race` was skipped" in str(each)]
