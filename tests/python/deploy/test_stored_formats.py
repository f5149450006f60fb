"""What the first release wrote opens in every later one. Never write `stored/` anew."""

import json
import pickle
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

import plait

STORED = Path(__file__).parents[1] / "stored"
VALUES = np.load(STORED / "values.npz")

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the library is for x86-64")

CALLER = r"""
#include <stdio.h>
#include "classifier.h"

int main(void) {
  const plait_model* model = plait_get_classifier();
  float x[7 * 24];
  int64_t shape[] = {7, 24};
  plait_context* context;
  plait_tensor input = plait_tensor_for(&model->inputs[0], x, shape), y;
  if (fread(x, sizeof x, 1, stdin) != 1 || model->create_context(1, NULL, &context) ||
      model->run(context, &input, 1, &y, 1))
    return 1;
  fwrite(y.data, sizeof(float), 7 * 10, stdout);
}
"""


def assert_right(y):
    np.testing.assert_allclose(y, VALUES["y"], rtol=1e-5)


@pytest.mark.parametrize("name", ["graph.plait", "graph.json"])
def test_a_graph(name):
    assert_right(plait.compile(STORED / name)(VALUES["x"]))


def test_a_pickle():
    assert_right(pickle.loads((STORED / "program.pickle").read_bytes())(VALUES["x"]))


def test_functions():
    text = (STORED / "functions.json").read_text()
    assert json.loads(plait.Lowered.from_json(text).to_json()) == json.loads(text)


@on_x86
def test_a_library():
    assert_right(plait.load(STORED / "classifier.so")(VALUES["x"]))


@on_x86
def test_a_library_from_before_out_takes_it():
    program, y = plait.load(STORED / "classifier.so"), np.zeros_like(VALUES["y"])
    name = program.outputs[0].name
    with pytest.raises(plait.InputError, match=r"must be f32\[7, 10\], but it is f32\[6, 10\]"):
        program.run({"x": VALUES["x"]}, out={name: y[1:]})
    assert not y.any()
    program.run({"x": VALUES["x"]}, out={name: y})
    assert_right(y)


def test_a_program_built_on_the_old_header_runs_a_new_library(tmp_path):
    library = tmp_path / "classifier.so"
    plait.compile(STORED / "graph.plait").save(library)
    line = ["cc", f"-I{STORED}", "-xc", "-", "-xnone", library, "-o", tmp_path / "caller"]
    subprocess.run(line, input=CALLER, text=True, check=True, cwd=STORED)
    y = subprocess.check_output([tmp_path / "caller"], input=VALUES["x"].tobytes(), cwd=tmp_path)
    assert_right(np.frombuffer(y, np.float32).reshape(7, 10))
