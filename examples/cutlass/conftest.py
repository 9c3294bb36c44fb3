from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def cutlass():
    """CUTLASS's headers, from its wheel. A checkout's `include` and `tools/util/include` do as well."""
    package = find_spec("cutlass_library") or pytest.skip("nvidia-cutlass is not installed")
    source = Path(package.origin).with_name("source")
    return [source / "include", source / "tools/util/include"]
