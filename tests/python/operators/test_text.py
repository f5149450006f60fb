"""TfIdfVectorizer on integer tokens, at other sizes than the node suite's."""

import numpy as np
import onnxruntime
import pytest

import plait
from support.graphs import assert_results, build

ATTRIBUTES = {
    "mode": '"TF"',
    "min_gram_length": 1,
    "max_gram_length": 3,
    "max_skip_count": 2,
    "pool_int64s": [0, 2, 1, 1, 2, 0, 0, 1, 2],
    "ngram_counts": [0, 2, 6],
    "ngram_indexes": [0, 1, 2, 3, 4],
}


def vectorizer(**changes):
    attributes = ", ".join(f"{name}={value}" for name, value in (ATTRIBUTES | changes).items())
    return build("int64[b, n] x", f"y = TfIdfVectorizer<{attributes}>(x)")


@pytest.mark.parametrize(
    "changes",
    [
        {"ngram_indexes": [7, 0, 3, 2, 5]},
        {"min_gram_length": 2, "max_gram_length": 2},
        {"mode": '"IDF"', "weights": [0.5, 2.0, 3.0, 4.0, 5.0]},
        {"mode": '"TFIDF"', "weights": [0.5, 2.0, 3.0, 4.0, 5.0]},
        {"mode": '"TFIDF"', "weights": [0.5, 2.0, 3.0, 4.0, 5.0], "ngram_indexes": [4, 0, 3, 2, 1]},
    ],
)
def test_counts_match_onnxruntime(changes):
    model = vectorizer(**changes)
    program, session = plait.compile(model), onnxruntime.InferenceSession(model.SerializeToString())
    for shape in [(1, 1), (2, 3), (3, 41), (2, 0)]:
        feeds = {"x": np.random.default_rng(0).integers(0, 4, shape)}
        assert_results(program, feeds, *session.run(None, feeds))


def test_a_large_pool():
    rng = np.random.default_rng(0)
    words = np.append(rng.integers(-(2**63), 2**63, 39), 0)
    pairs = words[np.transpose(np.divmod(rng.permutation(40 * 40)[:900], 40))]
    model = vectorizer(
        max_gram_length=2,
        pool_int64s=np.append(words[10:], pairs).tolist(),
        ngram_counts=[0, 30],
        ngram_indexes=rng.permutation(1000)[:930].tolist(),
    )
    feeds = {"x": rng.choice(words, (3, 500))}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert_results(plait.compile(model), feeds, *session.run(None, feeds))


def test_a_weight_follows_its_gram():
    model = vectorizer(
        mode='"IDF"', weights=[0.5, 2.0, 3.0, 4.0, 5.0], ngram_indexes=[4, 3, 2, 1, 0]
    )
    assert_results(plait.compile(model), {"x": np.array([[0, 0]])}, [[0, 0, 0, 0, 0.5]])


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"ngram_counts": [0, 3, 6]}, plait.ModelError, "whole 2-grams"),
        ({"ngram_counts": [0, 2, 60]}, plait.ModelError, "whole 2-grams"),
        ({"ngram_indexes": [0, 1]}, plait.ModelError, "has 5 n-grams"),
        ({"ngram_indexes": [0, 1, 2, 3, -1]}, plait.ModelError, "at least 0"),
        ({"ngram_indexes": [0, 1, 2, 3, 3]}, plait.UnsupportedError, "have the index 3"),
        ({"ngram_indexes": [0, 1, 2, 3, 2**62]}, plait.UnsupportedError, "too large"),
    ],
)
def test_a_bad_pool(changes, error, message):
    with pytest.raises(error, match=message):
        plait.compile(vectorizer(**changes))
