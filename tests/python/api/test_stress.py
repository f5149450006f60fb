"""Hard use leaves a process as it found it. PLAIT_LARGE_TESTS=1 runs these at full length."""

import ctypes
import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import plait
from support.processes import PACKAGE
from support.small_models import parse

IS_LARGE = "PLAIT_LARGE_TESTS" in os.environ
THREADS = 8
CENTRING = parse("""
    centre (float[rows, columns] x, int64[count] axes) => (float[rows, columns] y)
        <int64[1] axes = {1}, float two = {2}> {
        total = ReduceSum(x, axes)
        twice = Mul(x, two)
        y = Sub(twice, total)
    }""")


class MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = [("counts", ctypes.c_size_t * 10)]


def holdings():
    # NumPy keeps a few freed blocks of each small size. This fills every such list.
    for size in range(1024):
        _ = [np.empty(size, np.uint8) for _ in range(8)]
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = MallocInfo
    counts = mallinfo2().counts
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "heap": counts[4] + counts[7],
        "resident": resident_pages * os.sysconf("SC_PAGE_SIZE"),
        "objects": sys.getallocatedblocks(),
        "mappings": Path("/proc/self/maps").read_bytes().count(b"\n"),
        "files": len(list(Path("/proc/self/fd").iterdir())),
        "threads": len(list(Path("/proc/self/task").iterdir())),
    }


def assert_flat(before, **limits):
    growth = {name: count - before[name] for name, count in holdings().items()}
    print(f"\ngrowth: {growth}", flush=True)
    assert all(growth[name] <= limits.get(name, 0) for name in growth), growth


def call_at_random_sizes(program, seed, calls):
    random = np.random.default_rng(seed)
    for call in range(calls):
        shape = random.integers(1, 400 if call % 50 == 0 else 24, 2)
        x = random.integers(0, 16, shape).astype(np.float32)  # Their sums are exact.
        y = program(x, axes=np.array([0])) if call % 2 else program(x)
        assert np.array_equal(y, x * 2 - x.sum(1 - call % 2, keepdims=True))


def many_calls():
    program = plait.compile(CENTRING, threads=3)
    with ThreadPoolExecutor(THREADS) as threads:

        def make(calls):
            seeds = range(calls, calls + THREADS)
            list(threads.map(lambda n: call_at_random_sizes(program, n, calls // THREADS), seeds))

        make(4_000)
        before = holdings()
        make(100_000 if IS_LARGE else 12_000)
        # An allocation takes at least 32 bytes, so a leak in one call of five would show.
        assert_flat(before, heap=64 << 10, resident=16 << 20, objects=200, mappings=40)


def many_compiles():
    def cycle(count):
        for number in range(count):
            program = plait.compile(CENTRING, threads=2 + number % 3)
            call_at_random_sizes(program, number, 2)
            call_at_random_sizes(pickle.loads(pickle.dumps(program)), number, 2)
            with pytest.raises(plait.InputError):
                program(np.zeros((2, 2), np.float32), axes=np.array([2]))

    cycle(30 if IS_LARGE else 6)
    before = holdings()
    cycle(1_000 if IS_LARGE else 15)
    assert_flat(before, heap=24 << 10, resident=16 << 20, objects=200, mappings=15)


@pytest.mark.parametrize("use", ["many_calls", "many_compiles"])
def test_memory_stays_flat(use):
    subprocess.run(
        [sys.executable, "-c", f"from api import test_stress; test_stress.{use}()"],
        cwd=Path(__file__).parents[1],
        env=os.environ
        | {
            "PYTHONPATH": str(PACKAGE.parent),
            # What waits in a thread's cache would count as in use.
            "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
        },
        check=True,
    )
