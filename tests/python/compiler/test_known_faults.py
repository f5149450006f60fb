"""Each graph of known_faults.py, with all of its runs on one program."""

import pytest

from support.device_cases import check_known_fault
from support.known_faults import CASES
from support.platforms import POCL, REAL, on


@pytest.mark.parametrize("name", CASES)
def test_known_fault(name):
    check_known_fault("cpu", name)


@pytest.mark.parametrize("name", CASES)
@on(*POCL, *REAL)
def test_known_fault_on_a_device(target, name):
    check_known_fault(target, name)
