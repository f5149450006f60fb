"""Loops that run inside one kernel, which a profile sees as the host's own."""

import numpy as np
import pytest

import plait
from support.graphs import assert_like_onnxruntime, assert_results, build, normal
from support.loops import runs_in_a_kernel, swapped, swapping

# One launch takes 1,024 iterations.
TRIPS = [0, 1, 2, 1023, 1024, 1025, 2049, 3000]


@pytest.mark.parametrize("width", [1, 37, 70_000])
def test_states_and_stacks_after_any_number_of_iterations(width):
    """The widest is too large for one thread, and so takes the host's loop."""
    assert runs_in_a_kernel(swapping())
    program = plait.compile(swapping(), threads=2)
    a, b = (np.arange(width, dtype="f4") % period for period in (5, 3))
    for count in TRIPS[1:] if width < 100 else [3]:
        for trips, stop in [(count, 10**6), (10**4, count - 1)]:
            feeds = {"trips": np.array(trips), "stop": np.array(stop), "a": a, "b": b}
            assert_results(program, feeds, *swapped(count, a, b))


def test_a_recurrent_layer_is_one_kernel_at_any_length():
    weights = {"w": normal(2, 32, 5) / 3, "r": normal(2, 32, 8) / 3}
    body = 'y, h, c = LSTM<hidden_size = 8, direction = "bidirectional">(x, w, r)'
    model = build("float[n, b, 5] x", body, "y, h, c", **weights)
    assert runs_in_a_kernel(model)
    sizes = [{"n": steps, "b": 1} for steps in TRIPS[1:]]
    assert_like_onnxruntime(model, *sizes, {"n": 9, "b": 3}, {"n": 4, "b": 3000})


UPDATING = """
    y = Loop(trips, , x) <body = step (
        int64 i, bool more, float[50, 4] s) => (bool more, float[50, 4] t) {
        row = Gather(rows, i)  at = Reshape(row, ones)  old = GatherND(s, at)  new = Add(old, one)
        t = ScatterND(s, at, new)
    }>
"""


def test_state_that_is_updated_in_place_and_a_bad_index():
    model = build("int64 trips, float[50, 4] x, int64[n] rows", UPDATING, ones=[1, 1], one=1.0)
    assert runs_in_a_kernel(model)
    program = plait.compile(model, threads=2)
    x, rows = np.zeros((50, 4), "f4"), np.random.default_rng(0).integers(0, 50, 3000)
    for count in TRIPS:
        expected = x + np.bincount(rows[:count], minlength=50)[:, None]
        assert_results(program, {"trips": np.array(count), "x": x, "rows": rows}, expected)
    assert not x.any()
    rows[1500] = 50
    with pytest.raises(plait.InputError, match=r"GatherND.*50"):
        program(np.array(3000), x, rows)
    with pytest.raises(plait.InputError, match="Gather "):
        program(np.array(1400), x, rows[:1300])
