"""The watch on memory, by which the PyTorch back end knows that a weight is unchanged."""

import mmap
import os
import platform
import re
from pathlib import Path

import numpy as np
import pytest

from plait._native import Watch

PAGE = mmap.PAGESIZE
SIZE = 16 * PAGE
KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
IS_CONFINED = "Seccomp:\t0" not in Path("/proc/self/status").read_text()
needs_tracking = pytest.mark.skipif(
    KERNEL < (6, 7) or IS_CONFINED, reason="needs Linux 6.7, with userfaultfd allowed"
)


def private(file=-1):
    return np.frombuffer(mmap.mmap(file, SIZE, mmap.MAP_PRIVATE), np.uint8)


def watch_on(array, is_pinned=False):
    return Watch(array.ctypes.data, array.nbytes, is_pinned)


@pytest.fixture
def file(tmp_path):
    with (tmp_path / "bytes").open("w+b", buffering=0) as opened:
        opened.write(b"\1" * SIZE)
        yield opened.fileno()


@pytest.mark.parametrize("is_pinned", [False, True])
@pytest.mark.parametrize("position", [100, PAGE - 1, PAGE, 7 * PAGE, -PAGE - 1, -PAGE, -101])
def test_a_write_is_seen_and_a_neighbours_is_not(position, is_pinned):
    memory = private()
    watch = watch_on(memory[100:-100], is_pinned)
    memory[99] = memory[-100] = 1
    assert memory.sum() == 2
    assert watch.is_untouched()
    memory[position] = 1
    assert not watch.is_untouched()
    assert watch_on(memory[100:-100]).digest() != watch.digest()


@needs_tracking
def test_only_the_ends_are_hashed_unless_memory_is_pinned(file):
    for memory in (private(), private(file)):
        assert watch_on(memory[100:-100]).hashed_size() == 2 * PAGE - 200
        assert watch_on(memory, is_pinned=True).hashed_size() == SIZE


def test_a_system_call_can_write_and_is_seen(file):
    memory = private()
    watch = watch_on(memory)
    assert os.preadv(file, [memory[PAGE : 2 * PAGE]], 0) == PAGE
    assert not watch.is_untouched()


def test_a_later_watch_hides_no_write():
    memory = private()
    earlier = watch_on(memory)
    memory[5 * PAGE] = 1
    later = watch_on(memory[PAGE:])
    assert not earlier.is_untouched()
    del earlier
    assert later.is_untouched()
    memory[5 * PAGE] = 2
    assert not later.is_untouched()


def test_pages_that_are_given_back_are_a_change():
    mapping = mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE)
    memory = np.frombuffer(mapping, np.uint8)
    memory[:] = 1
    watch = watch_on(memory)
    mapping.madvise(mmap.MADV_DONTNEED, PAGE, PAGE)
    assert not watch.is_untouched()


@pytest.mark.parametrize("flags", [mmap.MAP_SHARED, mmap.MAP_PRIVATE])
@pytest.mark.parametrize("access", [mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_WRITE])
def test_a_write_to_a_mapped_file_is_seen_if_it_shows(file, flags, access):
    memory = np.frombuffer(mmap.mmap(file, SIZE, flags, access), np.uint8)
    watch = watch_on(memory)
    os.pwrite(file, b"\2", 5 * PAGE)
    assert watch.is_untouched() == (memory == 1).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_watches_its_own_memory():
    changed, kept = private(), private()
    inherited = watch_on(kept)
    watch = watch_on(changed)
    changed[PAGE] = 1
    if (child := os.fork()) == 0:
        try:
            kept[PAGE] = 1
            os._exit(0 if not inherited.is_untouched() and watch_on(changed).is_untouched() else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert inherited.is_untouched()
    assert not watch.is_untouched()
