"""Tensors on a GPU. pytest runs this file only if it is named, as `make test-torch-cuda` does."""

import pytest
import test_operators
import torch
from eager import assert_same, check, compiled
from torch import nn
from torch.nn import functional as F  # noqa: N812

from plait.torch import FallbackWarning

DEVICE = "cuda"


@pytest.fixture(autouse=True)
def without_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn.conv, "fp32_precision", "ieee")


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, device=DEVICE)


def test_layouts_sizes_and_numbers():
    def function(a, b, c, shift):
        return a.relu() + b.sum(1, keepdim=True) + c + shift, torch.arange(
            a.shape[0], device=DEVICE
        )

    calls = [
        (random(5, n).t(), random(n, 12)[:, ::2], random(5).expand(n, 5), shift)
        for n, shift in [(3, 2), (4, -7), (9, 11)]
    ]
    check(function, *calls)


def test_frozen_weights_are_constants(programs):
    model = nn.Linear(8, 8).to(DEVICE)
    check(model, [random(2, 8)], frozen_weights=True)
    assert [len(program.inputs) for program in programs] == [1]


def test_a_captured_graph_may_read_and_write_weights():
    model, graph = nn.Linear(8, 8).to(DEVICE), torch.cuda.CUDAGraph()
    ours, x = compiled(model), random(2, 8)
    assert_same(ours(x), model(x))
    with torch.cuda.graph(graph):
        model.bias.add_(model.weight[0])
    for _ in range(2):
        graph.replay()
        assert_same(ours(x), model(x))


def test_weights_are_inputs(programs):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()).eval().to(DEVICE)
    ours, x = compiled(model), random(2, 3, 16, 16)
    for _ in range(2):
        assert_same(ours(x), model(x))
        assert_same(ours(x), model(x))
        model[0].weight.data[1] += 1
    assert [len(program.inputs) for program in programs] == [7]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_attention(dtype):
    def attend(q, k, v, mask):
        attention = F.scaled_dot_product_attention
        return attention(q, k, v, is_causal=True), attention(q, k, v, mask), F.rms_norm(q, [64])

    check(attend, [*(random(2, 4, 21, 64, dtype=dtype) for _ in "qkv"), random(2, 1, 21, 21) > -1])


def test_an_encoder_layer_at_any_length():
    layer = nn.TransformerEncoderLayer(64, 2, 96).eval().to(DEVICE)
    check(layer, [random(7, 2, 64)], [random(20, 3, 64)], [random(33, 4, 64)])


@pytest.mark.parametrize("name", ["reductions", "pools", "normalisations"])
def test_the_cases_of_the_cpu(name):
    check(getattr(test_operators, name), [random(2, 6, 8, 7)])


def test_another_stream_is_waited_for():
    ours, x = compiled(lambda x: x * 2), random(2048, 2048)
    ours(x)
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(20):
            x = (x @ x).tanh()
        assert_same(ours(x), x * 2)


def test_both_devices_and_pytorch_in_one_graph():
    def function(x, scale):
        return (torch.lgamma(x.exp()) * (scale + 1)).cpu().sin()

    with pytest.warns(FallbackWarning, match="one device to another"):
        check(function, [random(4, 5), torch.tensor(2.0)])
