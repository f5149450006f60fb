"""Ways to add a node or a few to a draft: arithmetic, reductions, movement and control flow."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from differential.case import (
    BOOL,
    F32,
    FLOATS,
    I32,
    I64,
    INTEGERS,
    SMALL_FLOATS,
    SMALL_INTEGERS,
    code_of,
    is_float,
)  # fmt: skip
from differential.draft import (
    COMMON_TYPES,
    at,
    is_fixed,
    least,
    most,
    need,
    product,
    size_from,
    takes,
)  # fmt: skip

RECIPES = []
WITH_AXES = range(1, 6)


def recipe(weight):
    def register(function):
        RECIPES.extend([function] * weight)
        return function

    return register


def words(text):
    return text.split()


# Elementwise

UNARY = words("""Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp Exp Expm1
    Floor HardSwish Identity IsNaN Log Log1p Mish Neg Neg Not Reciprocal Relu Relu Round Sigmoid
    Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh Tanh Dropout""")
BINARY = words("""Add Add Add Sub Sub Mul Mul Mul Div Div Min Max Equal Less LessOrEqual Greater
    GreaterOrEqual And Or Xor BitwiseAnd BitwiseOr BitwiseXor PRelu""")


def partner(d, x):
    """A second operand: one that broadcasts with `x`, or a number that rewrites look for."""
    if d.chance(0.15) and x.dtype != BOOL:
        special = [0, 1, 2, 3] + ([-1, -0.0, 0.5, 1e-3] if is_float(x.dtype) else [])
        return d.constant(d.one(special), x.dtype)
    if d.chance(0.15):
        return d.like(x.dtype, [d.size(8) if size == 1 else size for size in [1, *x.shape]][-5:])
    return d.like(x.dtype, d.broadcast_shape(x.shape))


@recipe(10)
def unary(d):
    name = d.one(UNARY)
    d.add(name, d.pick(name))


@recipe(3)
def activation(d):
    alpha = d.maybe(alpha=d.one([0.1, 0.5, 2.0]))
    name, attributes = d.one(
        [(name, alpha) for name in words("LeakyRelu Elu Celu ThresholdedRelu Swish")]
        + [
            ("Selu", alpha | d.maybe(gamma=1.5)),
            ("HardSigmoid", alpha | d.maybe(beta=0.25)),
            ("Gelu", d.maybe(approximate="tanh")),
            ("Shrink", d.maybe(bias=1.0, lambd=1.5)),
            ("IsInf", d.maybe(detect_negative=0, detect_positive=0)),
        ]
    )
    d.add(name, d.pick(name, types=FLOATS), **attributes)


@recipe(16)
def binary(d):
    name = d.one(BINARY)
    x = d.pick(name)
    if name == "PRelu":
        d.add(name, x, d.like(x.dtype, d.broadcast_shape(x.shape)))
    else:
        d.add(name, *[x, partner(d, x)][:: d.one([1, -1])])


@recipe(3)
def other_arithmetic(d):
    name = d.one(words("Sum Mean Min Max Mod Mod BitShift Clip Clip SwiGLU GeGLU"))
    x = d.pick(name)
    if name == "Mod":
        d.add(name, x, partner(d, x), fmod=int(is_float(x.dtype) or d.chance()))
    elif name == "BitShift":
        count = d.indices(d.broadcast_shape(x.shape), 8 * x.dtype.itemsize, x.dtype, False)
        d.add(name, x, count, direction=d.one(["LEFT", "RIGHT"]))
    elif name == "Clip":
        d.add(name, x, **d.maybe(min=d.like(x.dtype, []), max=d.like(x.dtype, [])))
    elif name.endswith("GLU"):
        d.add(name, x, d.like(x.dtype, x.shape))
    else:
        d.add(name, x, *(partner(d, x) for _ in range(d.between(0, 3))))


@recipe(2)
def power(d):
    x = d.pick("Pow")
    if not is_float(x.dtype):
        need(x.all(lambda a: (a >= -100) & (a <= 100)))
        d.add("Pow", x, d.indices(d.broadcast_shape(x.shape), 5, d.one([I32, I64]), False))
    elif d.chance():
        exponent = d.one([0, 1, 2, 2, 3, 7, 9, -1, -2, 0.5, -0.5, 1.5])
        d.add("Pow", x, d.constant(exponent, x.dtype))
    else:
        dtype = d.one([x.dtype, x.dtype, F32, I64])
        d.add("Pow", d.add("Abs", x), d.fresh(dtype, d.broadcast_shape(x.shape), np.sign, 0))


@recipe(3)
def where(d):
    x = d.pick("Where")
    condition = d.like(BOOL, d.broadcast_shape(x.shape))
    if d.chance():
        condition = d.add(d.one(["Less", "Greater", "Equal"]), x, partner(d, x))
    d.add("Where", condition, *[x, partner(d, x)][:: d.one([1, -1])])


@recipe(6)
def cast(d):
    x = d.pick("Cast")
    to = d.one(COMMON_TYPES[12:] + (SMALL_FLOATS + SMALL_INTEGERS) * d.chance(0.3))
    need(takes("Cast", d.opset, 0, to))
    if d.chance(0.1):
        d.add("CastLike", x, d.like(to, []))
    elif d.chance(0.1):
        # What bits a computed NaN has is open.
        need(x.dtype in INTEGERS and to in FLOATS + INTEGERS and to.itemsize == x.dtype.itemsize)
        d.add("BitCast", x, to=code_of(to))
    else:
        y = d.add("Cast", x, to=code_of(to), **d.maybe(saturate=0) if to in SMALL_FLOATS else {})
        if to not in COMMON_TYPES or d.chance(0.3):
            d.add("Cast", y, to=code_of(d.one([x.dtype, F32])))


# Reductions


def multiplies_safely(x, axes):
    """Whether no order of multiplying overflows or underflows on the way."""

    def is_safe(array):
        logarithms = np.nan_to_num(np.log(abs(array.astype("f8"))), posinf=0, neginf=0)
        return abs(logarithms).sum(tuple(axes)) < 80

    return not is_float(x.dtype) or x.all(is_safe)


@recipe(10)
def reduce(d):
    name = "Reduce" + d.one(
        words("Sum Sum Sum Mean Mean Max Max Min Prod L1 L2 SumSquare LogSum LogSumExp")
    )
    types = dict.fromkeys(words("ReduceL2 ReduceLogSum ReduceLogSumExp"), FLOATS)
    types["ReduceMean"] = [*FLOATS, I32]  # Neither peer's mean of 64-bit integers is exact.
    x = d.pick(name, types=types.get(name))
    options = d.maybe(keepdims=0)
    if x.rank > 0 and d.chance(0.85):
        options["axes"] = d.axes(x) if d.chance() else [d.axis(x)]
    axes = options.get("axes", range(x.rank))
    need(name != "ReduceProd" or multiplies_safely(x, axes))
    # The mean of nothing is undefined.
    need(name != "ReduceMean" or least(product(*(x.shape[axis] for axis in axes))) > 0)
    y = d.add(name, x, **options)
    if "keepdims" not in options and d.chance():
        d.add(d.one(["Sub", "Div", "Mul", "Equal"]), x, y)


@recipe(6)
def along_an_axis(d):
    name = d.one(
        words("""ArgMax ArgMin Softmax Softmax LogSoftmax Hardmax CumSum CumSum CumProd
        LogCumSumExp LpNormalization TopK TopK""")
    )
    x = d.pick(name, WITH_AXES)
    axis = d.axis(x)
    if name.startswith("Arg"):
        d.add(name, x, axis=axis, **d.maybe(keepdims=0, select_last_index=1))
    elif name.startswith("Cum"):
        need(name == "CumSum" or multiplies_safely(x, [axis]))
        d.add(name, x, axis=axis, **d.maybe(exclusive=1, reverse=1))
    elif name == "TopK":
        count = d.one([d.between(1, least(x.shape[axis])), x.shape[axis]])
        d.add(name, x, d.sizes([count]), axis=axis, outputs=2, **d.maybe(largest=0))
    else:
        d.add(name, x, axis=axis, **d.maybe(p=1) if name == "LpNormalization" else {})


# Movement


def factors(d, size):
    if not is_fixed(size) or size < 2:
        return d.one([[size, 1], [1, size]])
    first = d.one([n for n in range(1, size + 1) if size % n == 0])
    return [first, size // first]


@recipe(7)
def reshape(d):
    x = d.pick("Reshape")
    sizes = list(x.shape)
    for _ in range(d.between(1, 3)):
        place = d.between(0, max(len(sizes) - 1, 0))
        if d.chance():
            sizes[place : place + 2] = [product(*sizes[place : place + 2])]
        elif d.chance(0.3):
            d.random.shuffle(sizes)
        else:
            sizes[place : place + 1] = factors(d, product(*sizes[place : place + 1]))
    need(sizes)
    if least(product(*sizes)) == 0:
        d.add("Reshape", x, d.sizes(sizes), allowzero=1)
        return
    if d.chance():
        sizes[d.between(0, len(sizes) - 1)] = -1
    if x.shape[:1] == sizes[:1] and d.chance():
        sizes[0] = 0
    d.add("Reshape", x, d.sizes(sizes))


@recipe(6)
def transpose(d):
    x = d.pick("Transpose", range(2, 7))
    d.add("Transpose", x, perm=d.random.sample(range(x.rank), x.rank))


@recipe(3)
def change_rank(d):
    x = d.pick()
    if d.chance(0.3):
        d.add("Flatten", x, axis=d.between(-x.rank, x.rank))
    elif 1 in x.shape and d.chance():
        d.add("Squeeze", x, axes=[d.one([n for n, size in enumerate(x.shape) if size == 1])])
    else:
        d.add("Unsqueeze", x, axes=[d.between(-x.rank - 1, x.rank)])


@recipe(6)
def slice_(d):
    x = d.pick("Slice", WITH_AXES)
    axes = d.axes(x)[:2]

    def bound(axis):
        reach = most(x.shape[axis]) + 1
        return d.between(-reach, reach) if d.chance(0.7) else d.one([0, -1, 2**63 - 1, -(2**63)])

    steps = [d.one([1, 1, 1, 2, 3, -1, -2]) for _ in axes]
    ends = [
        sorted([bound(axis), bound(axis)], key=lambda n: n % 2**64)[:: 1 if step > 0 else -1]
        for axis, step in zip(axes, steps, strict=True)
    ]
    starts, stops = map(list, zip(*ends, strict=True))
    if d.chance(0.15):
        stops = d.sizes([d.one(x.shape) for _ in axes])
    d.add(
        "Slice",
        x,
        starts=starts,
        ends=stops,
        axes=axes,
        **{"steps": steps} if set(steps) != {1} else {},
    )


@recipe(5)
def concat(d):
    x = d.pick("Concat", WITH_AXES)
    axis = d.axis(x)
    parts = [x]
    for _ in range(d.between(1, 3)):
        shape = list(x.shape)
        shape[axis] = d.one([shape[axis], d.size(16)])
        parts.append(d.like(x.dtype, shape))
    d.random.shuffle(parts)
    d.add("Concat", *parts, axis=axis)


@recipe(2)
def split(d):
    x = d.pick("Split", WITH_AXES)
    axis = d.axis(x)
    size = x.shape[axis]
    if d.chance():
        count = d.between(1, min(least(size), 3))
        need(count < 3 or all(at(size, call) != 4 for call in range(3)))  # 2, 2 and nothing.
        d.add("Split", x, axis=axis, num_outputs=count, outputs=count)
    else:
        first = d.between(0, least(size))
        parts = [first, size_from(lambda call: at(size, call) - first)]
        d.add("Split", x, axis=axis, split=parts if is_fixed(size) else d.sizes(parts), outputs=2)


@recipe(4)
def pad(d):
    x = d.pick("Pad", WITH_AXES)
    mode = d.one(["constant", "constant", "reflect", "edge"] + ["wrap"] * (d.opset >= 19))
    axes = d.axes(x)[:2]
    pads = [0] * (2 * x.rank)
    for axis in axes:
        reach = 3 if mode in ("constant", "edge") else min(least(x.shape[axis]) - 1, 3)
        low = -min(least(x.shape[axis]) // 2, 2) if mode == "constant" else 0
        for side in (0, x.rank):
            pads[axis % x.rank + side] = d.between(low, reach)
    fill = d.maybe(constant_value=d.like(x.dtype, [])) if mode == "constant" else {}
    d.add("Pad", x, pads=pads, mode=mode, **fill)


@recipe(3)
def repeat(d):
    x = d.pick("Expand", range(5))
    if d.chance():
        sizes = [d.size(8) if size == 1 else d.one([size, 1]) for size in [1] * d.flag() + x.shape]
        d.add("Expand", x, d.sizes(sizes))
    else:
        d.add("Tile", x, [d.one([1, 1, 2, 3]) for _ in x.shape])


@recipe(2)
def rearrange(d):
    name = d.one(
        words("Trilu Trilu DepthToSpace SpaceToDepth ReverseSequence CenterCropPad EyeLike")
    )
    if name == "Trilu":
        d.add(name, d.pick(name, range(2, 5)), **d.maybe(k=d.between(-3, 3), upper=0))
    elif name == "EyeLike":
        d.add(name, d.pick(name, [2], types=[F32, I32, I64]), **d.maybe(k=d.between(-2, 2)))
    elif name == "CenterCropPad":
        x = d.pick(name, WITH_AXES)
        d.add(name, x, [d.between(1, 9)], axes=[d.axis(x)])
    elif name == "ReverseSequence":
        x = d.pick(name, range(2, 5))
        batch = d.flag()
        lengths = d.add("Add", d.indices([x.shape[batch]], x.shape[1 - batch], I64, False), 1)
        d.add(name, x, lengths, batch_axis=batch, time_axis=1 - batch)
    else:
        block = d.between(2, 3)
        repeats = [1, block**2, 1, 1] if name == "DepthToSpace" else [1, 1, block, block]
        x = d.pick(name, [4])
        x = d.add("Concat", x, d.like(x.dtype, x.shape), axis=1) if d.chance() else x
        mode = d.maybe(mode="CRD") if name == "DepthToSpace" else {}
        d.add(name, d.add("Tile", x, repeats), blocksize=block, **mode)


@recipe(3)
def from_sizes(d):
    x = d.pick(ranks=WITH_AXES)
    way = d.between(0, 3)
    if way == 0:
        d.add(d.one(["Shape", "Size"]), x)
    elif way == 1:
        fill = numpy_helper.from_array(d.elements(d.one([F32, I64, I32, BOOL]), [1], False))
        d.add("ConstantOfShape", d.add("Shape", x, shown=False), value=fill)
    else:
        size = d.add("Gather", d.add("Shape", x, shown=False), d.axis(x), shown=False)
        for _ in range(d.between(0, 3)):
            other = d.one(
                [d.between(-3, 5), d.add("Size", x, shown=False) if d.chance(0.1) else size]
            )
            size = d.add(
                d.one(words("Add Sub Mul Div Mod Min Max")), *[size, other][:: d.one([1, 1, -1])]
            )
        need(size.all(lambda n: (n > -2000) & (n < 2000)))
        if way == 2:
            step = d.one([1, 1, 2, -1, -3])
            d.add("Range", *[d.between(-2, 2), size][:: 1 if step > 0 else -1], step)
        else:
            bound = d.add("Unsqueeze", size, axes=[0], shown=False)
            d.add("Slice", x, *d.one([[[0], bound], [bound, [2**31]]]), [d.axis(x)])


@recipe(2)
def from_positions(d):
    """Integer arithmetic that the compiler may take for index arithmetic, though it can wrap."""
    x = d.pick(ranks=WITH_AXES)
    size = d.add("Gather", d.add("Shape", x, shown=False), d.axis(x), shown=False)
    made = [size, d.add("Range", 0, size, 1)]
    for _ in range(d.between(1, 6)):
        other = d.one([*made, -7, -1, 2, 3, 1000, 2**31 - 1, 1103515245, 2**40, 2**62 + 1])
        name = d.one(words("Add Sub Mul Mul Mul Div Mod Mod Min Max"))
        made.append(d.add(name, *[made[-1], other][:: d.one([1, 1, 1, -1])]))
    if d.chance() and least(x.shape[0]) > 0:
        d.add("Gather", x, d.add("Mod", made[-1], d.sizes(x.shape[:1])))


# Indices from data


def computed_indices(d, limit):
    """Integers that the graph has worked out, brought into range."""
    need(is_fixed(limit) and limit > 0)
    x = d.pick("Mod", range(3), types=[I32, I64])
    return d.add("Mod", x, d.constant(limit, x.dtype))


def tuples(d, shape, limits, distinct=False):
    def make(sizes, call):
        extents = [at(limit, call) for limit in limits]
        count, total = int(np.prod(sizes[:-1])), int(np.prod(extents))
        need(total > 0 and (not distinct or count <= total))
        flat = d.numbers.choice(total, count, replace=not distinct)
        negative = np.array(extents) * d.flag()
        return (np.stack(np.unravel_index(flat, extents), -1) - negative).reshape(sizes)

    return d.given([*shape, len(limits)], make, 0.4 * is_fixed(*limits))


@recipe(6)
def gather(d):
    name = d.one(["Gather", "Gather", "GatherElements", "GatherND"])
    x = d.pick(name, WITH_AXES)
    axis = d.axis(x)
    size, dtype = x.shape[axis], d.one([I32, I64])
    if name == "Gather":
        shape = [d.size(8) for _ in range(d.between(0, 2))]
        indices = computed_indices(d, size) if d.chance(0.25) else d.indices(shape, size, dtype)
        d.add(name, x, indices, axis=axis)
    elif name == "GatherElements":
        shape = [d.one([each, min(least(each), 2)]) for each in x.shape]
        shape[axis] = d.size(8)
        d.add(name, x, d.indices(shape, size, dtype), axis=axis)
    else:
        batch = d.between(0, x.rank - 1) * d.flag()
        limits = x.shape[batch : d.between(batch + 1, x.rank)]
        indices = tuples(d, x.shape[:batch] + [d.size(8)] * d.flag(), limits)
        d.add(name, x, indices, **{"batch_dims": batch} if batch else {})


@recipe(4)
def scatter(d):
    name = d.one(["ScatterElements", "ScatterND"])
    x = d.pick(name, WITH_AXES)
    combines = x.dtype != BOOL and d.chance(0.6)
    ways = ["add", "add", "mul"] + ["min", "max"] * (d.opset >= 18)
    options = {"reduction": d.one(ways)} if combines else {}
    if name == "ScatterND":
        depth = d.between(1, x.rank)
        count = d.size(64) if combines else d.between(1, min(least(product(*x.shape[:depth])), 9))
        indices = tuples(d, [count], x.shape[:depth], distinct=not combines)
        updates = d.like(x.dtype, [count, *x.shape[depth:]])
        need(options.get("reduction") != "mul" or multiplies_safely(updates, [0]))
        d.add(name, x, indices, updates, **options)
        return
    axis = d.axis(x)
    shape = [d.one([size, size, min(least(size), 2)]) for size in x.shape]
    if combines:
        shape[axis] = d.size(64)
        indices = d.indices(shape, x.shape[axis])
    else:
        indices = d.given(shape, lambda sizes, _: d.numbers.random(sizes).argsort(axis))
    updates = d.like(x.dtype, shape)
    need(options.get("reduction") != "mul" or multiplies_safely(updates, [axis]))
    d.add(name, x, indices, updates, axis=axis, **options)


@recipe(3)
def by_data(d):
    name = d.one(words("NonZero Compress Compress Unique OneHot TensorScatter"))
    x = d.pick(name, WITH_AXES, types=[I32, I64] if name == "OneHot" else None)
    axis = d.axis(x)
    if name == "NonZero":
        found = d.add(name, x)
        if d.chance():
            d.add("GatherND", x, d.add("Transpose", found))
    elif name == "Compress":
        d.add(name, x, d.like(BOOL, [x.shape[axis]]), **d.maybe(axis=axis))
    elif name == "Unique":
        need(most(product(*x.shape)) < 1000)  # Rows are sorted by one column at a time.
        d.add(name, x, outputs=d.between(1, 4), **d.maybe(sorted=0, axis=axis))
    elif name == "OneHot":
        need(d.opset >= 11)
        d.add(name, x, d.between(1, 9), d.fresh(d.one([F32, I64]), [2], abs), axis=axis)
    else:
        need(x.rank > 2)
        shape = [*x.shape[:-2], d.between(1, least(x.shape[-2])), x.shape[-1]]
        starts = d.indices(x.shape[:1], x.shape[-2], I64, False)
        d.add(name, x, d.like(x.dtype, shape), starts, mode="circular")


@recipe(1)
def sequence(d):
    x = d.pick("SplitToSequence", WITH_AXES, types=[F32, I32, I64])
    axis = d.axis(x)
    need(most(x.shape[axis]) <= 16)
    if d.chance():
        items = d.add("SplitToSequence", x, **d.maybe(split=d.between(1, 3)), axis=axis)
    else:
        items = d.add("SequenceConstruct", x, d.like(x.dtype, x.shape))
    count = size_from(lambda call: len(items.arrays[call]))
    if d.chance():
        items = d.add("SequenceInsert", items, x, d.indices([], count))
    if d.chance(0.3):
        items = d.add("SequenceErase", items, d.indices([], count))
    if d.chance():
        d.add("SequenceAt", items, d.indices([], size_from(lambda call: len(items.arrays[call]))))
    else:
        d.add("ConcatFromSequence", items, axis=axis)


# Control flow


def body_of(nodes, inputs, outputs):
    declared = [helper.make_tensor_value_info(x.name, code_of(x.dtype), None) for x in inputs]
    return helper.make_graph(
        nodes, "body", declared, [onnx.ValueInfoProto(name=x.name) for x in outputs]
    )


def transformed(d, x):
    """A value with the shape and the type of `x`, made from it by any recipes."""
    d.pool.append(x)
    start = len(d.pool)
    for _ in range(d.between(1, 4)):
        d.attempt(d.one([unary, binary, binary, where, reduce, along_an_axis, transpose, gather]))
    alike = [y for y in d.pool[start:] if (y.dtype, y.shape) == (x.dtype, x.shape)]
    return d.add("Identity", alike[-1] if alike else x)


def condition_on(d, x):
    if d.chance(0.4):
        return d.fresh(BOOL, [], None, 0.2)
    if x.rank > 0 and d.chance():
        size = d.add("Gather", d.add("Shape", x, shown=False), d.axis(x), shown=False)
        return d.add("Greater", size, d.between(1, 5), shown=False)
    top = d.add("ReduceMax", x, keepdims=0, shown=False)
    return d.add("Less", top, d.fresh(x.dtype, []), shown=False)


@recipe(2)
def branch(d):
    need(d.opset >= 13)
    x = d.pick()
    condition = condition_on(d, x)
    bodies = {}
    for name in ["then_branch", "else_branch"]:
        with d.subgraph() as nodes:
            y = transformed(d, x)
            if d.chance(0.2):
                y = d.add("Concat", y, x, axis=d.axis(x))
            bodies[name] = body_of(nodes, [], [y])
    d.add_control("If", [condition], [x.dtype], **bodies)


@recipe(2)
def loop(d):
    need(d.opset >= 13)
    x = d.pick()
    may_stop, stacks = d.chance(0.3), d.chance(0.4)
    trips = d.given([], lambda *_: np.array(d.between(int(stacks), 4)))
    with d.subgraph() as nodes:
        first = [np.array(0), np.array(True)]
        iteration, proceed = (d.remember([array] * len(x.arrays)) for array in first)
        state = d.remember(x.arrays)
        y = state
        if x.dtype != BOOL and d.chance():
            y = d.add("Add", y, d.add("Cast", iteration, to=code_of(x.dtype)))
        y = transformed(d, y)
        kept = [d.add("Identity", d.one([state, y]))] * stacks
        if not stacks and d.chance(0.3):
            y = d.add("Concat", y, x, axis=d.axis(x))
        again = d.add("Identity", condition_on(d, y) if may_stop else proceed)
        body = body_of(nodes, [iteration, proceed, state], [again, y, *kept])
    operands = [trips, d.constant(True) if may_stop else None, x]
    d.add_control("Loop", operands, [x.dtype] * (1 + stacks), body=body)


@recipe(1)
def scan(d):
    need(d.opset >= 13)
    x = d.pick("Add", WITH_AXES, lambda x: least(x.shape[0] if x.rank else 0) > 0)
    need(most(x.shape[0]) <= 8)
    initial = d.like(x.dtype, x.shape[1:])
    with d.subgraph() as nodes:
        state = d.remember(initial.arrays)
        line = d.remember([np.asarray(array[0]) for array in x.arrays])
        y = transformed(d, d.add(d.one(["Add", "Sub", "Max"]), state, line))
        body = body_of(nodes, [state, line], [y, d.add("Identity", d.one([state, y]))])
    directions = {"num_scan_inputs": 1, "scan_input_directions": [d.flag()]}
    d.add_control("Scan", [initial, x], [x.dtype] * 2, body=body, **directions)
