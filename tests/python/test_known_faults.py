"""Each graph of known_faults.py, with all of its runs on one program."""

import numpy as np
import pytest

import plait
from known_faults import ATOL, CASES, RTOL


@pytest.mark.parametrize("name", CASES)
def test_known_fault(name):
    model, runs, results = CASES[name]()
    program = plait.compile(model)
    for feeds, expected in zip(runs, results, strict=True):
        for found, wanted in zip(program.run(feeds).values(), expected, strict=True):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found, wanted, RTOL, ATOL, strict=True)
            else:
                np.testing.assert_array_equal(found, wanted, strict=True)
