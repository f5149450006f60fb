"""Arrays of the kinds that a shortcut for a sum gets wrong, unless it is guarded.

Each function changes an array of normal numbers. In an image, a pixel is all the channels at one
place; in a matrix or in attention, it is a token's whole row. `depth` is the axis along it.
"""

import numpy as np


def _places(x, depth):
    return [1 if axis == depth % x.ndim else size for axis, size in enumerate(x.shape)]


def _scales(random, shape):
    """From nearly alike, which a guard may let pass, to nine decades apart."""
    decades = random.choice([1, 2, 3, 5, 9])
    if random.random() < 0.5:
        return 10 ** (decades * random.uniform(-0.5, 0.5, shape))
    return np.where(random.random(shape) < random.choice([0.05, 0.5, 0.95]), 10.0**decades, 1)


def ordinary(random, x, depth):
    return [x, x, np.maximum(x, 0), x + random.choice([3, 100])][random.integers(4)]


def mask(random, x, depth):
    shape = x.shape if random.random() < 0.5 else _places(x, depth)
    return np.broadcast_to(random.random(shape) < random.choice([0.003, 0.04, 0.2]), x.shape)


def one_hot(random, x, depth):
    return x == x.max(depth, keepdims=True, initial=-np.inf)


def whole_numbers(random, x, depth):
    return np.round(x * random.choice([1, 3, 40]))


def unlike_pixels(random, x, depth):
    return x * _scales(random, _places(x, depth))


def unlike_channels(random, x, depth):
    return x * _scales(random, np.array(x.shape) // np.maximum(_places(x, depth), 1))


def unlike_rows(random, x, depth):
    axis = random.choice([axis for axis in range(x.ndim) if axis != depth % x.ndim][-2:])
    return x * _scales(random, [size if n == axis else 1 for n, size in enumerate(x.shape)])


def unlike_elements(random, x, depth):
    return x * _scales(random, x.shape)


def patches_of_zeros(random, x, depth):
    for _ in range(random.integers(1, 4)):
        starts = [random.integers(max(size - 3, 0) + 1) for size in x.shape]
        patch = [slice(start, start + random.integers(3, 8)) for start in starts]
        patch[depth] = slice(None)
        x[tuple(patch)] = 0
    return x


def huge(random, x, depth):
    """Near enough to overflow that a sum which is scaled up, or not yet divided, does."""
    return np.clip(x if random.random() < 0.5 else abs(x), -3, 3) * 10 ** random.uniform(36.5, 38)


def tiny(random, x, depth):
    return x * 10 ** random.uniform(-41, -35)


def _with_bad_pixel(random, x, depth, value):
    place = [random.integers(size) for size in x.shape]
    if random.random() < 0.3:
        place[depth] = slice(None)
    x[tuple(place)] = value
    return x


def nan_pixel(random, x, depth):
    return _with_bad_pixel(random, x, depth, np.nan)


def infinite_pixel(random, x, depth):
    return _with_bad_pixel(random, x, depth, random.choice([np.inf, -np.inf]))


def no_data_pixel(random, x, depth):
    return _with_bad_pixel(random, x, depth, random.choice([-1e9, -1e9, -9999, -3e38, 300]))


AWKWARD = [mask, one_hot, whole_numbers, unlike_pixels, unlike_channels, unlike_rows]
AWKWARD += [unlike_elements, patches_of_zeros, huge, tiny, nan_pixel, infinite_pixel, no_data_pixel]


# For weights alone, whose first axis is that of the results' channels.


def pruned(random, w, depth):
    """Some taps of each filter, some filters, or some weights anywhere are 0."""
    shape = [size if random.random() < 0.6 else 1 for size in w.shape]
    return w * (random.random(shape) < random.choice([0.1, 0.5, 0.9]))


def unlike_filters(random, w, depth):
    return w * _scales(random, [len(w)] + [1] * (w.ndim - 1))


def one_odd_filter(random, w, depth):
    """Among ordinary ones, so that a test of the weights as a whole passes."""
    place = random.integers(len(w))
    kind = random.choice([whole_numbers, mask, unlike_pixels, pruned])
    w[place] = kind(random, w[place : place + 1], depth)[0]
    return w


AWKWARD_WEIGHTS = [mask, whole_numbers, unlike_pixels, unlike_channels, unlike_elements, pruned]
AWKWARD_WEIGHTS += [unlike_filters, one_odd_filter, infinite_pixel, no_data_pixel]
