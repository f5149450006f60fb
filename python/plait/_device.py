"""Arrays on a CUDA or HIP device. A run has finished when it returns, so no stream need wait."""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from plait import _native
from plait._dlpack import CPU, CUDA, DEFAULT_STREAM, ROCM, HoldsDeviceMemory
from plait._tensors import TYPE_NAMES, numpy_type
from plait.errors import InputError

# NVIDIA's and AMD's libraries also come as Python packages.
for _folder in sys.path:
    if isinstance(_folder, str) and _folder.isprintable() and Path(_folder).is_absolute():
        _native.add_package_folder(_folder)


class DeviceArray(HoldsDeviceMemory):
    """What a program returns for inputs that are on its device.

    Pass it to another program, to `torch.from_dlpack` or `cupy.from_dlpack`, or call `numpy()`.
    """

    __slots__ = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_type(self._memory.dtype())

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._memory.shape())

    @property
    def device(self) -> str:
        """The target that can read it, such as "cuda@0"."""
        is_hip, ordinal = self._memory.device()
        return f"{'hip' if is_hip else 'cuda'}@{ordinal}"

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        return self._memory.to_host()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"an array on {self.device} cannot reach NumPy without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        is_hip, ordinal = self._memory.device()
        return ROCM if is_hip else CUDA, ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        own = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != own:
            if dl_device[0] != CPU or copy is False:
                raise BufferError(f"an array on {self.device} can only be copied to the host")
            return self.numpy().__dlpack__(max_version=max_version)
        memory = self._memory.copy() if copy else self._memory
        if stream is not None and stream != DEFAULT_STREAM[own[0]]:
            memory.lend_to_other_streams()
        return memory.to_capsule(max_version is not None and max_version[0] >= 1, bool(copy))

    def __repr__(self) -> str:
        return f"<plait.DeviceArray {self._memory.dtype()}{list(self.shape)} on {self.device}>"


def to_device(array: NDArray[Any], device: str = "cuda") -> DeviceArray:
    """A copy of a NumPy array on "cuda" or "hip", or on another of those devices: "cuda@1"."""
    named = re.fullmatch(r"(cuda|hip)(?:@([0-9]{1,4}))?", device) if type(device) is str else None
    if named is None:
        raise InputError(f'the device must be "cuda" or "hip", with any "@N", but is {device!r}')
    dense = np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])
    if dense.dtype not in TYPE_NAMES:
        raise InputError(f"plait has no element type for {dense.dtype}")
    return DeviceArray(_native.to_device(dense, named[1] == "hip", int(named[2] or 0)))
