"""What importing plait, and compiling with it, leave in a process."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import plait
from graphs import build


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


def test_the_compilers_code_does_not_stay_resident(save):
    script = """
import re, sys, numpy, plait
def megabytes():
    return int(re.search(r"RssFile:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10
before = megabytes()
for _ in range(2):
    y = plait.compile(sys.argv[1], cache=False)(numpy.ones((8, 1024), "f4"))
print(megabytes() - before, y.min(), y.max())
"""
    model = build("float[8, 1024] x", "y = MatMul(x, w)", w=np.ones((1024, 512), np.float32))
    grown, least, most = printed(script, save(model))
    assert int(grown) < 10
    assert least == most == "1024.0"
