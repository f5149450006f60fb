"""A seeded minute of the differential tester, and checks that it can tell right from wrong."""

import signal
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import plait
from differential.campaign import Campaign
from differential.case import Case, FaultError
from differential.oracle import answer_for
from differential.peers import Peers
from differential.shortcuts import SCENES
from differential.shrink import shrink
from differential.single import evaluate_node
from differential.trial import SEEDS_TO_A_SCENE, generate, scene_of
from support import platforms
from support.graphs import build, normal

SAMPLE = range(SEEDS_TO_A_SCENE * len(SCENES))  # It has each scene once.
SEEDS = {scene_of(seed): seed for seed in SAMPLE if scene_of(seed)}
BLOCKS = 4

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")


def assert_no_findings(campaign, seeds):
    findings = [finding for seed in seeds if (finding := campaign.try_seed(seed))]
    assert not findings, "\n\n".join(map(str, findings))
    tally = campaign.tally
    assert tally["graphs"] == len(seeds)
    assert tally["elements found to be undetermined"] < 0.05 * tally["elements compared"]
    assert not campaign.hardly_tested()
    assert tally["steps confirmed by onnxruntime"] > 2 * tally["nodes"]


@pytest.mark.parametrize("block", range(BLOCKS))
def test_random_graphs_on_the_cpu(block):
    with Campaign("cpu") as campaign:
        assert_no_findings(campaign, np.array_split(SAMPLE, BLOCKS)[block].tolist())


@pytest.mark.parametrize(
    "scene", [name for name in SCENES if name.startswith("convolution,") or "overflowing" in name]
)
def test_the_sample_takes_the_shortcuts(scene):
    """Or else it would pass with their guards switched off."""
    case = generate(SEEDS[scene], Peers(Counter(), lambda _: None))
    default, exact = (
        plait.explain(case.model(), stage="optimized", **each.options())
        for each in (case, replace(case, exact=True))
    )
    assert default != exact


@pytest.mark.device
@pytest.mark.parametrize("name", [name for name in platforms.POCL if name in platforms.chosen()])
def test_random_graphs_on_opencl(name):
    settings = {key: str(value) for key, value in platforms.PLATFORMS[name].settings.items()}
    with Campaign("opencl", settings) as campaign:
        assert_no_findings(campaign, range(1001, 1005))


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


def test_a_multiply_and_an_add_in_two_nodes_may_not_be_fused():
    x = normal(40)
    case = case_of("p = Mul(x, x)  y = Sub(p, z)", x=x, z=x * x)
    assert misfits(case, lambda _: x.astype("f8") ** 2 - x * x).all()


@pytest.mark.parametrize("body", ["y = Exp(x)", "y = Softmax(x)"])
def test_a_small_result_may_not_be_flushed(body):
    case = case_of(body, x=[0, -82, -87.2, -95])
    assert misfits(case, lambda y: y * (y > 1e-35)).tolist() == [False, True, True, True]


def test_a_narrow_float_may_stay_wide_but_not_into_a_comparison():
    x = np.float16([3, 260])
    half = {"types": dict.fromkeys("xsy", x.dtype), "calls": [{"x": x}]}
    smooth = replace(case_of("s = Mul(x, x)  y = Div(s, x)", x=x), **half)
    assert not answer_for(smooth, {"x": x}).misfits([[x]])[0].any()
    half["types"] = half["types"] | {"y": np.dtype(bool)}
    test = replace(case_of("s = Mul(x, x)  y = IsInf(s)", x=x), **half)
    assert answer_for(test, {"x": x}).misfits([[np.zeros(2, bool)]])[0].tolist() == [False, True]


def test_each_sum_is_judged_by_its_own_terms():
    x = [[0, 0], [3, -2], [0.3, -0.7], [-1e9, 0.3], [1e30, 1], [np.nan, 1], [3e38, -3e38]]
    case = case_of("y = MatMul(x, w)", x=x, w=[1, 1])
    magnitudes = np.nan_to_num(abs(np.array(x)).sum(1))
    assert np.flatnonzero(misfits(case, lambda y: y + 1e-6)).tolist() == [0, 1]
    assert np.flatnonzero(misfits(case, lambda y: y + 0.9e-5 * magnitudes)).tolist() == [1]
    assert np.flatnonzero(misfits(case, lambda y: y + 1.2e-5 * magnitudes)).tolist() == [1, 2, 3, 4]
    assert np.flatnonzero(misfits(case, lambda y: y * np.nan)).tolist() == [0, 1, 2, 3, 4]
    assert misfits(case, np.nan_to_num)[5]


def test_a_weighted_mean_of_huge_values_may_not_overflow():
    case = case_of("p = Softmax(s)  y = MatMul(p, v)", s=normal(2, 40), v=np.full((40, 3), 2e38))
    assert misfits(case, lambda y: y * np.inf).all()


def test_one_row_of_a_normalisation_does_not_excuse_another():
    x = normal(2, 9) + np.array([[0], [1e4]])
    case = case_of("y = LayerNormalization(x, gain)", x=x, gain=np.ones(9))
    assert misfits(case, lambda y: y + 1e-3).tolist() == [[True] * 9, [False] * 9]


def test_less_precision_is_excused_only_where_it_was_asked_for():
    a, b = normal(8, 30), normal(30, 8)
    narrowed = a.astype("f2").astype("f4") @ b.astype("f2").astype("f4")
    case = case_of("y = MatMul(a, b)", a=a, b=b)
    assert misfits(case, lambda _: narrowed).any()
    assert not misfits(replace(case, precision="f16"), lambda _: narrowed).any()
    assert misfits(replace(case, precision="f16"), lambda y: y + 0.1).all()


def test_an_operator_whose_results_are_mostly_excused_is_named():
    campaign = Campaign("cpu")
    for name, excused in [("Tan", 40), ("Add", 4)]:
        campaign.tally.update({("steps", name): 1, ("results", name): 100})
        campaign.tally["undetermined", name] = excused
    assert campaign.hardly_tested() == {"Tan": 0.4}


def test_a_knife_edge_excuses_only_its_own_element():
    case = case_of("e = Exp(x)  y = Floor(e)", x=np.log([3, 3.5]))
    assert misfits(case, lambda y: [5 - y[0], 2]).tolist() == [False, True]


def test_a_step_is_disputed_unless_a_peer_bears_it_out():
    node, x = build("", "y = Tanh(x)").graph.node[0], normal(9)
    results = evaluate_node(node, [x], 21)
    peers = Peers(Counter(), lambda _: None)
    peers.all["onnxruntime"] = lambda *_: [np.tanh(x) * np.float32(1.0001)]
    peers.confirm(node, [x], results, 21)
    assert peers.tally["onnxruntime outvoted on Tanh"] == 1
    peers.all["onnx"] = peers.all["onnx in f32"] = peers.all["onnxruntime"]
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
    paths = f"{plait.__path__[0]}/..:{Path(__file__).parents[1]}"
    settings = {"PLAIT_GUARD_PAGES": "1", "PLAIT_CACHE_SIZE": "0", "PYTHONPATH": paths}
    result = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True)
    assert (result.stdout, result.returncode) == (b"in range\n", -signal.SIGSEGV), result.stderr
