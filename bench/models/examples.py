"""The kernels of examples/kernels: inputs for each, and what one would write instead in NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

FOLDER = Path(__file__).parents[2] / "examples" / "kernels"

Array: TypeAlias = np.ndarray[Any, Any]


@dataclass(frozen=True)
class Example:
    name: str
    make: Callable[..., list[Array]]  # From a generator and some sizes.
    numpy: Callable[..., Sequence[Array]]
    large: tuple[int, ...]  # Sizes at which the inputs take at least 16 MB.

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.plait"

    def inputs(self, sizes: Sequence[int]) -> list[Array]:
        return self.make(np.random.default_rng(0), *sizes)


def normal(random: np.random.Generator, *shape: int) -> Array:
    return random.standard_normal(shape, np.float32)


def below(random: np.random.Generator, limit: int, count: int) -> Array:
    return random.integers(0, limit, count, np.int32)


def rmsnorm(x: Array, gain: Array) -> list[Array]:
    return [x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-6) * gain]


def stencil(u: Array, rate: Array) -> list[Array]:
    centre = u[1:-1, 1:-1]
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    return [centre + rate * (around - 4 * centre)]


def distances(a: Array, b: Array) -> list[Array]:
    """By a matrix product, which is many times faster than broadcasting the differences."""
    squares = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * (a @ b.T)
    distance = np.sqrt(np.maximum(squares, 0))
    return [distance, distance.argmin(1)]


def histogram(bins: Array, weight: Array) -> list[Array]:
    top = np.full(256, -np.inf, np.float32)
    np.maximum.at(top, bins, weight)
    return [np.bincount(bins, weight, 256).astype(np.float32), top]


def spmv(row: Array, column: Array, value: Array, x: Array) -> list[Array]:
    return [np.bincount(row, value * x[column], len(x)).astype(np.float32)]


def compact(x: Array, threshold: Array) -> list[Array]:
    return [x[x > threshold]]


def attention(q: Array, k: Array, v: Array) -> list[Array]:
    score = q @ k.mT * q.shape[-1] ** -0.5
    weight = np.exp(score - score.max(-1, keepdims=True))
    return [weight @ v / weight.sum(-1, keepdims=True)]


def _points(random: np.random.Generator, count: int, d: int) -> Array:
    """Of whole numbers, so that every way to the distances is exact, and ties break alike."""
    return random.integers(-50, 50, (count, d)).astype(np.float32)


EXAMPLES = [
    Example("rmsnorm", lambda r, m, n: [normal(r, m, n), normal(r, n)], rmsnorm, (4096, 1024)),
    Example(
        "stencil",
        lambda r, h, w: [normal(r, h, w), np.array(0.2, np.float32)],
        stencil,
        (2048, 2048),
    ),
    Example(
        "distances",
        lambda r, m, n, d: [_points(r, m, d), _points(r, n, d)],
        distances,
        (65536, 64, 64),
    ),
    Example("histogram", lambda r, n: [below(r, 256, n), normal(r, n)], histogram, (1 << 22,)),
    Example(
        "spmv",
        lambda r, k, n: [below(r, n, k), below(r, n, k), normal(r, k), normal(r, n)],
        spmv,
        (1 << 21, 1 << 17),
    ),
    Example("compact", lambda r, n: [normal(r, n), np.array(0, np.float32)], compact, (1 << 22,)),
    Example(
        "attention",
        lambda r, h, n, m: [normal(r, h, n, 64), normal(r, h, m, 64), normal(r, h, m, 64)],
        attention,
        (48, 512, 512),
    ),
]


def agree(found: Sequence[Array], expected: Sequence[Array]) -> bool:
    """Integers are equal, and floats within 1e-4 of the largest finite one."""

    def close(a: Array, b: Array) -> bool:
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return False
        scale = np.abs(b[np.isfinite(b)]).max(initial=0) if b.dtype.kind == "f" else 0
        return bool(np.allclose(a, b, rtol=0, atol=1e-4 * scale))

    return len(found) == len(expected) and all(map(close, found, expected))
