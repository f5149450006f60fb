"""Cuts a failing case down, for as long as it goes on failing."""

from dataclasses import replace

import numpy as np

from differential.case import needed_for
from differential.oracle import Evaluation


def pruned(case):
    """Without what its outputs do not need."""
    nodes, needed = needed_for(case.outputs, case.nodes)

    def used(named):
        return {name: value for name, value in named.items() if name in needed}

    inputs, constants, calls = used(case.inputs), used(case.constants), list(map(used, case.calls))
    return replace(case, nodes=nodes, inputs=inputs, constants=constants, calls=calls)


def fed_instead(case, node):
    """With inputs that hold the node's results, in its place."""
    names = list(node.output)
    evaluation = Evaluation(case.opset, case.types)
    results = evaluation.results(case.nodes, case.constants | case.calls[0], names)
    if set(names) & set(case.outputs) or any(isinstance(result, list) for result in results):
        return case
    arrays = dict(zip(names, results, strict=True))
    sizes = {
        found: declared
        for name, shape in case.inputs.items()
        for declared, found in zip(shape, case.calls[0][name].shape, strict=True)
    }
    inputs = {name: [sizes.get(n, n) for n in array.shape] for name, array in arrays.items()}
    nodes = [other for other in case.nodes if other is not node]
    return replace(case, nodes=nodes, inputs=case.inputs | inputs, calls=[case.calls[0] | arrays])


def resized(case, old, new):
    """With every axis of one size cut short."""

    def cut(named):
        return {
            name: np.array(x[tuple(slice(new if n == old else n) for n in x.shape)], order="C")
            for name, x in named.items()
        }

    inputs = {name: [new if n == old else n for n in sizes] for name, sizes in case.inputs.items()}
    return replace(case, inputs=inputs, constants=cut(case.constants), calls=[cut(case.calls[0])])


def simpler(case):
    """Cases to try in its place, the boldest first."""
    if len(case.calls) > 1:
        yield from (replace(case, calls=[feeds]) for feeds in case.calls)
        return
    if len(case.outputs) > 1:
        yield from (replace(case, outputs=[name]) for name in case.outputs)
        for name in case.outputs:
            yield replace(case, outputs=[other for other in case.outputs if other != name])
    else:
        tensors = [node for node in case.nodes if "Sequence" not in node.op_type]
        yield from (replace(case, outputs=node.output[:1]) for node in tensors[:-1])
    for node in reversed(case.nodes):
        if (other := fed_instead(case, node)) is not case:
            yield other
    shapes = {name: list(array.shape) for name, array in case.calls[0].items()}
    if shapes != case.inputs:
        yield replace(case, inputs=shapes)
    if case.threads > 1:
        yield replace(case, threads=1)
    for size in sorted({size for shape in shapes.values() for size in shape if size > 1})[::-1]:
        yield from (resized(case, size, new) for new in dict.fromkeys([1, (size + 1) // 2]))


def shrink(case, fails, most_tries=150):
    for_now = case
    while for_now is not None:
        case, for_now = for_now, None
        for other in simpler(case):
            most_tries -= 1
            if most_tries < 0:
                break
            if fails(pruned(other)):
                for_now = pruned(other)
                break
    return case
