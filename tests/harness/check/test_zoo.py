import itertools

import pytest

from tests.zoo.specimens import FAULTY, RIGHT

pytestmark = pytest.mark.gpu_arch(">=sm_80")


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes(device, name):
    assert [str(error) for error in RIGHT[name].verdicts(device, seed=1)] == []


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_caught_and_explained(device, name):
    specimen = FAULTY[name]
    if not device.emulated and (specimen.kills_a_card or specimen.check in ("repeat", "race")):
        pytest.skip("on a card it would end the process, or may pass by luck")
    errors = list(
        itertools.islice(specimen.verdicts(device, seed=1), 1 if name == "counter_not_reset" else 3)
    )
    assert {error.check for error in errors} == {specimen.check}
    assert {error.cause for error in errors} <= {None, *specimen.causes}
    assert any(error.cause for error in errors)
