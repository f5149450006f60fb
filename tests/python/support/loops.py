"""A loop with states, a stack and a condition, as a model and in NumPy."""

import numpy as np

import plait
from support.graphs import build

SWAPPING = """
    last_a, last_b, all = Loop(trips, go, a, b) <body = step (
        int64 i, bool more, float[n] p, float[n] q
    ) => (bool on, float[n] q, float[n] r, float[n] r) {
        at = Cast<to = 1>(i)  s = Add(p, at)  r = Mod<fmod = 1>(s, seven)  on = Less(i, stop)
    }>
"""


def swapping():
    inputs = "int64 trips, int64 stop, float[n] a, float[n] b"
    return build(inputs, SWAPPING, "last_a, last_b, all", go=True, seven=7.0)


def runs_in_a_kernel(model, **options):
    return "plait_rt_is_watched" in plait.explain(model, "lowered", **options)


def swapped(count, a, b):
    rows = np.empty((count, len(a)), "f4")
    for i in range(count):
        a, b = b, (a + i) % 7
        rows[i] = b
    return a, b, rows
