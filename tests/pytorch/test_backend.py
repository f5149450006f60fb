"""What surrounds the operators: memory, sizes, what stays with PyTorch, options, registration."""

import os
import resource
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from eager import assert_same, check, compiled
from torch import nn
from torch.nn import functional as F  # noqa: N812

import plait
from plait.torch import FallbackWarning, _call, _memory

LAYOUTS = {
    "contiguous": lambda x: x,
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "permuted": lambda x: x.permute(3, 0, 2, 1),
    "offset": lambda x: x[1:],
    "sliced": lambda x: x[:, 1:, ::2, :3],
    "expanded": lambda x: x[0, 0].expand(2, 3, -1, -1),
    "overlapping": lambda x: x[0].unfold(1, 3, 1),
}


@pytest.fixture
def arrays(results_of):
    """Those that are made of tensors for a run."""
    return results_of(_memory, "host_array")


def blend(x):
    return x.relu() + x.sum(1, keepdim=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tensors_cross_without_copies(layout, arrays):
    x = LAYOUTS[layout](torch.randn(3, 4, 5, 6))
    assert check(blend, [x]).stride() == blend(x).stride()
    is_lent = layout not in ("sliced", "expanded", "overlapping")
    assert [array.ctypes.data for array in arrays] == ([] if is_lent else [x.data_ptr()])
    assert x.untyped_storage().resizable()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_call_that_may_compile_makes_no_copies_either(layout, arrays, monkeypatch):
    monkeypatch.setattr(_call, "run_lent", lambda *_: None)
    x = LAYOUTS[layout](torch.randn(3, 4, 5, 6))
    y = check(blend, [x])
    assert [array.ctypes.data for array in arrays] == [y.data_ptr(), x.data_ptr()]


def test_an_input_stays_copy_on_write():
    x = torch.randn(4, 6)
    twin = torch._lazy_clone(x)
    assert_same(compiled(torch.relu)(twin), torch.relu(x))
    assert torch._C._is_cow_tensor(twin)


@pytest.mark.parametrize("layout", ["permuted", "sliced", "expanded"])
def test_layouts_with_symbolic_sizes(layout):
    shapes = [(3, 4, 7, 6), (4, 6, 9, 10)]
    calls = [[LAYOUTS[layout](torch.randn(shape))] for shape in shapes]
    check(blend, *calls, dynamic=True)


def test_a_slice_with_symbolic_strides_is_not_copied(arrays, programs):
    ours = compiled(blend, dynamic=True)
    for rows, width, stride in [(5, 7, 9), (6, 4, 20), (3, 11, 12)]:
        x = torch.randn(rows, stride)[:, :width]
        assert_same(ours(x), blend(x))
        assert arrays.pop().ctypes.data == x.data_ptr()
    assert len(programs) == 1


def test_results_alias_as_in_eager_mode():
    def function(x):
        y = x + 1
        return y, y[1:, ::2], y.t(), x.t(), x.clone(), x + 1, y.sum(0).expand(2, -1)

    x = torch.randn(4, 6)
    ours, theirs = check(function, [x]), function(x)

    def structure(results):
        storages = [t.untyped_storage().data_ptr() for t in (x, *results)]
        return [storages.index(s) for s in storages], [
            (t.stride(), t.storage_offset()) for t in results
        ]

    assert structure(ours) == structure(theirs)


def test_a_result_is_the_callers_to_keep_and_change():
    ours = compiled(lambda x: (x * 2, torch.ones(3)))
    first, ones = ours(torch.ones(3))
    ones.zero_()
    assert ours(torch.zeros(3))[1].tolist() == [1, 1, 1]
    assert first.tolist() == [2, 2, 2]


def test_results_can_be_resized():
    y = check(lambda x: x + 1, [torch.zeros(3)])
    assert y.resize_(1000)[:3].tolist() == [1, 1, 1]


def test_a_large_result_reuses_the_pages_of_the_last():
    add, x = compiled(lambda x: x + 1), torch.ones(1 << 24, dtype=torch.bfloat16)
    add(x)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    y = add(x)
    assert (
        resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
        < y.nbytes / resource.getpagesize() / 4
    )
    assert_same(y, x + 1)


def test_inputs_are_mutated():
    def function(cache, position, row):
        cache.index_copy_(0, position, row)
        cache[:, 0] += 1
        return cache.sum(0)

    ours, theirs = torch.zeros(4, 3), torch.zeros(4, 3)
    for position in torch.tensor([[1], [3]]):
        row = torch.randn(1, 3)
        assert_same(compiled(function)(ours, position, row), function(theirs, position, row))
        assert_same(ours, theirs)


def test_a_mutation_reaches_an_input_that_is_its_alias():
    def function(a, b):
        a.mul_(2)
        return b + 1

    ours, theirs = torch.arange(6.0), torch.arange(6.0)
    with pytest.warns(FallbackWarning, match="as_strided"):
        assert_same(compiled(function)(ours, ours[2:]), function(theirs, theirs[2:]))
    assert_same(ours, theirs)


def test_one_program_serves_all_sizes_and_numbers(programs):
    def function(x, y, length, shift):
        joined = torch.cat([x, y]).flatten()
        return joined[:length] + shift, torch.arange(length) * 2, joined.shape[0] + 1

    calls = [
        (torch.randn(a, 4), torch.randn(b, 4), length, shift)
        for a, b, length, shift in [(3, 5, 7, -2), (6, 9, 11, 8), (10, 2, 5, -30)]
    ]
    check(function, *calls, dynamic=True)
    assert len(programs) == 1


def test_sizes_0_and_1_and_floats_that_vary():
    calls = [(torch.randn(n, 3), by) for n, by in [(4, 0.5), (5, 1.5), (1, 2.5), (0, 3.5)]]
    check(lambda x, by: (x * by).softmax(1).sum(0), *calls)


def test_a_graph_of_views_alone_needs_no_program(programs):
    check(lambda x: x.t()[1:], [torch.randn(3, 4)])
    assert not programs


def test_autocast():
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4), nn.LayerNorm(4))
    with torch.autocast("cpu", torch.bfloat16):
        assert check(model, [torch.randn(3, 8)]).dtype == torch.bfloat16


def test_threads_share_a_compiled_model(programs):
    model, inputs = nn.Linear(8, 8).requires_grad_(False), torch.randn(16, 3, 8).unbind()
    ours = compiled(model)
    with torch.enable_grad(), ThreadPoolExecutor(4) as pool:
        ours(inputs[0])
        assert_same(list(pool.map(ours, inputs)), [model(x) for x in inputs])
    assert len(programs) == 1


@torch.library.custom_op("plait_tests::triple", mutates_args=())
def triple(x: torch.Tensor) -> torch.Tensor:
    return x * 3


triple.register_fake(torch.empty_like)


@torch.library.custom_op("plait_tests::increment", mutates_args=["x"])
def increment(x: torch.Tensor) -> None:
    x.add_(1)


def incremented(x):
    y = x * 2
    before = y.exp()
    increment(y[1:])
    return before + y


def test_an_unknown_operator_is_named_and_the_rest_is_compiled(programs):
    def function(x):
        y = x.exp()
        return triple(y.t()).t().sin() + y, torch.lgamma(y) * 2

    with pytest.warns(FallbackWarning) as caught:
        check(function, [torch.randn(3, 4)], [torch.randn(5, 6)], dynamic=True)
    (warning,) = (str(w.message) for w in caught if w.category is FallbackWarning)
    assert "plait_tests.triple" in warning
    assert f"aten.lgamma.default (at {__file__}:" in warning
    assert len(programs) == 2


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: torch.fft.fft(x + 1).abs() * 2, "complex64"),
        (lambda x: F.max_pool2d(x[None] + 1, 2, return_indices=True), "max_pool2d_with_indices"),
        (lambda x: (x[x > 0] * 2).cumsum(0), "mask"),
        (lambda x: (x > 0).nonzero().float().mean(0), "nonzero"),
        (lambda x: x * (x > 0).sum().item(), "_local_scalar_dense"),
        (lambda x: (x + 1).view(torch.int32) >> 23, "view.dtype"),
        (lambda x: torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: -y, [x * 2]) + 1, "cond"),
        (lambda x: torch.bucketize(0.5, x[0].sort()[0]) + 1, "bucketize"),
        (incremented, "plait_tests.increment"),
    ],
)
def test_what_stays_with_pytorch(function, named, programs):
    with pytest.warns(FallbackWarning, match=named):
        check(function, [torch.randn(4, 6)], [torch.randn(4, 6)])
    assert programs


def test_random_numbers_are_those_of_eager_mode():
    def function(x):
        return torch.rand_like(x.exp()) + torch.randn(4) + F.dropout(x)

    x = torch.randn(4)
    torch.manual_seed(1)
    with pytest.warns(FallbackWarning, match="rand"):
        found = compiled(function)(x)
    torch.manual_seed(1)
    assert_same(found, function(x))


def test_a_failed_compile_leaves_the_graph_to_pytorch(monkeypatch):
    def refuse(*_, **__):
        raise plait.UnsupportedError("too large")

    monkeypatch.setattr(plait, "compile", refuse)
    with pytest.warns(FallbackWarning, match=r"aten\.exp.*too large"):
        check(lambda x: x.exp().view(x.shape[0], 2, -1), [torch.randn(3, 4)], dynamic=True)


def test_zeros_without_memory():
    check(lambda x: x + 1, [torch._efficientzerotensor(3)])


def test_reading_beyond_a_view_is_left_to_pytorch():
    with pytest.warns(FallbackWarning, match="beyond the operand"):
        check(lambda x: x.as_strided((6,), (1,)) + 1, [torch.arange(10.0)[2:6]])


def test_gradients_come_from_pytorch():
    model, x = nn.Linear(4, 2), torch.randn(3, 4, requires_grad=True)
    ours, leaves = compiled(model), [x, model.weight]
    with torch.enable_grad():
        with pytest.warns(FallbackWarning, match="torch.no_grad"):
            found = torch.autograd.grad(ours(x).square().sum(), leaves)
        assert_same(found, torch.autograd.grad(model(x).square().sum(), leaves))
    assert_same(ours(x), model(x))


@pytest.mark.parametrize("index", [5, -1])
def test_a_bad_index_raises_what_it_does_in_eager_mode(index):
    ours = compiled(nn.Embedding(5, 2))
    ours(torch.tensor([4]))
    with pytest.raises(IndexError, match="out of range"):
        ours(torch.tensor([index]))


def test_a_failed_assertion_raises():
    def function(x):
        torch._assert_async(x.sum() > 1, "too small")
        return x + 1

    check(function, [torch.ones(2)])
    with pytest.raises(RuntimeError, match="too small"):
        compiled(function)(torch.zeros(2))


def test_threads_follow_pytorch_unless_they_are_given(programs):
    before, x = torch.get_num_threads(), torch.randn(4)
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            compiled(lambda x: x + 1)(x)
    finally:
        torch.set_num_threads(before)
    compiled(lambda x: x + 1, threads=5)(x)
    assert [program.threads for program in programs] == [1, 3, 5]


def test_bad_options_are_errors():
    with pytest.raises(Exception, match="no option 'thread'; plait's options are"):
        compiled(lambda x: x + 1, thread=2)(torch.randn(4))
    with pytest.raises(plait.Error, match="tpu"):
        compiled(lambda x: x + 1, target="tpu")(torch.randn(4))


def test_the_entry_point_needs_no_import(tmp_path):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["torch_dynamo_backends"]["plait"]
    metadata = tmp_path / "plait-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: plait\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[torch_dynamo_backends]\nplait = {target}\n")
    script = "import torch; print(torch.compile(lambda x: x + 1, backend='plait')(torch.ones(1)))"
    path = os.pathsep.join([str(tmp_path), str(Path(plait.__file__).parents[1])])
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path}, text=True
    )
    assert output == "tensor([2.])\n"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2])
def test_plaits_own_interface_takes_types_that_numpy_lacks(dtype):
    x = torch.tensor([[1, -2.5], [0.25, 3]]).to(dtype)
    value = plait.ort.OrtValue.from_dlpack(x)
    assert value.data_ptr() == plait.ort.OrtValue.from_dlpack(x.__dlpack__()).data_ptr()
    assert value.data_ptr() == x.data_ptr()
    builder = plait.build.Builder()
    builder.output("y", builder.input("x", value.numpy().dtype, [2, 2]).transpose([1, 0]))
    graph, y = builder.finish(), torch.zeros_like(x)
    plait.compile(graph).run({"x": x.T}, out={"y": y})
    assert torch.equal(y.float(), x.float())
    weighted = plait.compile(plait.with_weights(graph, {"x": x}))()
    assert weighted.astype("f4").tolist() == x.float().T.tolist()
