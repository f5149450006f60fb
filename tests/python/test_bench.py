"""The benchmark must not pass, or time, a wrong result."""

import numpy as np
import pytest

import plait
from bench import __main__ as command
from bench import measure, models


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.fixture
def in_this_process(monkeypatch):
    def run(name, *arguments):
        return measure.measure(command.WORKLOADS[name], *arguments)

    monkeypatch.setattr(command, "_measure_apart", run)


@pytest.mark.parametrize(
    ("actual", "fault"),
    [
        ({"y": np.float32([3, 4.001])}, "y is off by 2.0e-04"),
        ({"y": np.float32([3, np.nan])}, "y is not finite"),
        ({"y": np.float32([[3, 4]])}, "y is float32(1, 2), not float32(2,)"),
        ({"y": np.float64([3, 4])}, "y is float64(2,), not float32(2,)"),
        ({}, "the outputs are [], not ['y']"),
    ],
)
def test_comparison_names_the_fault(actual, fault):
    error, found = measure.compare(actual, {"y": np.float32([3, 4])})
    assert error > measure.TOLERANCE
    assert fault in found


def test_sides_take_turns_to_go_first(monkeypatch):
    clock = iter(range(4))
    monkeypatch.setattr(measure, "_turn", lambda side: next(clock))
    assert measure.interleave(lambda: None, lambda: None, 2) == [(0, 1), (3, 2)]


def test_an_interrupted_export_leaves_nothing(monkeypatch):
    def interrupted(name, path):
        path.write_bytes(b"half a model")
        raise KeyboardInterrupt

    monkeypatch.setattr(models, "_write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        models.model_path("matmul")
    assert list(models.cache_folder().iterdir()) == []


def test_a_right_workload_passes(capsys):
    assert command.main(["matmul", "--check-only"]) == 0
    assert "| matmul | ok |" in capsys.readouterr().out


def test_a_wrong_workload_fails_and_is_not_timed(in_this_process, monkeypatch, capsys):
    monkeypatch.setattr(plait.Program, "run", lambda self, feeds: {"y": feeds["x"]})
    monkeypatch.setattr(measure, "interleave", lambda *_: pytest.fail("timed a wrong result"))
    assert command.main(["matmul"]) == 1
    assert "| matmul | **wrong** |" in capsys.readouterr().out


def test_a_refused_workload_fails(in_this_process, monkeypatch, capsys):
    def refuse(*_, **__):
        raise plait.UnsupportedError("no such operator")

    monkeypatch.setattr(plait, "compile", refuse)
    assert command.main(["matmul"]) == 1
    printed = capsys.readouterr()
    assert "| matmul | **refused** |" in printed.out
    assert "no such operator" in printed.err


def test_the_speed_up_is_the_median_of_each_rounds_ratio(in_this_process, monkeypatch, capsys):
    rounds = [(0.001, 0.003), (0.002, 0.002), (0.004, 0.008)]
    monkeypatch.setattr(measure, "interleave", lambda *_: rounds)
    assert command.main(["matmul"]) == 0
    assert capsys.readouterr().out.endswith("| 2.00 | 3.00 | 2.00 | 1.00-3.00 |\n")
