import pytest

from gpukernel.core import journal, settings


@pytest.fixture
def origins(tmp_path):
    """Gives the test an empty cache, and lists where each of its builds came from."""
    seen = []

    def listen(entry):
        if isinstance(entry, journal.Built):
            seen.append(entry.origin)

    with settings.override(cache_dir=tmp_path / "cache"), journal.listening(listen):
        yield seen
