"""Taking arrays on a CUDA or HIP device from other libraries.

plait's streams wait for the device's default stream, so a producer is asked to order its work
before that one.
"""

from typing import Any

from plait import _native

CPU, CUDA, ROCM, CUDA_MANAGED = 1, 2, 10, 13
# What DLPack calls the default stream, on each type of device.
DEFAULT_STREAM = {CUDA: 1, CUDA_MANAGED: 1, ROCM: 0}
_VERSION = (1, 1)


class HoldsDeviceMemory:
    __slots__ = ("_memory",)

    def __init__(self, memory: _native.DeviceMemory) -> None:
        self._memory = memory


def device_memory(value: Any, to_write: bool = False) -> _native.DeviceMemory | None:
    """The row-major elements of a value that has `__dlpack__`, or None if it is not on a GPU.

    They are a copy if it has gaps, unless they are `to_write`: then that is an InputError.
    """
    if isinstance(value, HoldsDeviceMemory):
        return value._memory
    table = getattr(type(value), "__dlpack_c_exchange_api__", None)
    if table is not None and (memory := _native.from_exchange(table, value, to_write)) is not None:
        return memory
    where = getattr(value, "__dlpack_device__", None)
    stream = None if where is None else DEFAULT_STREAM.get(where()[0])
    if stream is None:
        return None
    try:
        capsule = value.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:  # A producer from before DLPack 1.0.
        capsule = value.__dlpack__(stream=stream)
    return _native.from_capsule(capsule, to_write)
