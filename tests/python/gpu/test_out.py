"""`run(inputs, out=...)` on a GPU."""

import ctypes

import numpy as np
import pytest

import plait
from support.graphs import build, normal
from support.platforms import EMULATED, POCL, REAL, Mock, on
from support.producer import Library
from support.small_models import HEADS, WIDTH, appending


def step(cache, at):
    return {"past": cache, "new": normal(1, HEADS, 1, WIDTH), "at": np.array([at])}


def after_step(cache, at):
    wanted = cache.copy()
    wanted[:, :, at] = normal(1, HEADS, 1, WIDTH)[:, :, 0]
    return wanted


@on(*EMULATED, *REAL)
def test_a_cache_on_the_device_is_updated_where_it_lies(target):
    program, start = plait.compile(appending(), target), normal(1, HEADS, 8, WIDTH)
    cache = plait.to_device(start, target)
    assert program.run(step(cache, 3), out={"present": cache})["present"] is cache
    np.testing.assert_array_equal(cache.numpy(), after_step(start, 3))


@on(*EMULATED)
def test_the_kernel_that_copies_the_cache_is_then_left_out(target):
    program, mock = plait.compile(appending(), target), Mock(target)
    cache, other = (plait.to_device(normal(1, HEADS, 8, WIDTH), target) for _ in range(2))

    def work(present):
        counters = ["kernels run", "cuMemcpyDtoDAsync_v2", "hipMemcpyDtoDAsync"]
        before = np.array([mock[name] for name in counters])
        program.run(step(cache, 3), out={"present": present})
        return ([mock[name] for name in counters] - before).tolist()

    assert (work(other), work(cache)) == ([4, 0, 0], [3, 0, 0])


@on(*EMULATED, *POCL, *REAL)
def test_arrays_on_the_host_take_the_results(target):
    program, cache = plait.compile(appending(), target), normal(1, HEADS, 8, WIDTH)
    wanted = after_step(cache, 3)
    program.run(step(cache, 3), out={"present": cache})
    np.testing.assert_array_equal(cache, wanted)
    with pytest.raises(plait.InputError, match="write index is 8"):
        program.run(step(cache, 8), out={"present": cache})
    np.testing.assert_array_equal(cache, wanted)


@on(*EMULATED, *REAL)
def test_an_index_out_of_range_leaves_the_cache_as_it_was(target):
    start = normal(1, HEADS, 8, WIDTH)
    cache = plait.to_device(start, target)
    with pytest.raises(plait.InputError, match="write index is 8"):
        plait.compile(appending(), target).run(step(cache, 8), out={"present": cache})
    np.testing.assert_array_equal(cache.numpy(), start)


@on(*EMULATED, *REAL)
def test_any_other_overlap_goes_through_a_copy(target):
    program = plait.compile(build("float[9, 9] x", "y = Transpose(x) z = Neg(x)", "y, z"), target)
    x = plait.to_device(normal(9, 9), target)
    z = program.run({"x": x}, out={"y": x})["z"]
    np.testing.assert_array_equal(x.numpy(), normal(9, 9).T)
    np.testing.assert_array_equal(z.numpy(), -normal(9, 9))


@on("emulated-cuda")
def test_another_librarys_array_is_written_unless_it_has_gaps(target):
    program, x = plait.compile(build("float[n] x", "y = Neg(x)"), target), normal(7)
    with Library(target) as library:
        base = np.zeros(14, "f4")
        for view in (base[:7], base[1:8]):
            tensor = library.tensor(base, view)
            program.run({"x": x}, out={"y": tensor})
            np.testing.assert_array_equal(program(tensor).numpy(), x)
        with pytest.raises(plait.InputError, match="row-major"):
            program.run({"x": x}, out={"y": library.tensor(base, base[::2])})
    with pytest.raises(
        plait.InputError, match=r'output "y" is on cuda@0, but the program is for cpu'
    ):
        on_cpu = plait.compile(build("float[n] x", "y = Neg(x)"))
        on_cpu.run({"x": x}, out={"y": plait.to_device(x, target)})


class ReadOnly:
    """Lends an array with DLPack's read-only flag."""

    def __init__(self, array):
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        managed = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(
            capsule, b"dltensor_versioned"
        )
        ctypes.c_uint64.from_address(managed + 24).value |= 1  # After a version and two pointers.
        return capsule


@on("emulated-cuda")
def test_a_read_only_array_is_read_but_not_written(target):
    program, x = plait.compile(build("float[n] x", "y = Neg(x)"), target), normal(7)
    lent = ReadOnly(plait.to_device(x, target))
    with pytest.raises(plait.InputError, match=r'"y".*read-only'):
        program.run({"x": x}, out={"y": lent})
    np.testing.assert_array_equal(program(lent).numpy(), -x)
