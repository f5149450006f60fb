"""What a graph must give, and how far from that a right answer may be.

The reference evaluator takes one node at a time, at fixed sizes, so nothing that plait works out
about a whole graph has a part in the answer. Branches and loops are followed here.

There is no tolerance. A result is right if rounding could have led to it: the graph is evaluated
again and again with each of the liberties below taken at random, and an element may be twice as
far from the answer as those take it. So an element that no rounding reaches must match exactly,
and a near tie in ArgMax, a cancellation or an overflow excuses only what depends on it.

- An operator that rounds may be off by a few units in the last place, in its inputs and results.
- A 16-bit float may stay unrounded between nodes, though not through a cast to another type.
- A result next to underflow may be 0, and a computed 0 may have either sign.
- A result that rounding can move by as much as itself may have cancelled to exactly 0.
- A product that overflows may have been fused with an addition.
- An operator of many terms may overflow on its way, if it is given huge ones.
"""

import functools

import ml_dtypes
import numpy as np
import onnx
from onnx import helper

import plait
from differential.case import (
    BF16,
    F16,
    F32,
    F64,
    FLOATS,
    attributes_of,
    code_of,
    is_float,
    model_of,
    needed_for,
)

INVALID = (plait.ModelError, plait.InputError, ValueError)
MARGIN = 2
# Small disturbances too, since they are the ones that make near ties into ties.
LAST_PLACES = [16, 16, 16, 4, 1]
MOST_DISTURBANCES = 400
WINOGRAD_BOUND = 1e-5
NEAR_UNDERFLOW = 1024
# From here on, an angle's own error may put it at any distance from a pole of the tangent.
POLES_UNSURE = 1e4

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
ONE_TERM = ONE_ROUNDING.union(
    """Acos Acosh Asin Asinh Atan Atanh Celu Cos Cosh Elu Erf Exp Expm1 Gelu HardSigmoid HardSwish
    Log Log1p Mish Pow Selu Shrink Sigmoid Sin Sinh Softplus Softsign Swish Tan Tanh QuantizeLinear
    DequantizeLinear""".split()  # noqa: SIM905
)
# Their other inputs are positions or exponents, which are taken exactly.
FIRST_INPUT_ONLY = {"Pow", "Resize", "RoiAlign"}
# Rounded weights or many steps make their error a share of the largest element, not of each.
NORMWISE = {"DFT", "STFT", "Resize", "GridSample", "RoiAlign", "RNN", "GRU", "LSTM"}
# So does a rounded mean, for an outlier, which no change to the inputs would move.
NORMWISE |= {f"{kind}Normalization" for kind in ("Batch", "Group", "Instance", "Layer")}
# The standard's own formula has 1 + erf(x), which cancels.
CANCELS = {"Gelu", "GeGLU"}
# Rounding the sum moves the result by a fixed amount, however near to 0 that is.
LOGARITHMS_OF_SUMS = {"LogCumSumExp", "ReduceLogSumExp"}
# The element types are part of what these mean.
TYPED = {"Cast", "CastLike", "BitCast", "QuantizeLinear", "DequantizeLinear"}


def alone(node, arguments, opset, shaped=True):
    """A model of just this node, and its inputs."""
    feeds = {f"i{n}": array for n, array in enumerate(arguments) if array is not None}
    single = onnx.NodeProto(
        op_type=node.op_type,
        input=["" if array is None else f"i{n}" for n, array in enumerate(arguments)],
        output=[f"o{n}" for n in range(len(node.output))],
        attribute=node.attribute,
    )
    kinds = tuple((name, *_kind_of(array, shaped)) for name, array in feeds.items())
    return _serialised(single.SerializeToString(), kinds, opset), feeds


def _kind_of(value, shaped):
    if isinstance(value, list):
        return value[0].dtype, None, True
    return value.dtype, value.shape if shaped else None, False


@functools.lru_cache(1024)
def _serialised(node, kinds, opset):
    node = onnx.NodeProto.FromString(node)
    declare = [helper.make_tensor_value_info, helper.make_tensor_sequence_value_info]
    inputs = [declare[many](name, code_of(dtype), shape) for name, dtype, shape, many in kinds]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
    return model_of(opset, [node], inputs, outputs).SerializeToString()


def evaluate_node(node, arguments, opset):
    return list(plait.evaluate(*alone(node, arguments, opset)).values())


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


def largest_finite(array):
    return np.abs(array[np.isfinite(array)]).max(initial=0)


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

    def __init__(self, opset, types, number, exact=True, finest=F64):
        super().__init__(opset, types)
        self.random = np.random.default_rng(number)
        self.places = LAST_PLACES[number % len(LAST_PLACES)]
        self.share_rounded = [0, 0.5, 0.5, 1][number % 4]
        self.share_taken = [0.5, 0.5, 1][number % 3]
        # Equal terms all round the same way, so their errors do not cancel.
        self.bias = [0, 0, 0, 0, 0, 1, -1][number % 7]
        self.cancels = number % 11 == 10
        self.exact, self.finest = exact, finest

    def rounded(self, array, dtype):
        if dtype not in (F16, BF16) or self.random.random() >= self.share_rounded:
            return array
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
        if is_exact:
            results = evaluate_node(node, arguments, self.opset)
            return [self._either_zero(x) for x in results] if name in CHOOSES else results
        given = list(arguments)
        if name not in ONE_ROUNDING:
            for n in range(1 if name in FIRST_INPUT_ONLY else len(given)):
                given[n] = self._shaken(given[n] if name in ONE_TERM else self._spoilt(given[n]))
        if name == "GridSample":  # It adds 1 to each coordinate.
            given[1] = np.asarray(given[1] + self._noise(given[1]), given[1].dtype)
        results = [self._result(node, arguments, x) for x in evaluate_node(node, given, self.opset)]
        if self.cancels:
            return list(map(_cancelled, results, evaluate_node(node, arguments, self.opset)))
        return results

    def _result(self, node, arguments, x):
        if x.dtype not in (F32, F64):
            return x
        name, limits = node.op_type, np.finfo(x.dtype)
        x = self._shaken(x)
        if name in NORMWISE:
            x = x + self._noise(x) * max(largest_finite(x), largest_finite(arguments[0]))
        elif name in CANCELS:
            x = x + self._noise(x) * arguments[0] * (arguments[-1] if name == "GeGLU" else 1)
        elif name == "Conv" and not self.exact and arguments[1].shape[2:] == (3, 3):
            x = x + self._uniform(x) * (WINOGRAD_BOUND * largest_finite(x))
        elif name in LOGARITHMS_OF_SUMS:
            x = x + self._noise(x)
        elif name == "LogSoftmax":  # Powers next to underflow may be 0 here too.
            x = x + self._uniform(x) * (NEAR_UNDERFLOW * float(limits.tiny))
        elif name == "SwiGLU":  # And so may its sigmoid.
            factors = np.nan_to_num(arguments[0].astype(F64) * arguments[-1], posinf=0, neginf=0)
            x = x + self._uniform(x) * factors * float(limits.tiny)
        elif name == "Tan":
            x = np.where((abs(arguments[0]) > POLES_UNSURE) & self._some(x), np.nan, x)
        elif name == "Mul":
            overflowed = np.isinf(x) & np.isfinite(arguments[0]) & np.isfinite(arguments[1])
            x = np.where(overflowed & self._some(x), np.copysign(limits.max, x), x)
        if name not in ONE_ROUNDING:
            x = np.where((abs(x) < NEAR_UNDERFLOW * limits.tiny) & self._some(x), 0, x)
            x = self._either_zero(x)
        return np.asarray(x, limits.dtype)

    def _uniform(self, x):
        draws = self.random.uniform(-1, 1, x.shape)
        return self.bias * abs(draws) if self.bias else draws

    def _some(self, x):
        return self.random.random(x.shape) < self.share_taken

    def _noise(self, x):
        return self._uniform(x) * (
            self.places * float(max(np.finfo(each).eps for each in (x.dtype, self.finest)))
        )

    def _shaken(self, x):
        if x is None or x.dtype not in (F32, F64):
            return x
        return np.asarray(np.where(np.isfinite(x) & (x != 0), x + x * self._noise(x), x), x.dtype)

    def _spoilt(self, x):
        """With NaN, 0 or 1 for terms so large that their products may overflow."""
        if x is None or x.dtype not in (F32, F64):
            return x
        is_huge = np.isfinite(x) & (abs(x) > np.finfo(x.dtype).max ** 0.4)
        return np.asarray(
            np.where(is_huge & self._some(x), self.random.choice([np.nan, 0, 1]), x), x.dtype
        )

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

    def misfits(self, candidates, patience=MOST_DISTURBANCES):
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
        while not any(self.is_open) and self._disturbances < MOST_DISTURBANCES:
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
        # Among the subnormals, no relative disturbance moves a value.
        limits = ml_dtypes.finfo(array.dtype)
        is_subnormal = abs(array) < limits.tiny
        return MARGIN * spread + np.where(is_subnormal, float(limits.smallest_subnormal), 0)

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
        disturbed = Disturbed(case.opset, case.types, number, case.exact)
        return disturbed.results(needed_for(names, case.nodes)[0], values, names)

    evaluation = Evaluation(case.opset, case.types, watch)
    return Answer(evaluation.results(case.nodes, values, case.outputs), redo)
