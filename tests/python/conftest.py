"""Fixtures that write small models and run programs, for the tests of the command and the API."""

import os
import pty
import subprocess
import sys

import onnx
import pytest

from support.processes import PACKAGE

# ONNX Runtime reports its use to its makers, unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# No test is served by what an earlier one compiled, unless it asks for the `cache` fixture.
os.environ["PLAIT_CACHE_SIZE"] = "0"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Turns the compile cache on, in a folder of the test's own, and returns that."""
    monkeypatch.delenv("PLAIT_CACHE_SIZE")
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def save(tmp_path):
    """Writes a model into the test's folder, and returns its path."""

    def write(model):
        path = tmp_path / "model.onnx"
        onnx.save(model, path)
        return path

    return write


@pytest.fixture
def command(tmp_path):
    """Runs `plait` in the test's folder, and checks its exit status."""

    def run(*arguments, status=0):
        line = [PACKAGE / "bin/plait", *map(str, arguments)]
        result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def python_stderr():
    """Runs Python with a progress delay, and returns what it wrote to standard error."""

    def run(*arguments, delay=0, terminal=False):
        settings = {"PLAIT_PROGRESS_DELAY": delay, "TERM": "xterm", "PYTHONPATH": PACKAGE.parent}
        reader, writer = pty.openpty() if terminal else os.pipe()
        with subprocess.Popen(
            [sys.executable, *arguments],
            env=os.environ | {name: str(value) for name, value in settings.items()},
            stdout=subprocess.DEVNULL,
            stderr=writer,
        ) as process:
            os.close(writer)
            text = read_to_end(reader)
        assert process.returncode == 0, text
        return text

    return run


def read_to_end(descriptor):
    received = b""
    try:
        while block := os.read(descriptor, 4096):
            received += block
    except OSError:  # How a terminal reports that its other end has closed.
        pass
    os.close(descriptor)
    return received.decode()
