"""Lending contiguous tensors to plait, and taking its results, without copies.

`Tensor.numpy()` would not do: it counts as a write, and fixes the storage's size for good.
"""

from typing import Any

import numpy as np
import torch

from plait._device import DeviceArray
from plait._tensors import Array, numpy_type
from plait.torch._traced import TYPES

_NUMPY_TYPES = {dtype: numpy_type(name) for dtype, name in TYPES.items()}


class _Loan:
    def __init__(self, tensor: torch.Tensor, keeps_alive: bool) -> None:
        size = tensor.element_size()
        self._tensor = tensor if keeps_alive else None
        self.__array_interface__ = {
            "version": 3,
            "shape": tuple(tensor.shape),
            "typestr": f"=u{size}",
            "data": (torch._C._data_address(tensor) + tensor.storage_offset() * size, True),
        }


def host_array(tensor: torch.Tensor, keeps_alive: bool = True) -> Array:
    """The elements of a tensor on the CPU, for reading."""
    if tensor.numel() == 0 or tensor._is_zerotensor():
        return np.zeros(tensor.shape, _NUMPY_TYPES[tensor.dtype])
    return np.asarray(_Loan(tensor, keeps_alive)).view(_NUMPY_TYPES[tensor.dtype])


def dense_input(tensor: torch.Tensor) -> Any:
    """What a program takes. It reads a tensor on a GPU through DLPack."""
    return host_array(tensor) if tensor.is_cpu else tensor.detach()


def to_tensor(result: Array | DeviceArray, device: torch.device) -> torch.Tensor:
    if isinstance(result, DeviceArray):
        return torch.from_dlpack(result)
    if result.dtype == _NUMPY_TYPES[torch.bfloat16]:
        return torch.from_numpy(result.view(np.int16)).view(torch.bfloat16).to(device)
    # A program whose inputs are all on the host returns its results there.
    return torch.from_numpy(result).to(device)
