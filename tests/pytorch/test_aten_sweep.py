"""The benchmark's group of PyTorch's operators."""

import pytest
import torch

from bench import __main__ as command
from bench.speed import aten, sweep


@pytest.fixture
def run(monkeypatch):
    """Runs the cases that match in this process, and returns the exit status."""
    monkeypatch.setattr(sweep, "_measure_apart", sweep.Group.measure)
    threads = torch.get_num_threads()
    yield lambda cases: command.main(
        ["aten", "--peers", "eager", "--rounds", "1", "--cases", cases]
    )
    torch.set_num_threads(threads)


def test_no_case_hides_another_of_its_name():
    assert [name for module in aten._MODULES for name, _ in module.cases(1)] == list(aten.cases())


def test_every_case_grows_with_the_scale():
    small, large = (
        {name: [data.shape for data in case.data] for name, case in aten.cases(scale).items()}
        for scale in (1, 10)
    )
    assert [name for name in small if small[name] == large[name]] == []


def test_a_case_that_is_left_to_pytorch_is_marked(run, capsys):
    assert run("^(lgamma-4MB|add-64kB)$") == 0
    add, lgamma = (line for line in capsys.readouterr().out.splitlines() if "| ok |" in line)
    assert add.endswith(") |  |")
    assert lgamma.endswith("| left to PyTorch: lgamma |")


def test_a_wrong_mutation_fails(run, monkeypatch, capsys):
    monkeypatch.setattr("plait.torch._call.run_lent", lambda *_: [None])
    assert run("^inplace-add-64kB$") == 1
    assert "inplace-add-64kB: wrong result" in capsys.readouterr().err
