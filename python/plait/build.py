"""The operators on a Builder's tensors, named as in NumPy where it has them.

>>> from plait import build as pb
>>> builder = plait.Builder()
>>> q, k = (builder.input(name, "f32", ("n", 64)) for name in "qk")
>>> graph = builder.finish(weights=pb.softmax(pb.einsum("id,jd->ij", q, k) / 8))
"""

import builtins
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait._builder import (
    Axes,
    Operand,
    SizeLike,
    apply,
    builder_of,
    listed,
    native,
    scalar_handle,
    size_handle,
    size_handles,
    size_of,
    whole,
    wholes,
)
from plait._builder import Builder as Builder
from plait._builder import Size as Size
from plait._builder import Tensor as Tensor
from plait._builder import elementwise as elementwise
from plait.errors import ModelError

# Elementwise.


def _function(name: str) -> Callable[..., Tensor]:
    def function(*operands: Operand) -> Tensor:
        return elementwise(name, *operands)

    function.__doc__ = f"The kernel language's `{name}`, on operands that broadcast."
    return function


add, subtract, multiply, divide = map(_function, "+-*/")
floor_divide, remainder, fmod, power = map(_function, ("//", "%", "rem", "**"))
negative, abs, sign = map(_function, ("-", "abs", "sign"))
minimum, maximum, where = map(_function, ("min", "max", "select"))
equal, not_equal, less, less_equal = map(_function, ("==", "!=", "<", "<="))
greater, greater_equal = map(_function, (">", ">="))
logical_and, logical_or, logical_not = map(_function, ("and", "or", "not"))
bitwise_and, bitwise_or, bitwise_xor, invert = map(_function, "&|^~")
left_shift, right_shift = map(_function, ("<<", ">>"))
sqrt, rsqrt, exp, exp2, expm1 = map(_function, ("sqrt", "rsqrt", "exp", "exp2", "expm1"))
log, log2, log10, log1p = map(_function, ("log", "log2", "log10", "log1p"))
sin, cos, tan, sinh, cosh, tanh = map(_function, ("sin", "cos", "tan", "sinh", "cosh", "tanh"))
arcsin, arccos, arctan = map(_function, ("asin", "acos", "atan"))
arcsinh, arccosh, arctanh = map(_function, ("asinh", "acosh", "atanh"))
floor, ceil, round, trunc = map(_function, ("floor", "ceil", "round", "trunc"))
isnan, isinf, isfinite, erf = map(_function, ("isnan", "isinf", "isfinite", "erf"))
relu, sigmoid, silu, softplus = map(_function, ("relu", "sigmoid", "silu", "softplus"))


def square(x: Tensor) -> Tensor:
    return x * x


def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise ModelError(f'the approximation is {approximate!r}, and must be "none" or "tanh"')
    return elementwise("gelu" if approximate == "none" else "gelu_tanh", x)


def clip(x: Tensor, min: "Operand | None" = None, max: "Operand | None" = None) -> Tensor:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def full_like(x: Tensor, value: float) -> Tensor:
    return x.builder.full(x.shape, value, x.dtype)


def size_from(x: Tensor) -> SizeLike:
    """The value of a tensor of one integer, which must not be negative, as a size."""
    return size_of(native.size_from(x.handle))


# Those that are methods too.

astype, reshape, transpose = Tensor.astype, Tensor.reshape, Tensor.transpose
swapaxes, squeeze = Tensor.swapaxes, Tensor.squeeze
sum, prod, mean, min, max = Tensor.sum, Tensor.prod, Tensor.mean, Tensor.min, Tensor.max
any, all, logsumexp = Tensor.any, Tensor.all, Tensor.logsumexp
argmin, argmax, cumsum, cumprod = Tensor.argmin, Tensor.argmax, Tensor.cumsum, Tensor.cumprod


def _apply(function: Any, tensors: Sequence[Any], *arguments: Any) -> Tensor:
    result: Tensor = apply(function, tensors, *arguments)
    return result


def _on_list(function: Callable[[list[Any]], Any], parts: Sequence[Any]) -> Tensor:
    builder = builder_of(parts)
    return Tensor(builder, function([builder.tensor(part).handle for part in parts]))


def _axes(x: Tensor, axis: Axes) -> list[int]:
    return list(range(x.ndim)) if axis is None else [x.axis(a) for a in wholes(axis)]


def var(x: Tensor, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    count: Any = 1
    for reduced in _axes(x, axis):
        count = count * x.shape[reduced]
    total: Tensor = square(x - x.mean(axis, keepdims=True)).sum(axis, keepdims)
    freedom = count - ddof
    freedom = freedom.max(0) if isinstance(freedom, Size) else builtins.max(freedom, 0)
    return elementwise("/", total, freedom)


def std(x: Tensor, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return sqrt(var(x, axis, ddof, keepdims))


# Rearranging.


def expand_dims(x: Tensor, axis: int | Sequence[int]) -> Tensor:
    return _apply(native.expand_dims, [x], wholes(axis))


def moveaxis(x: Tensor, source: int, destination: int) -> Tensor:
    order = [axis for axis in range(x.ndim) if axis != x.axis(source)]
    order.insert(x.axis(destination), x.axis(source))
    return x.transpose(order)


def flip(x: Tensor, axis: Axes = None) -> Tensor:
    return x[tuple(slice(None, None, -1 if n in _axes(x, axis) else None) for n in range(x.ndim))]


def broadcast_to(x: Tensor, shape: Sequence[SizeLike]) -> Tensor:
    return _apply(native.broadcast_to, [x], size_handles(shape))


def tile(x: Tensor, repeats: "SizeLike | Sequence[SizeLike]") -> Tensor:
    counts = listed(repeats)
    x = x[(None,) * (len(counts) - x.ndim)]
    return _apply(native.tile, [x], size_handles([1] * (x.ndim - len(counts)) + counts))


def concatenate(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return _on_list(lambda handles: native.concatenate(handles, whole(axis)), parts)


def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return _on_list(lambda handles: native.stack(handles, whole(axis)), parts)


def split(x: Tensor, sections: "int | Sequence[SizeLike]", axis: int = 0) -> list[Tensor]:
    """Into that many equal parts, or at those positions, which must rise and lie on the axis."""
    length: Any = x.shape[x.axis(axis)]
    if isinstance(sections, int | np.integer):
        if sections < 1:
            raise ModelError(f"there must be at least 1 part, not {sections}")
        sizes = [length // sections] * sections
    else:
        ends: list[Any] = [0, *sections, length]
        sizes = [ends[n + 1] - ends[n] for n in range(len(ends) - 1)]
    parts: list[Tensor] = apply(native.split, [x], size_handles(sizes), whole(axis))
    return parts


def pad(x: Tensor, pad_width: Any, mode: str = "constant", constant_values: float = 0) -> Tensor:
    """One amount, a pair, or a pair for each axis. The mode may be "edge", "reflect" or "wrap"."""
    try:
        before, after = np.broadcast_to(np.array(pad_width, object), (x.ndim, 2)).T
    except ValueError:
        raise ModelError(f"{x} needs a pair of pads for each axis, not {pad_width!r}") from None
    fill = scalar_handle(constant_values)
    return _apply(native.pad, [x], size_handles(before), size_handles(after), mode, fill)


def triu(x: Tensor, k: SizeLike = 0) -> Tensor:
    return _apply(native.triu, [x], size_handle(k))


def tril(x: Tensor, k: SizeLike = 0) -> Tensor:
    return _apply(native.tril, [x], size_handle(k))


# Indexing by tensors. Negative indices count from the end; one that is out of range fails the run.


def take(x: Tensor, indices: Tensor, axis: int | None = None) -> Tensor:
    return _apply(native.take, [x.reshape(-1) if axis is None else x, indices], whole(axis or 0))


def take_along_axis(x: Tensor, indices: Tensor, axis: int = -1) -> Tensor:
    """The result has the indices' shape, as from PyTorch's `gather`."""
    return _apply(native.take_along_axis, [x, indices], whole(axis))


def gather_nd(x: Tensor, indices: Tensor) -> Tensor:
    """The last axis of `indices` subscripts the leading axes of `x`."""
    return _apply(native.gather_nd, [x, indices])


def put_along_axis(
    x: Tensor, indices: Tensor, values: Tensor, axis: int, update: str = "replace"
) -> Tensor:
    """A copy of `x`, updated by "replace", "add", "mul", "min", "max" or "mean"."""
    return _apply(native.put_along_axis, [x, indices, values], whole(axis), update)


def scatter_nd(x: Tensor, indices: Tensor, values: Tensor, update: str = "replace") -> Tensor:
    """Likewise, with indices as for `gather_nd`."""
    return _apply(native.scatter_nd, [x, indices, values], update)


def nonzero(x: Tensor) -> tuple[Tensor, ...]:
    return tuple(_apply(native.nonzero, [x]))


def top_k(x: Tensor, k: SizeLike, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The values and their positions. Equal ones keep their order, and NaN is the largest."""
    values, positions = apply(native.top_k, [x], size_handle(k), whole(axis), bool(largest))
    return values, positions


def sort(x: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    return top_k(x, x.shape[x.axis(axis)], axis, descending)[0]


def argsort(x: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    return top_k(x, x.shape[x.axis(axis)], axis, descending)[1]


# Contractions and layers. Images are [batch, channels, ...].


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return _apply(native.matmul, [a, b])


def einsum(equation: str, *operands: Tensor) -> Tensor:
    return _on_list(lambda handles: native.einsum(equation, handles), operands)


def linear(x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """The weights are [outputs, inputs]."""
    y = matmul(x, builder_of([x, weights]).tensor(weights).T)
    return y if bias is None else y + bias


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return _apply(native.softmax, [x], whole(axis))


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    return _apply(native.log_softmax, [x], whole(axis))


def layer_norm(
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    axis: Axes = -1,
    epsilon: float = 1e-5,
) -> Tensor:
    axes = _axes(x, axis)
    return _apply(lambda t, *rest: native.layer_norm(t, axes, *rest), [x, scale, bias], epsilon)


def rms_norm(
    x: Tensor, scale: Tensor | None = None, axis: Axes = -1, epsilon: float = 1e-5
) -> Tensor:
    axes = _axes(x, axis)
    return _apply(lambda t, *rest: native.rms_norm(t, axes, *rest), [x, scale], epsilon)


def group_norm(
    x: Tensor,
    groups: SizeLike,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
) -> Tensor:
    count = size_handle(groups)
    return _apply(lambda t, *rest: native.group_norm(t, count, *rest), [x, scale, bias], epsilon)


def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
) -> Tensor:
    return _apply(native.batch_norm, [x, mean, variance, scale, bias], epsilon)


def _per_axis(x: Tensor, given: Any) -> list[Any]:
    values = listed(given)
    return values * (x.ndim - 2) if len(values) == 1 else values


def _window(x: Tensor, stride: Any, padding: Any, dilation: Any, ceil_mode: bool = False) -> Any:
    """Each is one number, or one for each axis after the first two. A pad may be a pair."""
    pads = [listed(amount) for amount in _per_axis(x, padding)]
    return native.Window(
        wholes(_per_axis(x, stride)),
        wholes(_per_axis(x, dilation)),
        size_handles([pair[0] for pair in pads]),
        size_handles([pair[-1] for pair in pads]),
        bool(ceil_mode),
    )


def conv(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """The weights are [output channels, channels / groups, window...]. A pad may be a pair."""
    window = _window(x, stride, padding, dilation)
    return _apply(native.conv, [x, weights, bias], window, whole(groups))


def conv_transpose(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    """The weights are [channels, output channels / groups, window...]."""
    window = _window(x, stride, padding, dilation)
    extra = size_handles(_per_axis(x, output_padding))
    return _apply(native.conv_transpose, [x, weights, bias], window, whole(groups), extra)


def max_pool(
    x: Tensor,
    size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Tensor:
    window = _window(x, size if stride is None else stride, padding, dilation, ceil_mode)
    return _apply(native.max_pool, [x], size_handles(_per_axis(x, size)), window)


def average_pool(
    x: Tensor,
    size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_padding: bool = True,
) -> Tensor:
    window = _window(x, size if stride is None else stride, padding, 1, ceil_mode)
    taps = size_handles(_per_axis(x, size))
    return _apply(native.average_pool, [x], taps, window, bool(count_padding))


def resize(x: Tensor, size: Any, mode: str = "nearest", align_corners: bool = False) -> Tensor:
    """By "nearest", "linear" or "cubic", as PyTorch's `interpolate` does."""
    return _apply(native.resize, [x], size_handles(_per_axis(x, size)), mode, bool(align_corners))


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """On [batch, heads, length, head size]; `k` and `v` may have fewer heads.

    The mask holds bools that allow, or floats to add.
    """
    return _apply(native.attention, [q, k, v, mask], bool(is_causal), scale)
