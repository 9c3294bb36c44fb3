import numpy as np
import pytest

from gpukernel import KernelCheckError, check_kernel, open_device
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


def test_tritons_replicas_are_no_race_but_a_reversal_in_place_is():
    pytest.importorskip("triton")
    from tests.harness.emulator.races import triton_rows as kernels

    device, x = open_device("cpu"), np.random.default_rng(0).standard_normal(128, np.float32)

    def check(kernel, count, reference, inputs):
        def run(*arrays):
            kernel[(1,)](*arrays, count)

        check_kernel(device, run, reference, inputs, inout=[len(inputs) - 1], vary=False, seed=0)

    check(kernels.running_square_sum, 128, lambda x, total: total / 2 + (x * x).sum(), [x, x[:1]])
    check(kernels.halve, 64, lambda x: x / 2, [x[:64]])
    for count in (8, 32):
        check(kernels.centre_in_two_passes, count, lambda x: x - x.max() - x[3], [x[:count]])
    for count in (64, 128):
        with pytest.raises(KernelCheckError, match=r"a data race(.|\n)*fix: .*tl.debug_barrier"):
            check(kernels.reverse, count, lambda x: x[::-1], [x[:count]])
