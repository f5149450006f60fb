"""Operators at sizes known only at run time, and shapes computed by the model itself."""

import itertools

import numpy as np
import pytest

import plait
from support.graphs import (
    I64_MAX,
    I64_MIN,
    assert_like_onnxruntime,
    assert_results,
    build,
    normal,
    slice_end,
)

LENGTHS = [{"n": n} for n in (1, 2, 5, 19)]
IMAGES = [{"n": 1, "h": 7, "w": 7}, {"n": 2, "h": 8, "w": 21}, {"n": 1, "h": 12, "w": 9}]


def test_unrelated_sizes_broadcast_either_way():
    model = build(
        "float[a, b] x, float[c, d] z",
        "y = Sub(x, z)  again = Mul(y, x)  shape = Shape(z)  wide = Expand(x, shape)",
        "y, again, wide",
    )
    program = plait.compile(model)
    for left, right in [((2, 9), (2, 9)), ((1, 9), (4, 1)), ((4, 9), (1, 1)), ((1, 1), (0, 9))]:
        x, z = normal(*left), normal(*right, seed=1)
        assert_results(program, {"x": x, "z": z}, x - z, (x - z) * x, x + 0 * z)
    with pytest.raises(plait.InputError, match=r'Sub "y".*do not broadcast'):
        program.run({"x": normal(2, 9), "z": normal(3, 9)})


def test_a_size_that_each_node_uses_twice_does_not_grow_exponentially():
    step = "a{k} = Slice(x{k}, one, end, axis, two)  x{next} = Concat<axis=0>(a{k}, x{k})"
    body = " ".join(step.format(k=k, next=k + 1) for k in range(30))
    lists = {"one": [1], "two": [2], "axis": [0], "end": [I64_MAX]}
    program = plait.compile(build("float[n] x0", body + " y = Size(x30)", **lists))
    size = 3
    for _ in range(30):
        size += size // 2
    assert_results(program, {"x0": normal(3)}, np.array(size))


def test_a_named_size_broadcasts_against_a_fixed_one():
    program = plait.compile(build("float[n] x, float[4] z", "y = Add(x, z)"))
    for n in (1, 4):
        assert_results(program, {"x": normal(n), "z": normal(4)}, normal(n) + normal(4))
    with pytest.raises(plait.InputError, match="do not broadcast"):
        program.run({"x": normal(2), "z": normal(4)})


def test_a_sliced_table_limits_the_length():
    body = "n = Shape(x)  part = Slice(table, zero, n)  y = Add(x, part)"
    program = plait.compile(build("float[n] x", body, table=normal(6), zero=[0]))
    for n in (0, 1, 6):
        assert_results(program, {"x": normal(n)}, normal(n) + normal(6)[:n])
    with pytest.raises(plait.InputError, match="do not broadcast"):
        program.run({"x": normal(7)})


@pytest.mark.parametrize("step", [1, 3, -1, -2, I64_MAX, I64_MIN])
def test_slice_bounds(step):
    bounds = list(itertools.product([0, 2, -1, -3, I64_MAX], [0, 4, -2, I64_MAX, I64_MIN]))
    lists = {f"s{k}": [start] for k, (start, _) in enumerate(bounds)}
    lists |= {f"e{k}": [end] for k, (_, end) in enumerate(bounds)}
    body = " ".join(f"y{k} = Slice(x, s{k}, e{k}, axis, step)" for k in range(len(bounds)))
    outputs = ", ".join(f"y{k}" for k in range(len(bounds)))
    program = plait.compile(build("float[n] x", body, outputs, axis=[0], step=[step], **lists))
    for n in (0, 1, 3, 10):
        x = normal(n)
        # ONNX moves a start before the axis to its first element, even when stepping backwards.
        expected = [x[max(start, -n) : slice_end(end) : step] for start, end in bounds]
        assert_results(program, {"x": x}, *expected)


@pytest.mark.parametrize(
    "target", [[0, -1], [-1, 3], [0, 2, 6], [-1], [2, -1, 2], [0, 1, 3, 1, 4], [4, -1], [-1, 6, 2]]
)
def test_reshape(target):
    assert_like_onnxruntime(
        build("float[n, 3, 4] x", "y = Reshape(x, target)", target=target), *LENGTHS
    )


def test_reshape_requires_a_whole_quotient():
    program = plait.compile(build("float[n, 3] x", "y = Reshape(x, target)", target=[-1, 2]))
    assert_results(program, {"x": normal(4, 3)}, normal(4, 3).reshape(-1, 2))
    with pytest.raises(plait.InputError, match="multiple of 2"):
        program.run({"x": normal(3, 3)})


def test_a_computed_zero_in_a_reshape_is_not_taken_literally():
    program = plait.compile(build("float[a, b] x, float[c, d] z", "s = Shape(z) y = Reshape(x, s)"))
    assert_results(program, {"x": normal(2, 6), "z": normal(4, 3)}, normal(2, 6).reshape(4, 3))
    assert_results(program, {"x": normal(2, 0), "z": normal(0, 0)}, normal(2, 0))


@pytest.mark.parametrize(
    "body",
    [
        "s = Shape(x)  p = ReduceProd(s)  y = Reshape(x, p)",
        "s = Shape(x)  r = Gather(s, swap)  y = Reshape(x, r)",
        "s = Shape(x)  q = Div(s, two)  r = Mod(s, two)  e = Add(q, r)  y = Slice(x, zeros, e)",
        "s = Shape(x)  m = Equal(s, three)  t = Where(m, two, s)  y = ConstantOfShape(t)",
        "s = Shape(x)  f = Cast<to=1>(s)  g = Mul(f, half)  h = Ceil(g)  e = Cast<to=7>(h)"
        "  y = Slice(x, zeros, e)",
        "s = Shape(x)  i = Cast<to=6>(s)  j = Add(i, i)  t = Cast<to=7>(j)  y = ConstantOfShape(t)",
        "s = Shape(x)  k = Neg(s)  y = Slice(x, k, s)",
        "s = Shape(x)  p = Concat<axis=0>(s, zeros)  y = Pad(x, p)",
        "s = Shape(x)  y = Tile(x, s)",
        "n = Size(x)  y = Range(two, n, three)",
        "n = Size(x)  m = Neg(two)  y = Range(n, two, m)",
        "n = Size(x)  f = Cast<to=1>(n)  y = Range(half, f, half)",
        "n = Size(x)  f = Cast<to=1>(n)  g = Cast<to=1>(two)  y = Range(g, f, g)",
        "s = Shape(x)  y = Mul(s, three)",
        "s = Shape(x)  y = ArgMax(s)",
    ],
)
def test_shape_arithmetic(body):
    lists = {"swap": [1, 0], "zeros": [0, 0], "two": 2, "three": 3, "half": 0.5}
    assert_like_onnxruntime(build("float[n, 3] x", body, **lists), *LENGTHS)


def test_shape_arithmetic_makes_no_kernels():
    body = """s = Shape(x)  a = Gather(s, zero)  b = Mul(a, two)  t = Concat<axis=0>(b, rest)
              r = Reshape(x, t)  y = Relu(r)"""
    program = plait.compile(build("float[n, 6] x", body, zero=[0], two=[2], rest=[-1]))
    assert len(program.kernels) == 1


def test_concat_of_parts_that_may_be_empty():
    program = plait.compile(
        build("float[2, a] p, float[2, 3] q, float[2, b] r", "y = Concat<axis=-1>(p, q, r, p)")
    )
    for a, b in [(0, 0), (1, 0), (0, 17), (9, 2)]:
        p, q, r = normal(2, a), normal(2, 3, seed=1), normal(2, b, seed=2)
        assert_results(program, {"p": p, "q": q, "r": r}, np.hstack([p, q, r, p]))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad_further_than_the_axis_is_long(mode):
    model = build("float[n, 4] x", f'y = Pad<mode="{mode}">(x, pads)', pads=[3, -1, 6, 2])
    program = plait.compile(model)
    for n in (1, 2, 9):
        x = normal(n, 4)
        assert_results(program, {"x": x}, np.pad(x[:, 1:], [(3, 6), (0, 2)], mode))


@pytest.mark.parametrize(
    ("attributes", "weights"),
    [
        ("pads=[1, 1, 1, 1]", (5, 4, 3, 3)),
        ("strides=[2, 3], pads=[0, 2, 1, 0]", (3, 4, 2, 3)),
        ("dilations=[2, 3]", (17, 4, 3, 2)),
        ("group=2", (6, 2, 1, 1)),
        ("group=4, pads=[1, 1, 1, 1]", (4, 1, 3, 3)),
        ("group=4, strides=[2, 2]", (12, 1, 3, 3)),
        ('auto_pad="SAME_UPPER", strides=[2, 2]', (2, 4, 4, 3)),
        ('auto_pad="SAME_LOWER", strides=[3, 1]', (2, 4, 3, 2)),
        ('auto_pad="VALID"', (1, 4, 7, 7)),
    ],
)
def test_conv(attributes, weights):
    body = f"y = Conv<{attributes}>(x, k, b)"
    model = build("float[n, 4, h, w] x", body, k=normal(*weights), b=normal(weights[0]))
    assert_like_onnxruntime(model, *IMAGES)


@pytest.mark.parametrize("rank", [1, 3])
def test_conv_of_other_ranks(rank):
    inputs = f"float[2, 3{', n' * rank}] x, float[4, 3{', 2' * rank}] k"
    model = build(inputs, f"y = Conv<pads={[1, 0] * rank}>(x, k)")
    assert_like_onnxruntime(model, {"n": 2}, {"n": 6})


@pytest.mark.parametrize("pool", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, "])
@pytest.mark.parametrize(
    "attributes",
    [
        "kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]",
        "kernel_shape=[3, 2], strides=[2, 3], pads=[1, 0, 0, 1], ceil_mode=1",
        "kernel_shape=[2, 3], dilations=[2, 2], pads=[1, 2, 1, 0]",
        'kernel_shape=[3, 4], strides=[2, 3], auto_pad="SAME_LOWER"',
    ],
)
def test_pool(pool, attributes):
    assert_like_onnxruntime(build("float[n, 3, h, w] x", f"y = {pool}{attributes}>(x)"), *IMAGES)


def test_a_window_must_fit():
    program = plait.compile(build("float[1, 1, n] x", "y = MaxPool<kernel_shape=[3]>(x)"))
    with pytest.raises(plait.InputError, match="a window of 3 must fit"):
        program.run({"x": normal(1, 1, 1)})


@pytest.mark.parametrize("mode", ['mode="linear"', 'nearest_mode="floor"', 'mode="nearest"'])
@pytest.mark.parametrize(
    "align", ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
)
def test_resize(mode, align):
    resize = f'Resize<{mode}, coordinate_transformation_mode="{align}">'
    body = f"""y = {resize}(x, "", scales)
               s = Shape(x)  sizes = Mul(s, factors)  z = {resize}(x, "", "", sizes)"""
    lists = {"scales": [1, 1, 2, 0.25], "factors": [1, 1, 4, 2]}
    assert_like_onnxruntime(build("float[n, 2, h, w] x", body, "y, z", **lists), *IMAGES)


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[n, 1, 3, n] a, float[4, n, 5] b", "y = MatMul(a, b)"),
        ("float[n] a, float[2, n, 5] b", "y = MatMul(a, b)"),
        ("float[7, n] a, float[n, 7] b, float[n] c", "y = Gemm<transA=1, transB=1>(a, b, c)"),
        ("float[2, n, 3] a, float[3, n] b", 'y = Einsum<equation="...ij,jk">(a, b)'),
        ("float[n, 3] a, float[3, 4] b", 'y = Einsum<equation="ij,jk,lj->lik">(a, b, a)'),
        ("float[n, n] a", 'y = Einsum<equation="ii">(a)'),
        ("float[n, 3, n] x", "y = Softmax<axis=0>(x)"),
        ("float[3, n] x", "y = LogSoftmax(x)"),
        ("float[n, 3, n] x", "y = ReduceMean<keepdims=0>(x, ends)"),
        ("float[n, 3, n] x", "y = ArgMin<axis=-1>(x)"),
        ("float[2, n] x", "y = CumSum<reverse=1, exclusive=1>(x, last)"),
        ("float[n, n] x", "y = Trilu<upper=0>(x, last)"),
        ("float[3, n] x", "y = Gather<axis=1>(x, last)"),
        ("float[2, 3, n] x, float[n] g", "y = LayerNormalization<axis=-1>(x, g, g)"),
        ("float[2, 3, n] x, float[3] g", "y = InstanceNormalization(x, g, g)"),
        ("float[n, 6, n] x, float[6] g", "y = GroupNormalization<num_groups=2>(x, g, g)"),
        ("float[n, 3, 2] x, float[3] g", "v = Abs(g)  y = BatchNormalization(x, g, g, g, v)"),
        ("float[1, 8, n, 3] x", 'y = DepthToSpace<blocksize=2, mode="CRD">(x)'),
        ("float[n, 2, n] x", "y = Flatten<axis=2>(x)"),
    ],
)
def test_named_sizes(inputs, body):
    assert_like_onnxruntime(build(inputs, body, ends=[0, -1], last=-1), *LENGTHS)


def test_split_leaves_the_last_part_short():
    model = build("float[n] x", "a, b, c = Split<num_outputs=3>(x)", "a, b, c")
    assert_like_onnxruntime(model, {"n": 3}, {"n": 7}, {"n": 20})


def test_attention_with_a_growing_cache():
    inputs = """float[2, n, 32] q, float[2, n, 16] k, float[2, n, 16] v,
                float[2, 2, past, 8] old_k, float[2, 2, past, 8] old_v"""
    body = """y, new_k, new_v = Attention<is_causal=1, q_num_heads=4, kv_num_heads=2>(
                  q, k, v, "", old_k, old_v)"""
    model = build(inputs, body, "y, new_k, new_v", opset=23)
    assert_like_onnxruntime(model, {"n": 5, "past": 0}, {"n": 1, "past": 5}, {"n": 3, "past": 18})


def test_sums_over_nothing_are_zero():
    model = build("float[4, k] a, float[k, 9] b", "y = MatMul(a, b)  s = ReduceSum(a)", "y, s")
    program = plait.compile(model)
    for k in (3, 0):
        a, b = normal(4, k), normal(k, 9)
        assert_results(program, {"a": a, "b": b}, a @ b, a.sum(keepdims=True))


def test_a_branch_on_a_pinned_size():
    body = """n = Size(x)  long = Greater(n, two)  outer = Abs(x)
              y = If(long) <then_branch = t () => (float[n] a) { a = Neg(outer) },
                            else_branch = e () => (float[n] b) { b = StringSplit(x) }>"""
    model = build("float[n] x", body, two=2)
    assert_results(plait.compile(model, dims={"n": 3}), {"x": normal(3)}, -abs(normal(3)))
    with pytest.raises(plait.UnsupportedError, match="StringSplit"):
        plait.compile(model, dims={"n": 2})
    with pytest.raises(plait.UnsupportedError, match=r'(?s)If "y".*StringSplit'):
        plait.compile(model)
