"""Weights are constants of a program, and yet no answer is stale."""

import ctypes
import gc
import warnings
import weakref

import numpy as np
import pytest
import safetensors.torch
import torch
from eager import assert_same, compiled
from torch import nn

from plait.torch import FallbackWarning, _weights

X = torch.linspace(-1, 1, 24).reshape(3, 8)


def layer():
    return nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)).eval()


def agree(ours, model):
    assert_same(ours(X), model(X))


def wide_layer():
    """Its weight has whole pages, which are not hashed."""
    return nn.Linear(8, 2048)


@pytest.fixture
def watches(monkeypatch):
    """The size of each that has been started, for which all of its bytes were hashed."""
    sizes, original = [], _weights.Watch

    def start_and_record(address, size, is_pinned):
        sizes.append(size)
        return original(address, size, is_pinned)

    monkeypatch.setattr(_weights, "Watch", start_and_record)
    return sizes


def through_a_file(model, path):
    safetensors.torch.save_file(model.state_dict(), path)
    return safetensors.torch.load_file(path)


def write_and_clone_lazily(model):
    model[0].weight.add_(1)
    model.snapshot = torch._lazy_clone(model[0].weight.detach())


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
    "before a lazy clone": write_and_clone_lazily,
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


def floats_at(address, weight):
    return np.ctypeslib.as_array((ctypes.c_float * weight.numel()).from_address(address))


POINTERS = {
    "NumPy": lambda weight: weight.numpy().reshape(-1),
    "DLPack": lambda weight: np.from_dlpack(weight).reshape(-1),
    "data_ptr": lambda weight: floats_at(weight.data_ptr(), weight),
}


@pytest.mark.parametrize("pointer", POINTERS.values(), ids=POINTERS)
@pytest.mark.parametrize("home", ["memory", "file"])
def test_a_write_through_an_earlier_pointer_is_seen(pointer, home, tmp_path, programs):
    model = wide_layer()
    if home == "file":
        model.load_state_dict(through_a_file(model, tmp_path / "weights"), assign=True)
    ours, elements = compiled(model), pointer(model.weight.detach())
    agree(ours, model)
    for position in (9000, 0):
        elements[position] = 5
        assert model.weight.flatten()[position] == 5
        agree(ours, model)
    assert [len(program.inputs) for program in programs] == [1, 1, 1]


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


def test_calls_do_not_hash_weights_again(monkeypatch, watches):
    monkeypatch.setattr(torch, "_lazy_clone", torch.clone)  # As it is on CUDA's side streams.
    model = wide_layer()
    ours = compiled(model)
    for _ in range(3):
        agree(ours, model)
    assert sorted(watches) == [model.bias.nbytes, model.weight.nbytes]


def test_weights_are_not_marked_as_copy_on_write():
    """PyTorch would refuse to capture them in a CUDA graph."""
    model = layer()
    compiled(model)(X)
    assert not any(map(torch._C._is_cow_tensor, model.parameters()))


def test_only_a_weights_own_part_of_a_storage_is_watched(watches, programs):
    model, flat = nn.Linear(8, 8, bias=False), torch.randn(1000)
    model.weight.data = flat[100:164].view(8, 8)
    ours = compiled(model)
    for position in (99, 164, 100, 163):
        agree(ours, model)
        flat[position] += 1
    agree(ours, model)
    assert watches == [model.weight.nbytes] * 3
    assert len(programs) == 3


def test_a_storage_that_is_freed_and_filled_again_is_a_change():
    model = wide_layer()
    ours, storage = compiled(model), model.weight.untyped_storage()
    agree(ours, model)
    storage.resize_(0)
    storage.resize_(model.weight.nbytes)
    model.weight.data.normal_()
    agree(ours, model)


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


def test_a_write_to_shared_memory_is_seen(tmp_path):
    model, path = wide_layer(), tmp_path / "weight"
    model.weight.detach().numpy().tofile(path)
    model.weight.data = torch.from_numpy(np.memmap(path, np.float32, shape=(2048, 8)))
    ours = compiled(model)
    agree(ours, model)
    np.memmap(path, np.float32)[9000] = 5
    assert model.weight.flatten()[9000] == 5
    agree(ours, model)


class OnGpu(torch.Tensor):
    """Stands in for a weight that a captured graph or a kernel could write to."""

    is_cpu = False


@pytest.mark.parametrize(("is_frozen", "inputs"), [(False, 3), (True, 1)])
def test_weights_on_a_gpu_are_inputs_unless_frozen(is_frozen, inputs, monkeypatch, programs):
    def contents_on_gpu(weight, is_frozen):
        return _weights.contents_of(weight.as_subclass(OnGpu), is_frozen)

    monkeypatch.setattr("plait.torch._runner.contents_of", contents_on_gpu)
    model = nn.Linear(8, 8)
    agree(compiled(model, frozen_weights=is_frozen), model)
    assert [len(program.inputs) for program in programs] == [inputs]


def test_frozen_weights_are_not_watched_but_may_be_replaced(watches, programs):
    model = layer()
    ours = compiled(model, frozen_weights=True)
    for _ in range(2):
        agree(ours, model)
        agree(ours, model)
        model[0].weight.data = torch.randn(8, 8)
    assert len(programs) == 2
    assert not watches


def test_freezing_leaves_other_functions_watching():
    model = layer()
    frozen, watching = compiled(model, frozen_weights=True), compiled(lambda x: model(x).clone())
    frozen(X)
    watching(X)
    model[0].weight.add_(1)
    agree(watching, model)


def test_weights_in_a_mapped_file_are_constants(tmp_path, programs):
    model, state = layer(), through_a_file(layer(), tmp_path / "weights")
    model.load_state_dict(state, assign=True)
    expected, ours = model(X), compiled(model)
    assert_same(ours(X), expected)
    state["0.weight"][2] += 1
    assert not torch.allclose(model(X), expected)
    agree(ours, model)
    assert [len(program.inputs) for program in programs] == [1, 1]


def test_writing_over_a_mapped_file_leaves_no_stale_answer(tmp_path):
    model, path = wide_layer(), tmp_path / "weights"
    model.load_state_dict(through_a_file(model, path), assign=True)
    ours = compiled(model)
    agree(ours, model)
    with path.open("r+b") as file:
        file.write(safetensors.torch.save(wide_layer().state_dict()))
    agree(ours, model)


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
