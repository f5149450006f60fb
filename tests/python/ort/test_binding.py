"""OrtValues and I/O binding, on the CPU."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import plait
import plait.ort
from ort.sessions import ADD, FEED, X, assert_equal, open_session, parse, sides
from support.graphs import build
from support.pages import touched_pages, untouched
from support.small_models import HEADS, WIDTH, appending


@sides
def test_values_share_their_arrays_memory(ort):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type(), value.element_type()) == ([3, 2], "tensor(float)", 1)
    assert (value.device_name(), value.tensor_size_in_bytes()) == ("cpu", 24)
    assert (value.has_value(), value.is_tensor(), value.is_tensor_sequence()) == (True, True, False)
    assert value.data_ptr() == value.numpy().ctypes.data == array.ctypes.data
    value.update_inplace(2 * X)
    for view in (array, np.asarray(value), ort.OrtValue.from_dlpack(array).numpy()):
        assert_equal(view, 2 * X)
    with pytest.raises(RuntimeError):
        value.update_inplace(X[0])
    with pytest.raises(RuntimeError):
        ort.OrtValue.ortvalue_from_numpy([1.0])

    assert ort.OrtValue.ortvalue_from_shape_and_type([2, 0], 7).numpy().dtype == np.int64
    bits = X.astype(ml_dtypes.bfloat16).view(np.uint16)
    narrow = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)
    assert narrow.data_type() == "tensor(bfloat16)"


@sides
def test_each_way_of_binding(ort, session):
    x, rows, y = X.copy(), FEED["rows"], np.zeros_like(X)
    z = ort.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_input("rows", "cpu", 0, np.int64, rows.shape, rows.ctypes.data)
    binding.bind_ortvalue_input("scale", ort.OrtValue.ortvalue_from_numpy(FEED["scale"]))
    binding.bind_output("picked")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    binding.bind_ortvalue_output("z", z)
    assert not binding.get_outputs()[0].has_value()
    for _ in range(2):
        x += 1
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        expected = [x[rows], x + 1, 2 * x]
        assert_equal([value.numpy() for value in binding.get_outputs()], expected)
        assert_equal(binding.copy_outputs_to_cpu(), expected)
        assert_equal([y, z.numpy()], expected[1:])


@sides
def test_a_cache_grows_from_nothing_through_a_binding(ort):
    model = parse("""g (float[1, past, 2] cache, float[1, 1, 2] new)
                       => (float[1, total, 2] grown) { grown = Concat<axis = 1>(cache, new) }""")
    session = open_session(ort, model.SerializeToString())
    binding = session.io_binding()
    binding.bind_input("cache", "cpu", 0, np.float32, [1, 0, 2], X.ctypes.data)
    for row in X:
        binding.bind_cpu_input("new", row[None, None])
        binding.bind_output("grown")
        session.run_with_iobinding(binding)
        [cache] = binding.get_outputs()
        binding.bind_ortvalue_input("cache", cache)
    assert_equal(cache.numpy(), X[None])


@sides
def test_a_bad_binding_raises_the_same_class(ort, session):
    binding = session.io_binding()
    with pytest.raises(RuntimeError, match="other"):
        binding.bind_cpu_input("other", X)
    with pytest.raises(ValueError, match="element_type"):
        binding.bind_output("y", buffer_ptr=X.ctypes.data)
    with pytest.raises(ValueError, match="session"):
        open_session(ort, ADD).run_with_iobinding(binding)
    with pytest.raises(RuntimeError, match="output"):
        session.run_with_iobinding(binding)
    binding.bind_output("y")
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    for name, array in FEED.items():
        binding.bind_cpu_input(name, array)
    for shape, dtype in [([2, 2], np.float32), ([3, 2], np.float64)]:
        binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type(shape, dtype))
        with pytest.raises(RuntimeError, match="output"):
            session.run_with_iobinding(binding)


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (("cpu", 0, np.float32, [3, 2], 0), "address 0"),
        (("cpu", 0, np.float32, [-3, -2], X.ctypes.data), "negative"),
        (("cpu", 0, onnx.TensorProto.INT4, [3, 2], X.ctypes.data), "element type"),
        (("npu", 0, np.float32, [3, 2], X.ctypes.data), "npu"),
    ],
    ids=["null", "negative", "packed", "device"],
)
def test_a_buffer_that_cannot_be_read_is_refused(lookups, arguments, mention):
    with pytest.raises(RuntimeError, match=mention):
        lookups[plait.ort].io_binding().bind_input("x", *arguments)


@sides
def test_the_address_of_a_bound_output_stays_valid(ort):
    session = open_session(ort, ADD)
    binding = session.io_binding()
    binding.bind_output("sum")
    addresses, copies = set(), []
    for row in X:
        binding.bind_cpu_input("a", row)
        binding.bind_cpu_input("b", row)
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        addresses.add(binding.get_outputs()[0].data_ptr())
        copies += binding.copy_outputs_to_cpu()
    assert len(addresses) == 1
    assert_equal(copies, list(X + X))


@sides
def test_a_cache_that_is_bound_to_both_ends_is_updated_in_place(ort):
    cache, at = untouched((1, HEADS, 32768, WIDTH)), np.array([0])
    session = open_session(ort, appending().SerializeToString())
    binding, value = session.io_binding(), ort.OrtValue.ortvalue_from_numpy(cache)
    binding.bind_ortvalue_input("past", value)
    binding.bind_ortvalue_output("present", value)
    binding.bind_cpu_input("new", np.ones((1, HEADS, 1, WIDTH), np.float32))
    binding.bind_cpu_input("at", at)
    for at[0] in (700, 701):
        session.run_with_iobinding(binding)
    assert touched_pages(cache) == HEADS
    at[0] = 32768
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    assert cache[:, :, 700:702].all() and np.count_nonzero(cache) == 2 * HEADS * WIDTH


def bound_pair(x, **buffers):
    model = build(
        "float[n] x, int64[1] at", "y = CumSum(x, zero)  z = Gather(y, at)", "y, z", zero=0
    )
    session = plait.ort.InferenceSession(model.SerializeToString())
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_cpu_input("at", np.array([2]))
    for name, array in buffers.items():
        binding.bind_ortvalue_output(name, plait.ort.OrtValue.ortvalue_from_numpy(array))
    return session, binding


def test_nothing_changes_unless_every_buffer_fits():
    x = np.ones(3, np.float32)
    session, binding = bound_pair(x, y=x, z=np.zeros(2, np.float32))
    with pytest.raises(RuntimeError, match=r'"z" is float32\[1\], but is bound to .*\[2\]'):
        session.run_with_iobinding(binding)
    assert x.tolist() == [1, 1, 1]


def test_a_failure_after_a_write_says_so():
    y = np.zeros(2, np.float32)
    session, binding = bound_pair(np.ones(2, np.float32), y=y)
    with pytest.raises(RuntimeError, match=r"INVALID_ARGUMENT.*partly written"):
        session.run_with_iobinding(binding)


def test_an_array_whose_address_was_taken_is_replaced_when_its_shape_changes():
    session, binding = bound_pair(np.ones(3, np.float32))
    binding.bind_output("y")
    for length in (3, 4):
        binding.bind_cpu_input("x", np.ones(length, np.float32))
        session.run_with_iobinding(binding)
        [y] = binding.get_outputs()
        assert y.data_ptr() and y.numpy().tolist() == list(range(1, length + 1))


@pytest.mark.parametrize(
    ("ort", "version"), [(onnxruntime, None), (plait.ort, None), (plait.ort, (1, 0))]
)
def test_a_bare_capsule_shares_its_memory_too(ort, version):
    array = X.copy()
    value = ort.OrtValue.from_dlpack(array.__dlpack__(max_version=version))
    value.update_inplace(2 * X)
    assert_equal(array, 2 * X)
