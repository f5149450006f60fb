"""What is measured: a model, and the seeded inputs that it runs on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.models import MATMUL_SIZE

Feeds = dict[str, NDArray[Any]]
Inputs = Callable[[np.random.Generator], Feeds]


@dataclass(frozen=True)
class Workload:
    model: str
    inputs: Inputs
    # Further inputs, by description, that the same compiled program must get right.
    also_checked: dict[str, Inputs] = field(default_factory=dict)


def _normal(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Feeds:
    return {name: rng.standard_normal(shape, np.float32)}


def _sentences(batch: int, length: int, rng: np.random.Generator, padded: bool = False) -> Feeds:
    lengths = rng.integers(1, max(length, 2), batch) if padded else np.full(batch, length)
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": rng.integers(1000, 30000, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": rng.integers(0, 2, mask.shape) * mask,
    }


def _smollm2_step(length: int, past: int, rng: np.random.Generator) -> Feeds:
    layers, heads, head_size = 30, 3, 64
    feeds: Feeds = {
        "input_ids": rng.integers(1000, 30000, (1, length)),
        "attention_mask": np.ones((1, past + length), np.int64),
    }
    for layer in range(layers):
        for part in ("key", "value"):
            feeds |= _normal(f"past_key_values.{layer}.{part}", (1, heads, past, head_size), rng)
    return feeds


_IMAGE = (1, 3, 224, 224)
_CNNS = ["resnet18", "resnet50", "mobilenetv2", "efficientnet-b0", "convnext-t"]
_PADDED: dict[str, Inputs] = {
    f"batch {batch}, length {length}": partial(_sentences, batch, length, padded=True)
    for batch, length in [(1, 1), (1, 16), (4, 37), (2, 512)]
}

WORKLOADS = {
    **{name: Workload(name, partial(_normal, "image", _IMAGE)) for name in _CNNS},
    "vit": Workload("vit", partial(_normal, "pixel_values", _IMAGE)),
    "minilm-16": Workload("minilm", partial(_sentences, 1, 16)),
    "minilm-128": Workload("minilm", partial(_sentences, 1, 128), _PADDED),
    "bert-128": Workload("bert", partial(_sentences, 1, 128)),
    "smollm2-prefill": Workload("smollm2", partial(_smollm2_step, 128, 0)),
    "smollm2-decode": Workload("smollm2", partial(_smollm2_step, 1, 128)),
    "whisper-encoder": Workload(
        "whisper-encoder", partial(_normal, "input_features", (1, 80, 3000))
    ),
    "matmul": Workload("matmul", partial(_normal, "x", (MATMUL_SIZE, MATMUL_SIZE))),
}
