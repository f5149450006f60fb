"""Weights of 4 and 8 bits stay that size on a device, and bytes take the matrix instructions."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import plait
from support.codes import blocked, dequantized_convolution, integer_product
from support.graphs import assert_results, build, normal
from support.platforms import EMULATED, REAL, Mock, on
from support.quantized import codes, run_onnxruntime, scales


@pytest.mark.parametrize(
    "how",
    [{}, {"has_zero_points": True, "block": 16}, {"bits": 8}, {"element": "float16"}],
    ids=["4 bits", "zero points", "8 bits", "f16"],
)
@on("pocl", *EMULATED, *REAL)
def test_blocked_weights(target, how):
    model = blocked(**how)
    program = plait.compile(model, target)
    dtype = program.inputs[0].dtype
    for rows in (1, 5, 70):
        feeds = {"x": normal(rows, 128).astype(dtype)}
        tolerance = 2e-2 if dtype == np.float16 else 1e-4
        assert_results(
            program, feeds, *run_onnxruntime(model, feeds), atol=tolerance, rtol=tolerance
        )


@on("oclgrind", "emulated-cuda", *REAL)
def test_signed_codes_that_do_not_fill_their_last_word(target):
    w = (codes(np.int8, 6, 3, 3, 3) >> 4).astype(ml_dtypes.int4)
    body = "b = DequantizeLinear<axis=0>(w, s)  y = Conv(x, b)"
    model, x = build("float[1, 3, 7, 7] x", body, w=w, s=scales(6)), normal(1, 3, 7, 7)
    assert ">> i32(28)" in plait.explain(model, after="codes", target=target)
    assert_results(plait.compile(model, target), {"x": x}, plait.compile(model)(x))


@pytest.mark.parametrize(("bits", "share"), [(4, 0.17), (8, 0.3)])
@pytest.mark.parametrize("target", ["cuda:sm_90", "hip:gfx942", "opencl:pvc"])
def test_their_size(target, bits, share, tmp_path):
    program = plait.compile(blocked(bits, depth=1024, columns=1024), target)
    *_, weights = program.save(tmp_path / "m.so", side_file=True)
    assert (tmp_path / weights).stat().st_size < share * 4 * 1024 * 1024


@on("emulated-cuda")
def test_the_device_holds_no_more(target):
    mock = Mock(target)
    before = mock["bytes"]
    program = plait.compile(blocked(depth=1024, columns=1024), target)
    assert mock["bytes"] - before < 0.17 * 4 * 1024 * 1024
    assert pickle.loads(pickle.dumps(program)).inputs == program.inputs


@on("pocl", *EMULATED, *REAL)
def test_integer_products_are_exact(target):
    model = integer_product()
    program = plait.compile(model, target)
    for rows in (1, 70):
        feeds = {"x": codes(np.uint8, rows, 200), "xz": np.array(201, np.uint8)}
        assert_results(program, feeds, *run_onnxruntime(model, feeds))


@pytest.mark.parametrize("depth", [64, 37])
@on(*EMULATED, *REAL)
def test_bytes_that_are_both_inputs(target, depth):
    model = build(f"int8[2, 33, {depth}] a, int8[2, {depth}, 40] b", "y = MatMulInteger(a, b)")
    feeds = {"a": codes(np.int8, 2, 33, depth), "b": codes(np.int8, 2, depth, 40)}
    assert_results(plait.compile(model, target), feeds, feeds["a"].astype("i4") @ feeds["b"])


@on("pocl", *EMULATED, *REAL)
def test_a_dequantized_convolution(target):
    model, feeds = dequantized_convolution(), {"x": codes(np.uint8, 1, 16, 9, 9)}
    assert_results(plait.compile(model, target), feeds, *run_onnxruntime(model, feeds), atol=1e-4)


@pytest.mark.parametrize("model", [integer_product, dequantized_convolution])
@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("cuda:sm_80", "mma_m16n8k32_i8"),
        ("hip:gfx90a", "mfma_16x16x16_i8"),
        ("hip:gfx950", "mfma_16x16x32_i8"),
    ],
)
def test_they_take_the_integer_instructions(model, target, instruction):
    assert f"{instruction}(" in plait.explain(model(), "source", target=target)


def test_narrow_floats_take_theirs():
    assert "multiply_panels" in plait.explain(
        blocked(element="float16"), "source", target="cuda:sm_90"
    )
