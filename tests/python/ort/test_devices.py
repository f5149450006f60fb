"""Bound values and streams, with a GPU's provider."""

import numpy as np
import pytest

import plait
import plait.ort
from ort.sessions import ADD, CPU, GPUS, X, assert_equal
from plait.ort import capi
from support.platforms import EMULATED, REAL, Mock, on
from support.producer import Library
from support.small_models import HEADS, WIDTH, appending


@on(*EMULATED, *REAL)
def test_a_gpu_provider_keeps_bound_values_on_its_device(target):
    ort = plait.ort
    assert GPUS[target] in ort.get_available_providers()
    assert ort.get_device() == "GPU"
    session = ort.InferenceSession(ADD, providers=[(GPUS[target], {"device_id": 0}), CPU])
    assert session.get_providers() == [GPUS[target], CPU]
    assert "__global__" in session._program.kernels[0].source

    a = ort.OrtValue.ortvalue_from_numpy(X[0], target)
    a.update_inplace(X[2])
    assert_equal(session.run(None, {"a": a, "b": X[1]}), [X[2] + X[1]])
    binding = session.io_binding()
    binding.bind_input("a", target, 0, np.float32, [2], a.data_ptr())
    binding.bind_cpu_input("b", X[1])
    binding.bind_output("sum", target)
    session.run_with_iobinding(binding)
    [total] = binding.get_outputs()
    assert total.device_name() != "cpu"
    assert_equal(binding.copy_outputs_to_cpu(), [X[2] + X[1]])

    binding.bind_ortvalue_input("b", total)
    binding.bind_ortvalue_output("sum", a)
    session.run_with_iobinding(binding)
    assert_equal(a.numpy(), X[2] + (X[2] + X[1]))
    with pytest.raises(capi.EPFail):
        session.set_providers([(GPUS[target], {"device_id": 99})])


@on(*EMULATED)
def test_another_librarys_buffers_are_bound_by_address(target):
    session = plait.ort.InferenceSession(ADD, providers=[GPUS[target]])
    with Library(target) as library:
        address = library.allocate(X.nbytes, (0, X))
        library.finish()
        binding = session.io_binding()
        binding.bind_input("a", target, 0, np.float32, [2], address)
        binding.bind_input("b", target, 0, np.float32, [2], address + 8)
        binding.bind_output("sum", target, 0, np.float32, [2], address + 16)
        session.run_with_iobinding(binding)
        assert binding.get_outputs()[0].data_ptr() == address + 16
        assert_equal(binding.copy_outputs_to_cpu(), [X[0] + X[1]])


@on(*EMULATED)
def test_a_cache_on_the_device_is_updated_without_a_copy(target):
    ort, mock = plait.ort, Mock(target)
    session = ort.InferenceSession(appending().SerializeToString(), providers=[GPUS[target]])
    cache = ort.OrtValue.ortvalue_from_shape_and_type([1, HEADS, 8, WIDTH], np.float32, target)
    binding = session.io_binding()
    binding.bind_ortvalue_input("past", cache)
    binding.bind_ortvalue_output("present", cache)
    binding.bind_cpu_input("new", np.ones((1, HEADS, 1, WIDTH), np.float32))
    binding.bind_cpu_input("at", np.array([3]))
    counters = ["kernels run", "cuMemcpyDtoDAsync_v2", "hipMemcpyDtoDAsync"]
    before = np.array([mock[name] for name in counters])
    session.run_with_iobinding(binding)
    all_but_the_copy = len(session._program.kernels) - 1
    assert ([mock[name] for name in counters] - before).tolist() == [all_but_the_copy, 0, 0]
    assert cache.numpy().all(axis=(0, 1, 3)).nonzero()[0].tolist() == [3]


@on(*EMULATED)
def test_a_session_on_the_cpu_fills_a_buffer_on_a_gpu(target):
    session = plait.ort.InferenceSession(ADD)
    binding, total = session.io_binding(), plait.ort.OrtValue.ortvalue_from_numpy(X[2], target)
    binding.bind_cpu_input("a", X[0])
    binding.bind_cpu_input("b", X[1])
    binding.bind_ortvalue_output("sum", total)
    session.run_with_iobinding(binding)
    assert_equal(total.numpy(), X[0] + X[1])


def bind_late_writes(session, target, library):
    """The inputs are still on their way, on a stream that no other waits for."""
    address = library.allocate(X.nbytes, (0, X))
    binding = session.io_binding()
    binding.bind_input("a", target, 0, np.float32, [2], address)
    binding.bind_input("b", target, 0, np.float32, [2], address + 8)
    binding.bind_output("sum")
    return binding


@on(*EMULATED)
def test_synchronizing_waits_for_every_stream(target):
    session = plait.ort.InferenceSession(ADD, providers=[GPUS[target]])
    session.run(None, {"a": X[0], "b": X[1]})
    with Library(target) as library:
        binding = bind_late_writes(session, target, library)
        session.run_with_iobinding(binding)
        assert np.isnan(binding.copy_outputs_to_cpu()).all()
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        assert_equal(binding.copy_outputs_to_cpu(), [X[0] + X[1]])

        seen = np.zeros_like(X)
        library.start_reading(library.tensor(X).managed, seen)
        binding.synchronize_outputs()
        assert_equal(seen, X)


@on(*EMULATED)
def test_a_run_follows_the_users_compute_stream(target):
    with Library(target) as library:
        options = {"user_compute_stream": library.stream.value}
        session = plait.ort.InferenceSession(ADD, providers=[(GPUS[target], options)])
        for _ in range(2):
            binding = bind_late_writes(session, target, library)
            session.run_with_iobinding(binding)
            assert_equal(binding.copy_outputs_to_cpu(), [X[0] + X[1]])


@on(*EMULATED, *REAL)
def test_a_gpu_session_copies_a_host_array_as_it_is_bound(target):
    session = plait.ort.InferenceSession(ADD, providers=[GPUS[target]])
    binding, staging = session.io_binding(), np.empty(2, np.float32)
    for name, row in zip("ab", X, strict=False):
        staging[:] = row
        binding.bind_cpu_input(name, staging)
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    assert_equal(binding.copy_outputs_to_cpu(), [X[0] + X[1]])


@on(*EMULATED)
def test_a_value_that_is_a_copy_of_the_callers_array_cannot_be_written(target):
    session = plait.ort.InferenceSession(ADD, providers=[GPUS[target]])
    with Library(target) as library:
        column = plait.ort.OrtValue.from_dlpack(library.tensor(X, X[:2, 0]))
        row = plait.ort.OrtValue.from_dlpack(library.tensor(X[2]).__dlpack__(stream=None))
        assert_equal(session.run(None, {"a": column, "b": row}), [X[:2, 0] + X[2]])
        with pytest.raises(RuntimeError, match="without gaps"):
            session.io_binding().bind_ortvalue_output("sum", column)
        with pytest.raises(RuntimeError, match="without gaps"):
            column.update_inplace(X[0])
        del column, row
