"""Giving a model its weights by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plait._compiler import ModelSource, _load
from plait._dlpack import device_memory
from plait._graph import Graph
from plait._tensors import TYPE_NAMES, Array, Dense, host_memory, quote
from plait.errors import InputError


def with_weights(model: ModelSource, weights: Mapping[str, object]) -> Graph:
    """The model with a copy of each array as a constant, which compiling can pack.

    Each takes the place of the initializer, constant or input of its name, and must have that one's
    type and shape. An initializer that is replaced need not have its external data.
    """
    if not isinstance(weights, Mapping) or not all(isinstance(name, str) for name in weights):
        raise InputError(f"weights must be a dict of arrays by name, but is {type(weights)}")
    arrays = {name: _dense(value, name) for name, value in weights.items()}
    is_trusted = model._is_trusted if isinstance(model, Graph) else False
    return Graph(_load(model).with_weights(arrays), is_trusted)


def _dense(value: Any, name: str) -> Dense:
    try:
        if not isinstance(value, np.ndarray | np.generic):
            if (memory := device_memory(value)) is not None:
                return memory
            value = host_memory(value)
        dtype = value.dtype.newbyteorder("=") if not value.dtype.isnative else value.dtype
        if dtype not in TYPE_NAMES:
            raise TypeError(f"it holds {dtype}")
    except (AttributeError, BufferError, InputError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"the weight {quote(name)} must be an array of one of plait's types: {error}"
        ) from error
    array: Array = np.require(value, dtype, ["C_CONTIGUOUS", "ALIGNED"])
    return array
