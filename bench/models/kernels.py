"""The single kernels, as PyTorch modules. Their inputs' shapes are in `kernel_inputs`."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.models.kernel_inputs import matmul_weight


class _Formula(nn.Module):  # type: ignore[misc]
    """Applies a function to the inputs, and then to some constants."""

    def __init__(self, function: Callable[..., Tensor], *constants: Tensor) -> None:
        super().__init__()
        self.function, self.constants = function, nn.ParameterList(constants)

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self.function(*inputs, *self.constants)


class _Layers(nn.Sequential):  # type: ignore[misc]
    def forward(self, inputs: list[Tensor]) -> Tensor:
        return super().forward(*inputs)


def _matmul(depth: int, columns: int) -> nn.Module:
    return _Formula(torch.matmul, torch.randn(depth, columns) * depth**-0.5)


def _residual_layer_norm(x: Tensor, skip: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x + skip, gain.shape, gain, bias)


def _rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * gain


def _convolution(channels: int) -> nn.Module:
    return _Layers(nn.Conv2d(channels, channels, 3, padding=1), nn.ReLU())


def _inverted_bottleneck(channels: int) -> nn.Module:
    wide = 6 * channels
    return _Layers(
        nn.Conv2d(channels, wide, 1),
        nn.ReLU6(),
        nn.Conv2d(wide, wide, 3, padding=1, groups=wide),
        nn.ReLU6(),
        nn.Conv2d(wide, channels, 1),
    )


_attention = partial(_Formula, functional.scaled_dot_product_attention)

KERNELS: dict[str, Callable[[], nn.Module]] = {
    "matmul": lambda: _Formula(torch.matmul, torch.from_numpy(matmul_weight())),
    "matmul-128": partial(_matmul, 768, 3072),
    "matmul-16": partial(_matmul, 384, 1536),
    "residual-layernorm": lambda: _Formula(_residual_layer_norm, torch.rand(768), torch.rand(768)),
    "bias-gelu": lambda: _Formula(lambda x, bias: functional.gelu(x + bias), torch.randn(3072)),
    "softmax": lambda: _Formula(lambda x: x.softmax(-1)),
    "rmsnorm": lambda: _Formula(_rms_norm, torch.rand(2048)),
    "column-sum": lambda: _Formula(lambda x: x.sum(0)),
    "transpose": lambda: _Formula(lambda x: x.t().contiguous()),
    **{f"conv-{channels}": partial(_convolution, channels) for channels in (64, 128, 256, 512)},
    **{f"bottleneck-{channels}": partial(_inverted_bottleneck, channels) for channels in (24, 64)},
    "attention-512": _attention,
    "attention-1500": _attention,
}
