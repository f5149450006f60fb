"""Small valid ONNX graphs of the kinds that compilers and runtimes have got wrong.

CASES maps a name to a function returning (model, feeds, expected): one feeds dict and one list of
expected outputs per run. Run all feeds of a case, in order, on one program. Expected values come
from numpy and the operator spec. Shapes, dtypes, integers, booleans and the places of NaN and
infinity must match exactly; other floats within RTOL and ATOL.
"""

import numpy as np

import plait
from operators.edges import floats, indexing, integers, shapes, structure, windows  # noqa: F401
from operators.edges.making import CASES

RTOL, ATOL = 1e-5, 1e-6


def check_edge_case(target, name):
    model, runs, results = CASES[name]()
    program = plait.compile(model, target)
    for feeds, expected in zip(runs, results, strict=True):
        for found, wanted in zip(program.run(feeds).values(), expected, strict=True):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found, wanted, RTOL, ATOL, strict=True)
            else:
                np.testing.assert_array_equal(found, wanted, strict=True)
