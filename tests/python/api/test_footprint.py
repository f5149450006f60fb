"""What importing plait, and compiling with it, bring into a process."""

from support.graphs import build
from support.processes import printed


def test_numpys_own_types_need_no_ml_dtypes(save):
    script = """
import sys, numpy, plait
plait.compile(sys.argv[1])(numpy.ones(4, "f4")[::-1])
print("ml_dtypes" in sys.modules)
"""
    assert printed(script, save(build("float[4] x", "y = Relu(x)"))) == ["False"]
