"""Writes a model that reads digits, and noisy pictures of the first digits of pi for it to read.

The model needs no training. A convolution slides each digit's glyph over the picture; with the
right scale and bias, its result is the log-likelihood of that digit at that place, given Gaussian
noise. The best place is kept, and a softmax turns the scores into probabilities.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

FONT = """
### .#. ### ### #.# ### ### ### ### ###
#.# ##. ..# ..# #.# #.. #.. ..# #.# #.#
#.# .#. ### ### ### ### ### ..# ### ###
#.# .#. #.. ..# ..# ..# #.# ..# #.# ..#
### ### ### ### ..# ### ### ..# ### ###
"""
MESSAGE = [3, 1, 4, 1, 5, 9, 2, 6]
HEIGHT, WIDTH = 7, 5
NOISE = 0.2


def glyphs() -> NDArray[np.float32]:
    """The font, as [digit, row, column]."""
    rows = [line.split() for line in FONT.strip().splitlines()]
    ink = [[[mark == "#" for mark in row[digit]] for row in rows] for digit in range(10)]
    return np.array(ink, np.float32)


def make_model() -> onnx.ModelProto:
    font = glyphs()
    weights = {
        "glyphs": font[:, None] / NOISE**2,
        "ink": -font.sum(axis=(1, 2)) / (2 * NOISE**2),
    }
    nodes = [
        helper.make_node("Conv", ["images", "glyphs", "ink"], ["fits"], "slide"),
        helper.make_node("ReduceMax", ["fits"], ["scores"], "best_place", axes=[2, 3], keepdims=0),
        helper.make_node("Softmax", ["scores"], ["chances"], "normalise", axis=1),
        helper.make_node("ArgMax", ["chances"], ["digits"], "choose", axis=1, keepdims=0),
        helper.make_node("ReduceMax", ["chances"], ["confidence"], "rate", axes=[1], keepdims=0),
    ]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, ["count", 1, HEIGHT, WIDTH])],
        [
            helper.make_tensor_value_info("digits", TensorProto.INT64, ["count"]),
            helper.make_tensor_value_info("confidence", TensorProto.FLOAT, ["count"]),
        ],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def make_images() -> NDArray[np.float32]:
    random = np.random.default_rng(0)
    images = random.normal(0, NOISE, (len(MESSAGE), 1, HEIGHT, WIDTH)).astype(np.float32)
    for image, glyph in zip(images, glyphs()[MESSAGE], strict=True):
        rows, columns = glyph.shape
        top, left = random.integers([HEIGHT - rows, WIDTH - columns], endpoint=True)
        image[0, top : top + rows, left : left + columns] += glyph
    return images


def draw(images: NDArray[np.float32]) -> str:
    """The pictures side by side, as text."""
    shades = np.array(["  ", ". ", "##"])[np.digitize(images[:, 0], [0.3, 0.5])]
    return "\n".join("|".join(map("".join, shades[:, row])) for row in range(HEIGHT))


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes digits.onnx and images.npy.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    images = make_images()
    onnx.save(make_model(), folder / "digits.onnx")
    np.save(folder / "images.npy", images)
    print(f"\nWrote a model that reads digits, and these {len(images)} noisy pictures:\n")
    print(draw(images), end="\n\n")


if __name__ == "__main__":
    main()
