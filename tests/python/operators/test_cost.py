"""Operators whose plain definition costs the wrong order: their values, and the work they do."""

import numpy as np
import onnxruntime
import pytest

import plait
from support.graphs import assert_results, build, normal
from support.platforms import EMULATED, on


def work(model, **feeds):
    """The operations and bytes of all the kernels, each run once, and the bytes of the weights."""
    data = plait.report(model, feeds or None).data
    return data["memory"]["weights_bytes"] + sum(
        kernel["operations"] + kernel["bytes"] for kernel in data["kernels"]
    )


def test_a_prime_transform_costs_little_more_than_its_length():
    short, long = (work(build(f"float[1, {n}, 1] x", "y = DFT(x)")) for n in (6553, 65537))
    assert long < 20 * short


@pytest.mark.parametrize("lengths", [(6400, 64000), (6553, 65537)])
def test_so_does_each_step_of_an_open_one(lengths):
    model = build("float[1, n, 1] x", "y = DFT(x)")
    short, long = (work(model, x=normal(1, n, 1)) for n in lengths)
    assert long < 11 * short


def test_more_draws_do_not_go_through_the_classes_again():
    few, many = (
        work(build("float[2, 50000] x", f"y = Multinomial<sample_size={n}>(x)"))
        for n in (100, 1000)
    )
    assert many < 1.5 * few


def vectorizer(pool):
    tokens = list(range(0, 3 * pool, 3))
    how = f"""mode="TF", min_gram_length=1, max_gram_length=1, max_skip_count=0, ngram_counts=[0],
              pool_int64s={tokens}, ngram_indexes={list(range(pool))}"""
    return build("int64[2, 5000] x", f"y = TfIdfVectorizer<{how}>(x)")


def test_a_larger_pool_is_not_searched_through():
    assert work(vectorizer(3000)) < 2 * work(vectorizer(300))


def overlap_add(block, frames):
    step = block // 4
    sizes = {"image": [1, block + (frames - 1) * step], "block": [1, block]}
    body = f"y = Col2Im<strides=[1, {step}]>(x, image, block)"
    return build(f"float[1, {block}, {frames}] x", body, **sizes)


def test_col2im_gathers_only_what_overlaps():
    assert work(overlap_add(1000, 50)) < 11 * work(overlap_add(100, 50))


def test_col2im_of_a_few_large_blocks():
    def model(block):
        sizes = {"image": [1, block + 2], "block": [1, block]}
        return build(f"float[1, {block}, 3] x", "y = Col2Im(x, image, block)", **sizes)

    assert work(model(1000)) < 11 * work(model(100))
    x = normal(1, 100, 3)
    expected = sum(np.pad(x[0, :, n], (n, 2 - n)) for n in range(3))
    assert_results(plait.compile(model(100)), {"x": x}, expected[None, None, None])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("image", ["4000", "400, 400", "h, w"])
def test_a_large_window_costs_little_more_than_a_small_one(op, image):
    rank = image.count(",") + 1
    x = normal(1, 1, *[4000 if rank == 1 else 400] * rank)
    small, large = (
        work(build(f"float[1, 1, {image}] x", f"y = {op}<kernel_shape={[k] * rank}>(x)"), x=x)
        for k in (10, 100)
    )
    assert large < 3 * small


@pytest.mark.parametrize("image", ["7, 7", "h, w"])
def test_a_window_costs_only_the_cells_that_exist(image):
    x = normal(1, 32, 7, 7)
    plain, huge = (
        build(
            f"float[1, 32, {image}] x",
            f"y = AveragePool<kernel_shape=[{k}, {k}], strides=[{k}, {k}], ceil_mode=1>(x)",
        )
        for k in (7, 1280)
    )
    assert work(huge, x=x) < 2 * work(plain, x=x)
    assert_results(plait.compile(huge), {"x": x}, x.mean((2, 3), keepdims=True))


def windows_of(x, size, stride, dilation, pad, fill):
    """As [batch, channels, positions..., taps...]."""
    axes = tuple(range(2, x.ndim))
    padded = np.pad(x, [(0, 0), (0, 0)] + [(pad, pad)] * len(axes), constant_values=fill)
    reach = [(taps - 1) * dilation + 1 for taps in size]
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, axes)
    steps = [stride] * len(axes) + [dilation] * len(axes)
    return windows[(..., *(slice(None, None, step) for step in steps))]


WINDOWS = [
    ([101], 1, 1, 0, [(101,), (333,)]),
    ([259], 3, 2, 200, [(117,), (500,)]),
    ([13, 7], 1, 1, 6, [(1, 1), (20, 37)]),
    ([31, 1], 1, 1, 0, [(31, 1), (40, 19)]),
    ([50, 40], 25, 1, 24, [(3, 1), (60, 70)]),
    ([3, 3, 4], 1, 1, 1, [(1, 1, 2), (5, 6, 18)]),
]


def check_pools(target, size, stride, dilation, pad, images, is_fixed=False):
    rank = len(size)
    how = f"""kernel_shape={size}, strides={[stride] * rank}, dilations={[dilation] * rank},
              pads={[pad] * 2 * rank}"""
    body = f"top = MaxPool<{how}>(x)  mean = AveragePool<{how}, count_include_pad=1>(x)"
    taps = tuple(range(-rank, 0))
    for group in [[image] for image in images] if is_fixed else [images]:
        sizes = ", ".join(map(str, group[0]) if is_fixed else "dhw"[-rank:])
        program = plait.compile(build(f"float[n, 3, {sizes}] x", body, "top, mean"), target)
        for image, batch in [(group[0], 0), *((image, 2) for image in group)]:
            x = normal(batch, 3, *image)
            # These must change no results but those whose windows hold them.
            for channel, value in enumerate([np.nan, 1e30, -np.inf]):
                x[:1, channel].flat[:1] = value
            top = windows_of(x, size, stride, dilation, pad, -np.inf).max(taps)
            mean = windows_of(x, size, stride, dilation, pad, 0).mean(taps, np.float64)
            assert_results(program, {"x": x}, top, mean)


@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize("window", WINDOWS, ids=lambda window: str(window[0]))
def test_large_windows(window, is_fixed):
    check_pools("cpu", *window, is_fixed)


@pytest.mark.parametrize("dtype", ["int8", "float16", "double"])
def test_large_windows_of_other_types(dtype):
    body = "y, at = MaxPool<kernel_shape=[9, 20], pads=[8, 15, 8, 15]>(x)"
    model = build(f"{dtype}[1, 2, 5, 11] x", body, "y, at")
    feeds = {"x": (normal(1, 2, 5, 11) * 20).astype(dtype)}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert_results(plait.compile(model), feeds, *session.run(None, feeds), rtol=0, atol=0)


def aligning(bins=3):
    body = f"y = RoiAlign<output_height={bins}, output_width={bins}>(x, boxes, images)"
    return build("float[2, 3, h, w] x, float[n, 4] boxes, int64[n] images", body)


def check_aligning(target):
    model = aligning()
    program = plait.compile(model, target)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    boxes = [[0, 0, 90, 60], [3.3, 1.2, 9.1, 4.9], [-9, 25, 40, 99], [5, 5, 5, 5], [200, 0, 210, 9]]
    for image, count in [((1, 1), 5), ((40, 70), 5), ((40, 70), 0)]:
        x = normal(2, 3, *image)
        x[1, 0, -1, -1] = x[0, 1, 0, 0] = np.nan
        feeds = {"x": x, "boxes": np.float32(boxes)[:count], "images": np.arange(count) % 2}
        # A sample off the image is 0, where ONNX Runtime gives it the first cell with no weight.
        (y,) = session.run(None, feeds | {"x": np.where(np.isnan(x), np.float32(1e20), x)})
        assert_results(program, feeds, np.where(np.abs(y) > 1e9, np.nan, y))


def test_adaptive_regions_of_unlike_sizes():
    check_aligning("cpu")


def test_adaptive_regions_take_one_axis_at_a_time():
    kernels = plait.report(aligning()).data["kernels"]
    pooling = [str(stage) for k in kernels for stage in k["stages"] if "x[" in str(stage)]
    assert len(pooling) == 1
    assert "k1" not in pooling[0]


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("image", ["h, w", "20, 300"])
def test_borders_around_any_size(mode, image):
    model = build(f"float[{image}] x", f'y = Pad<mode="{mode}">(x, pads)', pads=[2, 3, 1, 4])
    program = plait.compile(model)
    for shape in [(20, 300), (1, 1), (2, 3)] if image == "h, w" else [(20, 300)]:
        x = normal(*shape)
        assert_results(program, {"x": x}, np.pad(x, [(2, 1), (3, 4)], mode), rtol=0, atol=0)


def concatenation(count, width):
    names = [f"x{n}" for n in range(count)]
    inputs = ", ".join(f"float[n, {width or name + '_width'}] {name}" for name in names)
    return build(inputs, f"y = Concat<axis=1>({', '.join(names)})"), names


@pytest.mark.parametrize(("count", "width"), [(33, 3), (1100, 1), (70, None)])
def test_many_parts_are_joined(count, width):
    model, names = concatenation(count, width)
    program = plait.compile(model)
    for rows in (0, 5):
        parts = [normal(rows, width or n % 4, seed=n) for n in range(count)]
        assert_results(program, dict(zip(names, parts, strict=True)), np.concatenate(parts, 1))


def test_no_formula_chooses_among_hundreds_of_parts():
    kernels = plait.report(concatenation(300, 16)[0]).data["kernels"]
    assert max(str(stage).count("select(") for k in kernels for stage in k["stages"]) < 48


def check_top(target, dtype, size, axis, largest, cases):
    """If the size is fixed, so is k."""
    shape = [size, 3] if axis == 0 else [3, size]
    body = f"y, at = TopK<axis={axis}, largest={largest}>(x, k)"
    inputs = f"{dtype}[{shape[0]}, {shape[1]}] x" + (", int64[1] k" if size == "n" else "")
    fixed = {} if size == "n" else {"k": [cases[0][1]]}
    program = plait.compile(build(inputs, body, "y, at", **fixed), target)
    rng = np.random.default_rng(0)
    for length, k in cases:
        x = rng.integers(0, 200, (3, length)).astype({"float": "f4"}.get(dtype, dtype))
        x[1] = 255 if dtype == "uint8" else rng.choice([np.nan, np.nan, -np.inf], length)
        if dtype != "uint8":
            x[2] = rng.choice([np.nan, np.inf, 0.0, -0.0], length, p=[0.997, *[0.001] * 3])
        rank = np.where(np.isnan(x), 1e9, np.clip(x.astype(float), -1e8, 1e8))
        at = np.argsort(-rank if largest else rank, 1, "stable")[:, :k]
        x, y, at = (a.T if axis == 0 else a for a in (x, np.take_along_axis(x, at, 1), at))
        feeds = {"x": x} if fixed else {"x": x, "k": np.array([k])}
        assert_results(program, feeds, y, at, rtol=0, atol=0)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("dtype", "axis"), [("float", 1), ("float16", 0), ("uint8", 1)])
def test_top_k_keeps_ties_and_nan_in_order(dtype, axis, largest):
    long = [(0, 0), (1, 1), (4096, 0), (4097, 16), (9001, 1), (9001, 35), (9001, 36)]
    check_top("cpu", dtype, "n", axis, largest, long)
    for length, k in [(1, 1), (20, 1), (70, 5), (70, 70)]:
        check_top("cpu", dtype, length, axis, largest, [(length, k)])


def sorted_bytes(model):
    return sum(k["bytes"] for k in plait.report(model).data["kernels"] if k["kind"] == "sort")


def test_top_k_sorts_none_of_a_short_line():
    assert sorted_bytes(build("float[32] x", "y, at = TopK(x, k)", "y, at", k=[10])) == 0


def check_unique(target, dtype, lengths):
    model = build(
        f"{dtype}[n] x", "y, first, inverse, counts = Unique(x)", "y, first, inverse, counts"
    )
    program = plait.compile(model, target)
    for length in lengths:
        x = np.random.default_rng(0).integers(-length // 3, length // 3 + 1, length).astype(dtype)
        if dtype == "double":
            x[3::7], x[4::7], x[5::7] = np.nan, -0.0, -np.nan
        assert_results(program, {"x": x}, *np.unique(x, True, True, True), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["int64", "int8", "double"])
def test_unique_whether_or_not_values_share_a_slot(dtype):
    check_unique("cpu", dtype, [0, 1, 9, 300_000])


def check_suppression(target, cases):
    inputs = "float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] bar"
    model = build(inputs, "y = NonMaxSuppression(boxes, scores, most, overlap, bar)", overlap=[0.3])
    program = plait.compile(model, target)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    rng = np.random.default_rng(0)
    for count, spread, most, bar in cases:
        corners = rng.random((2, count, 2), np.float32) * spread
        feeds = {
            "boxes": np.concatenate([corners, corners + 1], -1),
            "scores": rng.integers(0, 500, (2, 3, count)).astype(np.float32),
            "most": np.array([most]),
            "bar": np.float32([bar]),
        }
        assert_results(program, feeds, *session.run(None, feeds))


def test_suppression_takes_more_candidates_until_it_has_enough():
    """The less the boxes are spread, the more of them lose."""
    counts, spreads, limits = (0, 1, 3000), (0.5, 3, 100), (0, 1, 20, 10**6)
    cases = [(n, s, most, 100) for n in counts for s in spreads for most in limits]
    check_suppression("cpu", [*cases, (3000, 3, 20, 495), (3000, 0.5, 3, 490), (3000, 3, 20, 500)])


def test_suppression_sorts_candidates_as_it_needs_them():
    model = build(
        "float[1, n, 4] boxes, float[1, 1, n] scores",
        "y = NonMaxSuppression(boxes, scores, most)",
        most=[10],
    )
    sorts = [k for k in plait.report(model).data["kernels"] if k["kind"] == "sort"]
    # The second lists the boxes that were chosen.
    assert [kernel["within"] for kernel in sorts] == [["a loop"], []]


LOOPS = {
    "scan output": """end, y = Loop(trips, "", x) <body = g (i, c, v) => (more, next, next) {
        next = Add(v, one)  more = Less(i, last) }>""",
    "sequence": """first = SequenceConstruct(x)
        end, q = Loop(trips, "", x, first) <body = g (i, c, v, s) => (more, next, longer) {
            next = Add(v, one)  more = Less(i, last)  longer = SequenceInsert(s, next) }>
        y = ConcatFromSequence<axis=0, new_axis=1>(q)""",
    "ragged": """first = SequenceConstruct(x)
        end, q = Loop(trips, "", x, first) <body = g (i, c, v, s) => (more, next, longer) {
            next = Add(v, one)  more = Less(i, last)  stop = Mod(i, three)
            part = Slice(next, zero, stop)  longer = SequenceInsert(s, part) }>
        y = ConcatFromSequence<axis=0>(q)""",
}


def gathering(kind, width):
    inputs = f"int64 trips, int64 last, float[{width}] x"
    return build(inputs, LOOPS[kind], "end, y", one=1.0, three=[3], zero=[0])


def check_gathering(target, kind, counts):
    program = plait.compile(gathering(kind, 5), target)
    x = np.arange(5, dtype=np.float32)
    for trips, last in counts:
        made = min(trips, last + 1)
        rows = x + np.arange(made + 1, dtype=np.float32)[:, None]
        parts = np.concatenate([x, *(row[: i % 3] for i, row in enumerate(rows[1:]))])
        y = {"scan output": rows[1:], "sequence": rows, "ragged": parts}[kind]
        feeds = {"trips": np.array(trips), "last": np.array(last), "x": x}
        assert_results(program, feeds, rows[-1], y)


@pytest.mark.parametrize("kind", LOOPS)
def test_a_loop_may_end_anywhere_in_a_round(kind):
    counts = [*range(35), 3000]
    check_gathering("cpu", kind, [(2**62, n) for n in counts] + [(n, 2**62) for n in counts])


@pytest.mark.parametrize("kind", ["scan output", "sequence"])
def test_an_iteration_does_not_copy_what_earlier_ones_gave(kind):
    kernels = plait.report(gathering(kind, 1000)).data["kernels"]
    depth = max(len(kernel["within"]) for kernel in kernels)
    assert sum(k["bytes"] for k in kernels if len(k["within"]) == depth) < 6 * 4000


def test_a_sequence_that_the_body_reads_is_carried_whole():
    body = """first = SequenceConstruct(x, x)
        q = Loop(trips, "", first) <body = g (i, c, s) => (c, longer) {
            old = SequenceAt(s, i)  next = Add(old, x)  longer = SequenceInsert(s, next) }>
        y = ConcatFromSequence<axis=0>(q)"""
    program = plait.compile(build("int64 trips, float[1] x", body))
    assert_results(program, {"trips": np.array(5), "x": np.float32([1])}, [1, 1, 2, 2, 3, 3, 4])


@on("pocl", *EMULATED)
def test_on_a_device(target):
    for window in WINDOWS[1:3]:
        check_pools(target, *window)
    check_aligning(target)
    check_top(target, "float", "n", 1, 0, [(5, 2), (4097, 16)])
    check_top(target, "float", 20, 0, 1, [(20, 3)])
    check_unique(target, "int64", [0, 500])
    for kind in LOOPS:
        check_gathering(target, kind, [(0, 5), (100, 13)])
    check_suppression(target, [(0, 1, 5, 0), (300, 1.5, 8, 100), (1100, 3, 5, 496)])

    program = plait.compile(build("float[b, n, 2] x", "y = DFT(x)"), target)
    for shape in [(2, 1), (0, 5), (2, 360), (2, 202)]:
        x = normal(*shape, 2)
        z = np.fft.fft(x[..., 0] + 1j * x[..., 1])
        assert_results(program, {"x": x}, np.stack([z.real, z.imag], -1), atol=1e-4)

    draws = build("float[2, n] x", "y = Multinomial<sample_size=50>(x)")
    x = normal(2, 300)
    assert_results(plait.compile(draws, target), {"x": x}, plait.compile(draws)(x))

    tokens = np.random.default_rng(0).integers(0, 1000, (2, 5000))
    for model, x in [(vectorizer(300), tokens), (overlap_add(100, 5), normal(1, 100, 5))]:
        session = onnxruntime.InferenceSession(model.SerializeToString())
        assert_results(plait.compile(model, target), {"x": x}, *session.run(None, {"x": x}))
