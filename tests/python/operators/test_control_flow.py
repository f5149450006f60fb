"""If, Loop, Scan, model-local functions, sequences and optionals."""

import numpy as np
import onnx
import pytest

import plait
from support.graphs import assert_like_onnxruntime, assert_results, build, normal

YES, NO = np.array(True), np.array(False)


def branches(then, otherwise):
    return f"<then_branch = t () => (a) {{ {then} }}, else_branch = e () => (b) {{ {otherwise} }}>"


def assert_sequence(result, expected):
    for found, wanted in zip(result, expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


# If


def test_branches_of_different_sizes_on_a_computed_condition_compile_once():
    body = "s = ReduceSum<keepdims=0>(x) c = Greater(s, zero) z = If(c)"
    body += branches("a = Concat<axis=0>(x, x)", "b = Neg(x)") + " y = Relu(z)"
    program = plait.compile(build("float[n] x", body, zero=0.0))
    for x in (abs(normal(37)), -abs(normal(5)), normal(0)):
        assert_results(program, {"x": x}, np.tile(x, 2) if x.sum() > 0 else -x)
    assert program.compilations == 1


def test_a_branch_that_does_not_type_check_fails_only_the_runs_that_take_it():
    body = "y = If(c)" + branches("a = Reshape(x, five)", "b = Neg(x)")
    program = plait.compile(build("bool c, float[3] x", body, five=[5]))
    with pytest.raises(plait.InputError, match='Reshape "a": cannot reshape'):
        program.run({"c": YES, "x": normal(3)})
    assert_results(program, {"c": NO, "x": normal(3)}, -normal(3))


def test_branches_of_different_rank_specialise_on_the_predicate_and_not_the_size():
    body = "n = Size(x) c = Equal(n, one) y = If(c)" + branches(
        "a = Squeeze(x, first)", "b = Neg(x)"
    )
    program = plait.compile(build("float[n] x", body, one=1, first=[0]))
    for n in (4, 1, 9, 0, 1):
        assert_results(program, {"x": normal(n)}, normal(n)[0] if n == 1 else -normal(n))
    assert program.compilations == 2


def test_axes_that_a_branch_chooses():
    body = "axes = If(c)" + branches("a = Identity(first)", "b = Identity(second)")
    body += " y = Unsqueeze(x, axes)"
    program = plait.compile(build("bool c, float[n] x", body, first=[0], second=[1]))
    for c, n in ((YES, 3), (NO, 3), (YES, 5)):
        assert_results(program, {"c": c, "x": normal(n)}, np.expand_dims(normal(n), 0 if c else 1))
    assert program.compilations == 2


def test_axes_that_depend_on_a_large_input_are_refused():
    body = "axis = ArgMax(x)  y = Unsqueeze(x, axis)"
    with pytest.raises(plait.UnsupportedError, match=r'Unsqueeze "y".*"x".*only running the model'):
        plait.compile(build("float[1000] x", body))(normal(1000))


# Loop and Scan

DOUBLING = """y, all = Loop(trips, go, x) <body = g (i, c, v) => (more, next, next) {
    next = Add(v, v)  top = ReduceMax<keepdims=0>(next)  more = Less(top, limit) }>"""


@pytest.mark.parametrize("fixed", [None, 0, 1, 3, 50])
def test_a_loop_that_may_stop_stacks_what_it_made(fixed):
    inputs = "float[n] x, bool go, float limit" + (", int64 trips" if fixed is None else "")
    constants = {} if fixed is None else {"trips": fixed}
    program = plait.compile(build(inputs, DOUBLING, "y, all", **constants))
    for trips, go, limit, n in [(9, YES, 20, 3), (2, YES, 99, 17), (5, NO, 9, 2), (-1, YES, 1, 4)]:
        x = np.linspace(0, 1, n, dtype=np.float32)
        feeds = {"x": x, "go": go, "limit": np.array(limit, np.float32)}
        if fixed is None:
            feeds["trips"] = np.array(trips)
        made = [x]
        while go and len(made) <= (trips if fixed is None else fixed):
            made.append(made[-1] * 2)
            go = made[-1].max() < limit
        assert_results(program, feeds, made[-1], np.array(made)[1:])
    assert program.compilations == 1


@pytest.mark.parametrize("trips", [3, 40])
def test_a_short_loop_that_learns_only_at_run_time_when_to_stop(trips):
    model = build("float[n] x, float limit", DOUBLING, "y, all", trips=trips, go=True)
    program = plait.compile(model)
    x = np.ones(5, np.float32)
    for limit, count in ((1, 1), (3, 2), (7, 3)):
        feeds = {"x": x, "limit": np.array(limit, np.float32)}
        assert_results(program, feeds, x * 2**count, [x * 2 ** (k + 1) for k in range(count)])


@pytest.mark.parametrize("trips", [3, 20])
def test_a_loop_without_a_condition_input_still_breaks(trips):
    body = DOUBLING.replace("trips, go", 'trips, ""')
    program = plait.compile(build("float[n] x, float limit", body, "y, all", trips=trips))
    x = np.ones(5, np.float32)
    for limit, count in ((3, 2), (1e9, trips)):
        feeds = {"x": x, "limit": np.array(limit, np.float32)}
        assert_results(program, feeds, x * 2**count, [x * 2 ** (k + 1) for k in range(count)])


@pytest.mark.parametrize("trips", [2, 5])
@pytest.mark.parametrize(
    ("declared", "go"),
    [
        ("int64[1] i, bool c", True),
        ("int64 i, bool[1] c", [True]),
        ("int64[1] i, bool[1] c", [True]),
    ],
)
def test_a_counter_and_a_condition_have_the_ranks_that_the_body_declares(declared, go, trips):
    body = f"""rows, flags = Loop(trips, go) <body = b ({declared}) => (more, row, flag) {{
        more = Identity(c)  row = Gather(x, i)  flag = Not(c) }}>"""
    assert_like_onnxruntime(build("float[5, 3] x", body, "rows, flags", trips=trips, go=go))


def test_a_state_that_grows_and_a_value_captured_two_loops_down():
    body = """w = Exp(x)  n = Size(x)
        y = Loop(n, "", x) <body = outer (i, c, v) => (c, grown) {
            inner = Loop(i, "", x) <body = g (j, d, u) => (d, sum) { sum = Add(u, w) }>
            grown = Concat<axis=0>(v, inner) }>"""
    program = plait.compile(build("float[n] x", body))
    for x in (normal(6), normal(1), normal(0)):
        rows = [x + k * np.exp(x) for k in range(len(x))]
        assert_results(program, {"x": x}, np.concatenate([x, *rows]))
    assert program.compilations == 1


UPDATE_ROW = """at = Reshape(i, one_index)  row = Gather(v, i)  more = Add(row, row)
    rows = Unsqueeze(more, first)  u = ScatterND(v, at, rows)"""


def row_loop(outputs, body_outputs, more=""):
    graph = f"g (i, c, v) => (c, {body_outputs}) {{ {UPDATE_ROW} {more} }}"
    body = f'{outputs} = Loop(trips, "", x) <body = {graph}>'
    return build("int64 trips, float[n, 3] x", body, outputs, one_index=[1, 1], first=[0])


def test_state_that_is_only_updated_is_copied_once():
    """Each iteration of this would otherwise copy 12 MB, for a total of 12 TB."""
    program, x = plait.compile(row_loop("y", "u")), normal(1 << 20, 3)
    for trips in (0, 1, 5, len(x)):
        expected = np.concatenate([2 * x[:trips], x[trips:]])
        assert_results(program, {"trips": np.array(trips), "x": x}, expected)
    np.testing.assert_array_equal(x, normal(1 << 20, 3))


def test_but_not_if_its_old_value_is_read_after_the_update():
    model = row_loop("y, changes", "u, change", "change = Sub(u, v)")
    x = normal(4, 3)
    changes = np.eye(4, dtype="f4")[:, :, None] * x
    assert_results(plait.compile(model), {"trips": np.array(4), "x": x}, 2 * x, changes)


def test_a_loop_that_changes_a_rank_is_unrolled_for_each_count():
    body = 'y = Loop(trips, "", x) <body = g (i, c, v) => (c, u) { u = Unsqueeze(v, first) }>'
    program = plait.compile(build("int64 trips, float[2] x", body, first=[0]))
    for trips in (2, 0, 7):
        expected = normal(2).reshape([1] * trips + [2])
        assert_results(program, {"trips": np.array(trips), "x": normal(2)}, expected)


def test_slices_that_differ_in_shape_are_an_input_error():
    body = 'y = Loop(trips, "") <body = g (i, c) => (c, r) { r = Range(zero, i, one) }>'
    program = plait.compile(build("int64 trips", body, zero=0, one=1))
    with pytest.raises(plait.InputError, match=r'Loop "y".*one shape'):
        program(np.array(3))
    assert program(np.array(1)).shape == (1, 0)


def test_an_index_out_of_range_inside_a_loop_names_its_node():
    body = 'y = Loop(trips, "") <body = g (i, c) => (c, row) { row = Gather(x, i) }>'
    program = plait.compile(build("int64 trips, float[n, 2] x", body))
    with pytest.raises(plait.InputError, match='Gather "row"'):
        program(np.array(4), normal(3, 2))
    assert_results(program, {"trips": np.array(2), "x": normal(3, 2)}, normal(3, 2)[:2])


def test_scan_along_other_axes_and_backwards():
    body = """y, all = Scan<num_scan_inputs=2, scan_input_axes=[1, -1], scan_output_axes=[-1],
            scan_input_directions=[1, 0], scan_output_directions=[1],
            body = g (s, p, q) => (next, out) { m = Mul(s, p) next = Add(m, q) out = Neg(next) }
        >(start, a, b)"""
    model = build("float[k] start, float[k, n] a, float[k, n] b", body, "y, all")
    assert_like_onnxruntime(model, {"k": 3, "n": 7}, {"k": 19, "n": 1})
    empty = {"start": normal(2), "a": normal(2, 0), "b": normal(2, 0)}
    assert_results(plait.compile(model), empty, normal(2), normal(2, 0))


def test_scan_of_opset_8_with_a_length_for_each_sample():
    body = """y, all = Scan<num_scan_inputs=1, directions=[1],
        body = g (s, p) => (next, next) { next = Add(s, p) }>(lengths, start, x)"""
    inputs = "int64[b] lengths, float[b, 2] start, float[b, n, 2] x"
    program = plait.compile(build(inputs, body, "y, all", opset=8))
    start, x, lengths = normal(3, 2), normal(3, 5, 2), np.array([5, 0, 2])
    sums = np.zeros_like(x)
    for k, n in enumerate(lengths):
        sums[k, :n] = start[k] + x[k, :n][::-1].cumsum(0)
    last = [start[k] + x[k, :n].sum(0) for k, n in enumerate(lengths)]
    assert_results(program, {"lengths": lengths, "start": start, "x": x}, last, sums)
    with pytest.raises(plait.InputError, match="length must be from 0"):
        program(np.array([1, 6, 1]), start, x)


# Functions


def with_functions(body, *functions):
    header = '<ir_version: 10, opset_import: ["": 21, "my": 1, "unused": 3]>'
    return onnx.parser.parse_model(
        f"{header} main (float[n, 3] x) => (float[n, 3] y) {{ {body} }} {' '.join(functions)}"
    )


def function(text, opset=21, overload=""):
    return f'<domain: "my", overload: "{overload}", opset_import: ["": {opset}, "my": 1]> {text}'


def test_attributes_pass_through_functions_and_fall_back_to_defaults():
    model = with_functions(
        "a = my.Outer<leak=0.5>(x)  b = my.Outer(a)  y = my.Bare(b)",
        function("Outer<leak>(p) => (q) { q = my.Inner<slope: float = @leak>(p) }"),
        function(
            "Inner<slope: float = 0.25>(p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) }"
        ),
        function("Bare<slope>(p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) }"),
    )
    x = normal(4, 3)
    assert_results(plait.compile(model), {"x": x}, np.where(x < 0, x * 0.5 * 0.25 * 0.01, x))


@pytest.mark.parametrize("domain", ["", "ai.onnx"])
@pytest.mark.parametrize("versions", [(13, 11), (11, 13)])
@pytest.mark.parametrize("in_function", [False, True])
def test_of_an_opset_listed_twice_the_highest_counts(domain, versions, in_function):
    """Before opset 13, Softmax takes in the axes after its own too."""
    model = with_functions(
        "y = my.F(x)" if in_function else "y = Softmax<axis=0>(x)",
        function("F(p) => (q) { q = Softmax<axis=0>(p) }"),
    )
    listed = (model.functions[0] if in_function else model).opset_import
    listed[0].version = versions[0]
    listed.append(onnx.helper.make_opsetid(domain, versions[1]))
    x = normal(4, 3)
    assert_results(plait.compile(model), {"x": x}, np.exp(x) / np.exp(x).sum(0))


def test_a_function_has_its_own_opset_overloads_and_optional_inputs():
    model = with_functions(
        "a = my.F:old(x)  y = my.F(a)",
        function("F(p) => (q) { q = Clip<min=0.0>(p) }", opset=9, overload="old"),
        function("F(p, low) => (q) { n = Neg(p)  q = Clip(n, low) }"),
    )
    assert_results(plait.compile(model), {"x": normal(4, 3)}, -np.maximum(normal(4, 3), 0))


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("F(p) => (q) { q = my.F(p) }", plait.ModelError, "calls itself"),
        ("F(p) => (q) { q = Neg(x) }", plait.ModelError, '"x" is not defined'),
        ("F(p) => (q) { q = my.Gone(p) }", plait.UnsupportedError, '"my.Gone": 1 node'),
    ],
)
def test_a_bad_function(text, error, message):
    with pytest.raises(error, match=message):
        plait.compile(with_functions("y = my.F(x)", function(text)))


def test_the_nesting_of_functions_is_bounded():
    chain = [function(f"F{k}(p) => (q) {{ q = my.F{k + 1}(p) }}") for k in range(300)]
    last = function("F300(p) => (q) { q = Neg(p) }")
    with pytest.raises(plait.UnsupportedError, match="nests functions"):
        plait.compile(with_functions("y = my.F0(x)", *chain, last))


# Sequences and optionals

PIECES = "s = SplitToSequence<axis=1>(x, lengths) "


def pieces(x, lengths):
    return np.split(x, np.cumsum(lengths)[:-1], axis=1)


def test_editing_a_sequence_of_unknown_length_at_run_time_positions():
    body = PIECES + "e = SequenceAt(s, at) t = SequenceErase(s, at) u = SequenceInsert(t, e, to) "
    body += "y = ConcatFromSequence<axis=1>(u) count = SequenceLength(t)"
    inputs = "float[2, n, 3] x, int64[k] lengths, int64 at, int32 to"
    program = plait.compile(build(inputs, body, "u, y, count"))
    for lengths, at, to in [([2, 0, 3, 1], 2, 0), ([4], -1, 0), ([1, 5, 2], 0, -1), ([0, 0], 1, 1)]:
        x = normal(2, sum(lengths), 3)
        expected = pieces(x, lengths)
        expected.insert(to, expected.pop(at))
        moved, joined, count = program(x, np.array(lengths), np.array(at), np.array(to, np.int32))
        assert_sequence(moved, expected)
        assert_sequence([joined, count], [np.concatenate(expected, 1), np.array(len(lengths) - 1)])
    assert program.compilations == 1
    for lengths, at, message in [
        ([1, 3], 2, "SequenceAt"),
        ([5, -1], 0, "add up"),
        ([1], 0, "add up"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            program(normal(2, 4, 3), np.array(lengths), np.array(at), np.array(0, np.int32))


def test_mapping_over_a_sequence_of_unknown_length():
    body = (
        PIECES
        + """y = SequenceMap<body = g (p, w) => (q) { t = Transpose(p) q = Mul(t, w) }>(s, k)"""
    )
    program = plait.compile(build("float[2, n] x, int64[m] lengths", body, k=3.0))
    for lengths in ([2, 0, 3], [7]):
        x = normal(2, sum(lengths))
        assert_sequence(program(x, np.array(lengths)), [p.T * 3 for p in pieces(x, lengths)])
    assert program(normal(2, 0), np.zeros(0, np.int64)) == []
    assert program.compilations == 1


@pytest.mark.parametrize(
    "body",
    [
        "s = SplitToSequence<axis=1, keepdims=0>(x) y = ConcatFromSequence<axis=-1, new_axis=1>(s)",
        "s = SplitToSequence<axis=1>(x) y = ConcatFromSequence<axis=0>(s)",
        "s = SplitToSequence<axis=1>(x, two) y = SequenceAt(s, last)",
        "s = SplitToSequence<axis=2>(x, two) y = SequenceAt(s, last)",
        """e = SequenceEmpty() dims = Shape(x) n = Gather(dims, one)
           s = Loop(n, "", e) <body = g (int64 i, bool c, seq(float) old)
                                    => (bool d, seq(float) new) {
               d = Identity(c) row = Gather<axis=1>(x, i) new = SequenceInsert(old, row, zero) }>
           y = ConcatFromSequence<axis=1>(s)""",
    ],
)
def test_sequences_whose_length_is_a_size(body):
    model = build("float[b, n, 5] x", body, zero=0, one=1, two=2, last=-1)
    assert_like_onnxruntime(model, {"b": 2, "n": 7}, {"b": 1, "n": 1}, {"b": 3, "n": 4})


def test_branches_whose_sequences_differ_in_length_compile_once():
    body = "y = If(c)" + branches("a = SequenceEmpty()", "n = Neg(x) b = SequenceConstruct(x, n)")
    program = plait.compile(build("bool c, float[n] x", body))
    assert program(YES, normal(3)) == []
    assert_sequence(program(NO, normal(4)), [normal(4), -normal(4)])
    assert program.compilations == 1


def test_a_run_time_position_among_tensors_of_different_ranks():
    body = "s = SequenceConstruct(a, b) y = SequenceAt(s, at)"
    program = plait.compile(build("float[2] a, float[2, 3] b, int64 at", body))
    for at, expected in ((0, normal(2)), (-1, normal(2, 3))):
        assert_results(program, {"a": normal(2), "b": normal(2, 3), "at": np.array(at)}, expected)


def test_an_optional_input_chooses_a_branch():
    body = "c = OptionalHasElement(gain) y = If(c)"
    body += branches("g = OptionalGetElement(gain) a = Mul(x, g)", "b = Identity(x)")
    program = plait.compile(build("float[n] x, optional(float[n]) gain", body))
    x = normal(5)
    assert_results(program, {"x": x, "gain": None}, x)
    assert_results(program, {"x": x, "gain": x}, x * x)
