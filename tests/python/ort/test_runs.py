"""Runs of a session, and of its pickled copy."""

import pickle
import queue
import threading

import numpy as np
import onnxruntime
import pytest

import plait
import plait.ort
from ort.sessions import (
    FEED,
    LOOKUP,
    X,
    assert_equal,
    description,
    open_session,
    parse,
    sides,
)
from support.graphs import normal


@pytest.mark.parametrize(
    ("names", "changes"),
    [
        (None, {}),
        ([], {"x": normal(2, 5).T}),
        (("picked", "y", "y"), {"x": [[1, 2], [3, 4], [5, 6]], "rows": [1]}),
        (None, {"x": normal(0, 2), "rows": np.zeros(0, np.int64)}),
        (["y"], {"shift": np.array([5], np.float32)}),
        (["z"], {"scale": np.array([3], np.float32)}),
    ],
    ids=["all", "strided", "lists", "empty", "initializer", "vector-for-scalar"],
)
def test_runs_give_the_same_arrays(lookups, names, changes):
    found, expected = (lookups[ort].run(names, FEED | changes) for ort in (plait.ort, onnxruntime))
    assert_equal(found, expected)
    assert all(array.flags.writeable for array in found)


@sides
def test_sequences_and_optionals(ort):
    model = parse("""g (seq(float[N]) s, optional(float[2]) o) => (seq(float[N]) t, bool h) {
                       t = Identity(s) h = OptionalHasElement(o) }""")
    session, pair = open_session(ort, model.SerializeToString()), [X[0], X[1]]
    assert_equal(session.run(None, {"s": pair}), [pair, np.array(False)])
    assert_equal(session.run(["h"], {"s": pair, "o": X[0]}), [np.array(True)])


@sides
def test_terminate_and_asynchronous_runs(ort, session):
    options = ort.RunOptions()
    options.terminate = True
    with pytest.raises(ort.capi._pybind_state.Fail, match="terminate"):
        session.run(None, FEED, options)

    answers = queue.Queue()
    threaded = open_session(ort, LOOKUP, intra_op_num_threads=2)
    threaded.run_async(["y"], FEED, lambda *answer: answers.put(answer), "first")
    results, *rest = answers.get(timeout=60)
    assert_equal(results, [X + 1])
    assert rest == ["first", ""]
    bad = FEED | {"rows": np.array([9])}
    threaded.run_async(None, bad, lambda *answer: answers.put(answer), "second")
    results, tag, trouble = answers.get(timeout=60)
    assert (results, tag) == ([], "second")
    assert "Gather" in trouble


def test_a_session_pickles(lookups):
    original = lookups[plait.ort]
    restored = pickle.loads(pickle.dumps(original))
    assert description(restored) == description(original)
    assert_equal(restored.run(None, FEED), original.run(None, FEED))


@sides
def test_none_is_as_good_as_no_value(ort, session):
    assert_equal(session.run(["y"], FEED | {"shift": None, "unknown": None}), [X + 1])


ENDLESS = """g (int64 steps, float[256] x) => (float[256] y%s) <string a = {"a"}> {
    y = Loop(steps, "", x) <body = step (int64 i, bool go, float[256] old)
      => (bool on, float[256] new) { on = Identity(go)  new = Cos(old) }> %s }"""


@pytest.mark.filterwarnings("ignore::plait.ort.FallbackWarning")
@pytest.mark.parametrize("extra", [("", ""), (", string b", "b = StringConcat(a, a)")])
def test_terminate_stops_a_run_that_has_begun(extra):
    model = parse(ENDLESS % extra)
    if not extra[0]:
        del model.graph.initializer[:]
    session, options = open_session(plait.ort, model.SerializeToString()), plait.ort.RunOptions()
    x = np.zeros(256, np.float32)
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    with pytest.raises(plait.ort.capi.Fail, match="terminate"):
        session.run(None, {"steps": np.array(2**62), "x": x}, options)
    options.terminate = False
    assert_equal(session.run(["y"], {"steps": np.array(1), "x": x}, options), [x + 1])
