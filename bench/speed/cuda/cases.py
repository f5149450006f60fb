"""What is measured. Importing this needs no PyTorch; making a case does."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

# A PyTorch module in f32, and its inputs. The argument asks for tiny sizes.
Maker = Callable[[bool], tuple[Any, list[Any]]]


@dataclass(frozen=True)
class Case:
    make: Maker
    precision: Literal["f32", "tf32", "f16"]
    # What plait's speed is held against, and the least share of that speed that it aims at.
    rival: Literal["copy", "eager", "torch.compile"]
    aim: float
    # Whether the inputs from the third on are a cache, which the module updates in place.
    has_cache: bool = False


def _rows(kind: str, tiny: bool) -> tuple[Any, list[Any]]:
    """Each reads a matrix once, and writes one as large: 1 GiB, far more than any cache holds."""
    import torch
    from torch import nn

    from bench.speed.cuda.networks import BiasGelu, seeded

    rows, width = (5, 48) if tiny else (65536, 4096)
    module = {"gelu": BiasGelu(width), "norm": nn.LayerNorm(width), "softmax": nn.Softmax(-1)}[kind]
    return seeded(module), [torch.randn(rows, width)]


def _gemm(size: int, has_weight: bool, tiny: bool) -> tuple[Any, list[Any]]:
    import torch
    from torch import nn

    from bench.speed.cuda.networks import Product, seeded

    size = 64 if tiny else size
    x = torch.randn(size, size)
    if has_weight:
        return seeded(nn.Linear(size, size, bias=False)), [x]
    return Product(), [x, torch.randn(size, size) * size**-0.5]


def _bert(tiny: bool) -> tuple[Any, list[Any]]:
    import torch

    from bench.speed.cuda.networks import Bert, seeded

    module, length = (Bert(1, 32, 2, 100), 8) if tiny else (Bert(), 128)
    ids, kinds = torch.randint(100 if tiny else 30522, (1, length)), torch.randint(2, (1, length))
    return seeded(module), [ids, kinds, (torch.arange(length) < length - 3).long()[None]]


def _resnet(tiny: bool) -> tuple[Any, list[Any]]:
    import torch

    from bench.speed.cuda.networks import resnet, seeded

    module, size = (resnet([1, 1], 8, 10), 16) if tiny else (resnet(), 224)
    return seeded(module), [torch.randn(1, 3, size, size)]


def _attention(tiny: bool) -> tuple[Any, list[Any]]:
    import torch

    from bench.speed.cuda.networks import CausalAttention

    shape = (1, 2, 24, 16) if tiny else (4, 16, 4096, 64)
    return CausalAttention(), [torch.randn(shape) for _ in "qkv"]


def _decoding(tiny: bool) -> tuple[Any, list[Any]]:
    """One step of SmolLM2-135M, with a static cache that is partly full."""
    import torch

    from bench.speed.cuda.networks import Decoder, seeded

    module = Decoder(1, 48, 3, 1, 64, 50) if tiny else Decoder()
    capacity = 8 if tiny else 256
    cache = [torch.randn(module.cache_shape(capacity)) for _ in range(2 * len(module.layers))]
    return seeded(module), [torch.tensor([[7]]), torch.tensor([capacity * 3 // 4]), *cache]


CASES = {
    "bias-gelu": Case(partial(_rows, "gelu"), "f32", "copy", 0.85),
    "layer-norm": Case(partial(_rows, "norm"), "f32", "copy", 0.85),
    "softmax": Case(partial(_rows, "softmax"), "f32", "copy", 0.85),
    # Eager PyTorch calls cuBLAS for these, and FlashAttention for the third.
    "linear-4096": Case(partial(_gemm, 4096, True), "f16", "eager", 0.95),
    "gemm-8192": Case(partial(_gemm, 8192, False), "f16", "eager", 0.95),
    "causal-attention": Case(_attention, "f16", "eager", 1),
    "smollm2-decode": Case(_decoding, "f16", "torch.compile", 2, has_cache=True),
    "bert-base-f16": Case(_bert, "f16", "torch.compile", 1.5),
    "bert-base-tf32": Case(_bert, "tf32", "torch.compile", 1),
    "resnet-50-f16": Case(_resnet, "f16", "torch.compile", 1.5),
    "resnet-50-tf32": Case(_resnet, "tf32", "torch.compile", 1),
}
