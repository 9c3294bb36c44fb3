from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """Third-party samples, which are kept beside the checkout and not in it."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the third-party samples in ../shared/data are absent")
    return SHARED_DATA
