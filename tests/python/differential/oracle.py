"""What a graph must give, and how far from that a right answer may be.

The reference evaluator takes one node at a time, at fixed sizes, so nothing that plait works out
about a whole graph has a part in the answer. Branches and loops are followed here.

A result is right if the liberties below could have led to it. The graph is evaluated again with
each of them taken at random, and an element may be `MARGIN` times as far from the answer as any of
`DISTURBANCES` such passes takes it. So an element that no liberty reaches must match exactly, and a
near tie in ArgMax, a cancellation or an overflow excuses only what depends on it.

- Arithmetic, comparisons, casts and movement have none. So no multiply and add are fused across
  nodes, and nothing is flushed to 0.
- A math function may be off by a few units in the last place, among the subnormals too. One that is
  made of several steps may take its input as that far off as well.
- A sum has the slack that `sums` gives it. A formula with sums inside has the same share of its
  inputs and its results.
- A 16-bit float may stay unrounded between nodes, but not into one that is discontinuous.
- A computed 0 may have either sign, and a result that a liberty can move by as much as itself may
  have cancelled to exactly 0.
- With `precision`, the operands of a product may be rounded to that type.
"""

import functools

import ml_dtypes
import numpy as np

from differential.case import BF16, F16, F32, F64, FLOATS, attributes_of, is_float, needed_for
from differential.single import INVALID, evaluate_node
from differential.sums import (
    ATTENTIONS,
    PRODUCTS,
    is_real,
    is_sum,
    largest_finite,
    share_for,
    sizes_of,
    slack_of,
)

MARGIN = 2
DISTURBANCES = 256
# How far a pass moves a math function, in units of the type's epsilon, and a sum, as a share of its
# slack. Small moves too, since they are the ones that make near ties into ties.
STRENGTHS = [(4, 1 / MARGIN)] * 3 + [(2, 1 / 16), (1, 1 / 96)]
# From here on, an angle's own error may put it at any distance from a pole of the tangent.
POLES_UNSURE = 1e4
# tf32 has the digits of f16 and the range of f32, so f16 stands for it.
NARROWED = {"f32": None, "tf32": F16, "f16": F16, "bf16": BF16}

# These choose between zeros, whose order no standard gives.
CHOOSES = {"Min", "Max", "Clip", "Relu", "ReduceMin", "ReduceMax", "MaxPool", "GlobalMaxPool"}
EXACT = CHOOSES.union(
    """Abs ArgMax ArgMin BitCast Cast CastLike Ceil CenterCropPad Compress Concat ConcatFromSequence
    ConstantOfShape DepthToSpace Dropout Equal Expand EyeLike Flatten Floor Gather GatherElements
    GatherND Greater GreaterOrEqual Hardmax Identity IsInf IsNaN Less LessOrEqual MaxUnpool Mod Neg
    NonZero OneHot Pad Range Reshape ReverseSequence Round SequenceAt SequenceConstruct
    SequenceErase SequenceInsert SequenceLength Shape Sign Size Slice SpaceToDepth Split
    SplitToSequence Squeeze TensorScatter ThresholdedRelu Tile TopK Transpose Trilu Unique Unsqueeze
    Where""".split()  # noqa: SIM905
)
ONE_ROUNDING = {"Add", "Sub", "Mul", "Div", "Sqrt", "Reciprocal", "LeakyRelu", "PRelu"}
ONE_ROUNDING |= {"QuantizeLinear", "DequantizeLinear"}
ONE_STEP = {"Cos", "Erf", "Exp", "Log", "Pow", "Sin", "Tan", "Tanh"}
ONE_TERM = ONE_STEP.union(
    """Acos Acosh Asin Asinh Atan Atanh Celu Cosh DynamicQuantizeLinear Elu Expm1 GeGLU Gelu
    HardSigmoid HardSwish Log1p Mish QLinearConv QLinearMatMul Selu Shrink Sigmoid Sinh Softplus
    Softsign SwiGLU Swish""".split()  # noqa: SIM905
)
DISCONTINUOUS = set(
    """ArgMax ArgMin Ceil Equal Floor Greater GreaterOrEqual Hardmax IsInf Less LessOrEqual Mod
    NonZero Round Sign TopK Unique""".split()  # noqa: SIM905
)
# Many steps make their error a share of the largest element, not of each.
RECURRENT = {"RNN", "GRU", "LSTM"}
# The standard's own formula has 1 + erf(x), which cancels.
CANCELS = {"Gelu", "GeGLU"}
# Rounding the sum moves the result by a fixed amount, however near to 0 that is.
LOGARITHMS_OF_SUMS = {"LogCumSumExp", "ReduceLogSumExp"}
# The element types are part of what these mean.
TYPED = {"Cast", "CastLike", "BitCast", "QuantizeLinear", "DequantizeLinear"}


def each_array(function, value, *others):
    if isinstance(value, list):
        return [function(array, *others) for array in value]
    return None if value is None else function(value, *others)


def _as_type(array, dtype):
    return array.astype(dtype, copy=False)


def _carried(array):
    return array.astype(F32) if array.dtype in (F16, BF16) else array


def _coarsened(array, bits):
    """Without its last bits, so that near ties become ties."""
    words = array.view(f"u{array.itemsize}")
    return np.where(np.isfinite(array), (words >> int(bits) << int(bits)).view(array.dtype), array)


def _cancelled(disturbed, plain):
    """With 0 wherever the disturbance is as large as the result."""
    if disturbed.dtype not in (F32, F64):
        return disturbed
    is_noise = np.isfinite(disturbed - plain) & (abs(disturbed - plain) >= abs(plain))
    return np.asarray(np.where(is_noise, 0, disturbed), disturbed.dtype)


def _any_values(dtype):
    """One of each kind that an overflowing sum may give."""
    top = float(np.finfo(dtype).max)
    return [np.nan, np.inf, -np.inf, 0, 1, -1, top, -top]


def _shaken_inputs(node, count):
    """The positions of the inputs whose own error stands for that of the node's inner steps."""
    name = node.op_type
    if name in ONE_STEP or name in ("Softmax", "LogSoftmax", "Resize", "RoiAlign") or is_sum(node):
        return []
    if name in ATTENTIONS:
        query, keys, _ = ATTENTIONS[name]
        return [n for n in (query, *keys) if n < count]
    return range(count)


class Evaluation:
    """One pass over some nodes, with the standard's roundings and no others."""

    def __init__(self, opset, types, watch=None):
        self.opset, self.types, self.watch = opset, types, watch

    def run(self, nodes, values):
        """Adds the nodes' results to `values`. They hold 16-bit floats as f32."""
        for node in nodes:
            arguments = [self.read(name, values, node) for name in node.input]
            if node.op_type in ("If", "Loop", "Scan"):
                follow = getattr(self, f"_follow_{node.op_type.lower()}")
                results = follow(arguments, values, **attributes_of(node))
            else:
                results = self.step(node, arguments)
            for name, result in zip(node.output, results, strict=True):
                values[name] = each_array(_carried, result)
        return values

    def results(self, nodes, values, names):
        values = self.run(nodes, dict(values))
        return [each_array(_as_type, values[name], self.types[name]) for name in names]

    def read(self, name, values, node):
        if not name:
            return None
        if node.op_type in TYPED and self.types[name] != self.types[node.output[0]]:
            return values[name].astype(self.types[name])
        return each_array(self.rounded, values[name], self.types[name])

    def rounded(self, array, dtype):
        return _carried(_as_type(array, dtype))

    def step(self, node, arguments):
        results = evaluate_node(node, arguments, self.opset)
        if self.watch:
            self.watch(node, arguments, results)
        return results

    def _call(self, graph, arguments, values):
        given = {value.name: array for value, array in zip(graph.input, arguments, strict=True)}
        inside = self.run(graph.node, values | given)
        return [inside[value.name] for value in graph.output]

    def _follow_if(self, arguments, values, then_branch, else_branch):
        return self._call(then_branch if arguments[0].item() else else_branch, [], values)

    def _follow_loop(self, arguments, values, body):
        trips, proceed, *state = arguments
        stacks = []
        for iteration in range(trips.item()):
            if proceed is not None and not proceed.item():
                break
            again, *results = self._call(
                body, [np.array(iteration), np.array(True), *state], values
            )
            proceed = None if proceed is None else again
            stacks.append(results[len(state) :])
            state = results[: len(state)]
        return state + [np.stack(slices) for slices in zip(*stacks, strict=True)]

    def _follow_scan(self, arguments, values, body, num_scan_inputs, scan_input_directions):
        state, lines = arguments
        stack = []
        for line in lines[:: -1 if scan_input_directions[0] else 1]:
            state, kept = self._call(body, [state, np.asarray(line)], values)
            stack.append(kept)
        return [state, np.stack(stack)]


class Disturbed(Evaluation):
    """A pass that takes the liberties which an implementation has."""

    def __init__(self, opset, types, number, precision="f32", finest=F64):
        super().__init__(opset, types)
        self.random = np.random.default_rng(number)
        self.places, self.strength = STRENGTHS[number % len(STRENGTHS)]
        # Every move is as large as it may be, so that the first pass settles most elements.
        self.is_extreme = number % 13 % 2 == 0
        self.share_rounded = [0, 0.5, 0.5, 1][number % 4]
        self.share_taken = [0.5, 0.5, 1][number % 3]
        # Equal terms all round the same way, so their errors do not cancel.
        self.bias = [0, 0, 0, 0, 0, 1, -1][number % 7]
        self.cancels = number % 11 == 10
        self.narrow, self.finest = NARROWED[precision], finest

    def read(self, name, values, node):
        if node.op_type in DISCONTINUOUS:
            return Evaluation.rounded(self, values[name], self.types[name])
        return super().read(name, values, node)

    def rounded(self, array, dtype):
        if dtype not in (F16, BF16) or self.random.random() >= self.share_rounded:
            return _carried(array)
        near = super().rounded(array, dtype)
        if self.share_rounded == 1 or self.random.random() < 0.5:
            return near
        # Twice the rounding. A result that only one mix of roundings takes over a tie is then
        # taken over it by many.
        return np.asarray(np.where(np.isfinite(near), near + (near - array), near), F32)

    def keeps_type(self, node):
        return bool(self.types) and self.types[node.input[0]] == self.types[node.output[0]]

    def step(self, node, arguments):
        name = node.op_type
        if name in ("Cast", "CastLike") and self.keeps_type(node):
            return arguments[:1]
        is_exact = name in EXACT or (
            name.startswith("Scatter") and "reduction" not in attributes_of(node)
        )
        if name == "Unique" and arguments[0].dtype in (F32, F64) and self.bias:
            arguments = [_coarsened(arguments[0], self.random.integers(2, 8))]
        if is_exact or name in ONE_ROUNDING or not any(map(is_real, arguments)):
            results = evaluate_node(node, arguments, self.opset)
            return [self._either_zero(x) for x in results] if name in CHOOSES else results
        results = list(evaluate_node(node, self._given(node, arguments), self.opset))
        for n, x in enumerate(results):
            # Attention's other results are its cache, which holds the keys as they were moved.
            if is_real(x) and not (n > 0 and name in ATTENTIONS):
                results[n] = self._either_zero(self._result(node, arguments, x, n == 0))
        if self.cancels:
            return list(map(_cancelled, results, evaluate_node(node, arguments, self.opset)))
        return results

    def _given(self, node, arguments):
        name, given = node.op_type, list(arguments)
        for n in _shaken_inputs(node, len(given)):
            if is_real(x := given[n]):
                rate, least = self._rate(name, x.dtype), float(np.finfo(x.dtype).tiny)
                if self.narrow and name in ATTENTIONS:
                    limits = ml_dtypes.finfo(self.narrow)
                    rate, least = float(limits.eps), float(limits.tiny)
                top = np.finfo(x.dtype).max
                given[n] = np.where(np.isfinite(x), self._shaken(x, rate, least).clip(-top, top), x)
        if name == "GroupQueryAttention" and attributes_of(node).get("do_rotary"):
            # What is rounded to a narrow type is the rotated heads, as if the tables were off.
            own = self.types.get(node.input[0])
            if narrow := self.narrow or (own if own in (F16, BF16) else None):
                given[7:9] = [
                    self._shaken(x, float(ml_dtypes.finfo(narrow).eps), 0) for x in given[7:9]
                ]
        if name == "GridSample":  # It adds 1 to each coordinate.
            given[1] = self._moved(given[1], self._rate(name, given[1].dtype))
        if self.narrow and name in PRODUCTS and self.share_taken < 1:
            count = {"Einsum": len(given), "MatMulNBits": 1}.get(name, 2)
            given[:count] = [
                x.astype(self.narrow).astype(F32) if x.dtype == F32 else x for x in given[:count]
            ]
        return given

    def _result(self, node, arguments, x, is_first):
        name, rate = node.op_type, self._rate(node.op_type, x.dtype)
        if is_first and name not in ONE_TERM:
            share = max(share_for(x.dtype), share_for(self.finest))
            slack = slack_of(node, arguments, self.opset, share, self._factor_type(node))
            if slack is not None:
                x = self._moved(x, np.where(np.isinf(slack), 0, slack * self.strength))
                if np.isinf(slack).any():
                    x = self._undetermined(x, np.isinf(slack), _any_values(x.dtype))
            if is_sum(node) or name == "Softmax" or name in ATTENTIONS:
                return x
        x = self._shaken(x, rate, float(np.finfo(x.dtype).tiny))
        if name in ("BatchNormalization", "LayerNormalization") and not is_first:
            # The statistics of a channel or a row whose elements can overflow in some order.
            sizes = sizes_of(arguments[0]).swapaxes(0, int(name == "BatchNormalization"))
            totals = sizes.reshape(*x.shape, sizes.size // max(x.size, 1)).sum(-1)
            can_overflow = totals > np.finfo(arguments[0].dtype).max
            return self._undetermined(x, can_overflow, _any_values(x.dtype))
        if name in RECURRENT:
            return self._moved(x, rate * max(largest_finite(x), largest_finite(arguments[0])))
        if name in CANCELS:
            factor = arguments[-1].astype(F64) if name == "GeGLU" else 1
            return self._moved(x, rate * np.nan_to_num(abs(arguments[0] * factor), posinf=0))
        if name in LOGARITHMS_OF_SUMS:
            return self._moved(x, rate)
        if name == "Tan":
            return self._undetermined(x, abs(arguments[0]) > POLES_UNSURE, [np.nan])
        return x

    def _undetermined(self, x, places, values):
        """With any of the values in those places.

        Were each always drawn by itself, some NaN would reach all that follows in every pass. So
        some passes leave the places alone, and some give them all one value.
        """
        way = self.random.integers(4)
        if way == 0:
            return x
        drawn = self.random.choice(values, () if way == 1 else x.shape).astype(x.dtype)
        return np.where(places & ((way == 1) | self._some(x)), drawn, x)

    def _factor_type(self, node):
        """What the factors of a node's products may be rounded to, if anything."""
        decodes_to_f16 = node.op_type == "MatMulNBits" and self.types.get(node.input[0]) == F16
        return F16 if decodes_to_f16 and self.narrow != BF16 else self.narrow

    def _rate(self, name, dtype):
        """The relative error of each of an operator's inputs and results."""
        coarser = F32 if F32 in (dtype, self.finest) else F64
        if name in ONE_TERM:
            return self.places * float(np.finfo(coarser).eps)
        return self.strength * share_for(coarser) / 2

    def _some(self, x):
        return self.random.random(x.shape) < self.share_taken

    def _moved(self, x, reach):
        draws = self.random.uniform(-1, 1, x.shape)
        draws = np.sign(draws) if self.is_extreme else draws
        moves = reach * (self.bias * abs(draws) if self.bias else draws)
        return np.asarray(np.where(np.isfinite(x) & (moves != 0), x + moves, x), x.dtype)

    def _shaken(self, x, rate, least):
        """Moved by a share of itself, or of `least` if that is more. It keeps its sign."""
        moved = self._moved(x, rate * np.maximum(abs(x), least, dtype=F64) * (x != 0))
        return np.where(np.signbit(moved) == np.signbit(x), moved, x * 0)

    def _either_zero(self, x):
        if x.dtype not in (F32, F64):
            return x
        return np.asarray(np.where((x == 0) & self._some(x), -x, x), x.dtype)


def distance(a, b):
    """For each element: 0 if they are the same, and infinite if they are not even of one kind."""
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return np.array(np.inf)
    if not is_float(a.dtype):
        return np.where(a == b, 0.0, np.inf)
    a, b = a.astype(F64), b.astype(F64)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0.0, np.nan_to_num(abs(a - b), nan=np.inf, posinf=np.inf))


class Answer:
    """The results of a computation, and how far rounding has been seen to move each element.

    `redo(number, positions)` gives some of the results of a disturbed one.
    """

    def __init__(self, results, redo):
        self.results, self._redo = results, redo
        self.spreads = [np.zeros(array.shape) for array in results]
        # Rounding can change its shape, or make a node on the way to it fail.
        self.is_open = [False] * len(results)
        self._disturbances = 0

    def misfits(self, candidates, patience=DISTURBANCES):
        """For each result, the places where none of the candidates for it is right.

        Disturbances are spent only while something is left to excuse.
        """
        errors = [
            functools.reduce(np.minimum, (distance(each[n], array) for each in candidates))
            for n, array in enumerate(self.results)
        ]
        while True:
            wrong = [self._beyond(n, error) for n, error in enumerate(errors)]
            doubted = [n for n, places in enumerate(wrong) if places.any()]
            if not doubted or self._disturbances >= patience:
                return wrong
            self._disturb(doubted)

    def may_fail(self):
        while not any(self.is_open) and self._disturbances < DISTURBANCES:
            self._disturb(range(len(self.results)))
        return any(self.is_open)

    def _beyond(self, position, error):
        if error.shape != self.results[position].shape or not error.any():
            return (error > 0) & (not self.is_open[position])
        return error > self.allowance(position)

    def allowance(self, position):
        spread, array = self.spreads[position], self.results[position]
        if self.is_open[position]:
            return np.array(np.inf)
        if array.dtype not in FLOATS:
            return spread
        return MARGIN * spread

    def _disturb(self, positions):
        try:
            others = self._redo(self._disturbances, positions)
        except INVALID:
            others = [None] * len(positions)
        self._disturbances += 1
        for n, other in zip(positions, others, strict=True):
            if other is None or other.shape != self.results[n].shape:
                self.is_open[n] = True
            else:
                self.spreads[n] = np.maximum(self.spreads[n], distance(other, self.results[n]))


def answer_for(case, feeds, watch=None):
    values = case.constants | feeds

    def redo(number, positions):
        names = [case.outputs[n] for n in positions]
        disturbed = Disturbed(case.opset, case.types, number, case.precision)
        return disturbed.results(needed_for(names, case.nodes)[0], values, names)

    evaluation = Evaluation(case.opset, case.types, watch)
    return Answer(evaluation.results(case.nodes, values, case.outputs), redo)
