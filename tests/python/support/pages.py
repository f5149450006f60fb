"""Arrays that tell how much of them has been touched, so that no test needs a clock for that."""

import ctypes
import math
import mmap

import numpy as np

_libc = ctypes.CDLL(None, use_errno=True)


def untouched(shape, dtype=np.float32):
    """Zeros, on pages that nothing has read or written yet."""
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)


def touched_pages(array):
    """Of one that `untouched` made."""
    flags = (ctypes.c_ubyte * -(-array.nbytes // mmap.PAGESIZE))()
    start, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
    assert _libc.mincore(start, size, flags) == 0
    return sum(flag & 1 for flag in flags)
