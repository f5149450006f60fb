"""Deep models on a thread with little stack. Each case is in a child, since it may crash."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait
from support.graphs import build
from support.processes import assert_holds_in_a_child, through_pickle
from support.small_models import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")

X = np.float32([[0.5, -1, 2]])
DEPTH = 300


def assert_holds_on_a_small_stack(work):
    def in_a_thread():
        threading.stack_size(256 << 10)
        with ThreadPoolExecutor(1) as thread:
            thread.submit(work).result()
            thread.submit(gc.collect).result()

    assert_holds_in_a_child(in_a_thread)


def chain(last="Identity(t)", inputs=""):
    steps = " ".join(f"t{n + 1} = Tanh(t{n})" for n in range(DEPTH))
    return build(f"float[n, 3] t0 {inputs}", f"{steps}  t = Identity(t{DEPTH})  y = {last}")


def assert_is_the_chains(y):
    expected = X
    for _ in range(DEPTH):
        expected = np.tanh(expected)
    np.testing.assert_allclose(y, expected, 1e-4)


def test_compiling_saving_and_pickling(tmp_path):
    def work():
        program = plait.compile(chain("ReduceMax(t, axes)", ", int64[1] axes"))
        program.save(tmp_path / "deep.so", calls=[{"t0": X, "axes": np.array([0])}])
        for one in (plait.load(tmp_path / "deep.so"), through_pickle(program)):
            assert_is_the_chains(one(X, np.array([0])))
        assert_is_the_chains(plait.compile(chain())(X))

    assert_holds_on_a_small_stack(work)


def test_examining():
    def work():
        model = chain()
        assert_is_the_chains(plait.evaluate(model, {"t0": X})["y"])
        assert [result.matches for result in plait.check(model, {"t0": X})] == [True]
        assert "tanh" in plait.explain(model, "fused")
        assert "tanh" in plait.explain(model, "source", inputs={"t0": X}, target="cuda:sm_80")
        assert plait.report(model).data["kernels"]
        lowered = plait.Lowered.from_json(plait.lower(model).to_json())
        assert lowered.retargeted("cpu").functions[0].text in str(lowered)

    assert_holds_on_a_small_stack(work)


@pytest.mark.parametrize(
    ("formula", "factor"),
    [("-(" * 96 + "x[i]" + ")" * 96, 1), (" + ".join(["x[i]"] * 390), 390)],
    ids=["nested", "chained"],
)
def test_the_deepest_formulas(tmp_path, formula, factor):
    def work():
        (path := tmp_path / "k.plait").write_text(f"kernel k(x: f32[n]) -> (y) {{y[i]={formula}}}")
        graph = plait.from_json(plait.parse(path.read_text(), trusted=True).to_json())
        assert [tensor.name for tensor in plait.parse(graph.to_text()).outputs] == ["y"]
        for model in (path, graph):
            assert_same(through_pickle(plait.compile(model))(X[0]), factor * X[0])

    assert_holds_on_a_small_stack(work)


def test_building():
    def work():
        builder = plait.Builder()
        t = builder.input("x", "f32", ["n", 3])
        for _ in range(DEPTH):
            t = plait.build.tanh(t)
        builder.output("y", t)
        assert_is_the_chains(plait.compile(builder.finish())(X))

    assert_holds_on_a_small_stack(work)


def test_a_deep_size():
    def work():
        n, m = plait.Builder().input("x", "f32", ["n", "m"]).shape
        for step in range(DEPTH):
            n = (n + m) // (2 + step % 5)
        assert "m" in str(n)

    assert_holds_on_a_small_stack(work)


def test_a_callback_is_on_the_callers_thread_and_may_compile_or_raise():
    def work():
        threads = set()

        def progress(stage, *_):
            threads.add(threading.get_ident())
            if stage == "fusing":
                assert_is_the_chains(plait.compile(chain())(X))
            if stage == "scheduling":
                raise LookupError(stage)

        with pytest.raises(LookupError, match="scheduling"):
            plait.compile(chain(), progress=progress)
        assert threads == {threading.get_ident()}

    assert_holds_on_a_small_stack(work)
