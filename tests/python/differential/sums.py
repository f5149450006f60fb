"""How far each element of a node's result may be off, because the node adds things up.

A sum may be reordered, and nothing else may show, whatever algorithm computes it:

- A sum that is exact in any order has no slack.
- Any other has 1e-5 of the sum of its own terms' magnitudes. So a huge term gives no slack to the
  elements that do not hold it, and no slack turns a number into a NaN, or a NaN into a number.
- The slack is infinite where the terms can overflow in some order.
"""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from onnx import helper

from differential.case import F32, F64, attributes_of
from differential.single import evaluate_node, remembering

SHARE_OF_MAGNITUDES = 1e-5  # In f32. In f64, it is as many units in the last place.
# Products of up to three halves, and their sums, are exact below this.
EXACT_BELOW = 2.0**21

PRODUCTS = {"Conv", "ConvTranspose", "Einsum", "Gemm", "GroupedMatMul", "MatMul", "MatMulNBits"}
MEANS = {"AveragePool", "GlobalAveragePool", "Mean", "ReduceMean"}
SUMS = PRODUCTS | MEANS | {"CumSum", "ReduceL1", "ReduceSum", "ReduceSumSquare", "Sum"}
# The positions of the queries, of the keys and of the values, new and past.
ATTENTIONS = {"Attention": (0, [1, 4], [2, 5]), "GroupQueryAttention": (0, [1, 3], [2, 4])}
STANDARDISES = {f"{kind}Normalization" for kind in ("Batch", "Group", "Instance", "Layer")}
# Their weights are rounded, so any element of a plane or a signal is a term of each result from it.
# The number is that of the axes which tell planes or signals apart.
RESAMPLES = {"DFT": 1, "STFT": 1, "Resize": 2, "GridSample": 2, "RoiAlign": 0}
# Sums of both signs inside a larger formula, and how many factors a term has.
MIXED = {"Det": 3, "RotaryEmbedding": 2, "BatchNormalization": 2, "ReduceLogSum": 1}
MIXED |= {"NegativeLogLikelihoodLoss": 2, "SoftmaxCrossEntropyLoss": 2}


def is_sum(node):
    return node.op_type in SUMS or attributes_of(node).get("reduction") == b"add"


def is_real(x):
    return isinstance(x, np.ndarray) and x.dtype in (F32, F64)


def sizes_of(x):
    """The magnitudes of the finite elements, in f64, and 0 for the others."""
    return np.where(np.isfinite(x), abs(x), 0).astype(F64)


def largest_finite(x):
    return sizes_of(x).max(initial=0)


def share_for(dtype):
    return SHARE_OF_MAGNITUDES * float(np.finfo(dtype).eps / np.finfo(F32).eps)


def spelled_out(node, arguments):
    """A MatMulNBits as the MatMul that it stands for, and its bias."""
    x, packed, scales, zeros, _, bias = [*arguments, None, None, None][:6]
    options = attributes_of(node)
    bits, columns = options["bits"], options["N"]

    def unpacked(codes):
        fields = codes.reshape(columns, -1, 1) >> np.arange(0, 8, bits) & (2**bits - 1)
        return fields.reshape(columns, -1).astype(x.dtype)

    def spread(by_block):
        return by_block.reshape(columns, -1).repeat(options["block_size"], 1)[:, : options["K"]]

    middle = 2 ** (bits - 1) if zeros is None else spread(unpacked(zeros))
    weights = (unpacked(packed)[:, : options["K"]] - middle) * spread(scales)
    return np.ascontiguousarray(weights.T), np.zeros(columns, x.dtype) if bias is None else bias


@dataclass
class Step:
    node: object
    arguments: list
    opset: int
    share: float
    narrow: np.dtype | None  # What `precision` may round the operands of products to.

    def __post_init__(self):
        self.name, self.options = self.node.op_type, attributes_of(self.node)
        self.result = evaluate_node(self.node, self.arguments, self.opset)[0]
        self.limits = np.finfo(self.result.dtype)
        self.largest, self.step = float(self.limits.max), float(self.limits.smallest_subnormal)

    def on(self, change, positions=None):
        """The node's result, with some operands or all its floats changed."""
        given = [
            np.asarray(change(x)) if is_real(x) and (positions is None or n in positions) else x
            for n, x in enumerate(self.arguments)
        ]
        return evaluate_node(self.node, given, self.opset)[0]

    def rounding(self):
        """Twice what narrowing both factors can do to a product, and where narrowing underflows."""
        if self.narrow is None or self.result.dtype != F32:
            return 0, 0
        limits = ml_dtypes.finfo(self.narrow)
        return 2 * float(limits.eps), float(limits.tiny)

    def of_sum(self):
        rounding, least = self.rounding() if self.name in PRODUCTS else (0, 0)
        magnitude = self.on(lambda x: np.maximum(sizes_of(x), least * (x != 0)))
        terms = self.on(lambda x: (x != 0).astype(F32)).astype(F64)
        # A term that underflows is rounded by a fixed amount, and a third factor magnifies that.
        is_staged = self.name == "Einsum" and len(self.arguments) > 1
        reach = self.on(lambda x: np.maximum(sizes_of(x), x != 0)) if is_staged else magnitude
        slack = (self.share + rounding) * magnitude
        slack += self.step * np.where(terms > 0, 2 * terms + 2 + is_staged * reach, 0)
        if self.name not in MEANS and not {"alpha", "beta"} & self.options.keys():
            slack = np.where(self._is_exact(magnitude, terms, rounding > 0), 0, slack)
        return np.where(self._may_overflow(reach), np.inf, slack)

    def _is_exact(self, magnitude, terms, is_narrowed):
        def is_short(x):
            return (x != 0) & (np.round(x * 2) == x * 2) & (abs(x) <= 128 if is_narrowed else True)

        is_exact = terms == 0
        if any(is_short(x).any() for x in self.arguments if is_real(x)):
            short_terms = self.on(lambda x: is_short(x).astype(F32))
            is_exact = (short_terms == terms) & (magnitude < EXACT_BELOW)
        if is_narrowed or (self.name == "Einsum" and len(self.arguments) > 2):
            return is_exact
        return is_exact | (terms == 1) & (magnitude.astype(self.result.dtype) == magnitude)

    def _may_overflow(self, magnitude):
        # A mean is divided, and a Gemm scaled, only after its sum.
        count = math.prod(self.options.get("kernel_shape", [len(self.arguments)]))
        if self.name in ("ReduceMean", "GlobalAveragePool"):
            count = self.arguments[0].size / max(self.result.size, 1)
        scale = count if self.name in MEANS else 1 / min(self.options.get("alpha", 1), 1)
        bound = magnitude * (scale * (1 + self.share + self.rounding()[0]))
        is_large = ~(bound <= self.largest)
        if not is_large.any() or self.result.dtype == F64 or self.name in ("Einsum", "Gemm"):
            return is_large
        # It overflows in every order if the terms of the other sign are too few to matter.
        total = abs(self.on(lambda x: x.astype(F64))) * scale
        is_certain = (bound - total < self.largest) & (2 * total - bound > self.largest * scale)
        return is_large & ~np.isnan(total) & ~(is_certain & np.isfinite(total))

    def of_softmax(self):
        node = helper.make_node("LogSoftmax", ["x"], ["y"], **self.options)
        logarithms = evaluate_node(node, self.arguments, self.opset)[0]
        slack = self.share * sizes_of(self.result)
        # A weight may be too small for the type, though its power is not.
        has_power = logarithms > math.log(self.step) - math.log(4 * self.result.size + 1)
        return np.where(abs(logarithms) < self.limits.eps**2, 0, slack + 4 * self.step * has_power)

    def of_attention(self):
        """For the sum over the values. The oracle moves the scores, by moving their factors."""
        query, keys, values = ATTENTIONS[self.name]
        q, k, v = (
            [x for n, x in enumerate(self.arguments) if n in positions and x is not None]
            for positions in ([query], keys, values)
        )
        rounding, least = self.rounding()
        magnitude = self.on(lambda x: sizes_of(x).astype(x.dtype), values).astype(F64)
        step = max(self.step, least * rounding)
        underflow = 4 * sum((step * (sizes_of(x) + 1)).sum() for x in v)
        slack = (2 * self.share + rounding) * magnitude + underflow
        is_open = magnitude * (1 + 2 * self.share) > self.largest
        reach = 4 * q[0].shape[-1] * max(map(largest_finite, k))
        if largest_finite(q[0]) * reach > self.largest:
            marked = self.on(lambda x: np.where(sizes_of(x) * reach > self.largest, np.nan, x), [0])
            is_open |= np.isnan(marked)
        return np.where(is_open, np.inf, slack)

    def of_standardising(self):
        """The mean and the variance are sums over one row, and reach only that row."""
        x, gain = self.arguments[0].astype(F64), sizes_of(self.arguments[1])
        if self.name == "LayerNormalization":
            axes = range(self.options.get("axis", -1) % x.ndim, x.ndim)
        elif self.name == "GroupNormalization":
            gain = gain.repeat(x.shape[1] // gain.size)
            x, axes = x.reshape(len(x), self.options["num_groups"], -1), [2]
        else:
            axes = [0] * (self.name == "BatchNormalization") + list(range(2, x.ndim))
        if self.name != "LayerNormalization":
            gain = gain.reshape(-1, *[1] * (self.result.ndim - 2))
        row = {"axis": tuple(axes), "keepdims": True}
        deviation = np.sqrt(x.var(**row) + self.options.get("epsilon", 1e-5))
        slack = self.share * (abs(x).mean(**row) + abs(x - x.mean(**row))) / deviation
        is_open = 2 * (sizes_of(x) ** 2).sum(**row) > self.largest
        slack = np.where(is_open, np.inf, np.nan_to_num(slack)).reshape(self.result.shape)
        scaled = np.where(np.isinf(slack), np.inf, (slack + 4 * self.step) * gain)
        # Scaling and shifting is a sum of two terms.
        return np.where(gain * math.sqrt(x.size) > self.largest, np.inf, scaled)

    def of_resampling(self):
        x, kept = sizes_of(self.arguments[0]), RESAMPLES[self.name]
        combine = np.sum if kept == 1 else np.max
        magnitude = combine(x, tuple(range(kept, x.ndim)), initial=0) + self.limits.tiny
        magnitude = magnitude.reshape(x.shape[:kept] + (1,) * (self.result.ndim - kept))
        return np.where(16 * magnitude > self.largest, np.inf, self.share * magnitude)

    def of_mixed_signs(self):
        """Infinite for the elements that hold a factor of a term which can overflow."""
        factors, floats = MIXED[self.name], list(filter(is_real, self.arguments))
        room = self.largest / (8 if self.name in ("Det", "RotaryEmbedding") else 8 * floats[0].size)
        tops = sorted(map(largest_finite, floats * (3 if self.name == "Det" else 1)))
        if math.prod(np.maximum(tops[-factors:], 1)) <= room:
            return np.zeros(())
        least = room ** (1 / min(factors, len(tops)))
        marked = self.on(lambda x: np.where(sizes_of(x) > least, np.nan, x))
        return np.where(np.isnan(marked), np.inf, 0)


@remembering
def slack_of(node, arguments, opset, share, narrow):
    """For the node's first result, which is f32 or f64. None if this file has no rule for it."""
    name, options = node.op_type, attributes_of(node)
    if name == "MatMulNBits":
        x, shape = arguments[0], arguments[0].shape[:-1]
        rows = x.reshape(math.prod(shape), x.shape[-1])
        gemm = helper.make_node("Gemm", ["x", "w", "b"], ["y"])
        slack = slack_of(gemm, [rows, *spelled_out(node, arguments)], opset, share, narrow)
        return slack.reshape(*shape, options["N"])
    if options.get("beta", 0) < 0:
        node = helper.make_node(
            name, node.input, node.output, **options | {"beta": -options["beta"]}
        )
    if is_sum(node):
        rule = Step.of_sum
    elif name == "Softmax":
        rule = Step.of_softmax
    elif name in ATTENTIONS:
        rule = Step.of_attention
    elif name in STANDARDISES and (name != "BatchNormalization" or options.get("training_mode")):
        rule = Step.of_standardising
    elif name in RESAMPLES:
        rule = Step.of_resampling
    elif name in MIXED:
        rule = Step.of_mixed_signs
    else:
        return None
    return rule(Step(node, arguments, opset, share, narrow))
