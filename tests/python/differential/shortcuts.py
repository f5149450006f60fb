"""Graphs around one sum that is large enough for the compiler's shortcuts, with awkward numbers.

They come in a fixed rotation, so a short run of seeds has every one of `SCENES`.
"""

import functools
import math

import numpy as np

from differential import feeds
from differential.case import BOOL, F32, I32, code_of
from differential.draft import size_from
from differential.layers import grouped_attention_of, quantized_product_of


def data(d, shape, depth, kind):
    """An input. Two calls have the given kind of numbers, and the last may have any."""

    def make(sizes, call):
        is_other = call == 2 and d.chance()
        chosen = d.one([feeds.ordinary] * 4 + feeds.AWKWARD) if is_other else kind
        return np.array(chosen(d.numbers, d.numbers.standard_normal(sizes), depth), F32, order="C")

    return d.given(shape, make, 0)


def weights(d, shape, kind=None):
    w = d.numbers.standard_normal(shape)
    if kind is not feeds.whole_numbers:
        w /= math.sqrt(math.prod(shape[1:]))
    return np.array(kind(d.numbers, w, 1) if kind else w, F32, order="C")


def extent(d, low, high, is_open):
    """The first call has a size of at least `low`."""
    if not is_open:
        return d.between(low, high)
    return size_from(lambda call: d.between(low if call == 0 else min(low, 3), high))


def follow(d, y):
    """What a network does next, which is fused with the sum or shows that it was not exact."""
    way = d.between(0, 9)
    if way == 0 and y.all(lambda array: abs(array) < 1000):
        d.add("Cast", y, to=code_of(I32))
    elif way == 1:
        d.add("Greater", y, d.constant(0, F32))
    elif way == 2:
        d.add("Relu", y)
    elif way == 3:
        d.add("Add", y, d.fresh(F32, y.shape, None, 0))
    if way < 2 or d.chance(0.3):
        d.wanted.append(y.name)


def convolution(d, kind, weight_kind=None):
    """The cost model takes Winograd's algorithm from about 16 channels of 12 x 12 on.

    Its larger tiles, which mix more pixels, come with more channels.
    """
    channels, filters, is_open = d.one([16, 19, 32, 32]), d.one([21, 32, 32]), d.chance(0.3)
    shape = [d.one([1, 1, 1, 2]), channels, extent(d, 14, 20, is_open), extent(d, 14, 20, is_open)]
    x = data(d, shape, 1, kind)
    w = d.constant(weights(d, [filters, channels, 3, 3], weight_kind))
    bias = d.fresh(F32, [filters], np.round, 1) if d.chance(0.25) else None
    y = d.add("Conv", x, w, bias, pads=d.one([[1] * 4] * 4 + [[0] * 4, [2, 0, 1, 2]]))
    if d.chance(0.1):
        d.wanted.append(y.name)
        again = d.constant(weights(d, [16, filters, 3, 3]))
        y = d.add("Conv", d.add("Relu", y), again, pads=[1] * 4)
    follow(d, y)


def convolution_with_weights(d, kind):
    # Only whole numbers make a sum with whole weights exact.
    is_exact = kind in (feeds.mask, feeds.whole_numbers, feeds.one_odd_filter)
    kinds = [feeds.whole_numbers] if is_exact else [feeds.ordinary, feeds.unlike_channels]
    convolution(d, d.one(kinds), kind)


def product(d):
    depth, columns = d.one([64, 96, 128, 257, 520]), d.one([32, 48, 64, 67, 130])
    weight_kind = d.one([None] * 6 + feeds.AWKWARD_WEIGHTS)
    _product(d, depth, columns, d.one(feeds.AWKWARD), weight_kind)


def wide_product(d, kind, weight_kind=None):
    """These have enough weights for a paired product, on a processor that has one."""
    _product(d, *d.one([(96, 256), (110, 350), (150, 256), (200, 192)]), kind, weight_kind)


def wide_product_with_weights(d, kind):
    wide_product(d, d.one([feeds.ordinary, feeds.whole_numbers, feeds.unlike_channels]), kind)


def _product(d, depth, columns, kind, weight_kind):
    x = data(d, [extent(d, 8, 48, d.chance(0.4)), depth], 1, kind)
    w = weights(d, [columns, depth], weight_kind)
    if d.chance(0.3):
        y = d.add("Gemm", x, d.constant(w), d.fresh(F32, [columns], np.round, 1), transB=1)
    else:
        y = d.add("MatMul", x, d.given([depth, columns], lambda *_: w.T.copy(), 0.8))
    follow(d, y)


def quantized_product(d):
    shape = [extent(d, 1, 24, d.chance()), d.one([64, 96, 128, 200, 256])]
    # Its weights are large enough that nearly every sum of huge terms may overflow.
    kind = d.one([each for each in feeds.AWKWARD if each is not feeds.huge])
    follow(d, quantized_product_of(d, data(d, shape, 1, kind)))


def _heads(d, kind, shapes):
    """Queries, keys and values. The values are of the kind if one is given; else any one is odd."""
    kinds = [feeds.ordinary, feeds.ordinary, kind or feeds.ordinary]
    if kind is None:
        kinds[d.one([0, 1, 2, 2])] = d.one(feeds.AWKWARD)
    return [data(d, shape, -1, kind) for shape, kind in zip(shapes, kinds, strict=True)]


def _attention_operands(d, kind):
    is_open, heads, depth = d.chance(0.4), d.between(1, 2), d.one([8, 16, 32])
    queries, keys = extent(d, 4, 40, is_open), extent(d, 33, 130, is_open)
    shapes = [[1, heads, length, depth] for length in (queries, keys, keys)]
    mask = None
    if d.chance(0.6):
        share = d.one([0.9, 0.5] + [0.02] * (kind is None))
        hidden = d.one([None, -np.inf, -1e4, -1e9, np.finfo(F32).min])

        def make(sizes, _):
            sees = d.numbers.random(sizes) < share
            return sees if hidden is None else np.where(sees, 0, hidden).astype(F32)

        mask = d.given([queries, keys], make, 0.3)
    return *_heads(d, kind, shapes), mask


def attention(d, kind=None):
    d.opset = max(d.opset, 23)
    q, k, v, mask = _attention_operands(d, kind)
    follow(d, d.add("Attention", q, k, v, mask, **d.maybe(is_causal=1, scale=0.125)))


def spelled_out_attention(d, kind=None):
    _spell_out(d, *_attention_operands(d, kind))


def banded_attention(d):
    """With this many queries, the mask's values are searched for a band of keys."""
    length, back, ahead = extent(d, 192, 230, d.chance()), d.one([9, 70, 999]), d.one([0, 0, 30])
    hidden = d.one([-np.inf, -1e4, -1e9, np.finfo(F32).min])

    def make(sizes, _):
        distance = np.arange(sizes[1]) - np.arange(sizes[0])[:, None]
        return np.where((-back <= distance) & (distance <= ahead), 0, hidden).astype(F32)

    _spell_out(d, *_heads(d, None, [[1, 2, length, 8]] * 3), d.given([length, length], make, 0.3))


def _spell_out(d, q, k, v, mask):
    scores = d.add("MatMul", q, d.add("Transpose", k, perm=[0, 1, 3, 2]))
    scores = d.add("Mul", scores, d.constant(q.shape[-1] ** -0.5, F32))
    if mask and mask.dtype == BOOL:
        scores = d.add("Where", mask, scores, d.constant(-np.inf, F32))
    elif mask:
        scores = d.add("Add", scores, mask)
    shares = d.add("Softmax", scores, axis=-1)
    if d.chance(0.3):
        shares = d.add("Where", d.add("IsNaN", shares), d.constant(0, F32), shares)
    follow(d, d.add("MatMul", shares, v))


def grouped_attention(d, kind=None):
    shared, depth, length = d.between(1, 2), d.one([16, 32]), extent(d, 8, 40, d.chance())
    heads = shared * d.between(1, 2)
    shapes = [[1, length, count * depth] for count in (heads, shared, shared)]
    follow(d, grouped_attention_of(d, *_heads(d, kind, shapes), depth))


def overflowing(random, x, depth):
    """Values whose weighted mean is finite, though their sum is not."""
    return random.uniform(1e38, 3e38, x.shape) * random.choice([-1, 1])


def _scenes(recipe, kinds):
    return {
        f"{recipe.__name__}, {kind.__name__}": functools.partial(recipe, kind=kind)
        for kind in kinds
    }


ATTENTIONS = [attention, spelled_out_attention, grouped_attention]
# These go wrong at once if a guard is missing, so they are compiled with default settings only.
GUARDED = _scenes(convolution, [feeds.ordinary, *feeds.AWKWARD])
GUARDED |= _scenes(convolution_with_weights, feeds.AWKWARD_WEIGHTS)
GUARDED |= _scenes(wide_product, [feeds.ordinary, *feeds.AWKWARD])
GUARDED |= _scenes(wide_product_with_weights, feeds.AWKWARD_WEIGHTS)
for each in ATTENTIONS:
    GUARDED |= _scenes(each, [overflowing])
SCENES = GUARDED | {
    f"{recipe.__name__} {n}": recipe
    for recipe in [product, quantized_product, *ATTENTIONS, banded_attention]
    for n in range(2 + (recipe is not quantized_product))
}
