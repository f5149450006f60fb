"""Checks that a quantized model's integer contractions are exact.

The model is compiled once more, with each contraction's operands and result as outputs. The oracle
is the same contraction in f64, which holds these sums exactly. ONNX Runtime cannot serve: on AVX2
its pairs of products saturate at 16 bits.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from bench.models.feeds import Feeds

_CONTRACTIONS = {
    "MatMulInteger": "MatMul",
    "ConvInteger": "Conv",
    "QLinearMatMul": "MatMul",
    "QLinearConv": "Conv",
}
# How far past a tie a result may round the other way, since its scale is applied in f32.
_TIE_SLACK = 1e-3


def check(path: Path, feeds: Feeds, threads: int) -> tuple[int, str | None]:
    """The number of integer contractions, and what is wrong with the first inexact one."""
    import plait

    model = onnx.load(path)
    nodes = [node for node in model.graph.node if node.op_type in _CONTRACTIONS]
    if not nodes:
        return 0, None
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    names = {name for node in nodes for name in [*node.input, *node.output] if name}
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in sorted(names - values.keys()))
    values |= plait.compile(model, threads=threads, cache=False).run(feeds)
    for node in nodes:
        found = values[node.output[0]]
        operands = [values[name].astype(np.float64) if name else None for name in node.input]
        limits = np.iinfo(found.dtype)
        distance = np.abs(found - np.clip(_unrounded(node, operands), limits.min, limits.max)).max()
        if distance > 0.5 + _TIE_SLACK:
            return len(nodes), f'{node.op_type} "{node.name}" is off by {distance:.3g}'
    return len(nodes), None


def _unrounded(node: onnx.NodeProto, operands: list[Any]) -> NDArray[np.float64]:
    is_conv = _CONTRACTIONS[node.op_type] == "Conv"
    padded: list[Any] = [*operands, None, None]
    if node.op_type.endswith("Integer"):  # As a QLinear one, with scales of 1.
        padded = [padded[0], 1, padded[2], padded[1], 1, padded[3], 1, 0, None]
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias = padded[:9]

    def per_channel(values: Any, rank: int) -> Any:
        if values is None:
            return 0
        return np.reshape(values, (-1,) + (1,) * (rank - 1)) if is_conv else values

    plain = helper.make_node(_CONTRACTIONS[node.op_type], ["x", "w"], ["y"])
    plain.attribute.extend(node.attribute)
    centred = {"x": x - (0 if x_zero is None else x_zero), "w": w - per_channel(w_zero, w.ndim)}
    [sums] = ReferenceEvaluator(plain).run(None, centred)
    scale = per_channel(x_scale * w_scale / y_scale, w.ndim - 1)
    result: NDArray[np.float64] = (sums + per_channel(bias, w.ndim - 1)) * scale + y_zero
    return result
