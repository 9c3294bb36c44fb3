"""The project's tests from before it installed the plugin. They give the same results with it."""

import pytest


def test_its_own_fixture(device):
    assert device == "cuda:0"


@pytest.mark.gpu
def test_its_own_marker(request):
    assert request.node.get_closest_marker("gpu")
