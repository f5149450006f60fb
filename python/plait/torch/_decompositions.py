"""The operators that are traced as simpler ones: all that PyTorch can, and that plait lacks."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._decomp.decompositions import _grid_sampler_2d, col2im
from torch.nn import functional

from plait.torch._aten import LOWERINGS
from plait.torch._numbers import fits

aten = torch.ops.aten

# Core operators, and a few others, that PyTorch's table for core ATen leaves whole.
_FURTHER = """
    _adaptive_avg_pool2d _addmm_activation adaptive_max_pool2d addmv bucketize elu
    leaky_relu linalg_vector_norm narrow_copy permute_copy
    upsample_bicubic2d upsample_bilinear2d upsample_trilinear3d view_copy
"""
# Decomposed, the first would draw other numbers than in eager mode, and the second fails to trace.
_LEFT_WHOLE = (aten.bernoulli, aten.bucketize.Scalar)
# These refuse a number that their tensor's type cannot hold, and their parts would not.
_STRICT = (aten.addcmul, aten.hardshrink, aten.index_fill, aten.softshrink, aten.threshold)
_MOST_FOLDED_PARTS = 32  # On an axis. Each is an operand of a sum.


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = {
        **core_aten_decompositions(),
        **get_decompositions([getattr(aten, name) for name in _FURTHER.split()]),
        aten._cdist_forward.default: _distances,
        aten.col2im.default: _fold,
        # Otherwise it finds the cells and their weights anew for each channel.
        aten.grid_sampler_2d.default: partial(_grid_sampler_2d, _expand_grid=False),
        aten.native_dropout.default: _dropout,
        aten._native_multi_head_attention.default: _multi_head_attention,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    }
    return {
        operator: _if_numbers_fit(decomposition)
        if operator.overloadpacket in _STRICT
        else decomposition
        for operator, decomposition in table.items()
        if str(operator) not in LOWERINGS
        and {operator, operator.overloadpacket}.isdisjoint(_LEFT_WHOLE)
    }


def _if_numbers_fit(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    def decompose(x: torch.Tensor, *arguments: Any, **named: Any) -> Any:
        numbers = (
            n for n in (*arguments, *named.values()) if isinstance(n, int | float | torch.SymInt)
        )
        if all(fits(number, x.dtype) for number in numbers):
            return decomposition(x, *arguments, **named)
        return NotImplemented

    return decompose


def _distances(a: torch.Tensor, b: torch.Tensor, order: float, _: int | None) -> torch.Tensor:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), order, dim=-1)


def _fold(x: torch.Tensor, image: list[int], taps: list[int], *window: list[int]) -> Any:
    """A sum of shifted copies. PyTorch's decomposition scatters each element by itself."""
    axes = list(zip(image, taps, *window, strict=True))
    is_plain = all(isinstance(number, int) for _, *numbers in axes for number in numbers)
    if not is_plain or any(k > _MOST_FOLDED_PARTS * _run_of(d, s) for _, k, d, _, s in axes):
        return col2im(x, image, taps, *window)
    positions = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, d, p, s in axes]
    y = x.unflatten(-1, positions).unflatten(-3, (-1, *taps))
    y = _fold_axis(y.movedim(-3, -1), *axes[1])  # [..., taps, positions, width]
    return _fold_axis(y.movedim(-3, -1).movedim(-2, -3), *axes[0]).mT.contiguous()


def _run_of(dilation: int, stride: int) -> int:
    """How many neighbouring taps fall side by side, and overlap none of another position's."""
    return stride if dilation == 1 else 1


def _fold_axis(
    x: torch.Tensor, size: int, taps: int, dilation: int, padding: int, stride: int
) -> torch.Tensor:
    """From [..., positions, taps] to [..., size]."""
    run, parts = _run_of(dilation, stride), []
    for first in range(0, taps, run):
        part = x[..., first : first + run]
        part = functional.pad(part, (0, stride - part.shape[-1])).flatten(-2)
        before = first * dilation
        part = functional.pad(part, (before, size + 2 * padding - before - part.shape[-1]))
        parts.append(part.narrow(-1, padding, size))
    return sum(parts[1:], parts[0])


def _dropout(x: torch.Tensor, probability: float, train: bool | None) -> Any:
    if train is not False and probability != 0:
        return NotImplemented
    return x.clone(), torch.ones_like(x, dtype=torch.bool)


def _multi_head_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    width: int,
    heads: int,
    weight: torch.Tensor,
    bias: torch.Tensor,
    out_weight: torch.Tensor,
    out_bias: torch.Tensor,
    mask: torch.Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    """The fast path of `nn.MultiheadAttention`. Its mask hides keys wherever it is not 0."""
    q, k, v = (
        functional.linear(x, w, b).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, w, b in zip((query, key, value), weight.chunk(3), bias.chunk(3), strict=True)
    )
    scores = q @ k.transpose(-1, -2) * (width // heads) ** -0.5
    if mask is not None:
        is_padding = mask_type == 1 and mask.dim() == 2
        scores = scores.masked_fill((mask[:, None, None] if is_padding else mask) != 0, -torch.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, result.new_empty(0)
    return result, weights.mean(1) if average_weights else weights


def _encoder_layer(
    x: torch.Tensor,
    width: int,
    heads: int,
    weight: torch.Tensor,
    bias: torch.Tensor,
    out_weight: torch.Tensor,
    out_bias: torch.Tensor,
    use_gelu: bool,
    norm_first: bool,
    epsilon: float,
    scale1: torch.Tensor,
    shift1: torch.Tensor,
    scale2: torch.Tensor,
    shift2: torch.Tensor,
    up_weight: torch.Tensor,
    up_bias: torch.Tensor,
    down_weight: torch.Tensor,
    down_bias: torch.Tensor,
    mask: torch.Tensor | None = None,
    mask_type: int | None = None,
) -> torch.Tensor:
    """The fast path of `nn.TransformerEncoderLayer`."""

    def attend(y: torch.Tensor) -> torch.Tensor:
        projections = (weight, bias, out_weight, out_bias)
        return _multi_head_attention(
            y, y, y, width, heads, *projections, mask, need_weights=False, mask_type=mask_type
        )[0]

    def feed_forward(y: torch.Tensor) -> torch.Tensor:
        activation = functional.gelu if use_gelu else functional.relu
        hidden = activation(functional.linear(y, up_weight, up_bias))
        return functional.linear(hidden, down_weight, down_bias)

    for block, scale, shift in ((attend, scale1, shift1), (feed_forward, scale2, shift2)):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), scale, shift, epsilon))
        else:
            x = functional.layer_norm(x + block(x), (width,), scale, shift, epsilon)
    return x
