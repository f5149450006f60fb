"""Loops that one group runs inside a kernel."""

import numpy as np
import pytest

import plait
from support.graphs import assert_results, build, normal, random_feeds
from support.loops import runs_in_a_kernel, swapped, swapping
from support.platforms import EMULATED, REAL, Mock, on


def recurrent(op="LSTM", gates=4, hidden=8):
    weights = {"w": normal(1, gates * hidden, 5) / 3, "r": normal(1, gates * hidden, hidden) / 9}
    return build(
        "float[n, b, 5] x", f"y, h = {op}<hidden_size = {hidden}>(x, w, r)", "y, h", **weights
    )


@on("pocl", "oclgrind", *EMULATED, *REAL)
def test_states_and_stacks_after_any_number_of_iterations(target):
    """The widest is too large for one group, and so takes the host's loop."""
    program = plait.compile(swapping(), target)
    for width, count in [(1, 1), (37, 2), (1100, 5), (70_000, 1)]:
        a, b = (np.arange(width, dtype="f4") % period for period in (5, 3))
        for trips, stop in [(count, 10**6), (50, count - 1)]:
            feeds = {"trips": np.array(trips), "stop": np.array(stop), "a": a, "b": b}
            assert_results(program, feeds, *swapped(count, a, b))


@pytest.mark.parametrize(
    ("op", "gates", "hidden", "dims"), [("LSTM", 4, 32, {}), ("GRU", 3, 7, {"b": 3})]
)
@on("pocl", "oclgrind", *EMULATED, *REAL)
def test_recurrent_layers(target, op, gates, hidden, dims):
    model = recurrent(op, gates, hidden)
    program, on_cpu = plait.compile(model, target, dims=dims), plait.compile(model)
    for sizes in [{"n": 1, "b": 1}, {"n": 6, "b": 3}]:
        feeds = random_feeds(model, **sizes | dims)
        assert_results(program, feeds, *on_cpu.run(feeds).values())
    assert len(program.profile(feeds)) == len(program.kernels)


@on("emulated-cuda")
def test_a_launch_takes_a_thousand_steps_with_no_wait(target):
    program, mock = plait.compile(recurrent(), target), Mock(target)
    on_cpu = plait.compile(recurrent())

    def launches_and_waits(steps):
        before = np.array([mock["kernels run"], mock["cuStreamSynchronize"]])
        feeds = {"x": normal(steps, 1, 5)}
        assert_results(program, feeds, *on_cpu.run(feeds).values())
        return [mock["kernels run"], mock["cuStreamSynchronize"]] - before

    few = launches_and_waits(3)
    assert (launches_and_waits(1030) - few).tolist() == [1, 0]


def test_a_large_layer_keeps_its_launches():
    assert runs_in_a_kernel(recurrent(hidden=128), target="cuda:sm_90", dims={"b": 1})
    assert not runs_in_a_kernel(recurrent(hidden=512), target="cuda:sm_90", dims={"b": 1})
