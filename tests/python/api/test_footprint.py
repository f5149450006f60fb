"""What importing plait, and compiling with it, bring into a process."""

import os
import subprocess
import sys
from pathlib import Path

import plait
from support.graphs import build


def printed(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    settings = os.environ | {"PYTHONPATH": str(Path(plait.__file__).parents[1])}
    return subprocess.check_output(command, env=settings, text=True).split()


def test_numpys_own_types_need_no_ml_dtypes(save):
    script = """
import sys, numpy, plait
plait.compile(sys.argv[1])(numpy.ones(4, "f4")[::-1])
print("ml_dtypes" in sys.modules)
"""
    assert printed(script, save(build("float[4] x", "y = Relu(x)"))) == ["False"]
