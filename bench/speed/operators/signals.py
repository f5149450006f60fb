"""Fourier transforms, of lengths that are smooth, prime or open."""

from typing import Any

import numpy as np

from bench.speed.operators.expressions import (
    Cases,
    Open,
    floats,
    op,
    open_image,
)


def cases(scale: int) -> Cases:
    for length in (512, 1009, 10007, 16000, 65536):
        yield f"dft-fixed-{length}", _real(4, scale * length)
    for length in (512, 4096, 16384):
        yield f"dft-symbolic-{length}", _real(1, Open(scale * length))
    spectra = floats(200, scale * 1024, 2)
    yield "idft-fixed-1024x200", op.DFT(spectra, None, 1, onesided=0, inverse=1)
    for window, hop, length in (
        (400, 160, 48000),
        (512, 160, 480000),
        (401, 160, 48000),
        (2048, 512, 441000),
        (4096, 1024, 441000),
    ):
        sound, taper = floats(1, Open(scale * length), 1), np.hanning(window).astype("f4")
        yield f"stft-{window}-{length}", op.STFT(sound, hop, taper, window)

    for batch, length in ((8, 2000), (8, 8000), (1, 48000)):
        yield f"r2-dft-symbolic-{length}", _real(batch, Open(scale * length))
    for batch, side in ((32, 64), (3, 512)):
        rows = op.DFT(floats(batch, *open_image(scale * side, side), 2), None, 2)
        yield f"r2-fft2-symbolic-{batch}x{side}x{side}", op.DFT(rows, None, 1)
    yield "r2-dft-prime-65537", _real(1, scale * 65537)


def _real(batch: int, length: int) -> Any:
    return op.DFT(floats(batch, length, 1), None, 1, onesided=1, inverse=0)
