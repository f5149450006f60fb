"""Products, convolutions, pools, normalisations and attention."""

import math
from typing import Any

from plait import build as pb
from plait.torch._aten.movement import reshape
from plait.torch._aten.reductions import axes_of
from plait.torch._aten.site import Site, broadcast, cast, is_float, lowers, scaled, type_of
from plait.torch._fallback import require
from plait.torch._layout import Permuted

# Products. ATen merges their leading axes into one, and splits it again afterwards. With symbolic
# sizes that would hide which rows go together, so a product is taken of what was merged.


def _unmerged(site: Site, x: pb.Tensor, kept: int) -> pb.Tensor:
    """What `x` is a reshape of, if that has the same last axes."""
    source = site.reshaped.get(x, x)
    return source if source.ndim > kept and source.shape[-kept:] == x.shape[-kept:] else x


@lowers("mm")
def _product(site: Site, a: pb.Tensor, b: pb.Tensor) -> pb.Tensor:
    return reshape(site, _unmerged(site, a, 1) @ b, site.shape)


@lowers("addmm")
def _affine(site: Site, bias: pb.Tensor, a: pb.Tensor, b: pb.Tensor, beta: Any, alpha: Any) -> Any:
    if not is_float(site.dtype):
        alpha, beta = site.fitting(alpha), site.fitting(beta)
    y = scaled((_unmerged(site, a, 1) if bias.ndim < 2 else a) @ b, alpha, site.dtype)
    return reshape(site, y if beta == 0 else y + scaled(bias, beta, site.dtype), site.shape)


@lowers("bmm")
def _batched_product(site: Site, a: pb.Tensor, b: pb.Tensor) -> pb.Tensor:
    batch = max((_unmerged(site, x, 2).shape[:-2] for x in (a, b)), key=len)
    a, b = (reshape(site, x, [*batch, *x.shape[1:]]) for x in (a, b))
    return reshape(site, a @ b, site.shape)


# Windows.


@lowers("convolution")
def _convolution(
    _: Site,
    x: pb.Tensor,
    weights: pb.Tensor,
    bias: pb.Tensor | None,
    stride: list[int],
    padding: list[Any],
    dilation: list[int],
    is_transposed: bool,
    extra: list[Any],
    groups: int,
) -> pb.Tensor:
    if is_transposed:
        return pb.conv_transpose(x, weights, bias, stride, padding, extra, groups, dilation)
    return pb.conv(x, weights, bias, stride, padding, dilation, groups)


def _pools(rank: int) -> None:
    """The batch axis may be missing."""

    def batched(x: pb.Tensor) -> pb.Tensor:
        return x if x.ndim == rank + 2 else x[None]

    @lowers(f"max_pool{rank}d_with_indices")
    def largest(site: Site, x: pb.Tensor, size: Any, stride: Any, *window: Any) -> Any:
        return (pb.max_pool(batched(x), size, stride or size, *window).reshape(site.shape),)

    @lowers(f"avg_pool{rank}d")
    def average(
        site: Site,
        x: pb.Tensor,
        size: Any,
        stride: Any,
        padding: Any,
        rounds_up: bool,
        counts_padding: bool,
        divisor: int | None,
    ) -> pb.Tensor:
        require(divisor is None or not rounds_up, "it has both ceil_mode and divisor_override")
        counts_padding = counts_padding or divisor is not None
        y = pb.average_pool(batched(x), size, stride or size, padding, rounds_up, counts_padding)
        if divisor is not None:
            y = y * (math.prod(size * rank if len(size) == 1 else size) / divisor)
        return y.reshape(site.shape)


_pools(2)
_pools(3)


# Normalising.


def _in_one_type(*tensors: pb.Tensor | None) -> list[Any]:
    """Narrow floats may come with weights in f32."""
    types = {type_of(x) for x in tensors if x is not None}
    return [cast(x, "f32") if len(types) > 1 else x for x in tensors]


@lowers("native_layer_norm")
def _layer_norm(_: Site, x: Any, shape: list[Any], scale: Any, bias: Any, epsilon: float) -> Any:
    x, scale, bias = _in_one_type(x, scale, bias)
    return (pb.layer_norm(x, scale, bias, range(-len(shape), 0), epsilon),)


@lowers("_fused_rms_norm")
def _rms_norm(site: Site, x: Any, shape: list[Any], scale: Any, epsilon: float | None) -> Any:
    if epsilon is None:
        epsilon = 2.0**-52 if site.dtype == "f64" else 2.0**-23
    x, scale = _in_one_type(x, scale)
    return (pb.rms_norm(x, scale, range(-len(shape), 0), epsilon),)


@lowers("native_group_norm")
def _group_norm(site: Site, x: Any, scale: Any, bias: Any, *rest: Any) -> Any:
    groups, epsilon = rest[-2:]
    if x.ndim > 2 and Permuted.of(site.traced(0)).order[-1] == 1:
        return (_group_norm_by_channels(x, groups, scale, bias, epsilon),)
    x, scale, bias = _in_one_type(x, scale, bias)
    return (pb.group_norm(x, groups, scale, bias, epsilon),)


def _group_norm_by_channels(x: Any, groups: int, scale: Any, bias: Any, epsilon: float) -> Any:
    """If channels come last in memory, a group is a few elements here and there."""
    wide = "f64" if type_of(x) == "f64" else "f32"
    x, spread = cast(x, wide), (..., *[None] * (x.ndim - 2))
    batch, channels = x.shape[:2]

    def mean(y: pb.Tensor) -> pb.Tensor:
        grouped = y.mean(range(2, y.ndim)).reshape([batch, groups, channels // groups])
        means = broadcast(grouped.mean(2, keepdims=True), grouped.shape)
        return means.reshape([batch, channels])[spread]

    x = x - mean(x)
    factor = pb.rsqrt(mean(pb.square(x)) + epsilon)
    x = x * (factor if scale is None else factor * cast(scale, wide)[spread])
    return x if bias is None else x + cast(bias, wide)[spread]


@lowers("_native_batch_norm_legit_no_training _batch_norm_no_update")
def _batch_norm(
    _: Site, x: Any, scale: Any, bias: Any, mean: Any, variance: Any, __: float, epsilon: float
) -> Any:
    x, mean, variance, scale, bias = _in_one_type(x, mean, variance, scale, bias)
    return (pb.batch_norm(x, mean, variance, scale, bias, epsilon),)


@lowers("_native_batch_norm_legit.no_stats")
def _batch_norm_by_own_statistics(
    _: Site, x: Any, scale: Any, bias: Any, __: bool, ___: float, epsilon: float
) -> Any:
    x, *vectors = _in_one_type(x, scale, bias)
    scale, bias = (v if v is None else v[(..., *[None] * (x.ndim - 2))] for v in vectors)
    return (pb.layer_norm(x, scale, bias, [0, *range(2, x.ndim)], epsilon),)


@lowers("native_batch_norm")
def _either_batch_norm(site: Site, *arguments: Any) -> Any:
    """What cuDNN's is traced as."""
    x, scale, bias, mean, variance, trains, momentum, epsilon = arguments
    if not trains:
        return _batch_norm(site, x, scale, bias, mean, variance, momentum, epsilon)
    require(mean is None, "it updates its statistics")
    return _batch_norm_by_own_statistics(site, x, scale, bias, trains, momentum, epsilon)


@lowers("_softmax")
def _softmax(site: Site, x: pb.Tensor, axis: int, _: Any = None) -> pb.Tensor:
    x = cast(x, site.dtype)
    return pb.softmax(x, axis) if x.ndim else pb.softmax(x[None])[0]


@lowers("_log_softmax")
def _log_softmax(site: Site, x: pb.Tensor, axis: int, _: bool) -> pb.Tensor:
    x = cast(x, site.dtype)
    return pb.log_softmax(x, axis) if x.ndim else pb.log_softmax(x[None])[0]


@lowers("_safe_softmax")
def _safe_softmax(site: Site, x: pb.Tensor, axis: int, _: Any) -> pb.Tensor:
    is_blind = x.max(axes_of(x, axis), keepdims=True) == -math.inf
    return pb.where(is_blind, 0, _softmax(site, x, axis))


# Attention. Each of PyTorch's kernels for it has a schema of its own.


def _attention(qkv: list[Any], mask: Any, dropout: float, is_causal: bool, scale: Any) -> Any:
    require(dropout == 0, "it has dropout")
    q, k, v = qkv
    if mask is not None:
        mask = broadcast(mask, [*mask.shape[:-1], k.shape[2]])
    return (pb.attention(q, k, v, mask, is_causal, scale),)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _cpu_attention(_: Site, *arguments: Any) -> Any:
    *qkv, dropout, is_causal, mask, scale = arguments
    return _attention(qkv, mask, dropout, is_causal, scale)


@lowers("_scaled_dot_product_flash_attention")
def _flash_attention(_: Site, *arguments: Any) -> Any:
    *qkv, dropout, is_causal, _debugs, scale = arguments
    is_square = qkv[0].shape[2] == qkv[1].shape[2]
    require(is_square or not is_causal, "its causal mask ends at the last key")
    return _attention(qkv, None, dropout, is_causal, scale)


@lowers("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention")
def _masked_attention(_: Site, q: Any, k: Any, v: Any, mask: Any, __: bool, *rest: Any) -> Any:
    dropout, is_causal, scale = *rest[:2], rest[-1]
    return _attention([q, k, v], mask, dropout, is_causal, scale)
