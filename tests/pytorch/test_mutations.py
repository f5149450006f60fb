"""Inputs that a function mutates: they are updated where they lie, and end up as in eager mode."""

import ctypes
import math
import mmap

import pytest
import torch
import transformers
from eager import assert_same, compiled
from torch import nn

import plait
from plait.torch import FallbackWarning

HEADS, WIDTH, ROOM = 2, 16, 32768


def untouched(*shape, dtype=torch.float32):
    """Zeros, on pages that nothing has read or written yet."""
    memory = mmap.mmap(-1, math.prod(shape) * dtype.itemsize, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    return torch.frombuffer(memory, dtype=dtype).view(shape)


def touched_pages(tensor):
    flags = (ctypes.c_ubyte * -(-tensor.nbytes // mmap.PAGESIZE))()
    start, size = ctypes.c_void_p(tensor.data_ptr()), ctypes.c_size_t(tensor.nbytes)
    assert ctypes.CDLL(None).mincore(start, size, flags) == 0
    return sum(flag & 1 for flag in flags)


def assign(x, subscript, value):
    x[subscript] = value


def check_mutations(function, make_arguments, calls=2, **options):
    """Each side has arguments of its own, which go from call to call."""
    ours, theirs = make_arguments(), make_arguments()
    function_in_plait = compiled(function, **options)
    for _ in range(calls):
        assert_same(function_in_plait(*ours), function(*theirs))
        assert_same(ours, theirs)


def numbers(*shape):
    return torch.arange(float(math.prod(shape))).view(shape)


def in_two_layers(cache, k, at, n):
    cache[0, 0, at] = k[0, 0]
    seen = cache[0, 0, n].sum(0, keepdim=True).cumsum(0)
    cache[0, 1, at] = k[0, 1] + seen


# The cache is [1, HEADS, room, WIDTH], `k` has one row of it, and `at` is a tensor that holds `n`.
WRITES = {
    "int": lambda c, k, at, n: assign(c, (..., n, slice(None)), k[:, :, 0]),
    "from the end": lambda c, k, at, n: assign(c[:, :, : n + 1], (..., -1, slice(None)), 2.5),
    "slice": lambda c, k, at, n: assign(c, (..., slice(n, n + 4, 2), slice(None)), k),
    "tensor": lambda c, k, at, n: assign(c, (..., at, slice(None)), k),
    "index_copy_": lambda c, k, at, n: c.index_copy_(2, at, k)[:, :, :2],
    "index_add_": lambda c, k, at, n: c.index_add_(2, at, k),
    "index_put_": lambda c, k, at, n: c[0].index_put_((at * 0, at - c.shape[2]), k[0, 0]),
    "scatter_": lambda c, k, at, n: c.scatter_(2, at.expand(k.shape), k),
    "scatter_ in a view": lambda c, k, at, n: c[0, 1].scatter_(0, at.expand(1, WIDTH), k[0, 0]),
    "narrow": lambda c, k, at, n: c.narrow(2, n, 1).copy_(k),
    "add_": lambda c, k, at, n: c[:, :, n].add_(k[:, :, 0]),
    "one element": lambda c, k, at, n: c[0, 1, n, 3].add_(1),
    "transposed": lambda c, k, at, n: assign(c[0].permute(1, 2, 0), (at, slice(2, 5)), 7.0),
    "reshaped": lambda c, k, at, n: assign(c.view(-1, 4, 4)[3:], at, k[0, 0].view(1, 4, 4)),
    "two layers": in_two_layers,
}


def check_write(write, make_cache, positions, **options):
    ours, theirs, write_in_plait = make_cache(), make_cache(), compiled(write, **options)
    for n in positions:
        arguments = torch.randn(1, HEADS, 1, WIDTH).to(ours.dtype), torch.tensor([n]), n
        version = ours._version
        found, expected = write_in_plait(ours, *arguments), write(theirs, *arguments)
        assert ours._version > version
        if expected is not None:
            assert found.data_ptr() - ours.data_ptr() == expected.data_ptr() - theirs.data_ptr()
    assert touched_pages(ours) <= HEADS * len(positions)
    assert_same(ours, theirs)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_touches_only_what_it_changes(write):
    check_write(write, lambda: untouched(1, HEADS, ROOM, WIDTH), [5, 700, 9000])


@pytest.mark.parametrize("name", ["int", "tensor", "reshaped"])
def test_so_it_does_with_symbolic_sizes_and_narrow_floats(name):
    def make_cache():
        return untouched(1, HEADS, ROOM, WIDTH, dtype=torch.bfloat16)

    check_write(WRITES[name], make_cache, [5, 700], dynamic=True)


@pytest.mark.parametrize("name", ["int", "tensor", "scatter_"])
def test_and_in_a_permuted_cache(name):
    check_write(WRITES[name], lambda: untouched(1, ROOM, HEADS, WIDTH).transpose(1, 2), [700])


def test_a_modules_buffer_is_updated_in_place():
    class Log(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", untouched(ROOM, WIDTH))
            self.register_buffer("count", torch.zeros(1, dtype=torch.long))

        def forward(self, row):
            self.rows[self.count] = row
            self.count += 1
            return self.rows[:4].sum(0)

    ours, theirs = Log(), Log()
    log = compiled(ours)
    for row in torch.randn(3, 1, WIDTH):
        assert_same(log(row), theirs(row))
    assert touched_pages(ours.rows) == 1
    assert_same(ours.state_dict(), theirs.state_dict())


def test_a_static_cache_of_transformers_is_updated_in_place():
    config = transformers.LlamaConfig(
        hidden_size=HEADS * WIDTH, num_attention_heads=HEADS, num_hidden_layers=1
    )
    cache = transformers.StaticCache(config, max_cache_len=ROOM)
    cache.early_initialization(1, HEADS, WIDTH, torch.float32, "cpu")
    [layer] = cache.layers
    layer.keys, layer.values = (untouched(1, HEADS, ROOM, WIDTH) for _ in range(2))
    update = compiled(lambda k: cache.update(k, -k, 0))
    rows = torch.randn(1, HEADS, 3, WIDTH)
    for row in rows.split(1, 2):
        keys, values = update(row.contiguous())
    assert keys is layer.keys and touched_pages(keys) == touched_pages(values) == HEADS
    assert_same([keys[:, :, :3], values[:, :, :3]], [rows, -rows])


def read_before(x, y):
    old = x[1].clone()
    x[1] = y[0]
    return old * x[1], x.t() @ y


def swap(x, y):
    old = x.clone()
    x.copy_(y)
    y.copy_(old)


def shift(x, y):
    x[1:] = x[:-1].clone()
    x[0] = x[5] * 2
    y.copy_(y.t().clone())
    y[2, :1] += y[3, :1]
    y[3, :1] += y[2, :1]


def copy_and_keep(x, y):
    z = y + 1
    x.copy_(z)
    x[0] = 0
    return z, x.clone()


def through_other_views(x, y):
    x.diagonal().zero_()
    x.chunk(3)[1][0].add_(y[0])
    x.unbind(1)[4][1:3] = -1
    x[x > 40] = 0.5


@pytest.mark.parametrize(
    "function", [read_before, swap, shift, copy_and_keep, through_other_views, torch.Tensor.add_]
)
def test_old_and_new_values_are_each_seen_where_eager_mode_sees_them(function):
    check_mutations(lambda x, y: function(x, y), lambda: [numbers(9, 9), -numbers(9, 9) / 8])


def test_pytorch_may_read_the_old_value_afterwards():
    def function(x):
        old = x.clone()
        x[1] += 1
        return torch.lgamma(x) + old

    with pytest.warns(FallbackWarning, match="lgamma"):
        check_mutations(function, lambda: [numbers(9, 3) + 1])


def test_pytorch_may_make_the_new_value():
    with pytest.warns(FallbackWarning, match="lgamma"):
        check_mutations(lambda x: x.add_(1).lgamma_() * 2, lambda: [numbers(9, 3)])


@pytest.mark.parametrize(
    "layout", [lambda x: x[2:], lambda x: x.t(), lambda x: x[:, ::2]], ids=["offset", "t", "gaps"]
)
def test_a_mutated_view_changes_its_base(layout):
    def function(x, row):
        x[1] = row
        return x.mul_(2)[1:3]

    ours, theirs = numbers(9, 9), numbers(9, 9)
    row = torch.ones(1).expand(layout(ours).shape[1])
    found, expected = compiled(function)(layout(ours), row), function(layout(theirs), row)
    assert_same([found, ours], [expected, theirs])
    assert (found.stride(), found.storage_offset()) == (
        expected.stride(),
        expected.storage_offset(),
    )


def test_one_tensor_may_be_two_arguments():
    check_mutations(lambda a, b: a.add_(b.flip(0)) * b, lambda: [numbers(5)] * 2)


def test_arguments_may_overlap_only_in_a_later_call():
    function, x = compiled(lambda a, b: a.add_(1) * b), torch.zeros(6)
    function(torch.zeros(3), torch.zeros(3))
    assert function(x[:3], x[3:]).tolist() == [0, 0, 0]
    with pytest.warns(FallbackWarning, match="overlaps another"):
        assert function(x[:3], x[1:4]).tolist() == [4, 4, 0]
    assert x.tolist() == [2, 2, 2, 0, 0, 0]


def test_a_lazy_copy_is_left_alone():
    x = numbers(9, 3).clone()
    twin = torch._lazy_clone(x)
    compiled(lambda x: x[1].zero_())(x)
    assert_same([twin, x[1]], [numbers(9, 3), torch.zeros(3)])


def test_an_inputs_data_may_be_replaced():
    def function(x, y):
        z = x * 2
        x.data = y + z
        return z

    check_mutations(function, lambda: [numbers(4), numbers(4)])


def test_a_weight_that_another_program_mutates_is_seen_to_change():
    model, x = nn.Linear(256, 256).requires_grad_(False), torch.randn(2, 256)
    forward = compiled(model)
    forward(x)
    compiled(lambda: model.weight[100].add_(1))()
    assert_same(forward(x), model(x))


def test_an_index_out_of_range_raises_the_usual_error_and_writes_nothing():
    cache = numbers(9, 3)
    with pytest.raises(IndexError):
        compiled(lambda x, at: assign(x[:4], at, 1.0))(cache, torch.tensor([0, 4]))
    assert_same(cache, numbers(9, 3))


def test_a_failure_after_a_write_does_not_repeat_it():
    def function(counts, table, at):
        counts[0] += 1
        return table[counts.cumsum(0) + at]

    counts, look_up = torch.zeros(8, dtype=torch.long), compiled(function)
    with pytest.raises(IndexError):
        look_up(counts, numbers(5), torch.tensor(7))
    assert counts.sum() == 1
    # Adding once more would bring these within range.
    with pytest.raises(plait.PartlyWrittenError):
        look_up(counts, numbers(5), torch.tensor(-8))
    assert counts.sum() == 2


def test_a_call_that_is_left_to_pytorch_mutates_once():
    def function(x, by):
        return x.add_(1) // by

    x, divide = torch.arange(4), compiled(function)
    assert divide(x, torch.tensor(2)).tolist() == [0, 1, 1, 2]
    with pytest.raises(RuntimeError, match="ZeroDivision"):
        divide(x, torch.tensor(0))
    assert x.tolist() == [1, 2, 3, 4]
