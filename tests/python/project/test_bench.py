"""The benchmark must not pass, or time, a wrong result."""

import re

import numpy as np
import pytest

import plait
from bench import __main__ as command
from bench import models, reference
from bench.checks import exactness
from bench.models import originals, workloads
from bench.models.cache import cache_folder
from bench.speed import measure, peers
from plait import _timing as timing
from support.graphs import build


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
    error, found = reference.compare(actual, {"y": np.float32([3, 4])})
    assert error > workloads.TOLERANCE
    assert fault in found


def test_sides_take_turns_to_go_first(monkeypatch):
    clock = iter(range(6))
    monkeypatch.setattr(timing, "_turn", lambda *_: next(clock))
    assert timing.interleave([print] * 3, 2) == [[0, 5], [1, 3], [2, 4]]


@pytest.mark.parametrize(("durations", "median"), [([9.0], 9.0), ([0.05, 0.01, 0.03, 0.02], 0.02)])
def test_a_turn_drops_its_first_run_if_it_has_others(durations, median):
    elapsed = [0.0]
    seconds = timing.interleave([lambda: elapsed.append(durations.pop(0))], 1, lambda: sum(elapsed))
    assert seconds == [[pytest.approx(median)]]
    assert not durations


def test_an_interrupted_export_leaves_nothing(monkeypatch):
    def interrupted(name, path):
        path.write_bytes(b"half a model")
        raise KeyboardInterrupt

    monkeypatch.setattr(originals, "_write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        models.model_path("matmul")
    assert list(cache_folder().iterdir()) == []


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
    rounds = [[0.001, 0.002, 0.004], [0.003, 0.002, 0.008]]
    monkeypatch.setattr(measure, "interleave", lambda *_: rounds)
    assert command.main(["matmul"]) == 0
    assert "| 2.00 | 3.00 | 2.00 (1.00-3.00) |\n" in capsys.readouterr().out


def test_a_peer_that_fails_or_differs_is_remarked_on(in_this_process, monkeypatch, capsys):
    def missing(*_):
        raise ImportError("not installed")

    monkeypatch.setitem(peers.PEERS, "openvino", missing)
    monkeypatch.setitem(peers.PEERS, "openvino-f32", lambda *_: None)
    monkeypatch.setitem(peers.PEERS, "torch", lambda *_: lambda feeds: {"y": feeds["x"]})
    monkeypatch.setitem(peers.PEERS, "provider", lambda *_: None)
    monkeypatch.setattr(timing, "_turn", lambda *_: 0.001)
    assert command.main(["matmul", "--peers", "all", "--rounds", "1"]) == 0
    timed, absent = "1.00 | 1.00 (1.00-1.00) | ", " |  | "
    remark = "openvino failed: not installed; torch differs from onnxruntime"
    no_error = " | "
    row = f"| 1.00 | {timed}{(absent + no_error) * 2}{timed}ERROR | {absent * 2}1.00 | {remark} |"
    assert re.search(re.escape(row).replace("ERROR", r"(inf|\d\.\de.\d+)"), capsys.readouterr().out)


def test_generation_feeds_its_own_tokens_and_cache_back():
    calls = []

    def step(feeds):
        calls.append(feeds)
        cache = np.append(feeds["past_key_values.0.key"], feeds["input_ids"])
        return {"logits": np.eye(9)[None, [len(cache)]], "present.0.key": cache}

    first = {"input_ids": 7, "attention_mask": np.ones((1, 1)), "past_key_values.0.key": []}
    outputs = workloads.Workload("", None, steps=3).perform(step, first)
    assert outputs["present.0.key"].tolist() == [7, 1, 2]
    assert [call["attention_mask"].shape[1] for call in calls] == [1, 2, 3]


def test_different_tokens_are_a_fault_however_close():
    tokens = np.full(32, 50000)
    _, fault = reference.compare({"tokens": tokens + (np.arange(32) == 9)}, {"tokens": tokens})
    assert "50001" in fault


@pytest.mark.parametrize(("ours", "is_right"), [(1.21, True), (1.23, False), (np.nan, False)])
def test_a_quantized_model_may_be_a_tenth_further_from_f32(ours, is_right):
    sides = ({"y": np.float32([value])} for value in (ours, 0.8, 1))
    assert (reference.compare_quantized(*sides)[2] is None) == is_right


def test_an_inexact_integer_contraction_is_found(save, monkeypatch):
    weights = np.full((64, 2), 127, np.int8)
    path = save(build("uint8[1, 64] x", "y = MatMulInteger(x, w)", w=weights))
    feeds = {"x": np.full((1, 64), 255, np.uint8)}
    assert exactness.check(path, feeds, threads=1) == (1, None)
    off_by_one = {**feeds, "y": np.full((1, 2), 64 * 127 * 255 - 1, np.int32)}
    monkeypatch.setattr(plait.Program, "run", lambda *_: off_by_one)
    assert "is off by 1" in exactness.check(path, feeds, threads=1)[1]
