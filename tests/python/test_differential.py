"""A seeded minute of the differential tester, and checks that it can tell right from wrong."""

import signal
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import plait
import platforms
from differential.campaign import Campaign
from differential.case import Case, FaultError
from differential.oracle import answer_for, evaluate_node
from differential.peers import Peers
from differential.shrink import shrink
from graphs import build, normal

GRAPHS_IN_A_BLOCK = 35


def assert_no_findings(campaign, seeds):
    findings = [finding for seed in seeds if (finding := campaign.try_seed(seed))]
    assert not findings, "\n\n".join(map(str, findings))
    tally = campaign.tally
    assert tally["graphs"] == len(seeds)
    assert tally["elements found to be undetermined"] < 0.05 * tally["elements compared"]
    assert tally["steps confirmed by onnxruntime"] > 2 * tally["nodes"]


@pytest.mark.parametrize("first", range(0, 4 * GRAPHS_IN_A_BLOCK, GRAPHS_IN_A_BLOCK))
def test_random_graphs_on_the_cpu(first):
    with Campaign("cpu") as campaign:
        assert_no_findings(campaign, range(first, first + GRAPHS_IN_A_BLOCK))


@pytest.mark.device
@pytest.mark.parametrize("name", [name for name in platforms.POCL if name in platforms.chosen()])
def test_random_graphs_on_opencl(name):
    settings = {key: str(value) for key, value in platforms.PLATFORMS[name].settings.items()}
    with Campaign("opencl", settings) as campaign:
        assert_no_findings(campaign, range(1000, 1004))


def case_of(body, **feeds):
    """With one output, y, and f32 throughout."""
    nodes = list(build("", body).graph.node)
    names = [*feeds, *(name for node in nodes for name in node.output)]
    feeds = {name: np.asarray(array, np.float32) for name, array in feeds.items()}
    inputs = {name: list(array.shape) for name, array in feeds.items()}
    return Case(21, nodes, inputs, {}, ["y"], dict.fromkeys(names, np.dtype("f4")), [feeds])


def misfits(case, change):
    answer = answer_for(case, case.calls[0])
    return answer.misfits([[np.asarray(change(answer.results[0]), np.float32)]])[0]


def test_rounding_is_excused_and_little_more():
    case = case_of("e = Exp(x)  y = MatMul(e, e)", x=normal(8, 8))
    assert not misfits(case, lambda y: y * (1 + 3e-7)).any()
    assert misfits(case, lambda y: y * (1 + 1e-4)).all()
    assert misfits(case, lambda y: y[:-1]).all()


def test_what_is_not_rounded_must_be_exact():
    case = case_of("t = Transpose(x)  y = Abs(t)", x=normal(3, 2))
    assert misfits(case, lambda y: np.nextafter(y, 9)).all()


def test_a_knife_edge_excuses_only_its_own_element():
    case = case_of("q = Div(x, d)  y = Floor(q)", x=[0.3, 0.35], d=0.1)
    assert misfits(case, lambda _: [2, 2]).tolist() == [False, True]


def test_a_step_is_disputed_unless_a_peer_bears_it_out():
    node, x = build("", "y = Tanh(x)").graph.node[0], normal(9)
    results = evaluate_node(node, [x], 21)
    peers = Peers(Counter(), lambda _: None)
    peers.all["onnxruntime"] = lambda *_: [np.tanh(x) * np.float32(1.0001)]
    peers.confirm(node, [x], results, 21)
    assert peers.tally["onnxruntime outvoted on Tanh"] == 1
    peers.all["onnx"] = peers.all["onnxruntime"]
    with pytest.raises(FaultError, match="disputed Tanh"):
        peers.confirm(node, [x], results, 21)


def test_a_case_is_shrunk_to_its_culprit():
    case = case_of(
        "a = Exp(x)  b = MatMul(a, w)  c = Sin(b)  y = Add(c, b)", x=normal(7, 5), w=normal(5, 9)
    )
    small = shrink(case, lambda other: any(node.op_type == "Sin" for node in other.nodes))
    assert ([node.op_type for node in small.nodes], small.inputs) == (["Sin"], {"b": [1, 1]})


@pytest.mark.parametrize("victim", ["x", "doubled", "y"])
def test_guard_pages_stop_a_stray_read(victim):
    """The victim is an input, a temporary, or an output."""
    script = f'''
import ctypes, numpy, plait
from differential.trial import between_guards
text = """kernel stray(x: f32[n], at: i64[1]) -> (y) {{
  doubled[i] = cumsum(i, x[i] * 2)
  y[i < n] = {"doubled" if victim == "y" else victim}[unchecked(at[0])] + doubled[i]
}}"""
program = plait.compile(plait.parse(text, trusted=True), threads=1)
x = between_guards(numpy.ones(64, "f4"), at_start=False)
y = program(x, numpy.array([63]))
print("in range", flush=True)
if {victim == "y"}:
    ctypes.string_at(y.ctypes.data + y.nbytes, 1)
else:
    program(x, numpy.array([64]))
'''
    paths = f"{plait.__path__[0]}/..:{platforms.__file__.rpartition('/')[0]}"
    settings = {"PLAIT_GUARD_PAGES": "1", "PLAIT_CACHE_SIZE": "0", "PYTHONPATH": paths}
    result = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True)
    assert (result.stdout, result.returncode) == (b"in range\n", -signal.SIGSEGV), result.stderr
