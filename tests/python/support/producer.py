"""Another library's arrays on a device, made with the vendor's library alone."""

import ctypes
from ctypes import (
    POINTER,
    Structure,
    byref,
    c_int32,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint16,
    c_uint64,
    c_void_p,
)

import numpy as np

from support.platforms import Mock

CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
NAMES = {
    "cuMemAlloc_v2": "hipMalloc",
    "cuMemFree_v2": "hipFree",
    "cuMemcpyHtoDAsync_v2": "hipMemcpyHtoDAsync",
    "cuMemcpyDtoHAsync_v2": "hipMemcpyDtoHAsync",
    "cuStreamCreate": "hipStreamCreateWithFlags",
    "cuStreamDestroy_v2": "hipStreamDestroy",
    "cuStreamSynchronize": "hipStreamSynchronize",
    "cuStreamWaitEvent": "hipStreamWaitEvent",
    "cuEventCreate": "hipEventCreateWithFlags",
    "cuEventDestroy_v2": "hipEventDestroy",
    "cuEventRecord": "hipEventRecord",
}
NON_BLOCKING = 1
DELETER = ctypes.CFUNCTYPE(None, c_void_p)


class Managed(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("context", c_void_p),
        ("deleter", DELETER),
    )


def python_function(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


new_capsule = python_function(
    "PyCapsule_New", ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p
)
in_capsule = python_function("PyCapsule_GetPointer", c_void_p, ctypes.py_object, ctypes.c_char_p)
CAPSULE_NAME = b"dltensor"


def tensor_in(capsule):
    return Managed.from_address(in_capsule(capsule, CAPSULE_NAME))


class Library:
    """It works on a stream that waits for no other, and that no other waits for."""

    def __init__(self, target):
        self.is_cuda = target == "cuda"
        self.driver = Mock(target).library
        self.stream, self.context = c_void_p(), c_void_p()
        self.held = []

    def __enter__(self):
        assert (self.driver.cuInit if self.is_cuda else self.driver.hipInit)(0) == 0
        if self.is_cuda:
            self.call("cuDevicePrimaryCtxRetain", byref(self.context), 0)
            self.call("cuCtxPushCurrent_v2", self.context)
        self.call("cuStreamCreate", byref(self.stream), NON_BLOCKING)
        return self

    def __exit__(self, *_):
        self.finish()
        self.call("cuStreamDestroy_v2", self.stream)
        for address, _ in self.held:
            self.call("cuMemFree_v2", address)
        if self.is_cuda:
            self.call("cuCtxPopCurrent_v2", byref(self.context))

    def call(self, name, *arguments):
        assert getattr(self.driver, name if self.is_cuda else NAMES[name])(*arguments) == 0

    def finish(self):
        self.call("cuStreamSynchronize", self.stream)

    def allocate(self, size, *pieces):
        """Starts to fill it from pairs of an offset and an array, and does not wait."""
        address = c_void_p()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(size))
        self.held.append((address, pieces))
        for offset, piece in pieces:
            to, source = c_void_p(address.value + offset), c_void_p(piece.ctypes.data)
            self.call("cuMemcpyHtoDAsync_v2", to, source, c_size_t(piece.nbytes), self.stream)
        return address.value

    def tensor(self, base, view=None):
        """A copy of `base`, seen as NumPy's `view` of it is."""
        view = base if view is None else view
        address = self.allocate(base.nbytes, (0, base))
        strides = [stride // view.itemsize for stride in view.strides]
        return Tensor(
            self, address, view.dtype, view.shape, strides, view.ctypes.data - base.ctypes.data
        )

    def start_reading(self, tensor, into):
        """Of a DLPack tensor. The elements arrive once this library has finished."""
        source, size = c_void_p(tensor.data + tensor.byte_offset), c_size_t(into.nbytes)
        self.call("cuMemcpyDtoHAsync_v2", c_void_p(into.ctypes.data), source, size, self.stream)


class Tensor:
    """It speaks the DLPack of before version 1.0."""

    def __init__(self, library, address, dtype, shape, strides, offset=0):
        self.library = library
        self.loans = 0
        self.deleter = DELETER(self.take_back)
        sizes = c_int64 * len(shape)
        kind = (CODES[np.dtype(dtype).kind], 8 * np.dtype(dtype).itemsize, 1)
        layout = (sizes(*shape), sizes(*strides), offset)
        self.managed = Managed(
            address, *self.__dlpack_device__(), len(shape), *kind, *layout, None, self.deleter
        )

    def take_back(self, _):
        self.loans -= 1

    def __dlpack_device__(self):
        return (2 if self.library.is_cuda else 10), 0

    def order_before(self, stream):
        assert stream not in ((0,) if self.library.is_cuda else (1, 2)), "DLPack forbids it"
        event, call = c_void_p(), self.library.call
        call("cuEventCreate", byref(event), 0)
        call("cuEventRecord", event, self.library.stream)
        call("cuStreamWaitEvent", c_void_p(stream), event, 0)
        call("cuEventDestroy_v2", event)

    def __dlpack__(self, stream):
        self.order_before(stream)
        self.loans += 1
        return new_capsule(ctypes.addressof(self.managed), CAPSULE_NAME, None)
