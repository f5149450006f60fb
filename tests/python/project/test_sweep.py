"""The benchmark's group of single operators."""

import numpy as np
import pytest

import plait
from bench import __main__ as command
from bench.result import REFERENCE, Result
from bench.speed import operators, sweep
from bench.speed.operators.expressions import Computed, Data, Open, floats, op, to_model


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(sweep, "_measure_apart", sweep.Group.measure)


def test_an_expression_becomes_a_model_with_its_open_sizes():
    x = floats(Open(3, "rows"), 4)
    top, where = op.TopK(op.Add(x, x), [1], outputs=2)
    model, feeds = to_model([where, op.Clip(top, None, np.float32(0.5))])
    program, [given] = plait.compile(model), feeds.values()
    assert program.inputs[0].shape == ("rows", 4)
    found_where, found_top = program.run(feeds).values()
    np.testing.assert_array_equal(found_where[:, 0], given.argmax(1))
    np.testing.assert_array_equal(found_top[:, 0], np.minimum(2 * given.max(1), 0.5))


def test_no_case_hides_another_of_its_name():
    names = [name for module in operators._MODULES for name, _ in module.cases(1)]
    assert names == list(operators.cases())


def sizes_in(outputs):
    """The shapes of a case's inputs and weights, and the value of each that is one number."""
    pending, seen = outputs.copy() if isinstance(outputs, list) else [outputs], {}
    while pending:
        value = pending.pop()
        if isinstance(value, Computed) and value.node not in seen:
            seen[value.node] = None
            pending += value.node.inputs
        elif isinstance(value, Data):
            seen[value] = value.shape or value.fill(None, ()).item()
    return list(seen.values())


def test_every_case_grows_with_the_scale():
    small, large = operators.cases(), operators.cases(10)
    assert list(small) == list(large)
    assert [name for name in small if sizes_in(small[name]) == sizes_in(large[name])] == []


def test_cases_are_chosen_by_name_and_run_at_each_scale(capsys):
    arguments = ["operators", "--cases", "^cumsum-10000$", "--scale", "1", "10", "--rounds", "1"]
    assert command.main([*arguments, "--threads", "1", "--memory"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("| cumsum-10000 | ok |") == printed.count("over 1 broad cases") == 2


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [("--cases=(", "regular expression"), ("--cases=absent", "no case"), ("--scale=0", "at least")],
)
def test_a_bad_choice_is_refused(flag, complaint, capsys):
    with pytest.raises(SystemExit):
        command.main(["operators", flag])
    assert complaint in capsys.readouterr().err


def test_a_wrong_case_fails_and_is_not_timed(in_this_process, monkeypatch, capsys):
    right = plait.Program.run
    monkeypatch.setattr(
        plait.Program, "run", lambda *given: {name: -y for name, y in right(*given).items()}
    )
    monkeypatch.setattr(sweep, "interleave", lambda *_: pytest.fail("timed a wrong result"))
    assert command.main(["operators", "--cases", "^cumsum-10000$"]) == 1
    assert "cumsum-10000: wrong result" in capsys.readouterr().err


def test_the_mean_is_of_the_broad_cases_and_the_floors_of_all():
    ratios = {"a": 32.0, "b": 0.5, "r2-c": 0.25}
    results = {
        name: Result(error=0, seconds={"plait": [1], REFERENCE: [ratio]})
        for name, ratio in ratios.items()
    }
    assert list(sweep.summary(results | {"d": Result(failure="crashed"), "e": Result()}, 1)) == [
        "5 cases at scale 1: 1 failed, 1 had no reference",
        "Geometric mean over 2 broad cases: 4.00",
        "Under 0.9x: 2 of 3 (r2-c 0.25, b 0.5)",
        "Under 0.5x: 1 of 3 (r2-c 0.25)",
    ]
