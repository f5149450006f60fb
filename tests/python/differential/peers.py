"""Holds one step of the reference evaluator against two other implementations of ONNX.

Each of ONNX Runtime and the `onnx` package's evaluator gets some valid nodes wrong, and lacks
others, so an element stands if either bears it out. Both see the very inputs that plait saw, so
no error is handed on from node to node, and only that one operator's rounding is excused.
"""

import functools
import math
import warnings

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnx.reference import ReferenceEvaluator

from differential.case import F16, F32, F64, FaultError, attributes_of, describe, is_float
from differential.oracle import CHOOSES, DISTURBANCES, EXACT, TYPED, Answer, Disturbed
from differential.single import alone
from differential.sums import ATTENTIONS, largest_finite, spelled_out

# It has few kernels for later opsets, which add types and operators but change no meaning.
NEWEST_FOR_ONNXRUNTIME = 25
ORDERS = CHOOSES | {"ArgMin", "ArgMax", "Hardmax", "TopK", "Unique", "Sign", "Shrink"}


def is_unspecified(node, arguments, results):
    """Whether the standard leaves the result open; docs/operators.md says what plait gives."""
    name = node.op_type
    x = arguments[0]
    floats = [a for a in arguments if isinstance(a, np.ndarray) and is_float(a.dtype)]
    if name == "DynamicQuantizeLinear" and 0 < abs(x).max(initial=0) < np.finfo(F32).tiny:
        return True  # The scale may round to 0.
    chooses = name in ORDERS or attributes_of(node).get("reduction") in (b"min", b"max")
    if chooses or name.endswith("QuantizeLinear"):
        return any(np.isnan(array).any() for array in floats)
    if name in ("Einsum", "Det"):  # Whether a factor is taken out of a sum.
        return not all(np.isfinite(array).all() for array in floats)
    if name == "LogSoftmax":  # Its function body gives NaN, and both peers give the limit.
        return np.isposinf(x).any()
    if name in ATTENTIONS:  # Whether a key, a value or a bias that is hidden still counts.
        query, keys, values = ATTENTIONS[name]
        operands = [a for n, a in enumerate(arguments) if n in (query, *keys, *values)]
        mask = arguments[3] if name == "Attention" and len(arguments) > 3 else None
        if mask is not None and attributes_of(node).get("is_causal") and not (mask < np.inf).all():
            return True
        return not all(np.isfinite(array).all() for array in operands if array is not None)
    if name in ("Div", "Mod") and not floats:
        divisor = arguments[1]
        return (divisor == 0).any() or (
            (x == np.iinfo(x.dtype).min).any() and (divisor == -1).any()
        )
    if name in ("Cast", "CastLike") and is_float(x.dtype):
        to = results[0].dtype
        if is_float(to) or to.kind == "b":
            return False
        limits, x = ml_dtypes.iinfo(to), x.astype(F64)
        return not ((x > limits.min - 1.0) & (x < limits.max + 1.0)).all()
    return False


@functools.lru_cache(64)
def _session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _backward_slices(node, arguments):
    """The start, the end and the size of each axis that the node slices with a negative step."""
    if node.op_type != "Slice" or len(arguments) < 5 or arguments[4] is None:
        return []
    x, starts, ends, axes, steps = arguments
    sizes = [x.shape[axis] for axis in (range(len(steps)) if axes is None else axes)]
    return [each[:3] for each in zip(starts, ends, sizes, steps, strict=True) if each[3] < 0]


def by_onnxruntime(node, arguments, opset):
    name, x = node.op_type, arguments[0]
    if name == "QuantizeLinear" and x.dtype == F16:
        raise NotImplementedError("it divides in f32, and not in the scale's type")
    if name == "MaxPool" and np.isneginf(x).any():
        raise NotImplementedError("it starts from the least finite number")
    if name == "GroupQueryAttention" and largest_finite(arguments[2]) > 1e35:
        raise NotImplementedError("it adds the values up before it divides, and so overflows")
    model, feeds = alone(node, arguments, min(opset, NEWEST_FOR_ONNXRUNTIME), shaped=False)
    return _session(model).run(None, feeds)


def _has_small_quotients(x, scales):
    return (abs(x.astype(F64)) < 2**15 * abs(scales.astype(F64)).min(initial=np.inf)).all()


def _refuse_what_onnx_gets_wrong(node, arguments, opset):
    name, x, attributes = node.op_type, arguments[0], attributes_of(node)
    if name == "MaxPool" and "pads" in attributes and set(attributes.get("strides", [1])) == {1}:
        raise NotImplementedError("it misreads the pads of a window that has no strides")
    if name == "AveragePool" and attributes.get("ceil_mode"):
        raise NotImplementedError("it pads for the last window, and at both ends")
    if name == "ConvTranspose" and attributes.get("group", 1) > 1 and len(arguments) > 2:
        raise NotImplementedError("it gives every group the first group's bias")
    if name == "ReduceMean" and not is_float(x.dtype):
        raise NotImplementedError("its sum wraps")
    may_saturate = name.startswith("Cast") and attributes.get("to") != onnx.TensorProto.FLOAT16
    if may_saturate and opset < 24 and is_float(x.dtype) and np.isinf(x).any():
        raise NotImplementedError("it saturates infinities as later opsets do")
    if name == "MaxPool" and attributes.get("auto_pad") == b"SAME_LOWER":
        raise NotImplementedError("it rounds the number of windows down")
    if any(start < -size for start, _, size in _backward_slices(node, arguments)):
        raise NotImplementedError("it does not clamp a start that lies before the axis")
    if any(end in (2**31 - 1, 2**63 - 1) for _, end, _ in _backward_slices(node, arguments)):
        raise NotImplementedError("going backwards, it takes the largest end for a position")
    if name == "PRelu" and not np.isfinite(arguments[1]).all():
        raise NotImplementedError("it multiplies zeros by the slope")
    if name.endswith("Pool") and np.isnan(x).any():
        raise NotImplementedError("it takes NaN for padding")
    if name == "QuantizeLinear" and not _has_small_quotients(x, arguments[1]):
        raise NotImplementedError("it converts to i32 before it saturates")
    if name in ("Erf", "Resize", "GridSample") and x.dtype == F64:
        raise NotImplementedError("it works partly in f32")


def by_onnx(node, arguments, opset, wide=F64):
    """In f64 where that means the same, since its formulas are not chosen for accuracy.

    In f32, it shows where the plain formula overflows or underflows.
    """

    def widened(array):
        return array.astype(wide) if getattr(array, "dtype", None) == F32 else array

    _refuse_what_onnx_gets_wrong(node, arguments, opset)
    name, x, attributes = node.op_type, arguments[0], attributes_of(node)
    if opset < 13 and name in ("Softmax", "LogSoftmax", "Hardmax"):
        # It has only the newer meaning, which is the older one on a matrix.
        axis = attributes.get("axis", 1)
        matrix = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
        newer = helper.make_node(name, ["x"], ["y"])
        return [by_onnx(newer, [matrix], 13, wide)[0].reshape(x.shape)]
    if name == "MatMulNBits":
        weights, bias = spelled_out(node, arguments)
        return [widened(x) @ weights + bias]
    if name == "BatchNormalization":
        opset = max(opset, 15)  # Its older one always trains.
    if name == "GroupNormalization" and opset >= 21:  # Its variance cancels in f32.
        attributes["stash_type"] = onnx.TensorProto.DOUBLE
        node = helper.make_node(name, node.input, node.output, **attributes)
    if node.op_type not in TYPED | EXACT and "Quantize" not in node.op_type:
        arguments = list(map(widened, arguments))
    model, feeds = alone(node, arguments, opset)
    with warnings.catch_warnings(action="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)


def _in_type(peer, x, dtype):
    """The `onnx` package has worked in f64, and ONNX Runtime gives 8-bit floats as bytes."""
    if peer != "onnxruntime":
        return x.astype(dtype)
    return x.view(dtype) if x.dtype == np.uint8 and dtype.name.startswith("float8") else x


def _flat(results):
    return [np.asarray(x) for each in results for x in (each if isinstance(each, list) else [each])]


class Peers:
    def __init__(self, tally, announce, has_onnxruntime=True):
        """`announce` is told who is at work, so that a crash can be laid at the right door."""
        self.tally, self.announce = tally, announce
        self.all = {"onnxruntime": by_onnxruntime} if has_onnxruntime else {}
        self.all |= {"onnx": by_onnx, "onnx in f32": functools.partial(by_onnx, wide=F32)}

    def _ask(self, peer, node, arguments, opset):
        self.announce(peer)
        try:
            return _flat(self.all[peer](node, arguments, opset))
        except Exception:
            return None
        finally:
            self.announce("plait")

    def all_accept(self, node, arguments, opset):
        """Whether a node that plait refuses is evidently valid."""
        return "onnxruntime" in self.all and all(
            self._ask(peer, node, arguments, opset) is not None for peer in self.all
        )

    def confirm(self, node, arguments, results, opset):
        name = node.op_type
        results = _flat(results)
        if is_unspecified(node, arguments, results):
            self.tally["steps left open by the standard"] += 1
            return

        # The standard's function bodies have f32 constants and statistics, even for f64.
        schema = None if node.domain else onnx.defs.get_schema(name, opset)
        has_body = schema and (schema.has_function or schema.has_context_dependent_function)
        finest = F32 if has_body or name == "LRN" else F64  # LRN's alpha / size is an f32 too.

        def redo(number, positions):
            disturbed = Disturbed(opset, {}, number, finest=finest)
            arrays = _flat(disturbed.step(node, arguments))
            return [arrays[n] for n in positions]

        answer, said = Answer(results, redo), {}
        for peer in self.all:
            theirs = self._ask(peer, node, arguments, opset)
            if theirs is None or len(theirs) != len(results):
                continue
            said[peer] = [
                _in_type(peer, x, mine.dtype) for x, mine in zip(theirs, results, strict=True)
            ]
            doubts = answer.misfits(said.values(), 5 if peer == "onnxruntime" else DISTURBANCES)
            if not any(doubt.any() for doubt in doubts):
                break
        if not said:
            self.tally["steps that no peer could take"] += 1
            return
        doubts = answer.misfits(said.values())
        if not any(doubt.any() for doubt in doubts):
            self.tally[f"steps confirmed by {list(said)[-1]}"] += 1
            if len(said) > 1:
                self.tally[f"onnxruntime outvoted on {name}"] += 1
            return
        n = next(n for n, doubt in enumerate(doubts) if doubt.any())
        lines = [f"{name} {attributes_of(node)} in opset {opset}, output {n}"]
        lines += [f"  given {describe(array)}" for array in arguments if array is not None]
        for who, arrays in ({"plait": results} | said).items():
            is_alike = doubts[n].shape == arrays[n].shape
            lines.append(f"  {who}: {describe(arrays[n][doubts[n]] if is_alike else arrays[n])}")
        if doubts[n].shape == getattr(arguments[0], "shape", None):
            lines.append(f"  where the input is {describe(arguments[0][doubts[n]])}")
        raise FaultError(f"disputed {name}", "\n".join(lines))
