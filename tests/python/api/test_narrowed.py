"""Inputs and outputs in 16 bits."""

import ml_dtypes
import numpy as np
import pytest

import plait
from support.graphs import build, normal

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
UPDATE = "y = ScatterND(x, rows, new)  z = ReduceSum<keepdims = 0>(y)"


def updating(**options):
    model = build("float[n, 8] x, int64[1, 1] rows, float[1, 8] new", UPDATE, outputs="y, z")
    return plait.compile(model, **options)


@pytest.mark.parametrize("precision", TYPES)
def test_a_scatter_stays_in_place_and_its_readers_see_it_rounded(precision):
    program = updating(precision=precision, narrowed=["x", "y"])
    assert [tensor.dtype for tensor in program.outputs] == [TYPES[precision], np.float32]
    x, new = normal(5, 8).astype(TYPES[precision]), normal(1, 8)
    expected = x.copy()
    expected[3] = new[0]
    found = program.run({"x": x, "rows": np.array([[3]]), "new": new}, out={"y": x})
    assert x.tobytes() == expected.tobytes()
    np.testing.assert_allclose(found["z"], expected.astype("f8").sum(), atol=1e-5)


@pytest.mark.parametrize("name", ["x", "y", "new", "z"])
def test_any_one_may_be_narrowed_alone(name):
    feeds = {"x": np.ones((4, 8), "f4"), "rows": np.array([[1]]), "new": np.full((1, 8), 2, "f4")}
    feeds = {key: array.astype("f2") if key == name else array for key, array in feeds.items()}
    found = updating(precision="f16", narrowed=[name]).run(feeds)
    assert found["z"] == 40
    assert found["y"][:, 0].tolist() == [1, 2, 1, 1]
    assert [key for key, y in found.items() if y.dtype == "f2"] == [name][: name in found]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"narrowed": ["x"]}, "it must be f16 or bf16"),
        ({"narrowed": ["rows"], "precision": "f16"}, "is i64, and only f32"),
        ({"narrowed": ["mew"], "precision": "f16"}, 'no input or output "mew".*"new"'),
    ],
)
def test_errors(options, message):
    with pytest.raises(plait.InputError, match=message):
        updating(**options)
