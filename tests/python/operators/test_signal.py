"""Fourier transforms and windows, against NumPy."""

import numpy as np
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
    for shape in [(2, 2), (3, 7), (1, 64), (0, 5)]:
        x = normal(*shape, parts)
        assert_results(program, {"x": x}, as_parts(transform(as_complex(x))))


@pytest.mark.parametrize(("how", "parts", "transform"), KINDS)
@pytest.mark.parametrize("length", [9, 1030])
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


def test_stft():
    window = np.hanning(20).astype(np.float32)
    program = plait.compile(build("float[2, n, 1] x", "y = STFT(x, step, w)", step=7, w=window))
    for n in (20, 26, 101):
        x = normal(2, n, 1)
        frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 20, axis=1)[:, ::7]
        assert_results(program, {"x": x}, as_parts(np.fft.rfft(frames * window)))
    with pytest.raises(plait.InputError, match=r'STFT "y".*a frame of 20 must fit'):
        program.run({"x": normal(2, 19, 1)})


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
