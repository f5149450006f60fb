"""An unmodified library on plait.ort: RapidOCR, whose three models come in its package."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bench.checks.clients.libraries import Process, rapidocr

LINES = ["Platform 4 for the night train", "Mind the gap"]


def test_rapidocr_reads_what_it_reads_on_onnxruntime():
    image = Image.new("RGB", (640, 560), "ivory")
    font = ImageFont.load_default(36)
    ImageDraw.Draw(image).multiline_text((20, 20), "\n".join(LINES), "navy", font, spacing=40)
    upright = np.asarray(image)
    pictures = [upright, np.ascontiguousarray(upright[::-1, ::-1])]

    with Process(rapidocr, on_plait=True) as ours, Process(rapidocr, on_plait=False) as theirs:
        results = [(ours(picture), theirs(picture)) for picture in pictures]
    for (text, corners, scores), (their_text, their_corners, their_scores) in results:
        assert text == their_text
        assert sorted(text) == sorted(LINES)
        np.testing.assert_array_equal(corners, their_corners)
        np.testing.assert_allclose(scores, their_scores, atol=1e-4)
