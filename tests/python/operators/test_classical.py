"""The linear models, support vector machines and feature operators of ai.onnx.ml."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import plait
from support.classical import assert_like_peer, ml, model_of
from support.graphs import normal

ROWS = normal(1, 4), normal(37, 4)
GAPS = np.array([[np.nan, 0, -1, 2], [0, 0, 0, 0], [-1, -3, -2, -4], [5, np.inf, 1, -0.0]], "f")


def floats(*shape, seed=1):
    return normal(*shape, seed=seed).ravel().tolist()


@pytest.mark.parametrize("targets", [1, 3, 20])
def test_linear_regressor(targets):
    weights = {"coefficients": floats(targets, 4), "intercepts": floats(targets)}
    assert_like_peer(model_of(ml("LinearRegressor", targets=targets, **weights)), *ROWS)


def test_a_transform_of_one_target_is_applied():
    node = ml("LinearRegressor", coefficients=[1.0, 0.0, 0.0, 0.0], post_transform="LOGISTIC")
    x = ROWS[1]
    np.testing.assert_allclose(plait.compile(model_of(node))(x), 1 / (1 + np.exp(-x[:, :1])), 1e-5)


@pytest.mark.parametrize(
    ("scores", "labels", "transform"),
    [
        (1, [5, 3], "NONE"),
        (1, [5, 3], "LOGISTIC"),
        (2, [5, 3], "LOGISTIC"),
        (3, [9, -1, 4], "SOFTMAX"),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_linear_classifier(scores, labels, transform, dtype):
    weights = {"coefficients": floats(scores, 4), "intercepts": floats(scores)}
    node = ml(
        "LinearClassifier", "x", "y z", classlabels_ints=labels, post_transform=transform, **weights
    )
    assert_like_peer(model_of(node, dtype=dtype), *((x * 2).astype(dtype) for x in ROWS))


def machine(counts, kernel="RBF", **more):
    classes, total = len(counts), sum(counts)
    given = {
        "classlabels_ints": [3 * n + 1 for n in range(classes)],
        "vectors_per_class": counts,
        "support_vectors": floats(total, 4),
        "coefficients": floats(classes - 1, total),
        "rho": floats(classes * (classes - 1) // 2),
        "kernel_type": kernel,
        "kernel_params": [0.2, 0.5, 3.0],
    }
    return model_of(ml("SVMClassifier", "x", "y z", **given | more))


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("counts", [[3, 20], [5, 1, 40, 2]])
def test_svm_classifier(counts, kernel):
    assert_like_peer(machine(counts, kernel), *ROWS)


@pytest.mark.parametrize("counts", [[3, 4], [2, 5, 3], [2] * 7])
def test_svm_probabilities(counts):
    pairs = len(counts) * (len(counts) - 1) // 2
    model = machine(counts, prob_a=[-2.0] * pairs, prob_b=floats(pairs, seed=2))
    assert_like_peer(model, *ROWS)
    assert plait.compile(model)(normal(0, 4))[1].shape == (0, len(counts))


def test_svm_classifier_without_support_vectors():
    linear = {"vectors_per_class": None, "support_vectors": None, "coefficients": floats(3, 4)}
    assert_like_peer(machine([1, 1, 1], "LINEAR", **linear), *ROWS)


@pytest.mark.parametrize(("vectors", "one_class"), [(0, 0), (30, 0), (30, 1)])
def test_svm_regressor(vectors, one_class):
    node = ml(
        "SVMRegressor",
        n_supports=vectors,
        support_vectors=floats(vectors, 4) or None,
        coefficients=floats(vectors or 4),
        rho=[0.1],
        kernel_type="RBF",
        kernel_params=[0.3, 0.0, 3.0],
        one_class=one_class,
    )
    assert_like_peer(model_of(node), *ROWS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("count", [1, 4])
def test_scaler(dtype, count):
    node = ml("Scaler", offset=floats(count), scale=floats(count, seed=2))
    assert_like_peer(model_of(node, dtype=dtype), (ROWS[1] * 9).astype(dtype))


@pytest.mark.parametrize("replaced", [np.nan, 0.0])
@pytest.mark.parametrize("count", [1, 4])
def test_imputer(replaced, count):
    node = ml("Imputer", imputed_value_floats=floats(count), replaced_value_float=replaced)
    assert_like_peer(model_of(node), GAPS)


def test_imputer_of_integers():
    node = ml("Imputer", imputed_value_int64s=[7, 8, 9, 2**60 + 1], replaced_value_int64=-1)
    assert_like_peer(model_of(node, dtype=np.int64), np.array([[-1, 0, 1, -1]]))


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(norm):
    assert_like_peer(model_of(ml("Normalizer", norm=norm)), GAPS[1:3], *ROWS)


def test_feature_vectorizer_cuts_and_fills():
    node = ml("FeatureVectorizer", "x x x", inputdimensions=[4, 2, 6])
    assert_like_peer(model_of(node, dtype=np.int64), np.arange(12).reshape(3, 4))


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_one_hot_encoder(dtype):
    node = ml("OneHotEncoder", cats_int64s=[2, -1, 0])
    assert_like_peer(model_of(node, dtype=dtype), (ROWS[1] * 2).astype(dtype))


def test_an_unknown_category_fails_the_run_if_the_encoder_says_so():
    node = ml("OneHotEncoder", cats_int64s=[2, 0], zeros=0)
    program = plait.compile(model_of(node, shape=["n"], dtype=np.int64))
    assert program(np.array([0, 2])).tolist() == [[0, 1], [1, 0]]
    with pytest.raises(plait.InputError, match="none of the categories"):
        program(np.array([0, 1]))


def test_label_encoder_of_floats():
    keys = [2.0, np.nan, -1.0, 0.0, np.inf]
    node = ml("LabelEncoder", keys_floats=keys, values_int64s=[1, 2, 3, 4, 5], default_int64=-7)
    assert_like_peer(model_of(node, version=4), GAPS)


def test_label_encoder_of_many_integers():
    keys = np.random.default_rng(0).permutation(3000)[:1000] + 2**60
    node = ml("LabelEncoder", keys_int64s=keys.tolist(), values_floats=floats(1000))
    x = np.arange(-4, 3004).reshape(-1, 4) + 2**60
    assert_like_peer(model_of(node, dtype=np.int64), x)


def test_label_encoder_of_tensors_takes_the_last_of_equal_keys():
    lists = {"keys": np.int32([4, 1, 4]), "values": np.int16([7, 8, 9]), "default": np.int16([5])}
    tensors = {f"{name}_tensor": numpy_helper.from_array(v) for name, v in lists.items()}
    model = model_of(ml("LabelEncoder", **tensors), shape=["n"], dtype=np.int32, version=4)
    found = plait.compile(model)(np.int32([0, 1, 4]))
    np.testing.assert_array_equal(found, np.int16([5, 8, 9]), strict=True)


def test_features_of_a_vector_and_an_integer_threshold():
    nodes = ml("ArrayFeatureExtractor", "x i", "picked"), ml("Binarizer", "picked", threshold=-0.5)
    model = model_of(*nodes, shape=["n"], dtype=np.int64)
    model.graph.input.append(helper.make_tensor_value_info("i", 7, ["m"]))
    program, x = plait.compile(model), np.array([-1, 0, 5])
    assert program(x, np.array([2, 0, 1])).tolist() == [[1, 0, 1]]
    with pytest.raises(plait.InputError, match="ArrayFeatureExtractor"):
        program(x, np.array([3]))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (model_of(ml("LinearRegressor", coefficients=floats(3))), "each score has 3 coefficients"),
        (
            model_of(ml("LinearRegressor", coefficients=floats(4), targets=3)),
            "a row for each score",
        ),
        (model_of(ml("Scaler", scale=floats(3))), "`scale`"),
        (model_of(ml("Imputer", imputed_value_int64s=[1])), "needs `imputed_value_floats`"),
        (model_of(ml("LabelEncoder", keys_int64s=[1], values_int64s=[1])), "the keys are i64"),
        (machine([2, 3], rho=floats(2)), "`rho` must have 1 values"),
        (machine([2, 3], coefficients=floats(4)), "`coefficients` must have 5 values"),
        (machine([2, 3], vectors_per_class=[6, -1]), "`vectors_per_class` holds -1"),
        (machine([2, 3], support_vectors=floats(5, 3)), "as many features as the support vectors"),
        (machine([2, 3], prob_a=[1.0]), "`prob_b` must have 1 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_model_is_refused(model, message):
    with pytest.raises(plait.ModelError, match=message):
        plait.compile(model)
