"""The shapes of the single kernels' inputs, and the weight that two forms of one must share."""

import numpy as np
from numpy.typing import NDArray

MATMUL_SIZE = 1024

KERNEL_INPUTS: dict[str, dict[str, tuple[int, ...]]] = {
    "matmul": {"x": (MATMUL_SIZE, MATMUL_SIZE)},
    "matmul-128": {"x": (128, 768)},
    "matmul-16": {"x": (16, 384)},
    "residual-layernorm": dict.fromkeys(["x", "skip"], (8192, 768)),
    "bias-gelu": {"x": (4096, 3072)},
    "softmax": {"x": (8192, 1024)},
    "rmsnorm": {"x": (4096, 2048)},
    "column-sum": {"x": (4096, 4096)},
    "transpose": {"x": (4096, 4096)},
    **{f"conv-{64 << n}": {"x": (1, 64 << n, 56 >> n, 56 >> n)} for n in range(4)},
    "bottleneck-24": {"x": (1, 24, 56, 56)},
    "bottleneck-64": {"x": (1, 64, 14, 14)},
    "attention-512": dict.fromkeys("qkv", (1, 12, 512, 64)),
    "attention-1500": dict.fromkeys("qkv", (1, 6, 1500, 64)),
}


def matmul_weight() -> NDArray[np.float32]:
    shape = (MATMUL_SIZE, MATMUL_SIZE)
    return np.random.default_rng(0).normal(0, MATMUL_SIZE**-0.5, shape).astype(np.float32)
