import pytest

from generate import folders
from plait.generate import Generator
from plait.generate._cache import Cache


@pytest.fixture(scope="session")
def generator(tmp_path_factory):
    return Generator(folders.genai(tmp_path_factory.mktemp("model")), threads=2)


@pytest.fixture
def runs(monkeypatch):
    """The inputs and the `out` of each run with a cache, as they come."""
    seen = []
    run = Cache.run

    def noting(cache, program, inputs):
        seen.append((inputs | cache._inputs, dict(cache._out)))
        return run(cache, program, inputs)

    monkeypatch.setattr(Cache, "run", noting)
    return seen
