"""`OrtValue`, which holds what a program takes or gives, on the host or on a GPU."""

import ctypes
import math
import operator
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from plait import _native
from plait._device import DeviceArray, to_device
from plait._dlpack import device_memory
from plait._tensors import TYPE_NAMES, Array, host_memory, numpy_type
from plait.errors import Error, InputError
from plait.ort._providers import has_device

Tensor: TypeAlias = Array | DeviceArray
Content: TypeAlias = Tensor | list[Tensor] | None
# NumPy's type, or ONNX's number for it.
ElementType: TypeAlias = DTypeLike | int

# ONNX's number and name for each element type.
_ONNX_TYPES = {
    "f32": (1, "float"),
    "u8": (2, "uint8"),
    "i8": (3, "int8"),
    "u16": (4, "uint16"),
    "i16": (5, "int16"),
    "i32": (6, "int32"),
    "i64": (7, "int64"),
    "bool": (9, "bool"),
    "f16": (10, "float16"),
    "f64": (11, "double"),
    "u32": (12, "uint32"),
    "u64": (13, "uint64"),
    "bf16": (16, "bfloat16"),
    "f8e4m3fn": (17, "float8e4m3fn"),
    "f8e4m3fnuz": (18, "float8e4m3fnuz"),
    "f8e5m2": (19, "float8e5m2"),
    "f8e5m2fnuz": (20, "float8e5m2fnuz"),
    "u4": (21, "uint4"),
    "i4": (22, "int4"),
    "f4e2m1": (23, "float4e2m1"),
    "f8e8m0": (24, "float8e8m0"),
    "u2": (25, "uint2"),
    "i2": (26, "int2"),
}
# ONNX Runtime packs these several to a byte, and plait does not.
_PACKED = {"u4", "i4", "f4e2m1", "u2", "i2"}


def _onnx_type(dtype: np.dtype[Any]) -> tuple[int, str]:
    """Only a classifier's labels are objects."""
    return (8, "string") if dtype.kind == "O" else _ONNX_TYPES[TYPE_NAMES[dtype]]


def tensor_type(dtype: np.dtype[Any]) -> str:
    return f"tensor({_onnx_type(dtype)[1]})"


def maps_type(labels: Iterable[object]) -> str:
    key = "string" if any(isinstance(label, str) for label in labels) else "int64"
    return f"seq(map({key},tensor(float)))"


def _dtype_of(element_type: ElementType) -> np.dtype[Any]:
    if isinstance(element_type, int):
        name = {number: name for name, (number, _) in _ONNX_TYPES.items()}.get(element_type)
    else:
        name = TYPE_NAMES.get(np.dtype(element_type))
    if name is None or name in _PACKED:
        raise RuntimeError(f"an OrtValue cannot be made with the element type {element_type!r}")
    return numpy_type(name)


def device_named(device_type: str, device_id: int) -> str:
    """In plait's words. ONNX Runtime says "cuda" for AMD's GPUs too."""
    if device_type == "cpu":
        return "cpu"
    if device_type not in ("cuda", "gpu", "hip"):
        raise RuntimeError(f'a device type is "cpu", "cuda" or "hip", but found {device_type!r}')
    is_hip = device_type == "hip" or (not has_device("cuda") and has_device("hip"))
    return f"{'hip' if is_hip else 'cuda'}@{operator.index(device_id)}"


def moved(content: Content, device: str) -> Any:
    """The same arrays, if they are there already."""
    if content is None:
        return None
    if isinstance(content, list):
        return [moved(tensor, device) for tensor in content]
    if isinstance(content, DeviceArray):
        if content.device == device:
            return content
        content = content.numpy()
    try:
        return content if device == "cpu" else to_device(content, device)
    except Error as error:
        raise RuntimeError(str(error)) from error


def tensor_at(address: int, device: str, element_type: ElementType, shape: Sequence[int]) -> Tensor:
    """Memory that the caller owns, and keeps alive."""
    dtype, sizes = _dtype_of(element_type), [operator.index(size) for size in shape]
    if any(size < 0 for size in sizes):
        raise RuntimeError(f"a buffer's sizes cannot be negative, but are {sizes}")
    length = math.prod(sizes) * dtype.itemsize
    if length > 0 and not address:
        raise RuntimeError(f"a buffer of shape {sizes} cannot be at address 0")
    if device == "cpu":
        memory = (ctypes.c_char * length).from_address(address) if length else bytearray()
        return np.frombuffer(memoryview(memory), dtype).reshape(sizes)
    family, _, ordinal = device.partition("@")
    return DeviceArray(
        _native.device_memory_at(address, TYPE_NAMES[dtype], sizes, family == "hip", int(ordinal))
    )


def _dense(tensor: Tensor) -> Array | _native.DeviceMemory:
    if isinstance(tensor, DeviceArray):
        return tensor._memory
    return np.require(tensor, requirements=["C_CONTIGUOUS", "ALIGNED"])


def overwrite(destination: Tensor, source: Tensor) -> None:
    """Both have one element type, and as many elements."""
    if isinstance(destination, DeviceArray):
        destination._memory.overwrite(_dense(source))
    else:
        np.copyto(destination, np.asarray(source).reshape(destination.shape))


def _in_capsule(capsule: object) -> Tensor:
    if _native.is_on_gpu(capsule):
        return DeviceArray(_native.from_capsule(capsule, True))
    is_versioned = _native.is_versioned(capsule)
    array = host_memory(SimpleNamespace(__dlpack__=lambda **_: capsule))
    if is_versioned:
        return array
    # The older capsules cannot say that they are read-only, and NumPy assumes that they are.
    layout = array.view(f"V{array.itemsize}").__array_interface__
    layout["data"] = array.ctypes.data, False
    return np.asarray(SimpleNamespace(__array_interface__=layout, owner=array)).view(array.dtype)


class OrtValue:
    """A tensor, a sequence of them, or nothing. One on the host shares its NumPy array's memory."""

    def __init__(self, content: Content = None) -> None:
        self._content = content
        self._has_given_address = False
        self._why_unwritable: str | None = None  # On the host, NumPy knows.

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        if not isinstance(numpy_obj, np.ndarray) or numpy_obj.dtype not in TYPE_NAMES:
            found = getattr(numpy_obj, "dtype", type(numpy_obj).__name__)
            raise RuntimeError(f"expected a NumPy array of numbers or booleans, but found {found}")
        dense = np.require(numpy_obj, requirements=["C_CONTIGUOUS"])
        return cls(moved(dense, device_named(device_type, device_id)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Takes the array's bits as elements of another type."""
        dtype = _dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise RuntimeError(f"an array of {data.dtype} cannot hold the bits of {dtype}")
        return cls(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> Self:
        zeros = np.zeros(shape, _dtype_of(element_type))
        return cls.ortvalue_from_numpy(zeros, device_type, device_id)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """From an object that has `__dlpack__`, or from the capsule that it gives."""
        if not hasattr(data, "__dlpack__"):
            return cls(_in_capsule(data))
        try:
            memory, reason = device_memory(data, to_write=True), None
        except InputError as error:
            memory, reason = device_memory(data), str(error)
        value = cls(host_memory(data) if memory is None else DeviceArray(memory))
        value._why_unwritable = reason
        return value

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return self.has_value() and not self.is_tensor_sequence()

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._content, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def element_type(self) -> int:
        return _onnx_type(self._tensor().dtype)[0]

    def data_type(self) -> str:
        if isinstance(self._content, list) and self._content:
            first: Any = self._content[0]
            return maps_type(first) if type(first) is dict else f"seq({tensor_type(first.dtype)})"
        return tensor_type(self._tensor().dtype)

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * self._tensor().dtype.itemsize

    def device_name(self) -> str:
        tensor = self._tensor()
        if not isinstance(tensor, DeviceArray):
            return "cpu"
        return "hip" if tensor.device.startswith("hip") and has_device("cuda") else "cuda"

    def data_ptr(self) -> int:
        tensor = self._tensor()
        self._has_given_address = True
        return tensor._memory.address() if isinstance(tensor, DeviceArray) else tensor.ctypes.data

    def numpy(self) -> Array:
        """A copy only if the tensor is on a GPU."""
        return np.asarray(self._tensor())

    def update_inplace(self, data: "Array | OrtValue") -> None:
        if not isinstance(data, np.ndarray | OrtValue):
            raise TypeError(f"expected a NumPy array or an OrtValue, found {type(data).__name__}")
        self._require_writable()
        old, new = self._tensor(), data._tensor() if isinstance(data, OrtValue) else data
        if new.dtype != old.dtype or math.prod(new.shape) != math.prod(old.shape):
            raise RuntimeError(
                f"{old.dtype}{list(old.shape)} cannot be updated from {new.dtype}{list(new.shape)}"
            )
        overwrite(old, new)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self.numpy() if dtype is None and not copy else np.array(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor().__dlpack_device__()

    def _require_writable(self) -> None:
        if self._why_unwritable is not None:
            raise RuntimeError(f"this OrtValue cannot be written: {self._why_unwritable}")

    def _tensor(self) -> Tensor:
        if self._content is None or isinstance(self._content, list):
            held = "nothing" if self._content is None else "a sequence"
            raise RuntimeError(f"this OrtValue holds {held}, and not a tensor")
        return self._content
