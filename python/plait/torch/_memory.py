"""Lending contiguous tensors to plait, and taking its results, without copies.

`Tensor.numpy()` would not do: it counts as a write, and fixes the storage's size for good.
"""

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from plait._tensors import Array, numpy_type
from plait.torch._traced import TYPES

_NUMPY_TYPES = {dtype: numpy_type(name) for dtype, name in TYPES.items()}


class _Loan(ctypes.Array[ctypes.c_char]):
    """The memory from an address on. NumPy takes this far sooner than an array interface."""

    _type_, _length_ = ctypes.c_char, sys.maxsize
    lender: torch.Tensor


def host_array(tensor: torch.Tensor, keeps_alive: bool = True, to_write: bool = False) -> Array:
    """The elements of a tensor on the CPU."""
    if tensor.numel() == 0 or tensor._is_zerotensor():
        return np.zeros(tensor.shape, _NUMPY_TYPES[tensor.dtype])
    # The first also ends any copy-on-write sharing.
    loan = _Loan.from_address(tensor.data_ptr() if to_write else tensor.const_data_ptr())
    if keeps_alive:
        loan.lender = tensor
    return np.ndarray(tensor.shape, _NUMPY_TYPES[tensor.dtype], loan)  # type: ignore[arg-type]


def dense_input(tensor: torch.Tensor) -> Any:
    """What a program takes. It reads a tensor on a GPU through DLPack."""
    return host_array(tensor) if tensor.is_cpu else tensor.detach()


def dense_output(tensor: torch.Tensor) -> Any:
    return host_array(tensor, to_write=True) if tensor.is_cpu else tensor.detach()


def to_tensor(result: Array) -> torch.Tensor:
    if result.dtype == _NUMPY_TYPES[torch.bfloat16]:
        return torch.from_numpy(result.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(result)


def extent_of(shape: Sequence[Any], strides: Sequence[Any]) -> Any:
    """The elements from the first to the last, gaps included."""
    return 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))


def span_of(tensor: torch.Tensor) -> tuple[int, int]:
    """In bytes of its storage."""
    first = tensor.storage_offset()
    count = extent_of(tensor.shape, tensor.stride()) if tensor.numel() else 0
    return first * tensor.element_size(), (first + count) * tensor.element_size()
