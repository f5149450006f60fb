"""The benchmarks' networks, BERT-base, ResNet-50 and SmolLM2 among them, in plain PyTorch."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


class BiasGelu(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return functional.gelu(x + self.bias)


class Product(nn.Module):
    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b


class CausalAttention(nn.Module):
    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


class RmsNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return (wide * torch.rsqrt(wide.square().mean(-1, True) + 1e-5)).to(x.dtype) * self.gain


def rotated(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cosines - second * sines, second * cosines + first * sines], -1)


class DecoderLayer(nn.Module):
    """For one token. The heads that share keys are the rows of one attention."""

    def __init__(self, width: int, heads: int, shared: int, inner: int) -> None:
        super().__init__()
        self.shared, self.size = shared, width // heads
        sizes = (width, shared * self.size, shared * self.size)
        self.projections = nn.ModuleList(nn.Linear(width, size, bias=False) for size in sizes)
        self.output = nn.Linear(width, width, bias=False)
        self.gate, self.up = (nn.Linear(width, inner, bias=False) for _ in range(2))
        self.down = nn.Linear(inner, width, bias=False)
        self.first_norm, self.second_norm = RmsNorm(width), RmsNorm(width)

    def forward(
        self, x: Tensor, position: Tensor, angles: Sequence[Tensor], keys: Tensor, values: Tensor
    ) -> Tensor:
        h = self.first_norm(x)
        q, k, v = (part(h).view(1, self.shared, -1, self.size) for part in self.projections)
        keys[:, :, position] = rotated(k, *angles)
        values[:, :, position] = v
        is_used = torch.arange(keys.shape[2], device=x.device)[None] <= position
        heads = functional.scaled_dot_product_attention(rotated(q, *angles), keys, values, is_used)
        x = x + self.output(heads.reshape(x.shape))
        h = self.second_norm(x)
        return x + self.down(functional.silu(self.gate(h)) * self.up(h))


class Decoder(nn.Module):
    def __init__(
        self,
        layers: int = 30,
        width: int = 576,
        heads: int = 9,
        shared: int = 3,
        inner: int = 1536,
        words: int = 49152,
    ) -> None:
        super().__init__()
        self.shared, self.size = shared, width // heads
        self.words, self.norm = nn.Embedding(words, width), RmsNorm(width)
        self.layers = nn.ModuleList(
            DecoderLayer(width, heads, shared, inner) for _ in range(layers)
        )

    def cache_shape(self, capacity: int) -> tuple[int, ...]:
        return 1, self.shared, capacity, self.size

    def forward(self, token: Tensor, position: Tensor, *cache: Tensor) -> Tensor:
        x = self.words(token)
        turns = position * 1e5 ** -(torch.arange(0, self.size, 2, device=x.device) / self.size)
        angles = turns.cos().to(x.dtype), turns.sin().to(x.dtype)
        for layer, keys, values in zip(self.layers, cache[::2], cache[1::2], strict=True):
            x = layer(x, position, angles, keys, values)
        return functional.linear(self.norm(x), self.words.weight)


class ReturningCache(nn.Module):
    """A file has no writes to its inputs, so it gives the cache as further outputs."""

    def __init__(self, decoder: nn.Module) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, token: Tensor, position: Tensor, *cache: Tensor) -> tuple[Tensor, ...]:
        copies = [part.clone() for part in cache]
        return self.decoder(token, position, *copies), *copies


class BertLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.output = nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        batch, length, width = x.shape
        q, k, v = (
            projection(x).view(batch, length, self.heads, -1).transpose(1, 2)
            for projection in self.projections
        )
        attended = functional.scaled_dot_product_attention(q, k, v, bias)
        x = self.first_norm(x + self.output(attended.transpose(1, 2).reshape(batch, length, width)))
        return self.second_norm(x + self.down(functional.gelu(self.up(x))))


class Bert(nn.Module):
    def __init__(
        self, layers: int = 12, width: int = 768, heads: int = 12, words: int = 30522
    ) -> None:
        super().__init__()
        self.words, self.kinds = nn.Embedding(words, width), nn.Embedding(2, width)
        self.places = nn.Parameter(torch.randn(512, width))
        self.norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(BertLayer(width, heads) for _ in range(layers))

    def forward(self, ids: Tensor, kinds: Tensor, mask: Tensor) -> Tensor:
        x = self.norm(self.words(ids) + self.kinds(kinds) + self.places[: ids.shape[1]])
        bias = (1 - mask[:, None, None, :].to(x.dtype)) * -1e4
        for layer in self.layers:
            x = layer(x, bias)
        return x


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        outputs = 4 * width
        self.branch = nn.Sequential(
            convolution(inputs, width, 1),
            nn.ReLU(),
            convolution(width, width, 3, stride),
            nn.ReLU(),
            convolution(width, outputs, 1),
        )
        is_same = stride == 1 and inputs == outputs
        self.shortcut = nn.Identity() if is_same else convolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.branch(x) + self.shortcut(x))


def resnet(blocks: Sequence[int] = (3, 4, 6, 3), width: int = 64, classes: int = 1000) -> nn.Module:
    layers = [convolution(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    channels = width
    for stage, count in enumerate(blocks):
        for block in range(count):
            layers.append(Bottleneck(channels, width << stage, 2 if stage and not block else 1))
            channels = 4 * width << stage
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)
    )


def seeded(module: nn.Module) -> nn.Module:
    """Fresh scales of 1 and biases of 0 would let a compiler drop the work of applying them.

    A residual branch ends in a small scale, as in a trained network, or roundings would grow.
    """
    for name, parameter in module.named_parameters():
        if name.endswith("bias"):
            nn.init.normal_(parameter, std=0.1)
        elif parameter.ndim == 1:
            nn.init.uniform_(parameter, *((0.1, 0.2) if "branch.4" in name else (0.5, 1.0)))
        elif parameter.ndim == 4:
            nn.init.kaiming_normal_(parameter)
    return module.eval().requires_grad_(False)
