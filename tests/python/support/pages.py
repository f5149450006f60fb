"""Arrays that tell how much of them has been touched, so that no test needs a clock for that."""

import ctypes
import math
import mmap
from pathlib import Path

import numpy as np

_libc = ctypes.CDLL(None, use_errno=True)


def untouched(shape, dtype=np.float32):
    """Zeros, on pages that nothing has read or written yet."""
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)


def before_a_hole(array):
    """A copy, after which comes a page that cannot be read."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = untouched([size + mmap.PAGESIZE], np.uint8)
    hole = ctypes.c_void_p(memory.ctypes.data + size)
    assert _libc.mprotect(hole, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def touched_pages(array):
    """Of one that `untouched` made."""
    flags = (ctypes.c_ubyte * -(-array.nbytes // mmap.PAGESIZE))()
    start, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
    assert _libc.mincore(start, size, flags) == 0
    return sum(flag & 1 for flag in flags)


def written_pages(array):
    """Likewise. Those that were only read are all one page of zeros, and so are not its own."""
    with Path("/proc/self/pagemap").open("rb", buffering=0) as pagemap:
        pagemap.seek(array.ctypes.data // mmap.PAGESIZE * 8)
        entries = np.frombuffer(pagemap.read(-(-array.nbytes // mmap.PAGESIZE) * 8), np.uint64)
    is_exclusive = np.uint64(1 << 56)
    return np.count_nonzero(entries & is_exclusive)
