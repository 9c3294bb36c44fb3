import pytest


@pytest.fixture
def device():
    return "cuda:0"
