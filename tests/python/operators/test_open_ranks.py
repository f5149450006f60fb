"""Ranks that depend on data, as that of `nonzero().squeeze()` does."""

import pickle

import numpy as np
import pytest

import plait
from support.graphs import assert_results, build, normal

STORED = {"half": 0.5, "all": [-1], "rows": [-1, 2], "zero": [0], "one": [1], "table": normal(5, 2)}
SCORES = [np.float32(s) for s in ([0.9, 0.1, 0.7], [0.2, 0.1], [0.2, 0.8, 0.3, 0.1], [0.6])]


def selection(name="few", of="x"):
    return f""" keep{name} = Greater({of}, half)  at{name} = NonZero(keep{name})
                list{name} = Transpose(at{name})  {name} = Squeeze(list{name}) """


def selected(x):
    return np.argwhere(x > 0.5).squeeze()


def check(body, reference, outputs="y"):
    program = plait.compile(build("float[n] x", body, outputs, **STORED))
    for x in SCORES:
        assert_results(program, {"x": x}, *reference(x))
    assert program.compilations == 1
    return program


@pytest.mark.parametrize(
    ("rest", "reference"),
    [
        ("flat = Reshape(few, all)  y = Gather(x, flat)", lambda x: x[x > 0.5]),
        (
            """g = Gather(table, few)  k = Constant<value_ints=[1, 0]>()  e = Exp(g)
               r = Reshape(e, rows)  y = Gather<axis=1>(r, k)""",
            lambda x: np.exp(STORED["table"][: len(x)][x > 0.5, ::-1]),
        ),
        (
            """s = Shape(few)  g = Gather(x, few)  flat = Reshape(g, all)  back = Reshape(flat, s)
               y = ReduceSum<keepdims=0>(back)""",
            lambda x: x[x > 0.5].sum(),
        ),
        ("s = Shape(few)  y = Size(s)", lambda x: np.int64(selected(x).ndim)),
    ],
)
def test_the_ways_meet_again(rest, reference):
    program = check(selection() + rest, lambda x: [reference(x)])
    assert program.outputs[0].shape is not None


def test_the_rank_of_an_output_may_vary(tmp_path):
    def reference(x):
        return selected(x), STORED["table"][selected(x)], -x

    program = check(selection() + "y = Gather(table, few)  z = Neg(x)", reference, "few, y, z")
    program.save(tmp_path / "model.so")
    for other in (pickle.loads(pickle.dumps(program)), plait.load(tmp_path / "model.so")):
        for x in SCORES:
            assert_results(other, {"x": x}, *reference(x))
    with pytest.raises(plait.InputError, match='"y" is of a rank that depends on data'):
        program.run({"x": SCORES[0]}, out={"y": normal(2, 2)})


def test_a_way_that_is_invalid_fails_only_the_runs_that_take_it():
    body = selection() + "y = Concat<axis=0>(few, few)"
    program = plait.compile(build("float[n] x", body, **STORED))
    assert_results(program, {"x": SCORES[0]}, np.array([0, 2, 0, 2]))
    with pytest.raises(plait.InputError, match='Concat "y": axis 0 is out of range'):
        program(SCORES[2])


def test_squeezing_one_axis_if_it_has_one_element():
    """As PyTorch exports `squeeze(0)`."""
    body = """keep = Greater(x, half)  g = Compress(x, keep)  s = Shape(g)  c = Equal(s, one)
              few = If(c) <then_branch = t () => (a) { a = Squeeze(g, zero) },
                           else_branch = e () => (b) { b = Identity(g) }>
              y = Unsqueeze(few, all)"""
    check(body, lambda x: [x[x > 0.5].squeeze()[..., None]])


def test_two_selections_that_meet():
    body = "rest = Add(half, half)  other = Sub(rest, x)" + selection() + selection("more", "other")
    body += "a = Unsqueeze(few, all)  y = Add(a, more)"
    check(body, lambda x: [selected(x)[..., None] + selected(1 - x)])


def test_selections_side_by_side_do_not_multiply():
    def model(count):
        body = "".join(selection(f"f{n}") + f"g{n} = Gather(x, f{n})" for n in range(count))
        body += " ".join(f" r{n} = Reshape(g{n}, all)" for n in range(count))
        parts = ", ".join(f"r{n}" for n in range(count))
        return build("float[n] x", f"{body} y = Concat<axis=0>({parts})", **STORED)

    few, many = (plait.compile(model(count)) for count in (2, 8))
    assert len(many.kernels) <= 4 * len(few.kernels)
    for x in SCORES:
        assert_results(many, {"x": x}, np.tile(x[x > 0.5], 8))


def test_a_selection_in_each_trip_of_a_loop():
    inner = selection(of="v") + "g = Gather(v, few)  t = ReduceSum<keepdims=0>(g)  o = Mul(v, half)"
    body = f'last, y = Loop(trips, "", x) <body = b (i, c, v) => (c, o, t) {{ {inner} }}>'
    program = plait.compile(build("float[n] x, int64 trips", body, **STORED))
    feeds = {"x": np.float32([0.8, 3, 1.2]), "trips": np.array(4)}
    assert_results(program, feeds, [5, 2.1, 0.75, 0])


def test_a_rank_that_depends_on_a_large_input():
    body = """s = ReduceSum<keepdims=0>(x)  c = Greater(s, half)
              y = If(c) <then_branch = t () => (s) { }, else_branch = e () => (b) { b = Neg(x) }>"""
    program = plait.compile(build("float[1000] x", body, **STORED))
    x = abs(normal(1000))
    assert_results(program, {"x": x}, x.sum())
    assert_results(program, {"x": -x}, x)
    assert program.compilations == 1


def test_the_result_of_a_body_must_keep_its_rank():
    body = f"""y = If(c) <then_branch = t () => (few) {{ {selection()} }},
                          else_branch = e () => (all) {{ }}>"""
    program = plait.compile(build("bool c, float[n] x", body, **STORED))
    assert_results(program, {"c": np.array(True), "x": SCORES[0]}, np.array([0, 2]))
    with pytest.raises(plait.InputError, match="would change the result's rank"):
        program(np.array(True), SCORES[2])
