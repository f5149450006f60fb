"""Fourier transforms and windows, against NumPy."""

import numpy as np
import onnxruntime
import pytest

import plait
from support.graphs import assert_results, build, normal


def as_complex(x):
    return x[..., 0] + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def as_parts(z):
    return np.stack([z.real, z.imag], -1) if np.iscomplexobj(z) else z[..., None]


KINDS = [
    ("", 1, np.fft.fft),
    ("<inverse=1>", 2, np.fft.ifft),
    ("<onesided=1>", 1, np.fft.rfft),
    ("<onesided=1, inverse=1>", 2, np.fft.irfft),
]


@pytest.mark.parametrize(("how", "parts", "transform"), KINDS)
def test_any_length(how, parts, transform):
    program = plait.compile(build(f"float[b, n, {parts}] x", f"y = DFT{how}(x)"))
    for shape in [(2, 2), (3, 7), (1, 64), (0, 5), (0, 37), (2, 17), (3, 360), (2, 1018)]:
        x = normal(*shape, parts)
        assert_results(program, {"x": x}, as_parts(transform(as_complex(x))))


@pytest.mark.parametrize(("how", "parts", "transform"), KINDS)
@pytest.mark.parametrize("length", [9, 1030, 1031, 1042])
def test_a_fixed_length_cuts_or_fills_the_signal(how, parts, transform, length):
    model = build(
        f"float[n, 2, {parts}] x", f"y = DFT{how}(x, length, axis)", length=length, axis=0
    )
    program = plait.compile(model)
    for n in (3, 1200):
        x = normal(n, 2, parts)
        expected = as_parts(transform(as_complex(x), length, axis=0))
        assert_results(program, {"x": x}, expected, atol=1e-4)


@pytest.mark.parametrize("length", [521, 2**19 + 2**18])
def test_long_transforms_keep_their_digits(length):
    x = normal(1, length, 1).astype(np.float64)
    program = plait.compile(build(f"double[1, {length}, 1] x", "y = DFT(x)"))
    assert_results(program, {"x": x}, as_parts(np.fft.fft(x[..., 0])), rtol=0, atol=1e-10)


def error_of(y, x):
    wanted = as_parts(np.fft.fft(as_complex(x.astype(np.float64))))
    return np.linalg.norm(y - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize(("dtype", "bound"), [("float", 4e-7), ("double", 2e-15)])
def test_every_open_length_keeps_its_digits(dtype, bound):
    program = plait.compile(build(f"{dtype}[1, n, 2] x", "y = DFT(x)"))
    for n in [*range(1, 300), 13**4, 2**17, 131071, 2 * 65537]:
        x = normal(1, n, 2).astype(np.float32 if dtype == "float" else np.float64)
        assert error_of(program(x), x) < bound, n


@pytest.mark.parametrize("size", ["n", "{}"], ids=["open", "fixed"])
@pytest.mark.parametrize("length", [512, 65537])
def test_as_accurate_as_onnxruntime(size, length):
    model = build(f"float[2, {size.format(length)}, 1] x", "y = DFT(x)")
    x = normal(2, length, 1)
    (theirs,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    assert error_of(plait.compile(model)(x), x) <= error_of(theirs, x)


@pytest.mark.parametrize("length", [60, 1024, 2 * 1031])
def test_an_open_length_keeps_lines_apart_and_real_bins_real(length):
    x = np.round(normal(4, length, 1) * 10)
    x[0, 3], x[1, 5], x[2] = np.nan, 1e36, 0
    y = plait.compile(build("float[b, n, 1] x", "y = DFT<onesided=1>(x)"))(x)
    assert np.isnan(y[0, :, 0]).all()
    np.testing.assert_allclose(np.abs(as_complex(y[1].astype(np.float64))), 1e36, 1e-5)
    np.testing.assert_array_equal(y[2], 0)
    assert (y[3, 0, 0], y[3, 0, 1], y[3, -1, 1]) == (x[3].sum(), 0, 0)


def test_stft():
    window = np.hanning(20).astype(np.float32)
    program = plait.compile(build("float[2, n, 1] x", "y = STFT(x, step, w)", step=7, w=window))
    for n in (20, 26, 101):
        x = normal(2, n, 1)
        frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 20, axis=1)[:, ::7]
        assert_results(program, {"x": x}, as_parts(np.fft.rfft(frames * window)))
    with pytest.raises(plait.InputError, match=r'STFT "y".*a frame of 20 must fit'):
        program.run({"x": normal(2, 19, 1)})


def test_stft_of_a_signal_without_its_last_axis():
    model = build("float[2, n] x", 'y = STFT(x, step, "", length)', step=5, length=20)
    frames = np.lib.stride_tricks.sliding_window_view(normal(2, 47), 20, axis=1)[:, ::5]
    assert_results(plait.compile(model), {"x": normal(2, 47)}, as_parts(np.fft.rfft(frames)))


@pytest.mark.parametrize("window", [np.ones(20), np.hanning(21)[:-1], np.hanning(1025)[:-1]])
def test_only_silence_has_bins_without_a_phase(window):
    window = window.astype(np.float32)
    model = build("float[b, n] x", "y = STFT(x, step, w)", step=5, w=window)
    levels = np.linspace(0, 1, 65, dtype=np.float32)[:, None]
    y = plait.compile(model)(levels * np.ones(len(window), np.float32))[:, 0]
    expected = as_parts(np.fft.rfft(levels * window.astype(np.float64)))
    np.testing.assert_allclose(y, expected, 0, 1e-6 * len(window))
    assert (np.square(y[1:]).sum(-1) > 0).all()
    assert not y[0].any()


@pytest.mark.parametrize(
    ("inputs", "how", "message"),
    [
        ("float[1, 8, 3] x", "", "1 for real numbers, or 2"),
        ("float[1, 8, 2] x", "<onesided=1>", "one-sided transform is from real"),
        ("float[1, 8, 2] x", "<axis=2>", "holds the parts"),
        ("float[1, 0, 2] x", "", "length is 0"),
    ],
)
def test_bad_signals(inputs, how, message):
    with pytest.raises(plait.ModelError, match=message):
        plait.compile(build(inputs, f"y = DFT{how}(x)", opset=17))


@pytest.mark.parametrize(
    ("name", "window"), [("Hann", np.hanning), ("Hamming", np.hamming), ("Blackman", np.blackman)]
)
def test_windows(name, window):
    body = f"n = Size(x)  y = {name}Window<periodic=0>(n)  z = {name}Window(n)"
    program = plait.compile(build("float[n] x", body, "y, z", opset=29))
    for n in (0, 1, 2, 37):
        assert_results(program, {"x": normal(n)}, window(n), window(n + 1)[:-1])
