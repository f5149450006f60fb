import pytest

import plait
from generate import folders
from plait.generate import Generator


@pytest.fixture(scope="session")
def generator(tmp_path_factory):
    return Generator(folders.genai(tmp_path_factory.mktemp("model")), threads=2)


@pytest.fixture
def runs(monkeypatch):
    """The inputs and the `out` of each run of any program, as they come."""
    seen = []
    run = plait.Program.run

    def noting(program, inputs, out=None):
        seen.append((dict(inputs), dict(out or {})))
        return run(program, inputs, out)

    monkeypatch.setattr(plait.Program, "run", noting)
    return seen
