"""What the NKI simulator computes and counts for kernels that break no rule."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plait.nki_simulator import Simulator
from trainium.simulated import module_text, normal, simulate

MATMUL = """
    (k, m), n = a.shape, b.shape[1]
    c = nl.ndarray((m, n), nl.float32, buffer=nl.shared_hbm)
    for i in range(0, m, 128):
        for j in range(0, n, 512):
            rows, columns = min(128, m - i), min(512, n - j)
            total = psum(rows, columns)
            for d in range(0, k, 128):
                left = load(a[d : min(d + 128, k), i : i + rows])
                right = load(b[d : min(d + 128, k), j : j + columns])
                nisa.nc_matmul(dst=total, stationary=left, moving=right, accumulate={})
            tile = empty(rows, columns)
            nisa.tensor_copy(dst=tile, src=total)
            nisa.dma_copy(dst=c[i : i + rows, j : j + columns], src=tile)
    return c
"""


def result(body, generation="trn2", **arguments):
    return simulate(body, generation, **arguments)[0]


@pytest.mark.parametrize("accumulate", ["None", "d > 0"])
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_a_ragged_matmul_and_its_traffic(accumulate, dtype):
    a, b = normal(300, 200).astype(dtype), normal(300, 700, seed=1).astype(dtype)
    c, launch = simulate(MATMUL.format(accumulate), a=a, b=b)
    assert_allclose(c, a.astype(np.float64).T @ b.astype(np.float64), atol=1e-4)
    assert launch.reads == {"a": 2 * a.nbytes, "b": 2 * b.nbytes}
    assert launch.writes == {"c": c.nbytes}
    assert (launch.bytes_read, launch.bytes_written) == (2 * (a.nbytes + b.nbytes), c.nbytes)
    assert launch.instructions["nc_matmul"] == 2 * 2 * 3
    assert launch.psum_banks == 1
    assert launch.sbuf_bytes == max((128 + 512) * a.itemsize, 512 * 4)


def test_accumulation_is_element_by_element():
    body = """
        p = psum(1, 3)
        nisa.nc_matmul(dst=p[:, 0:2], stationary=full(1, 1), moving=full(1, 2))
        nisa.nc_matmul(dst=p[:, 1:3], stationary=full(1, 1), moving=full(1, 2))
        return store(p)
    """
    assert_array_equal(result(body), [[1, 2, 1]])


def test_trn3_has_wide_narrow_sums_that_add_onto_a_copy():
    body = """
        p = full(1, 8192, value=2.0, dtype=nl.bfloat16, buffer=nl.psum)
        nisa.nc_matmul(dst=p, stationary=full(1, 1), moving=full(1, 8192), accumulate=True)
        return store(p)
    """
    y, launch = simulate(body, "trn3")
    assert_array_equal(y.astype(np.float32), np.full((1, 8192), 3))
    assert launch.psum_banks == 8


def test_softmax_with_the_row_sum_carried_between_activations():
    body = """
        tile, top, total = load(x), empty(100, 1), empty(100, 1)
        nisa.tensor_reduce(dst=top, op=nl.maximum, data=tile, axis=(1,), negate=True)
        for half, command in enumerate([nisa.reduce_cmd.reset_reduce, nisa.reduce_cmd.reduce]):
            part = tile[:, nl.ds(half * 30, 30)]
            nisa.activation(dst=part, op=nl.exp, data=part, bias=top, reduce_op=nl.add,
                            reduce_res=total if half else None, reduce_cmd=command)
        nisa.reciprocal(dst=total, data=total)
        nisa.tensor_scalar(dst=tile, data=tile, op0=nl.multiply, operand0=total)
        return store(tile)
    """
    x = normal(100, 60)
    assert_allclose(result(body, x=x), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


def test_statistics_of_unequal_chunks():
    body = """
        tile, parts, both = load(x), empty(5, 2, 6), empty(5, 2)
        nisa.bn_stats(dst=parts[:, 0], data=tile[:, :512])
        nisa.bn_stats(dst=parts[:, 1], data=tile[:, 512:])
        nisa.bn_aggr(dst=both, data=parts)
        return store(both)
    """
    x = normal(5, 513) + 3
    assert_allclose(result(body, x=x), np.stack([x.mean(1), x.var(1)], 1), rtol=1e-5)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


ACTIVATIONS = {
    "copy": lambda x: x,
    "square": lambda x: x * x,
    "abs": abs,
    "sign": lambda x: math.copysign(1, x),
    "relu": lambda x: max(x, 0),
    "exp": math.exp,
    "tanh": math.tanh,
    "sigmoid": sigmoid,
    "erf": math.erf,
    "silu": lambda x: x * sigmoid(x),
    "softplus": lambda x: math.log1p(math.exp(x)),
    "mish": lambda x: x * math.tanh(math.log1p(math.exp(x))),
    "gelu": lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2,
    "gelu_apprx_tanh": lambda x: x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "gelu_apprx_sigmoid": lambda x: x * sigmoid(1.702 * x),
    "reciprocal": lambda x: 1 / x,
    "sin": math.sin,
    "arctan": math.atan,
    "log": math.log,
    "sqrt": math.sqrt,
    "rsqrt": lambda x: x**-0.5,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name):
    low = 0.01 if name in ("log", "sqrt", "rsqrt") else -1.5 if name in ("sin", "arctan") else -7
    wanted = np.linspace(low, max(-low, 1.5), 200, dtype=np.float32)[None]
    body = f"""
        tile = load(x)
        nisa.activation(dst=tile, op=nl.{name}, data=tile, scale=2.0, bias=0.25)
        return store(tile)
    """
    x = (wanted - 0.25) / 2
    expected = [[ACTIVATIONS[name](float(value)) for value in (x * 2 + 0.25)[0]]]
    assert_allclose(result(body, x=x), expected, rtol=2e-6, atol=1e-6)


X, Y = normal(4, 6), normal(4, 6, seed=1)
PLACES = np.arange(4)[:, None] - np.arange(6)

# By instruction: its other arguments, given tiles x and y and a column v, and what dst becomes.
INSTRUCTIONS = [
    ("tensor_tensor", "data1=x, data2=y, op=nl.subtract", X - Y),
    ("tensor_tensor", "data1=x, data2=y, op=nl.less", X < Y),
    ("tensor_tensor", "data1=x, data2=v.broadcast(1, 6), op=nl.maximum", np.maximum(X, Y[:, :1])),
    ("tensor_tensor", "data1=full(4, 6, value=2.0), data2=y, op=nl.power", 2**Y),
    (
        "tensor_scalar",
        "data=x, op0=nl.subtract, operand0=v, reverse0=True, op1=nl.subtract, operand1=2.0",
        Y[:, :1] - X - 2,
    ),
    (
        "tensor_scalar",
        "data=x, op0=nl.greater, operand0=0.0, op1=nl.subtract, operand1=3.0, reverse1=True",
        3 - (X > 0),
    ),
    (
        "scalar_tensor_tensor",
        "data=x, op0=nl.multiply, operand0=v, op1=nl.subtract, operand1=y, reverse1=True",
        Y - X * Y[:, :1],
    ),
    ("tensor_reduce", "data=x.reshape((4, 2, 3)), op=nl.add, axis=2", X.reshape(4, 2, 3).sum(2)),
    ("tensor_reduce", "data=x.reshape((4, 2, 3)), op=nl.min, axis=[1, 2]", X.min(1)[:, None]),
    ("tensor_partition_reduce", "data=x, op=nl.maximum", X.max(0)[None]),
    ("tensor_partition_reduce", "data=x, op=nl.average", X.mean(0)[None]),
    ("nc_transpose", "data=x, engine=nisa.engine.vector", X.T),
    ("dma_transpose", "src=x", X.T),
    ("dma_transpose", "src=x.reshape((4, 2, 3))", X.reshape(4, 2, 3).T),
    ("nc_stream_shuffle", "src=x, shuffle_mask=[3, 3, 0] + [1] * 29", X[[3, 3, 0, 1]]),
    ("iota", "pattern=[[-3, 2], [-1, 3]], offset=5, channel_multiplier=1", PLACES + 5),
    (
        "affine_select",
        "pattern=[[-1, 6]], channel_multiplier=1, offset=1, cmp_op=nl.greater_equal, "
        "on_true_tile=x, on_false_value=-9.0",
        np.where(PLACES + 1 >= 0, X, -9),
    ),
    ("tensor_copy", "src=x.ap([[6, 2], [-2, 3]], offset=5)", X[:2, ::-2]),
    (
        "tensor_copy",
        "src=x.reshape((4, 2, 3)).permute((0, 2, 1))",
        X.reshape(4, 2, 3).swapaxes(1, 2),
    ),
]


@pytest.mark.parametrize(("name", "arguments", "expected"), INSTRUCTIONS)
def test_instructions(name, arguments, expected):
    body = f"""
        x, y, dst = load(a), load(b), empty{expected.shape}
        v = y[:, 0]
        nisa.{name}(dst=dst, {arguments})
        return store(dst)
    """
    assert_allclose(result(body, a=X, b=Y), expected, rtol=1e-6, atol=1e-6)


def test_fused_reductions_predicates_and_the_tensor_engines_transpose():
    body = """
        x, y, top, total = load(a), load(b), empty(4, 1), empty(4, 1)
        spare, mask, turned = empty(4, 6), empty(4, 6, dtype=nl.uint8), psum(6, 4)
        nisa.tensor_scalar_reduce(dst=spare, data=x, op0=nl.multiply, operand0=-1.0,
                                  reduce_op=nl.maximum, reduce_res=top)
        nisa.activation_reduce(dst=spare, op=nl.square, data=x, reduce_op=nl.add, reduce_res=total)
        nisa.tensor_tensor(dst=mask, data1=x, data2=y, op=nl.less)
        nisa.tensor_copy_predicated(dst=x, src=y, predicate=mask, reverse_pred=True)
        nisa.nc_transpose(dst=turned, data=x)
        return store(top), store(total), store(turned)
    """
    top, total, turned = result(body, a=X, b=Y)
    assert_array_equal(top[:, 0], -X.min(1))
    assert_allclose(total[:, 0], (X * X).sum(1), rtol=1e-6)
    assert_array_equal(turned, np.minimum(X, Y).T)


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        ("int8", [0.5, 1.5, -2.5, 300, -math.inf], [0, 2, -2, 127, -128]),
        ("uint32", [-1, 1e10], [0, 2**32 - 1]),
        ("bfloat16", [1 + 2**-8, 1 + 3 * 2**-8], [1, 1 + 2**-6]),
        ("tfloat32", [1 + 2**-11, 1 + 3 * 2**-11, math.inf], [1, 1 + 2**-9, math.inf]),
        ("float8_e4m3", [0.3, 240], [0.3125, 240]),
    ],
)
def test_conversions_round_to_even_and_saturate(dtype, values, expected):
    body = f"t = empty(*x.shape, dtype=nl.{dtype})\nnisa.dma_copy(dst=t, src=x)\nreturn store(t)"
    assert result(body, x=np.float32([values])).astype(np.float64).tolist() == [expected]


def test_wide_integers_are_exact_only_where_the_hardware_keeps_them():
    body = """
        n, exact, rounded, bits = load(x), whole(1, 2), whole(1, 2), whole(1, 2)
        nisa.tensor_tensor(dst=exact, data1=n, data2=whole(1, 2, value=2), op=nl.add)
        nisa.tensor_scalar(dst=rounded, data=n, op0=nl.add, operand0=0)
        nisa.tensor_scalar(dst=bits, data=n, op0=nl.right_shift, operand0=1)
        return store(exact), store(rounded), store(bits), store(n.view(nl.uint32))
    """
    exact, rounded, bits, viewed = result(body, x=np.int32([[2**24 + 1, -2]]))
    assert exact.tolist() == [[2**24 + 3, 0]]
    assert rounded.tolist() == [[2**24, -2]]
    assert bits.tolist() == [[2**23, 2**31 - 1]]
    assert viewed.tolist() == [[2**24 + 1, 2**32 - 2]]


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ("x[1, 1:, ::2]", lambda x: x[1, 1:, ::2]),
        ("x[..., 3]", lambda x: x[..., 3]),
        ("x.permute((2, 0, 1)).reshape((4, 6))", lambda x: x.transpose(2, 0, 1).reshape(4, 6)),
        ("x[:, 1].reshape_dim(1, (2, 2))", lambda x: x[:, 1].reshape(2, 2, 2)),
        ("x.flatten_dims(0, 1).slice(0, 1, 6, 2)", lambda x: x.reshape(6, 4)[1::2]),
        ("x.select(1, 2).expand_dim(0).broadcast(0, 3)", lambda x: np.stack([x[:, 2]] * 3)),
        ("x[0:1].squeeze_dim(0)", lambda x: x[0]),
        ("x.ap([[0, 5], [4, 6]], offset=1)", lambda x: np.stack([x.ravel()[1::4]] * 5)),
    ],
)
def test_views_of_hbm(view, expected):
    x = normal(4, 3, 2).T  # Not contiguous.
    y, launch = simulate(f"return store(load({view}))", x=x)
    assert_array_equal(y, expected(x), strict=True)
    assert launch.reads == {"x": y.nbytes}


def test_gather_and_scatter_by_rows():
    body = """
        rows, y = full(3, 4, value=-1.0), store(full(6, 4, value=0.0))
        pattern, skip = [[4, 3], [1, 4]], nisa.oob_mode.skip
        nisa.dma_copy(dst=rows, src=table.ap(pattern, vector_offset=load(ids)), oob_mode=skip)
        nisa.dma_copy(dst=y.ap(pattern, vector_offset=load(ids)), src=rows, oob_mode=skip)
        return store(rows), y
    """
    table = normal(6, 4)
    (rows, y), launch = simulate(body, table=table, ids=np.int32([[5], [6], [0]]))
    assert_array_equal(rows, [table[5], [-1] * 4, table[0]])
    assert_array_equal(y, table * np.float32([1, 0, 0, 0, 0, 1])[:, None])
    assert launch.reads["table"] == 2 * 4 * 4


def test_a_loop_on_the_device_with_a_bound_that_is_loaded():
    body = """
        total = full(1, 4, value=0.0)
        def add_two_rows(i):
            for row in (x.ap([[4, 1], [1, 4]], scalar_offset=i), x[nl.ds(i + 1, 1)]):
                nisa.tensor_tensor(dst=total, data1=total, data2=load(row), op=nl.add)
        nl.fori_loop(0, nisa.scalar_load(src=load(count)), add_two_rows, step=2)
        return store(total)
    """
    x = normal(8, 4)
    assert_allclose(result(body, x=x, count=np.int32([[6]])), x[:6].sum(0)[None], rtol=1e-5)


def test_room_is_reused_and_can_be_filled_to_the_last_byte():
    body = """
        for _ in range(3):
            store(whole(1, nl.tile_size.sbuf_fmax_bytes, dtype=nl.int8))
        banks = [full(128, 512, buffer=nl.psum) for _ in range(8)]
        return [store(bank[96:128]) for bank in banks]
    """
    _, launch = simulate(body)
    assert (launch.sbuf_bytes, launch.psum_banks) == (212_984, 8)


def test_host_code_is_ordinary_python_and_each_launch_is_recorded():
    text = module_text("return store(load(x[:rows]))", ["x", "rows"])
    text += "def run(x):\n    return kernel(np.negative(kernel(x, 3)), rows=2)\n"
    simulator = Simulator(text)
    assert_array_equal(simulator.module.run(X), -X[:2])
    assert [(launch.kernel, launch.bytes_read) for launch in simulator.launches] == [
        ("kernel", 3 * 24),
        ("kernel", 2 * 24),
    ]
