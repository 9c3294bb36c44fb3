import itertools

import pytest

from tests.zoo.inference import TWINS


@pytest.mark.parametrize("twin", TWINS, ids=lambda twin: f"{twin.kernel}-{twin.name}")
def test_a_faulty_twin_is_caught_and_no_cause_is_wrong(device, twin):
    if not device.emulated and any("race" in cause for cause in twin.causes):
        pytest.skip("on a card it would end the process, or may pass by luck")
    errors = list(itertools.islice(twin.verdicts(device, seed=1), 3))
    named = {error.cause for error in errors} - {None}
    assert errors and named <= {*twin.causes}, errors[-1:]
    assert named or not twin.causes
