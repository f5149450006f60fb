"""Runs one node by itself in the reference evaluator."""

import functools

import onnx
from onnx import helper

import plait
from differential.case import code_of, model_of

INVALID = (plait.ModelError, plait.InputError, ValueError)
MOST_REMEMBERED = 400


def remembering(function):
    """For a function of a node, its arguments and settings. Arrays are known by identity.

    A draft, the oracle, the peers and each disturbance all ask about the same steps.
    """
    recent = {}

    @functools.wraps(function)
    def remembered(node, arguments, *settings):
        key = (id(node), *map(id, arguments), *settings)
        # An entry holds on to the objects, so that no others get their identities.
        entry = recent.pop(key, None) or (function(node, arguments, *settings), node, *arguments)
        recent[key] = entry
        if len(recent) > MOST_REMEMBERED:
            del recent[next(iter(recent))]
        return entry[0]

    return remembered


def alone(node, arguments, opset, shaped=True):
    """A model of just this node, and its inputs."""
    feeds = {f"i{n}": array for n, array in enumerate(arguments) if array is not None}
    single = onnx.NodeProto(
        op_type=node.op_type,
        domain=node.domain,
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


@remembering
def evaluate_node(node, arguments, opset):
    return list(plait.evaluate(*alone(node, arguments, opset)).values())
