"""Outputs, defaults and subgraphs that are easily lost."""

import numpy as np

from operators.edges.making import build, case, f32, normal


@case
def outputs_without_own_producer():
    """An output that is also an input, an initializer or a fused intermediate is lost."""
    table = f32([3, -1, 4])
    model = build(
        "(float[3] x) => (float[3] x, float[3] table, float[3] sum, float[3] y, float[3] copy)",
        "sum = Add(x, table)  y = Relu(sum)  copy = Identity(y)",
        table=table,
    )
    xs = [normal(32, 3), -5 * normal(33, 3)]
    expected = [[x, table, x + table, *[np.maximum(x + table, 0)] * 2] for x in xs]
    return model, [{"x": x} for x in xs], expected


@case
def initializer_is_only_a_default():
    """An initializer that is also a graph input is folded, so feeding it has no effect."""
    x, default, other = normal(34, 4), normal(35, 4), normal(36, 4)
    model = build(
        "(float[4] x, float[4] gain) => (float[4] y)",
        "squared = Mul(gain, gain)  y = Mul(x, squared)",
        gain=default,
    )
    feeds = [{"x": x}, {"x": x, "gain": other}, {"x": x}]
    return model, feeds, [[x * gain**2] for gain in (default, other, default)]


@case
def nested_branch_captures():
    """A value read only two subgraphs down is dropped, or a constant branch is mishandled."""
    model = build(
        "(bool outer, bool inner, float[3] x) => (float[3] y)",
        """hidden = Abs(x)
           y = If(outer) <
               then_branch = t () => (float[3] chosen) {
                   local = Neg(x)
                   chosen = If(inner) <
                       then_branch = tt () => (float[3] r) { r = Mul(hidden, local) },
                       else_branch = te () => (float[3] s) { s = Identity(hidden) }>
               },
               else_branch = e () => (float[3] fixed) <float[3] fixed = {7, 8, 9}> {}>""",
    )
    x = normal(39, 3)
    results = {(True, True): -x * abs(x), (False, True): f32([7, 8, 9]), (True, False): abs(x)}
    feeds = [{"outer": np.array(o), "inner": np.array(i), "x": x} for o, i in results]
    return model, feeds, [[y] for y in results.values()]
