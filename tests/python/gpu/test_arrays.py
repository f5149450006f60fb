"""Arrays on a device, in and out through DLPack."""

import ctypes
import functools

import ml_dtypes
import numpy as np
import pytest

import plait
from support.graphs import build, normal
from support.platforms import EMULATED, REAL, Mock, on
from support.producer import Library, Tensor, tensor_in


@functools.cache
def doubling(target):
    return plait.compile(build("float[m, n] x", "y = Add(x, x)"), target)


def copies(target):
    mock = Mock(target)
    kinds = ("HtoD", "DtoH", "DtoD")
    return sum(mock[f"cuMemcpy{kind}Async_v2"] + mock[f"hipMemcpy{kind}Async"] for kind in kinds)


@on(*EMULATED, *REAL)
def test_outputs_are_where_the_inputs_were(target):
    x = normal(3, 5)
    y = doubling(target)(doubling(target)(plait.to_device(x, target)))
    assert isinstance(y, plait.DeviceArray)
    assert (y.dtype, y.shape, y.device) == (np.float32, (3, 5), f"{target}@0")
    for on_host in (y.numpy(), np.asarray(y), np.from_dlpack(y, device="cpu")):
        np.testing.assert_array_equal(on_host, 4 * x)
    assert type(doubling(target)(x)) is np.ndarray
    assert doubling(target)(plait.to_device(normal(0, 5), target)).numpy().shape == (0, 5)


@on(*EMULATED)
def test_another_librarys_array_is_read_in_place_after_its_stream(target):
    x = normal(3, 5)
    doubling(target)(x)
    with Library(target) as library:
        tensor = library.tensor(x)
        before = copies(target)
        y = doubling(target)(tensor)
        assert copies(target) == before
        assert tensor.loans == 0
    np.testing.assert_array_equal(y.numpy(), 2 * x)


@on(*EMULATED)
def test_the_mocks_show_a_stream_that_is_not_waited_for(target):
    with Library(target) as library:
        tensor = library.tensor(normal(3, 5))
        tensor.order_before = lambda stream: None
        assert np.isnan(doubling(target)(tensor).numpy()).all()


@on("emulated-cuda")
def test_a_misaligned_or_strided_array_is_copied(target):
    base = normal(6, 10)
    misaligned = base.ravel()[1:22].reshape(3, 7)
    repeated = np.broadcast_to(base[2], (4, 10))
    with Library(target) as library:
        for view in (
            misaligned,
            base.T,
            base[1::2, 3:8],
            base[::-1, ::-3],
            repeated,
            base[:0, ::2],
        ):
            y = doubling(target)(library.tensor(base, view))
            np.testing.assert_array_equal(y.numpy(), 2 * view)


@on("emulated-cuda")
def test_indices_beyond_32_bits_get_kernels_of_their_own(target):
    mock = Mock(target)
    model = build(
        "float[m, n] x", "y = Slice(x, start, end, axis)", start=[-3], end=[2**62], axis=[1]
    )
    program = plait.compile(model, target)
    np.testing.assert_array_equal(program(normal(2, 5)), normal(2, 5)[:, -3:])
    before = mock["compile wide"]
    n, ends = 2**30 + 4, normal(2, 3)
    with Library(target) as library:
        address = library.allocate(8 * n, (4 * n - 12, ends[0]), (8 * n - 12, ends[1]))
        for _ in range(2):
            y = program(Tensor(library, address, np.float32, (2, n), (n, 1)))
            np.testing.assert_array_equal(y.numpy(), ends)
    assert mock["compile wide"] == before + 1


@on(*EMULATED)
def test_memory_is_not_reused_while_a_consumer_may_read_it(target):
    x, other = (plait.to_device(normal(3, 50, seed=seed), target) for seed in (0, 1))
    found = np.zeros((3, 50), np.float32)
    with Library(target) as library:
        capsule = doubling(target)(x).__dlpack__(stream=library.stream.value)
        address = tensor_in(capsule).data
        library.start_reading(tensor_in(capsule), found)
        del capsule
        later = doubling(target)(other).__dlpack__()
        assert tensor_in(later).data == address
    np.testing.assert_array_equal(found, 2 * x.numpy())


@on("emulated-cuda")
def test_idle_memory_is_bounded(target):
    mock = Mock(target)
    x = plait.to_device(np.zeros(1, np.uint8), target)
    before = mock["cuMemAlloc_v2"]
    for _ in range(5):
        x.__dlpack__(copy=True)
    assert mock["cuMemAlloc_v2"] <= before + 1
    many = [x.__dlpack__(copy=True) for _ in range(1500)]
    before = mock["cuMemFree_v2"]
    del many
    assert mock["cuMemFree_v2"] >= before + 1500 - 1024


class Wrapped:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def exchanger(array, stream):
    """An object whose type has DLPack's table of C functions, and says that `stream` is current."""
    api, address, out = ctypes.pythonapi, ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p)
    new = ctypes.PYFUNCTYPE(ctypes.py_object, address, ctypes.c_char_p, address)
    pointer = ctypes.PYFUNCTYPE(address, ctypes.py_object, ctypes.c_char_p)

    @ctypes.PYFUNCTYPE(ctypes.c_int, address, out)
    def lend(_, managed):
        capsule = array.__dlpack__(max_version=(1, 1))
        managed[0] = pointer(("PyCapsule_GetPointer", api))(capsule, b"dltensor_versioned")
        return api.PyCapsule_SetName(ctypes.py_object(capsule), None)

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, out)
    def current_stream(_kind, _device, found):
        found[0] = stream
        return 0

    functions = [ctypes.cast(f, address) for f in (None, lend, None, None, current_stream)]
    table = (address * 7)(1, None, *functions)

    class Exchanger:
        __dlpack_c_exchange_api__ = new(("PyCapsule_New", api))(table, b"dlpack_exchange_api", None)
        __dlpack_device__ = array.__dlpack_device__
        kept = (table, lend, current_stream)
        slow_calls = 0

        def __dlpack__(self, **options):
            self.slow_calls += 1
            return array.__dlpack__(**options)

    return Exchanger()


@on("emulated-cuda")
def test_the_c_functions_serve_only_on_the_default_stream(target):
    program = plait.compile(build("float[n] x", "y = Neg(x)"), target)
    x = normal(9)
    for stream, slow_calls in ((None, 0), (0x1000, 1)):
        given = exchanger(plait.to_device(x, target), stream)
        np.testing.assert_array_equal(program(given).numpy(), -x)
        assert given.slow_calls == slow_calls


@on("emulated-cuda", *REAL)
def test_narrow_types_make_the_round_trip(target):
    program = plait.compile(build("bfloat16[n] x, bool[n] keep", "y = Where(keep, x, x)"), target)
    x = normal(9).astype(ml_dtypes.bfloat16)
    y = program(*(Wrapped(plait.to_device(array, target)) for array in (x, x > 0)))
    np.testing.assert_array_equal(y.numpy(), x, strict=True)
    with pytest.raises(BufferError, match="i4"):
        plait.to_device(np.zeros(4, ml_dtypes.int4), target).__dlpack__()


@on("emulated-cuda", *REAL)
def test_a_value_on_the_device_may_choose_a_variant(target):
    program = plait.compile(build("float[2, 3] x, int64[1] axes", "y = Unsqueeze(x, axes)"), target)
    x = normal(2, 3)
    for axis in (0, 2, 0):
        y = program(*(plait.to_device(array, target) for array in (x, np.array([axis]))))
        np.testing.assert_array_equal(y.numpy(), np.expand_dims(x, axis), strict=True)


@on(*EMULATED)
def test_an_array_in_the_wrong_place_is_an_input_error(target):
    x = normal(3, 5)
    with pytest.raises(
        plait.InputError, match=f'"x" is on {target}@1, but the program is for {target};'
    ):
        doubling(target)(plait.to_device(x, f"{target}@1"))
    with pytest.raises(plait.InputError, match=f'"x" is on {target}@0, but the program is for cpu'):
        doubling("cpu")(plait.to_device(x, target))
    with Library(target) as library:
        tensor = library.tensor(x.astype(np.complex64))
        with pytest.raises(plait.InputError, match=r'"x" must be an array of f32.*code 5'):
            doubling(target)(tensor)
        assert tensor.loans == 0
    with pytest.raises(plait.InputError, match="opencl"):
        plait.to_device(x, "opencl")


@on(*REAL)
def test_pytorchs_tensors_pass_on_any_stream(target):
    import torch

    program = doubling(target)
    x = torch.randn(2048, 2048, device="cuda")
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for view in (lambda t: t, torch.t, lambda t: t.flatten()[1:22].view(3, 7)):
                slow = view(torch.linalg.matrix_power(x / 45, 64) + x)
                assert torch.equal(torch.from_dlpack(program(slow)), 2 * slow)
