"""Weights are constants of a program, and yet no answer is stale."""

import gc
import warnings
import weakref

import numpy as np
import pytest
import safetensors.torch
import torch
from eager import assert_same, compiled
from torch import nn

from plait.torch import FallbackWarning

X = torch.linspace(-1, 1, 24).reshape(3, 8)


def layer():
    return nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)).eval()


def agree(ours, model):
    assert_same(ours(X), model(X))


def train_a_step(model):
    with torch.enable_grad():
        model(X).sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()


CHANGES = {
    "in place": lambda m: m[0].weight.mul_(2),
    "one element through .data": lambda m: m[0].weight.data[3, 5].add_(1),
    "through NumPy": lambda m: m[0].weight.detach().numpy().fill(0.5),
    "a buffer": lambda m: m[1].running_mean.add_(1),
    "new data": lambda m: setattr(m[0].weight, "data", torch.randn(8, 8)),
    "transposed data": lambda m: setattr(m[0].weight, "data", m[0].weight.data.t()),
    "a new parameter": lambda m: setattr(m[0], "bias", nn.Parameter(torch.randn(8))),
    "a state dict": lambda m: m.load_state_dict(layer().state_dict()),
    "an assigned state dict": lambda m: m.load_state_dict(layer().state_dict(), assign=True),
    "an optimizer": train_a_step,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_is_seen(change, programs):
    model = layer()
    ours = compiled(model)
    before = ours(X)
    assert len(programs[0].inputs) == 1
    change(model)
    assert not torch.allclose(model(X), before)
    agree(ours, model)


def test_a_new_shape_is_seen():
    warnings.simplefilter("ignore", FallbackWarning)  # Some versions of Dynamo do not trace again.
    model = nn.Linear(8, 4, bias=False)
    ours = compiled(model)
    agree(ours, model)
    model.weight.data = model.weight.data[:3]
    agree(ours, model)


def test_a_change_in_inference_mode_is_seen():
    with torch.inference_mode():
        model = layer()
        ours = compiled(model)
        agree(ours, model)
        model[0].weight.mul_(2)
        agree(ours, model)


def test_every_function_of_a_weight_sees_its_change():
    model = layer()
    first, second = compiled(model), compiled(lambda x: model(x).clone())
    for _ in range(2):
        agree(first, model)
        agree(second, model)
        model[0].weight.data.add_(1)


def test_another_part_of_the_same_storage_is_a_change():
    model, biases = layer(), torch.randn(2, 8)
    ours = compiled(model)
    for bias in biases:
        model[0].bias.data = bias
        agree(ours, model)


def test_reading_weights_compiles_nothing_and_moves_nothing(programs):
    model = layer()
    ours = compiled(model)
    address = model[0].weight.data_ptr()
    for _ in range(3):
        agree(ours, model)
        assert model[0].weight.data_ptr() == address
        model.load_state_dict(model.state_dict())
    assert len(programs) == 1


def test_calls_do_not_hash_weights_again(monkeypatch):
    model = layer()
    ours = compiled(model)
    expected = ours(X)
    monkeypatch.delattr("hashlib.sha256")
    assert_same(ours(X), expected)


def test_weights_that_keep_changing_become_inputs(programs):
    model = layer()
    ours = compiled(model)
    for _ in range(8):
        agree(ours, model)
        model[0].bias.add_(1)
        model[0].weight = nn.Parameter(torch.randn(8, 8))
    assert [len(program.inputs) for program in programs] == [1, 1, 1, 3]


def test_modules_that_share_a_graph_each_keep_a_program(programs):
    models = [layer() for _ in range(4)]
    ours = compiled(lambda model, x: model(x))
    for model in models * 2:
        assert_same(ours(model, X), model(X))
    assert [len(program.inputs) for program in programs] == [1] * 4


def test_a_program_is_freed_with_its_weights(programs):
    ours, kept, dropped = compiled(lambda model, x: model(x)), layer(), layer()
    ours(kept, X)
    ours(dropped, X)
    program = weakref.ref(programs.pop())
    del dropped
    gc.collect()
    assert program() is None


def test_memory_that_others_can_write_is_an_input(programs):
    model, array = layer(), np.ones(8, np.float32)
    model[0].bias.data = torch.from_numpy(array)
    lent = model[0].weight.detach().numpy()
    model[1].weight.share_memory_()
    ours = compiled(model)
    for _ in range(2):
        agree(ours, model)
        array += 1
        lent += 1
    assert [len(program.inputs) for program in programs] == [4]


def test_weights_in_a_mapped_file_are_constants(tmp_path, programs):
    path = tmp_path / "weights.safetensors"
    safetensors.torch.save_file(layer().state_dict(), path)
    model, state = layer(), safetensors.torch.load_file(path)
    model.load_state_dict(state, assign=True)
    expected, ours = model(X), compiled(model)
    assert_same(ours(X), expected)
    state["0.weight"][2] += 1
    assert not torch.allclose(model(X), expected)
    agree(ours, model)
    assert [len(program.inputs) for program in programs] == [1, 1]


def test_a_buffer_that_the_model_updates_is_an_input(programs):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.zeros(8))

        def forward(self, x):
            return self.total.add_(x.sum(0)) * 2

    ours, theirs = compiled(Total()), Total()
    for _ in range(3):
        agree(ours, theirs)
    assert len(programs) == 1


def test_weights_are_inputs_on_request(programs):
    model = layer()
    ours = compiled(model, constant_weights=False)
    for _ in range(2):
        agree(ours, model)
        model[0].weight.mul_(2)
    assert [len(program.inputs) for program in programs] == [7]
