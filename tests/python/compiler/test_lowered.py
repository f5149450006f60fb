"""What the host function and the kernels of whole models keep to, on each kind of target."""

import re

import numpy as np
import pytest

import plait
from plait.nki_simulator import Simulator
from support.graphs import build, normal

GPUS = ["cuda:sm_90", "hip:gfx942", "opencl:pvc"]
PAIR = "kernel k(x: f32[n, 4], z: f32[n, 4]) -> (y) { y[i, j] = x[i, j] * z[i, j] }"


def updating(dtype, operator):
    """Its subscripts need no check, and its result is too large for a copy in shared memory."""
    return plait.parse(
        f"""kernel k(x: {dtype}[65536], at: u16[n], v: {dtype}[n]) -> (y) {{
            y[b] = x[b]
            y[at[i]] {operator} v[i]
        }}"""
    )


@pytest.mark.parametrize(
    ("z", "message"),
    [
        (np.zeros((3, 4)), r'input "z" must be f32\[n, 4\]$'),
        (normal(12), r'input "z" must be f32\[n, 4\]$'),
        (normal(3, 5), r'input "z" must be f32\[n, 4\]$'),
        (normal(2, 4), 'input "z" must be .*, where input "x" makes n = 3'),
    ],
    ids=["type", "rank", "fixed size", "repeated size"],
)
def test_the_host_function_checks_its_arguments_before_any_launch(z, message):
    """Trainium's can be called directly. A program would refuse most of these before calling it."""
    simulator = Simulator(plait.explain(plait.parse(PAIR), "source", target="nki"))
    with pytest.raises(simulator.module.CheckFailed, match=message):
        simulator.module.run([], normal(3, 4), z)
    assert not simulator.launches


@pytest.mark.parametrize("target", ["cpu", *GPUS, "nki"])
def test_a_kernel_takes_nothing_that_it_does_not_use(target):
    graph = plait.parse(
        """kernel k(x: f32[256], spare: i8[n]) -> (y) {
            unused[i] = spare[i] + 1
            y[i] = x[i] * 2
        }"""
    )
    _, kernel = plait.lower(graph, target).functions
    assert [kind for _, kind in kernel.parameters] == ["f32*", "f32*"]


def test_one_array_may_be_several_inputs_even_if_one_is_updated():
    graph = plait.parse("kernel k(x: f32[n], z: f32[n]) -> (x) { x[i] += z[n - 1 - i] }")
    assert all(function.no_alias for function in plait.lower(graph).functions)
    x = normal(1000)
    np.testing.assert_array_equal(plait.compile(graph)(x, x), normal(1000) + normal(1000)[::-1])
    np.testing.assert_array_equal(x, normal(1000))


def test_retargeting_changes_only_the_implementation_and_only_in_a_copy():
    def atomics(lowered):
        return {
            (a.implementation, a.operation, a.dtype.name, a.method)
            for function in lowered.functions
            for a in function.atomics
        }

    lowered = plait.lower(updating("f32", "-="), "cuda:sm_90", deterministic=False)
    changed = lowered.retargeted("opencl")
    assert atomics(changed) == {("opencl", "sub", "float32", "compare-and-swap")}
    assert atomics(lowered) == {("cuda", "sub", "float32", "negated add")}
    assert changed.retargeted("cuda").to_json() == lowered.to_json()
    with pytest.raises(plait.InputError, match='no implementation "metal"'):
        lowered.retargeted("metal")


@pytest.mark.parametrize("target", ["cuda:sm_90", "hip:gfx942"])
@pytest.mark.parametrize(
    ("dtype", "operator", "function"),
    [
        ("i64", "+=", "atomicAdd"),
        ("i32", "-=", "atomicSub"),
        ("f32", "-=", "atomicAdd"),
        ("u32", "max=", "atomicMax"),
        ("f32", "max=", "atomicCAS"),
        ("i8", "+=", "atomicCAS"),
    ],
)
def test_an_update_loops_only_where_the_vendor_has_no_function(target, dtype, operator, function):
    source = plait.explain(updating(dtype, operator), "source", target=target, deterministic=False)
    assert set(re.findall(r"\batomic[A-Z]\w+", source)) == {function}


@pytest.mark.parametrize(("width", "threads", "count"), [(1024, 2, 2), (1024, 1, 0), (64, 2, 0)])
def test_idle_threads_are_told_of_the_next_large_weights(width, threads, count):
    weights = {name: normal(width, width, seed=seed) for seed, name in enumerate("uvw")}
    body = "a = MatMul(x, u)  b = MatMul(a, v)  y = MatMul(b, w)"
    model = build(f"float[2, {width}] x", body, **weights)
    assert plait.explain(model, "lowered", threads=threads).count("read_ahead") == count
