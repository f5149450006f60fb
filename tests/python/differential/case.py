"""A graph, the calls to make of it, and the options to compile it with."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

BOOL, F16, BF16, F32, F64 = map(np.dtype, [bool, "f2", ml_dtypes.bfloat16, "f4", "f8"])
I8, I16, I32, I64, U8, U16, U32, U64 = (np.dtype(f"{k}{n}") for k in "iu" for n in (1, 2, 4, 8))
SMALL_FLOATS = [
    np.dtype(f"float{name}") for name in ["8_e4m3fn", "8_e4m3fnuz", "8_e5m2", "8_e5m2fnuz"]
]
SMALL_INTEGERS = [np.dtype("int4"), np.dtype("uint4")]
FLOATS = [F16, BF16, F32, F64]
INTEGERS = [I8, I16, I32, I64, U8, U16, U32, U64]
MICROSOFT = "com.microsoft"


class FaultError(Exception):
    """Something that plait got wrong. Shrinking keeps the kind."""

    def __init__(self, kind, detail):
        super().__init__(kind, detail)
        self.kind, self.detail = kind, detail


def is_float(dtype):
    return dtype in FLOATS or dtype in SMALL_FLOATS


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(dtype)


def attributes_of(node):
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def reads_of(node):
    """The names that a node takes from around it, in its subgraphs too."""
    names = {name for name in node.input if name}
    for graph in (each.g for each in node.attribute if each.HasField("g")):
        inner = {value.name for value in graph.output}.union(*map(reads_of, graph.node))
        names |= inner - {value.name for value in graph.input} - made_by(graph.node)
    return names


def made_by(nodes):
    return {name for node in nodes for name in node.output}


def needed_for(outputs, nodes):
    """The nodes that some outputs depend on, and the names."""
    names, kept = set(outputs), []
    for node in reversed(nodes):
        if names.intersection(node.output):
            kept.insert(0, node)
            names |= reads_of(node)
    return kept, names


def model_of(opset, nodes, inputs, outputs, constants=None):
    weights = [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(nodes, "main", inputs, outputs, weights)
    versions = {"": opset} | {node.domain: 1 for node in nodes if node.domain}
    imports = [helper.make_opsetid(*each) for each in versions.items()]
    return helper.make_model(graph, ir_version=11, opset_imports=imports)


@dataclass(frozen=True)
class Case:
    opset: int
    nodes: list
    inputs: dict  # The declared sizes of each: numbers and names.
    constants: dict
    outputs: list
    types: dict  # The element type of every name.
    calls: list  # The inputs' arrays, for each run of the one program.
    exact: bool = False
    threads: int = 1
    precision: str = "f32"

    def options(self):
        return {"exact": self.exact, "threads": self.threads, "precision": self.precision}

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, code_of(self.types[name]), sizes)
            for name, sizes in self.inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        return model_of(self.opset, self.nodes, inputs, outputs, self.constants)

    def __str__(self):
        model = self.model()
        model.graph.ClearField("initializer")
        lines = [onnx.printer.to_text(model), str(self.options())]
        for name, array in (self.constants | self.calls[0]).items():
            role = "constant" if name in self.constants else "input"
            lines.append(f"{role} {name}: {describe(array)}")
        return "\n".join(lines)


def describe(array):
    if isinstance(array, list):
        return f"[{', '.join(map(describe, array))}]"
    values = np.array2string(array.ravel(), threshold=16, max_line_width=400)
    return f"{array.dtype}{list(array.shape)} {values}"
