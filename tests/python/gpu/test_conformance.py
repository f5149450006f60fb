"""A fixed sample of the node cases that pass on the CPU. suite.py runs them all."""

import zlib

import pytest

from gpu.cases import check_node_case
from operators.node_suite import CASES, kind_of
from support.platforms import chosen, worker

# One case in so many, by a hash of its name and the platform's.
SPARSENESS = {
    "pocl": 150,
    "newer-pocl": 50,
    "oclgrind": 50,
    "emulated-cuda": 200,
    "emulated-hip": 200,
    "cuda": 4,
    "hip": 4,
}
SAMPLE = [
    pytest.param(platform, case, id=f"{platform}-{case.name}")
    for platform in chosen()
    for case in CASES
    if kind_of(case) == "passing"
    and zlib.crc32(f"{platform} {case.name}".encode()) % SPARSENESS[platform] == 0
]


@pytest.mark.device
@pytest.mark.parametrize(("platform", "case"), SAMPLE)
def test_case(platform, case):
    check_node_case(worker(platform), case)
