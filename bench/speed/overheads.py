"""What a program costs beside its kernels: a call, sitting idle, and compiling more layers."""

import time
import timeit
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from bench.reference import open_session

LAYERS = (12, 120)
IDLE_AFTER_SECONDS, IDLE_SECONDS = 0.01, 0.5

_WIDTH = 256
_LAYER = """
  n{n} = LayerNormalization(x{n}, gain)
  q{n} = MatMul(n{n}, query{n})
  k{n} = MatMul(n{n}, key{n})
  v{n} = MatMul(n{n}, value{n})
  t{n} = Transpose(k{n})
  s{n} = MatMul(q{n}, t{n})
  p{n} = Softmax(s{n})
  a{n} = MatMul(p{n}, v{n})
  r{n} = Add(x{n}, a{n})
  u{n} = MatMul(r{n}, up{n})
  g{n} = Gelu(u{n})
  d{n} = MatMul(g{n}, down{n})
  x{next} = Add(r{n}, d{n})
"""


def table(threads: int) -> list[list[str]]:
    """Rows of a quantity and its value."""
    import plait

    with TemporaryDirectory() as folder:
        path = Path(folder) / "tiny.onnx"
        onnx.save(_parse("(float[4] x) => (float[4] y) { y = Relu(x) }"), path)
        sides = {
            "plait": plait.compile(path, threads=threads, cache=False).run,
            "ORT": open_session(path, 1),
        }
    feeds = {"x": np.ones(4, np.float32)}
    rows = [
        [f"A call on a tiny model, {name}", f"{1e6 * _call_seconds(run, feeds):.1f} us"]
        for name, run in sides.items()
    ]
    for layers in LAYERS:
        model = _transformer(layers).SerializeToString()
        start = time.perf_counter()
        program = plait.compile(model, threads=threads, cache=False)
        rows.append([f"Compiling {layers} layers", f"{time.perf_counter() - start:.2f} s"])

    program(np.zeros((128, _WIDTH), np.float32))
    time.sleep(IDLE_AFTER_SECONDS)
    start = time.process_time()
    time.sleep(IDLE_SECONDS)
    share = (time.process_time() - start) / IDLE_SECONDS
    return [
        *rows,
        [f"CPU in use from {1000 * IDLE_AFTER_SECONDS:.0f} ms after a run", f"{share:.2%}"],
    ]


def _call_seconds(run: Callable[..., object], feeds: object) -> float:
    calls = 2000
    return min(timeit.repeat(lambda: run(feeds), number=calls, repeat=20)) / calls


def _parse(text: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> main {text}')


def _transformer(layers: int) -> onnx.ModelProto:
    body = "".join(_LAYER.format(n=n, next=n + 1) for n in range(layers))
    rows = f"float[length, {_WIDTH}]"
    model = _parse(f"({rows} x0) => ({rows} x{layers}) {{ {body} }}")
    rng = np.random.default_rng(0)
    weights = {"gain": rng.random(_WIDTH, np.float32)} | {
        f"{role}{n}": rng.standard_normal((_WIDTH, _WIDTH), np.float32) / _WIDTH
        for n in range(layers)
        for role in ("query", "key", "value", "up", "down")
    }
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    return model
