"""Tree ensembles, against a plain walk down each tree and against ONNX Runtime.

Few rows walk down the trees, and many make every test of small trees, so each case has both.
"""

import operator
import re
from dataclasses import dataclass

import numpy as np
import pytest
from onnx import numpy_helper

import plait
from support.classical import assert_like_peer, ml, model_of
from support.graphs import normal
from support.platforms import on

COMPARISONS = {
    "LEQ": operator.le,
    "LT": operator.lt,
    "GTE": operator.ge,
    "GT": operator.gt,
    "EQ": operator.eq,
    "NEQ": operator.ne,
}
MODES = [*COMPARISONS, "MEMBER"]
TINY = float(np.finfo(np.float32).smallest_subnormal)
SPECIAL = [-np.inf, -1.5, -TINY, -0.0, 0.0, TINY, 1.0, 1 + 2**-23, 2.0, np.inf, np.nan]
ROWS = (0, 1, 2, 17, 150)


@dataclass(eq=False)
class Split:
    """A leaf is a dict from target to weight."""

    mode: str
    feature: int
    value: object
    yes: object
    no: object
    nan_holds: bool = False

    def holds(self, x):
        found = x in self.value if self.mode == "MEMBER" else COMPARISONS[self.mode](x, self.value)
        return found or (self.nan_holds and np.isnan(x))


def grow(rng, leaves, leaf, modes=("LEQ",), values=None):
    if leaves == 1:
        return leaf()
    left, mode = int(rng.integers(1, leaves)), str(rng.choice(modes))
    value = float(np.float32(rng.normal())) if values is None else float(rng.choice(values))
    if mode == "MEMBER":
        value = [float(v) for v in rng.choice(values, rng.integers(1, 6)) if not np.isnan(v)]
    children = [grow(rng, count, leaf, modes, values) for count in (left, leaves - left)]
    return Split(mode, int(rng.integers(4)), value, *children, bool(rng.integers(2)))


def weight(rng):
    """Sums of these are exact."""
    return int(rng.integers(-500, 500)) / 64


def nodes_of(tree):
    """Each once, with the root first."""
    found, pending = {}, [tree]
    while pending:
        node = pending.pop()
        if id(node) not in found and isinstance(node, Split):
            pending += [node.no, node.yes]
        found[id(node)] = node
    return list(found.values())


def numbered(trees, prefix="target", step=1):
    """The attributes of the first two forms."""
    nodes, weights = [], []
    for number, tree in enumerate(trees):
        ids = {id(node): n * step for n, node in enumerate(nodes_of(tree))}
        for node in nodes_of(tree):
            place = number * step, ids[id(node)]
            if isinstance(node, Split):
                test = f"BRANCH_{node.mode}", node.feature, node.value, int(node.nan_holds)
                nodes.append((*place, *test, ids[id(node.yes)], ids[id(node.no)]))
            else:
                nodes.append((*place, "LEAF", 0, 0.0, 0, 0, 0))
                weights += [(*place, *entry) for entry in node.items()]
    names = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids"
    names = [f"nodes_{name}" for name in [*names.split(), "falsenodeids"]]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    lists = [*zip(*nodes, strict=True), *zip(*weights, strict=True)]
    return dict(zip(names, lists, strict=True))


def regressor(trees, targets=1, dtype=np.float32, shape=("n", 4), **attributes):
    node = ml("TreeEnsembleRegressor", n_targets=targets, **numbered(trees) | attributes)
    return model_of(node, dtype=dtype, shape=shape)


def listed(trees, targets, dtype, **attributes):
    """A model in the third form."""
    everything = [node for tree in trees for node in nodes_of(tree)]
    inner = [node for node in everything if isinstance(node, Split)]
    leaves = [node for node in everything if isinstance(node, dict)]
    ids = {id(node): n for kind in (inner, leaves) for n, node in enumerate(kind)}
    members = [v for node in inner if node.mode == "MEMBER" for v in [*node.value, np.nan]]

    def tensor(values, dtype=dtype):
        return numpy_helper.from_array(np.array(values, dtype))

    given = {
        "n_targets": targets,
        "tree_roots": [ids[id(tree)] for tree in trees],
        "nodes_modes": tensor([MODES.index(node.mode) for node in inner], np.uint8),
        "nodes_featureids": [node.feature for node in inner],
        "nodes_splits": tensor([0 if node.mode == "MEMBER" else node.value for node in inner]),
        "nodes_missing_value_tracks_true": [int(node.nan_holds) for node in inner],
        "nodes_truenodeids": [ids[id(node.yes)] for node in inner],
        "nodes_trueleafs": [int(isinstance(node.yes, dict)) for node in inner],
        "nodes_falsenodeids": [ids[id(node.no)] for node in inner],
        "nodes_falseleafs": [int(isinstance(node.no, dict)) for node in inner],
        "leaf_targetids": [target for leaf in leaves for target in leaf],
        "leaf_weights": tensor([value for leaf in leaves for value in leaf.values()]),
        "membership_values": tensor(members) if members else None,
    }
    return model_of(ml("TreeEnsemble", **given | attributes), dtype=dtype, version=5)


def walked(trees, x, targets=1, fold=sum):
    def leaf_of(node, row):
        while isinstance(node, Split):
            node = node.yes if node.holds(row[node.feature]) else node.no
        return node

    scores = np.zeros((len(x), targets))
    for row, out in zip(x.astype(np.float64).tolist(), scores, strict=True):
        leaves = [leaf_of(tree, row) for tree in trees]
        out[:] = [fold([leaf[t] for leaf in leaves if t in leaf] or [0]) for t in range(targets)]
    return scores


def assert_walks(model, trees, x, targets=1, fold=sum, target="cpu"):
    program, expected = plait.compile(model, target), walked(trees, x, targets, fold)
    for count in ROWS:
        np.testing.assert_array_equal(program(x[:count]), expected[:count])
    for n in range(20):
        np.testing.assert_array_equal(program(x[n : n + 1]), expected[n : n + 1])


def special_forest(modes, values=SPECIAL, targets=1):
    rng = np.random.default_rng(len(modes))

    def leaf():
        return {int(rng.integers(targets)): weight(rng)}

    trees = [grow(rng, leaves, leaf, modes, values) for leaves in (2, 9, 20, 33, 34, 50)]
    return trees, rng.choice(values, (max(ROWS), 4))


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])
@pytest.mark.parametrize("modes", [["LEQ"], ["LT", "GTE", "GT"], [*COMPARISONS]])
def test_each_comparison_at_zeros_infinities_and_nan(modes, target):
    trees, x = special_forest(modes)
    assert_walks(regressor(trees), trees, x.astype(np.float32), target=target)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_sets_in_the_third_form(dtype):
    values = [*range(-40, 40), np.nan, np.nan] if dtype != np.float64 else [*SPECIAL, 1 + 2**-52]
    trees, x = special_forest([*MODES, "MEMBER"], values, targets=3)
    model = listed(trees, 3, dtype)
    assert_walks(model, trees, x.astype(dtype), 3, lambda weights: dtype(sum(weights)))
    assert plait.compile(model).outputs[0].dtype == dtype


@on("pocl", "emulated-cuda")
def test_on_a_device(target):
    trees, x = special_forest([*COMPARISONS], [-1.5, 0.0, 1.0, np.inf, np.nan])
    assert_walks(regressor(trees), trees, x.astype(np.float32), target=target)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_thresholds_that_only_an_f64_holds(dtype):
    values = [1 - 2**-40, 1.0, 1 + 2**-40, 1e300, -1e300, 1e-300, 0.0]
    trees, _ = special_forest([*COMPARISONS], values)
    attributes = numbered(trees)
    wide = numpy_helper.from_array(np.array(attributes["nodes_values"]))
    model = regressor(trees, dtype=dtype, nodes_values=None, nodes_values_as_tensor=wide)
    given = {np.float32: SPECIAL, np.float64: values, np.int64: [-1, 0, 1, 2]}[dtype]
    assert_walks(model, trees, np.random.default_rng(0).choice(given, (150, 4)).astype(dtype))


def test_chains_of_categories_that_share_a_child():
    rng = np.random.default_rng(0)

    def one_of(feature, count, yes, no):
        for value in rng.choice(100, count, replace=False):
            no = Split("EQ", feature, float(value), yes, no)
        return no

    def tree(depth):
        if depth == 0:
            return {0: weight(rng)}
        return one_of(depth, 40 // depth, tree(depth - 1), tree(depth - 1))

    trees = [tree(3) for _ in range(4)]
    x = rng.integers(100, size=(150, 4)).astype(np.float32)
    assert_walks(regressor(trees), trees, x)
    assert_like_peer(regressor(trees), x)


def test_nodes_with_two_parents_are_not_unfolded():
    even, odd = {0: 0.0}, {0: 1.0}
    for n in range(31):
        even, odd = (Split("LEQ", n % 4, n / 20 - 1, *two) for two in [(even, odd), (odd, even)])
    assert_walks(regressor([even]), [even], normal(150, 4))


@pytest.mark.parametrize("depth", [0, 31, 32, 33, 64, 65, 3000])
def test_a_tree_of_any_depth(depth):
    tree = {0: -1.0}
    for n in range(depth):
        tree = Split("GT", 0, float(n), {0: float(n)}, tree)
    x = np.random.default_rng(0).integers(-1, depth + 2, (150, 4)).astype(np.float32)
    x[:2, 0] = -1, 1
    assert_walks(regressor([tree]), [tree], x)


def test_more_nodes_and_features_than_one_word_numbers():
    rng, features = np.random.default_rng(0), 40_000
    trees = [Split("LEQ", n, 0.0, {0: weight(rng)}, {0: weight(rng)}) for n in range(features)]
    x = normal(3, features)
    program = plait.compile(regressor(trees, shape=(1, features)))
    np.testing.assert_array_equal([program(row[None])[0] for row in x], walked(trees, x))


@pytest.mark.parametrize("leaves", [6, 700])
@pytest.mark.parametrize("fold", [sum, min, max])
@pytest.mark.parametrize("targets", [[[0], [2], [0], [2], [1], [2]], [[0, 1, 3], [1], [0, 3]]])
def test_trees_of_one_target_and_of_several(targets, fold, leaves):
    rng = np.random.default_rng(0)

    def tree(own):
        return grow(rng, leaves, lambda: {t: weight(rng) for t in own if rng.random() < 0.8})

    trees = [tree(own) for own in targets]
    model = regressor(trees, 4, aggregate_function=fold.__name__.upper())
    assert_walks(model, trees, normal(150, 4), 4, fold)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"])
def test_averages_base_values_and_transforms(transform):
    rng = np.random.default_rng(0)
    trees = [grow(rng, 5, lambda: {0: rng.random() / 2, 2: rng.random()}) for _ in range(3)]
    options = {"aggregate_function": "AVERAGE", "base_values": [0.25, 0.0, 0.0]}
    assert_like_peer(regressor(trees, 3, post_transform=transform, **options), normal(40, 4))


def test_ids_in_any_order_and_a_vector_as_one_row():
    trees, x = special_forest(["LEQ"])
    model = regressor(trees, shape=[4], **numbered(trees, step=-3))
    x = x[:1].astype(np.float32)
    np.testing.assert_array_equal(plait.compile(model)(x[0]), walked(trees, x))


@pytest.mark.parametrize(
    ("leaf", "classes", "options"),
    [
        (lambda rng: {0: rng.random() / 5}, 2, {}),
        (lambda rng: {0: rng.normal()}, 2, {}),
        (lambda rng: {0: rng.normal()}, 2, {"post_transform": "LOGISTIC", "base_values": [0.3]}),
        (lambda rng: dict(enumerate(rng.random(3))), 3, {}),
        (lambda rng: dict(enumerate(rng.normal(size=5))), 5, {"post_transform": "SOFTMAX"}),
    ],
)
def test_classifiers_as_exporters_write_them(leaf, classes, options):
    rng = np.random.default_rng(0)
    trees = [grow(rng, 12, lambda: leaf(rng)) for _ in range(5)]
    attributes = numbered(trees, "class") | options
    labels = [7, -3, 11, 0, 2][:classes]
    node = ml("TreeEnsembleClassifier", "x", "y p", classlabels_int64s=labels, **attributes)
    assert_like_peer(model_of(node), normal(1, 4), normal(100, 4))


def test_a_tie_of_votes_goes_to_the_first_class_however_many_rows_there_are():
    trees = [Split("LEQ", 0, n - 49.5, {0: 0.0}, {0: 0.01}) for n in range(100)]
    attributes = numbered(trees, "class")
    node = ml("TreeEnsembleClassifier", "x", "y p", classlabels_int64s=[4, 5], **attributes)
    program = plait.compile(model_of(node))
    for rows in (1, 100):
        labels, chances = program(np.zeros((rows, 4), np.float32))
        assert (labels == 4).all()
        assert (chances == 0.5).all()


def test_the_code_does_not_grow_with_the_forest():
    rng = np.random.default_rng(0)
    tree = grow(rng, 20, lambda: {0: weight(rng)})
    few, many = (len(plait.explain(regressor([tree] * n), "lowered")) for n in (100, 1000))
    assert many < 2 * few


@pytest.mark.parametrize("leaves", [20, 2000])
def test_no_tensor_of_rows_by_trees_is_stored(leaves):
    rng = np.random.default_rng(0)
    tree = grow(rng, leaves, lambda: {0: weight(rng)})
    results = re.findall(r"result .*? =", plait.explain(regressor([tree] * 50), threads=2))
    assert results
    assert not [line for line in results if "< n" in line and "< 50" in line]


STUMP = [Split("LEQ", 3, 0.0, {0: 1.0}, {0: 2.0})]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "node 0 of its list leads back to itself"),
        ({"nodes_falsenodeids": [5, 0, 0]}, "`nodes_falsenodeids` names node 5 of tree 0"),
        ({"nodes_nodeids": [0, 1, 1]}, "tree 0 has two nodes with the id 1"),
        (
            {"nodes_values": [0.0]},
            "`nodes_values` must have 3 values, one for each node, but has 1",
        ),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, '`nodes_modes` holds "BRANCH"'),
        ({"nodes_featureids": [-1, 0, 0]}, "`nodes_featureids` holds -1"),
        ({"nodes_featureids": [4, 0, 0]}, r"test feature 4, but the input is f32\[n, 4\]"),
        ({"target_ids": [0, 1]}, "`target_ids` holds 1, and each must be at least 0 and below 1"),
        ({"target_treeids": [0, 9]}, "names node 2 of tree 9"),
        ({"base_values": [1.0, 2.0]}, "`base_values` must have 1 values"),
    ],
)
def test_a_malformed_forest_is_refused(change, message):
    with pytest.raises(plait.ModelError, match=message):
        plait.compile(regressor(STUMP, **change))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tree_roots": [1]}, "`tree_roots` holds 1"),
        ({"nodes_truenodeids": [2]}, "`nodes_truenodeids` holds 2"),
        ({"nodes_modes": numpy_helper.from_array(np.uint8([6]))}, "a set for each node of mode 6"),
        ({"post_transform": 5}, "`post_transform` holds 5"),
        ({"n_targets": 0}, "`n_targets` must be from 1"),
    ],
)
def test_a_malformed_forest_of_the_third_form_is_refused(change, message):
    with pytest.raises(plait.ModelError, match=message):
        plait.compile(listed(STUMP, 1, np.float32, **change))


def test_too_few_features_fail_the_run():
    program = plait.compile(regressor(STUMP, shape=("n", "features")))
    assert program(np.zeros((1, 9), np.float32)) == 1
    with pytest.raises(plait.InputError, match="the trees test feature 3"):
        program(np.zeros((1, 3), np.float32))
