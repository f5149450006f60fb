"""Convolutions of 3 by 3, which have a shortcut, and the plain sums that they must match."""

import numpy as np
import onnx

import plait


def convolution(shape, weights, pad):
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 18]>
        main (float[{shape}] x) => (float[?,?,?,?] y) {{
            y = Conv<pads=[{pad},{pad},{pad},{pad}]>(x, w)
        }}"""
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


def in_double(x, weights, pad):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, weights, optimize=True)


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def has_shortcut(model, **options):
    return "guarded(" in plait.explain(model, stage="optimized", **options)


def assert_like_the_plain_sum(y, x, weights, pad=1):
    with np.errstate(invalid="ignore"):
        expected = in_double(x, weights, pad)
        bound = 1e-5 * in_double(np.abs(x), np.abs(weights), pad)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(y[~finite], expected[~finite])
    assert (np.abs(y[finite] - expected[finite]) <= bound[finite]).all()
