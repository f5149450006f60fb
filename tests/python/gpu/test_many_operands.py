"""A kernel's parameters have 4 kB on CUDA and HIP, and may have only 1 kB on OpenCL."""

import numpy as np
import pytest

import plait
from support.graphs import assert_results, build, normal
from support.platforms import REAL, on

NAMES = [f"x{n}" for n in range(600)]
OPERANDS = ", ".join(NAMES)


def joining(size="4"):
    inputs = ", ".join(f"float[{size.format(name)}] {name}" for name in NAMES)
    return build(inputs, f"y = Concat<axis=0>({OPERANDS})")


def summing():
    return build(", ".join(f"float[4] {name}" for name in NAMES), f"y = Sum({OPERANDS})")


def formula():
    parameters = ", ".join(f"{name}: f32[4, 3]" for name in NAMES[:200])
    terms = " + ".join(f"{name}[i, k]" for name in NAMES[:200])
    return plait.parse(f"kernel k({parameters}) -> (y) {{ y[i] = sum(k, {terms}) }}")


@pytest.mark.parametrize("model", [joining, summing, formula, lambda: joining("n_{}")])
@pytest.mark.parametrize(("target", "words"), [("cuda:sm_90", 512), ("opencl:dg2", 128)])
def test_every_kernel_fits(model, target, words):
    for kernel in plait.compile(model(), target).kernels:
        assert kernel.source.partition(") {")[0].count(",") < words


@on("pocl", "emulated-cuda", *REAL)
def test_results(target):
    feeds = {name: normal(4, seed=n) for n, name in enumerate(NAMES)}
    assert_results(plait.compile(summing(), target), feeds, sum(feeds.values()), atol=1e-4)
    feeds = {name: normal(4, 3, seed=n) for n, name in enumerate(NAMES[:200])}
    assert_results(plait.compile(formula(), target), feeds, sum(feeds.values()).sum(1), atol=1e-4)


@on("emulated-cuda", *REAL)
def test_parts_that_each_have_a_size(target):
    feeds = {name: normal(n % 4, seed=n) for n, name in enumerate(NAMES)}
    program = plait.compile(joining("n_{}"), target)
    assert_results(program, feeds, np.concatenate(list(feeds.values())))
