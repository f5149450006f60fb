"""Each rule of the NKI simulator, with kernels that break it."""

import sys

import numpy as np
import pytest

import plait
from plait.nki_simulator import KernelError, Rule, Simulator
from trainium.simulated import module_text, normal, simulate

PRODUCT = "nisa.nc_matmul(dst=p, stationary=full(8, 4), moving=full(8, 4){})"
GATHER = "x.ap([[8, 4], [1, 8]], vector_offset={})"


def activated(op, value):
    return f"nisa.activation(dst=empty(1, 1), op=nl.{op}, data=full(1, 1, value={value}))"


# By rule: what the message says, the kernel's body, and the generation if it is not trn2.
# The argument x is float32[4, 8].
BAD = {
    Rule.PYTHON: [
        ("uses `global`", "global SEEN"),
        ("uses `nonlocal`", "n = 0\ndef count():\n    nonlocal n"),
        ("uses `import`", "import os"),
        ("uses `try`", "try:\n    pass\nfinally:\n    pass"),
        ("uses `with`", "with x:\n    pass"),
        ("uses `class`", "class Tile:\n    pass"),
        ("uses np, a module", "np.zeros(3)"),
        ("uses the builtin open", "open"),
        ("changes SEEN", "SEEN.append(1)"),
        ("used as a Python value", "load(x) + 1"),
        ("used as a Python value", "if load(x):\n    pass"),
        ("used as a Python value", "load(x)[0, 0] = 1"),
        ("NameError: name 'y'", "y"),
        ("AssertionError: too wide", "assert x.shape[1] < 8, 'too wide'"),
        ("invalid syntax", "for"),
        ("the words are NaN, inf, -inf", "full(1, 1, value=float('nan'))"),
    ],
    Rule.API: [
        ("does not divide", "nl.divide"),
        ("no such activation", "nl.cos"),
        ("no 64-bit types", "nl.float64"),
        ("use slices", "nl.arange(4)"),
        ("use range", "nl.affine_range(4)"),
        ("experimental", "nl.load(x)"),
        ("calling nl.add", "nl.add(load(x), load(x))"),
        ("nearest names are tensor_copy", "nisa.tensor_cpy"),
        ("only types of one width", "load(x).view(nl.int8)"),
    ],
    Rule.ARGUMENTS: [
        ("has no keyword", "nisa.dma_copy(empty(4, 8), x)"),
        ("mask is unknown", "nisa.dma_copy(dst=empty(4, 8), src=x, mask=True)"),
        ("src is missing", "nisa.dma_copy(dst=empty(4, 8))"),
        ("src is 3; it must be a tensor", "nisa.dma_copy(dst=empty(4, 8), src=3)"),
        ("nisa.dge_mode", "nisa.dma_copy(dst=empty(4, 8), src=x, oob_mode='skip')"),
        ("must list constant integers", "empty(4, 8 / 2)"),
        ("a subscript is 1.0", "x[1.0]"),
        ("positive counts", "x.ap([[8, 0]])"),
        ("needs indirect_dim=0", "x.ap([[8, 4]], vector_offset=whole(4, 1), indirect_dim=1)"),
        ("only a tile takes", "nl.ndarray((1, 1), nl.int8, nl.private_hbm, address=(0, 0))"),
        ("engine is dma", "nisa.memset(dst=empty(1, 1), value=0.0, engine=nisa.engine.dma)"),
        ("last axes", "nisa.tensor_reduce(dst=empty(1, 8), op=nl.add, data=load(x), axis=0)"),
        ("last axes", "nisa.tensor_reduce(dst=empty(2, 4), op=nl.add, data=full(2, 3, 4), axis=1)"),
        ("by rank", "nisa.dma_transpose(dst=empty(4, 8), src=x, axes=(0, 1))"),
        ("True, False or None", "p = psum(4, 4)\n" + PRODUCT.format(", accumulate=1")),
        ("32 numbers", "nisa.nc_stream_shuffle(dst=empty(4, 8), src=load(x), shuffle_mask=[0])"),
        ("constant number", "nisa.activation(dst=load(x), op=nl.exp, data=load(x), scale='2')"),
        (
            "of nisa.reduce_cmd",
            "nisa.activation(dst=load(x), op=nl.exp, data=load(x), reduce_cmd=1)",
        ),
        ("on trn1", "nisa.activation(dst=load(x), op=nl.exp, data=load(x), bias=1.0)", "trn1"),
        (
            "both or neither",
            "nisa.tensor_scalar(dst=load(x), data=load(x), op0=nl.add, operand0=1, op1=nl.add)",
        ),
        (
            "reverse0",
            """nisa.tensor_scalar_reduce(dst=load(x), data=load(x), op0=nl.add, operand0=1.0,
                reduce_op=nl.add, reduce_res=empty(4, 1), reverse0=True)""",
        ),
    ],
    Rule.OUTPUTS: [
        ("writes to the argument x", "nisa.dma_copy(dst=x, src=full(4, 8))"),
        ("returns x", "return x"),
        ("in sbuf", "return load(x)"),
        ("in private_hbm", "return empty(4, 8, buffer=nl.private_hbm)"),
        ("a whole tensor", "return store(load(x))[0:2]"),
        ("returns None", "pass"),
    ],
    Rule.LOOP: [
        ("positive constant", "nl.fori_loop(4, 0, lambda i: None, step=-1)"),
        ("returns a value", "nl.fori_loop(0, 4, lambda i: 1)"),
        ("used as a Python value", "nl.fori_loop(0, 4, lambda i: None if i > 1 else None)"),
        ("use nl.ds", "nl.fori_loop(0, 4, lambda i: x[i])"),
        (
            "earlier pass",
            "made = []\nnl.fori_loop(0, 1, lambda i: made.append(load(x)))\nstore(made[0])",
        ),
        (
            "traced once",
            "seen = []\ndef body(i):\n    if not seen:\n        seen.append(load(x))\n"
            "nl.fori_loop(0, 2, body)",
        ),
    ],
    Rule.PARTITIONS: [
        ("[129, 1] in sbuf", "empty(129, 1)"),
        ("[256, 1] in psum", "psum(256, 1)"),
        ("at (64, 0)", "nl.ndarray((65, 1), nl.float32, buffer=nl.sbuf, address=(64, 0))"),
    ],
    Rule.START_PARTITION: [
        ("0 or 32 or 64 or 96", "nisa.memset(dst=empty(128, 1)[1:2], value=0.0)"),
        ("start at 0 or 64", "nisa.memset(dst=empty(128, 1)[32:65], value=0.0)"),
        ("from partition 32", "store(full(128, 1)[32:97])"),
        (
            "from partition 16",
            "nisa.memset(dst=nl.ndarray((4, 1), nl.int8, nl.sbuf, address=(16, 0)), value=0)",
        ),
    ],
    Rule.TILE_SIZE: [
        ("at most 512 elements", "psum(1, 513)"),
        ("129 by 1", "nisa.nc_matmul(dst=psum(1, 1), stationary=full(1, 129), moving=full(1, 1))"),
        ("1 by 513", "nisa.nc_matmul(dst=psum(1, 1), stationary=full(1, 1), moving=full(1, 513))"),
        (
            "128 by 4096",
            "nisa.nc_matmul(dst=psum(1, 1), stationary=full(1, 1), moving=full(1, 4097))",
            "trn3",
        ),
        ("at most 128 by 128", "nisa.nc_transpose(dst=psum(1, 1), data=full(1, 129))"),
        ("at most 32 by 32", "nisa.nc_transpose(dst=empty(1, 33), data=full(33, 1))"),
        ("at most 512", "nisa.bn_stats(dst=empty(1, 6), data=full(1, 513))"),
        ("4 free axes", "store(full(1, 3, 3, 3, 3)[:, :2, :2, :2, :2])"),
        ("5 axes", "nisa.iota(dst=empty(1, 1), pattern=[[1, 1]] * 5)"),
    ],
    Rule.SHAPES: [
        ("at least one more", "empty(4)"),
        ("positive sizes", "empty(4, 0)"),
        ("sizes must be equal", "nisa.dma_copy(dst=empty(4, 7), src=x)"),
        ("must agree", "nisa.tensor_copy(dst=empty(8, 4), src=load(x))"),
        (
            "must agree",
            "nisa.tensor_tensor(dst=load(x), data1=load(x), data2=full(4, 1), op=nl.add)",
        ),
        (
            "[4, 1]",
            "nisa.tensor_scalar(dst=load(x), data=load(x), op0=nl.add, operand0=full(1, 8))",
        ),
        ("[4, 1]", "nisa.tensor_reduce(dst=empty(4, 2), op=nl.add, data=load(x), axis=1)"),
        ("[1, 8]", "nisa.tensor_partition_reduce(dst=empty(4, 1), op=nl.add, data=load(x))"),
        ("contracted", "nisa.nc_matmul(dst=psum(4, 4), stationary=full(8, 4), moving=full(7, 4))"),
        ("[4, 4]", "p = psum(4, 5)\n" + PRODUCT.format("")),
        ("[8, 4]", "nisa.nc_transpose(dst=psum(4, 8), data=load(x))"),
        ("[8, 4]", "nisa.dma_transpose(dst=empty(4, 8), src=x)"),
        ("multiply to the 8", "nisa.iota(dst=empty(4, 8), pattern=[[1, 7]])"),
        ("[4, 6]", "nisa.bn_stats(dst=empty(4, 2), data=load(x))"),
        ("triples", "nisa.bn_aggr(dst=empty(4, 2), data=load(x))"),
        ("[4, 1]", f"load({GATHER.format('whole(1, 4)')})"),
        ("as long", "nisa.nc_stream_shuffle(dst=empty(4, 7), src=load(x), shuffle_mask=[0] * 32)"),
    ],
    Rule.BOUNDS: [
        ("sliced 0:9", "x[:, 0:9]"),
        ("sliced -1:4", "x[-1:]"),
        ("sliced 2:2", "x[2:2]"),
        ("sliced 4:5", "x[4]"),
        ("sliced 4:6", "nl.fori_loop(0, 3, lambda i: print(x[nl.ds(i * 2, 2)]))"),
        ("elements 1 to 32", "x.ap([[8, 4], [1, 8]], offset=1)"),
        ("elements -8 to 0", "x.ap([[-8, 2]])"),
        ("of a partition", "load(x).ap([[8, 2], [1, 8]], offset=1)"),
        ("offset 0 of src is 4", f"load({GATHER.format('whole(4, 1, value=4)')})"),
        ("offset 0 of src is -1", f"load({GATHER.format('whole(4, 1, value=-1)')})"),
        ("lie in 0:4", "load(x.ap([[8, 1], [1, 8]], scalar_offset=whole(1, 1, value=4)))"),
        ("24 to 39", "load(x.ap([[8, 2], [1, 8]], scalar_offset=whole(1, 1, value=3)))"),
        ("partition 4", "nisa.nc_stream_shuffle(dst=load(x), src=load(x), shuffle_mask=[4] * 32)"),
    ],
    Rule.VIEW: [
        ("may not reshape axis 0", "load(x).reshape((8, 4))"),
        ("may not permute axis 0", "load(x).permute((1, 0))"),
        ("may not stride axis 0", "load(x)[::2]"),
        ("may not broadcast axis 0", "full(1, 8).broadcast(0, 4)"),
        ("may not move axis 0", "nl.fori_loop(0, 1, lambda i: load(x)[nl.ds(i, 1)])"),
        ("it must be 8", "load(x).ap([[16, 2], [1, 8]])"),
        ("only an axis of size 1", "x.broadcast(1, 16)"),
        ("has 32 elements", "x.reshape((5, 5))"),
        ("only a copy", "x[:, 0:4].reshape((16,))"),
        ("not an order", "x.permute((0, 0))"),
        ("no axis 2", "x.select(2, 0)"),
        ("3 subscripts", "x[0, 0, 0]"),
        ("must be positive", "x[::-1]"),
        ("would ignore the view", "x[1:].ap([[1, 8]])"),
        ("no further view", GATHER.format("whole(4, 1)") + "[0]"),
        (
            "only dma_copy",
            f"nisa.dma_transpose(dst=empty(8, 4), src={GATHER.format('whole(4, 1)')})",
        ),
        (
            "only one may",
            f"rows = {GATHER.format('whole(4, 1)')}\nnisa.dma_copy(dst=rows, src=rows)",
        ),
    ],
    Rule.SPACE: [
        ("buffer of", "empty(4, 8, buffer='sbuf')"),
        ("dst is", "nisa.dma_copy(dst=psum(4, 8), src=x)"),
        ("src is", "nisa.dma_copy(dst=empty(4, 8), src=full(4, 8, buffer=nl.psum))"),
        ("must be in sbuf or psum", "nisa.tensor_copy(dst=empty(4, 8), src=x)"),
        ("must be in sbuf or psum", "full(4, 8, buffer=nl.private_hbm)"),
        (
            "must be in sbuf",
            "nisa.tensor_copy(dst=psum(4, 8), src=load(x), engine=nisa.engine.gpsimd)",
        ),
        ("both in psum", "p = psum(1, 1)\nnisa.tensor_tensor(dst=p, data1=p, data2=p, op=nl.add)"),
        (
            "both in psum",
            "p = psum(1, 1)\n"
            "nisa.scalar_tensor_tensor(dst=p, data=p, op0=nl.add, operand0=1, op1=nl.add, "
            "operand1=p)",
        ),
        ("both in psum", "p = psum(1, 1)\nnisa.tensor_copy_predicated(dst=p, src=p, predicate=p)"),
        (
            "in sbuf",
            "nisa.tensor_tensor(dst=psum(4, 8), data1=load(x), data2=load(x), op=nl.power)",
        ),
        ("must be in psum", "p = empty(4, 4)\n" + PRODUCT.format("")),
        ("moving is", "nisa.nc_matmul(dst=psum(4, 4), stationary=full(8, 4), moving=psum(8, 4))"),
        ("in psum", "nisa.nc_transpose(dst=empty(8, 4), data=load(x), engine=nisa.engine.tensor)"),
        ("must be in sbuf", "nisa.dma_transpose(dst=empty(8, 4, buffer=nl.private_hbm), src=x)"),
        ("must be in sbuf", "nisa.iota(dst=psum(4, 8), pattern=[[1, 8]])"),
        ("in sbuf", "nisa.tensor_partition_reduce(dst=empty(1, 8), op=nl.add, data=psum(4, 8))"),
        (
            "must be in sbuf",
            """nisa.affine_select(dst=empty(4, 8), pattern=[[1, 8]], channel_multiplier=1,
                on_true_tile=psum(4, 8), on_false_value=0.0)""",
        ),
    ],
    Rule.TYPES: [
        ("has type float64", "empty(1, 1, dtype='float64')"),
        ("have 32 bits", "empty(4, 8, dtype=nl.bfloat16, buffer=nl.psum)", "trn1"),
        ("it must be an integer", "whole(1, 1, value=2.0)"),
        ("0 to 255", "whole(1, 1, value=256, dtype=nl.uint8)"),
        ("it must be a float", "full(1, 1, value=2)"),
        (
            "int8 or",
            "nisa.tensor_tensor(dst=load(x), data1=load(x), data2=load(x), op=nl.bitwise_or)",
        ),
        (
            "it must be int32",
            "n = whole(1, 1)\n"
            "nisa.tensor_tensor(dst=n, data1=n, data2=whole(1, 1, dtype=nl.int8), "
            "op=nl.bitwise_or)",
        ),
        (
            "be float32",
            "nisa.tensor_scalar(dst=load(x), data=load(x), op0=nl.add, operand0=whole(4, 1))",
        ),
        (
            "scale is",
            "nisa.activation(dst=load(x), op=nl.exp, data=load(x), scale=full(4, 1, "
            "dtype=nl.bfloat16))",
        ),
        (
            "stationary is",
            "nisa.nc_matmul(dst=psum(1, 1), stationary=whole(1, 1), moving=whole(1, 1))",
        ),
        (
            "float32 or tfloat32",
            "nisa.nc_matmul(dst=psum(1, 1), stationary=full(1, 1), moving=full(1, 1, "
            "dtype=nl.float16))",
        ),
        ("must be float32", "p = psum(4, 4, dtype=nl.bfloat16)\n" + PRODUCT.format("")),
        ("must be float32", "nisa.nc_transpose(dst=psum(8, 4, dtype=nl.float16), data=load(x))"),
        ("must be float32", "nisa.dma_transpose(dst=empty(8, 4, dtype=nl.float16), src=x)"),
        ("uint8 or", "nisa.tensor_copy_predicated(dst=load(x), src=load(x), predicate=load(x))"),
        (
            "src is",
            "nisa.tensor_copy_predicated(dst=load(x), src=whole(4, 8), predicate=whole(4, 8))",
        ),
        ("int32 or uint32", f"load({GATHER.format('full(4, 1)')})"),
    ],
    Rule.OPERATOR: [
        (
            "op is nl.exp",
            "nisa.tensor_tensor(dst=load(x), data1=load(x), data2=load(x), op=nl.exp)",
        ),
        (
            "op0 is nl.power",
            "nisa.tensor_scalar(dst=load(x), data=load(x), op0=nl.power, operand0=0.5)",
        ),
        ("op is nl.add", "nisa.activation(dst=load(x), op=nl.add, data=load(x))"),
        ("op is nl.less", "nisa.tensor_reduce(dst=empty(4, 1), op=nl.less, data=load(x), axis=1)"),
        (
            "op is nl.minimum",
            "nisa.tensor_partition_reduce(dst=empty(1, 8), op=nl.minimum, data=load(x))",
        ),
        (
            "negated",
            "n = whole(1, 1)\nnisa.tensor_reduce(dst=n, op=nl.bitwise_or, data=n, axis=1, "
            "negate=True)",
        ),
        (
            "op1 is nl.add",
            "n = whole(1, 1)\n"
            "nisa.tensor_scalar(dst=n, data=n, op0=nl.left_shift, operand0=1, op1=nl.add, "
            "operand1=1)",
        ),
        (
            "reduce_op is nl.maximum",
            """nisa.activation_reduce(dst=load(x), op=nl.exp, data=load(x), reduce_op=nl.maximum,
                reduce_res=empty(4, 1))""",
        ),
    ],
    Rule.UNINITIALISED: [
        ("none of which was written", "store(empty(4, 8))"),
        ("none of which was written", "load(empty(4, 8, buffer=nl.private_hbm))"),
        ("the first at [0, 7]", "t = empty(4, 8)\nnisa.memset(dst=t[:, :7], value=0.0)\nstore(t)"),
        (
            "16 of which were never written",
            "t = empty(4, 8)\nfor _ in range(2):\n    nisa.memset(dst=t[:, :4], "
            "value=0.0)\nstore(t)",
        ),
        (
            "none of which was written",
            "t = empty(4, 8)\nnever = whole(4, 8, value=0, dtype=nl.uint8)\n"
            "nisa.tensor_copy_predicated(dst=t, src=load(x), predicate=never)\nstore(t)",
        ),
        (
            "returns 32 elements of y, 8 of which",
            "y = nl.ndarray((4, 8), nl.float32, buffer=nl.shared_hbm)\n"
            "nisa.dma_copy(dst=y[:3], src=x[:3])\nreturn y",
        ),
    ],
    Rule.OVERLAP: [
        ("twice", "nisa.tensor_copy(dst=empty(4, 1).broadcast(1, 8), src=load(x))"),
        ("twice", "nisa.dma_copy(dst=store(load(x)).ap([[4, 4], [1, 8]]), src=x)"),
        (
            "must be unique",
            "y = store(load(x))\n"
            "nisa.dma_copy(dst=y.ap([[8, 4], [1, 8]], vector_offset=whole(4, 1)), src=load(x))",
        ),
        (
            "b at (0, 28) overlaps a",
            "a = nl.ndarray((4, 8), nl.float32, buffer=nl.sbuf, address=(0, 0))\n"
            "b = nl.ndarray((4, 8), nl.float32, buffer=nl.sbuf, address=(0, 28))\n"
            "nisa.dma_copy(dst=a, src=x)\nnisa.tensor_copy(dst=b, src=a)",
        ),
    ],
    Rule.SBUF_CAPACITY: [
        ("which holds 180224", "empty(1, 180_225, dtype=nl.int8)", "trn1"),
        ("which holds 212984", "empty(1, 212_985, dtype=nl.int8)"),
        ("which holds 245752", "empty(1, 245_753, dtype=nl.int8)", "trn3"),
        ("3 live tiles take 240000", "for t in [full(1, 20_000) for _ in range(3)]:\n    store(t)"),
    ],
    Rule.PSUM_CAPACITY: [
        (
            "9 PSUM banks, of 8",
            "for t in [full(1, 1, buffer=nl.psum) for _ in range(9)]:\n    store(t)",
        ),
        ("which holds 16384", "psum(1, 4097)", "trn3"),
    ],
    Rule.ACCUMULATION: [
        ("no matmul has started", "p = psum(4, 4)\n" + PRODUCT.format(", accumulate=True")),
        (
            "another instruction",
            "p = full(4, 4, buffer=nl.psum)\n" + PRODUCT.format(", accumulate=True"),
        ),
        ("another instruction", "p = full(4, 4, buffer=nl.psum)\n" + PRODUCT.format("")),
        (
            "another instruction",
            f"p = psum(4, 4)\n{PRODUCT.format('')}\nnisa.memset(dst=p[:, 3], value=0.0)\n"
            + PRODUCT.format(", accumulate=True"),
        ),
        (
            "never reset",
            """nisa.activation(dst=load(x), op=nl.exp, data=load(x), reduce_op=nl.add,
                reduce_res=empty(4, 1))""",
        ),
    ],
    Rule.RANGE: [
        ("nl.log is given 0", activated("log", 0.0)),
        ("nl.log is given 1e+20", activated("log", 1e20)),
        ("nl.sqrt is given 0", activated("sqrt", 0.0)),
        ("nl.rsqrt is given -1", activated("rsqrt", -1.0)),
        ("nl.rsqrt is given nan", activated("rsqrt", "math.nan")),
        ("nl.reciprocal is given -1e+13", activated("reciprocal", -1e13)),
        ("nl.sin is given 3.2", activated("sin", 3.2)),
        ("nl.arctan is given -1.6", activated("arctan", -1.6)),
        (
            "NaN or infinity",
            "nisa.nc_transpose(dst=psum(1, 1), data=full(1, 1, value=math.inf))",
            "trn1",
        ),
        ("would round", "nisa.tensor_copy(dst=whole(1, 1), src=whole(1, 1, value=2**24 + 1))"),
        (
            "onezero",
            "nisa.nc_matmul(dst=psum(8, 8), stationary=load(x), moving=load(x), "
            "is_moving_onezero=True)",
        ),
    ],
}


@pytest.mark.parametrize(
    ("rule", "case"),
    [
        pytest.param(rule, case, id=f"{rule}-{number}")
        for rule in Rule
        for number, case in enumerate(BAD[rule])
    ],
)
def test_a_bad_kernel_is_refused(rule, case):
    said, body, *generation = case
    with pytest.raises(KernelError) as refused:
        simulate(body, *generation, x=normal(4, 8))
    assert refused.value.rule is rule, refused.value
    assert said in refused.value.problem
    assert refused.value.line > 0


def test_an_error_names_the_line_the_rule_and_what_was_found():
    text = module_text("tile = load(x)\nnisa.dma_copy(dst=tile, src=x[0:5])\nreturn x", ["x"])
    line = len(text.splitlines()) - 1
    with pytest.raises(plait.Error) as refused:
        Simulator(text, filename="model.py").module.kernel(normal(4, 8))
    assert str(refused.value) == (
        f"model.py:{line}: in kernel kernel: [bounds] axis 0 of x (float32[4, 8] in shared_hbm) "
        "is sliced 0:5; a slice must lie in 0:4 and not be empty\n"
        "    nisa.dma_copy(dst=tile, src=x[0:5])"
    )


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_arguments_have_no_64_bit_types(dtype):
    with pytest.raises(KernelError, match=rf"\[types\] the argument x has type {dtype.__name__}"):
        simulate("return store(load(x))", x=np.ones((1, 1), dtype))


def test_a_function_that_a_kernel_calls_is_held_to_the_subset():
    text = module_text("return helper(x)", ["x"]) + "def helper(x):\n    return np.exp(x)\n"
    with pytest.raises(KernelError, match="uses np") as refused:
        Simulator(text).module.kernel(normal(1, 1))
    assert refused.value.line == len(text.splitlines())


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("import neuronxcc.nki", "neuronxcc.nki is imported"),
        ("import nki.language as nl\nnl.ndarray((1, 1), nl.int8)", "outside an @nki.jit"),
    ],
)
def test_a_bad_module_is_refused(text, said):
    with pytest.raises(KernelError, match=said):
        Simulator(text)


def test_an_unknown_generation_lists_the_known():
    with pytest.raises(plait.InputError, match="trn1, trn2, trn3"):
        Simulator("", "trn9")


def test_a_refusal_leaves_the_simulator_usable_and_no_modules_behind():
    before = {name for name in sys.modules if name.startswith("nki")}
    simulator = Simulator(module_text("return store(load(x))", ["x"]))
    with pytest.raises(KernelError):
        simulator.module.kernel(normal(129, 1))
    with pytest.raises(KernelError, match="missing a required argument"):
        simulator.module.kernel()
    np.testing.assert_array_equal(simulator.module.kernel(normal(128, 1)), normal(128, 1))
    assert len(simulator.launches) == 1
    assert {name for name in sys.modules if name.startswith("nki")} == before
