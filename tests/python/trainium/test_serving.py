"""How a module reaches a device, seen by stand-ins for AWS's package and for JAX."""

import sys
import types
from collections import Counter

import numpy as np
import pytest

import plait
from plait import _nki
from plait.nki_simulator import Simulator
from support.graphs import assert_results, build, normal
from support.networks import encoder
from trainium.cases import MATRIX

pytestmark = pytest.mark.filterwarnings("ignore::plait.SimulatedWarning")

V, W = normal(5, 6), normal(6, 4)
LAYERS = build("float[m, 5] x", "p = MatMul(x, v)  h = Relu(p)  y = MatMul(h, w)", v=V, w=W)


def emitted(command, save, tmp_path, model):
    command("compile", save(model), "--target", "nki", "--emit", "out")
    simulator = Simulator((tmp_path / "out/model.py").read_text(), "trn2")
    simulator.module.__file__ = tmp_path / "out/model.py"
    return simulator


def test_an_encoder_is_one_launch_that_returns_only_its_output(command, save, tmp_path):
    simulator = emitted(command, save, tmp_path, encoder())
    feeds = {"ids": np.arange(10).reshape(2, 5), "mask": normal(2, 1, 1, 5)}
    returned = []

    def launch(kernel, *arguments):
        returned.append(kernel(*arguments))
        return returned[-1]

    module = simulator.module
    (y,) = module.run(module.load_weights(), *feeds.values(), launch=launch)
    assert len(plait.compile(encoder(), "nki").kernels) > 5
    assert [array.size for array in returned] == [y.size]
    np.testing.assert_allclose(y, plait.compile(encoder())(**feeds), atol=1e-4)


def test_the_host_comes_between_parts_where_it_must(command, save, tmp_path):
    body = "e = Exp(x)  s = Softmax(e)  i = ArgMax<axis=1>(s)  f = Cast<to=1>(i)  y = Mul(s, f)"
    model, x = build(MATRIX, body), normal(3, 7)
    simulator = emitted(command, save, tmp_path, model)
    (y,) = simulator.module.run([], x)
    np.testing.assert_allclose(y, plait.compile(model)(x), atol=1e-5)
    assert len(simulator.launches) == 2


@pytest.fixture
def jax(monkeypatch):
    """It counts transfers, and compiles as JAX would: once for each function and sizes."""
    module = types.ModuleType("jax")
    module.counts = Counter()

    class OnDevice(np.ndarray):
        pass

    def device_put(array):
        module.counts["bytes sent"] += array.nbytes
        return array.view(OnDevice)

    def jit(kernel, static_argnums):
        seen = set()

        def compiled(*given):
            key = tuple(x if n in static_argnums else x.shape for n, x in enumerate(given))
            module.counts["compiles"] += key not in seen
            seen.add(key)
            sent = [device_put(x) if type(x) is np.ndarray else x for x in given]
            return kernel(*(np.asarray(x) if isinstance(x, OnDevice) else x for x in sent))

        return compiled

    module.device_put, module.jit, module.device_get = device_put, jit, lambda arrays: arrays
    module.default_backend = lambda: "neuron"
    monkeypatch.setitem(sys.modules, "jax", module)
    return module


def test_later_calls_compile_nothing_and_send_only_their_inputs(jax, monkeypatch):
    monkeypatch.setattr(_nki, "_has_hardware", lambda: True)
    monkeypatch.setattr(_nki, "_aws_package", lambda: jax)
    monkeypatch.setattr(_nki, "_import_for_aws", lambda text: Simulator(text, "trn2").module)
    program = plait.compile(LAYERS, "nki")
    inputs = [normal(3, 5, seed=seed) for seed in range(3)]
    for x in inputs:
        assert_results(program, {"x": x}, np.maximum(x @ V, 0) @ W)
    assert jax.counts == {"compiles": 1, "bytes sent": sum(x.nbytes for x in [V, W, *inputs])}

    other = build("float[m, 5] x", "p = MatMul(x, v)  h = Relu(p)  y = MatMul(h, w)", v=V, w=-W)
    assert_results(plait.compile(other, "nki"), {"x": x}, np.maximum(x @ V, 0) @ -W)


def test_aws_package_is_preferred(monkeypatch):
    """Its `simulate` answers without running the kernel."""
    package = types.ModuleType("nki")
    package.jit = lambda kernel: kernel
    package.simulate = lambda kernel: lambda x: np.full_like(x, 7)
    package.isa = package.language = package
    for name in ["nki", "nki.isa", "nki.language"]:
        monkeypatch.setitem(sys.modules, name, package)
    with pytest.warns(plait.SimulatedWarning, match="AWS's simulator"):
        assert (plait.compile(build(MATRIX, "y = Softmax(x)"), "nki")(normal(2, 3)) == 7).all()
