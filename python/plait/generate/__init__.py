"""Generates text with a language model in ONNX, as onnxruntime-genai or optimum exports one.

>>> generator = Generator("smollm2-int4", threads=2)
>>> for text in generator.chat("What is a compiler?"):
...     print(text, end="", flush=True)
"""

from plait.generate._generator import Generator
from plait.generate._sampling import Sampling

__all__ = ["Generator", "Sampling"]
