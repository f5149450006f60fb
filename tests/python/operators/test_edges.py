"""Each graph of edges/, with all of its runs on one program."""

import pytest

from operators.edges import CASES, check_edge_case
from support.platforms import POCL, REAL, on


@pytest.mark.parametrize("name", CASES)
def test_edge_case(name):
    check_edge_case("cpu", name)


@pytest.mark.parametrize("name", CASES)
@on(*POCL, *REAL)
def test_edge_case_on_a_device(target, name):
    check_edge_case(target, name)
