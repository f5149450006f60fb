"""From sm_90 on, a kernel starts while the one before it runs."""

import re

import pytest

import plait
from support.graphs import build, normal


def kernels(target):
    model = build(
        "float[n, 64] x, int64[n] ids",
        "words = Gather(table, ids)  h = Add(x, words)  p = MatMul(h, w)  y = Softmax(p)",
        table=normal(100, 64),
        w=normal(64, 64),
    )
    program = plait.compile(model, target, dims={"n": 8})
    return [kernel.source[kernel.source.index("__global__") :] for kernel in program.kernels]


def test_only_weights_are_touched_before_the_wait():
    """Or are restricted, since a compiler may move a load through such a pointer above it."""
    fetched = []
    for source in kernels("cuda:sm_90"):
        before, _ = source.split("await_earlier_kernel();")
        parameters, statements = before.split(") {", 1)
        touched = set(re.findall(r"\bt_\d+", statements))
        assert touched == set(re.findall(r"prefetch_bytes\(&(t_\d+)", statements))
        assert touched == set(re.findall(r"__restrict__ (t_\d+)", parameters))
        fetched.append(len(touched))
    # Most of the table is never read.
    assert fetched == [0, 0, 1, 0]


@pytest.mark.parametrize("target", ["cuda:sm_89", "hip:gfx942"])
def test_other_devices_do_not_overlap(target):
    assert not any("await_earlier_kernel" in source for source in kernels(target))
