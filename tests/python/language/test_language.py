"""What the kernel language means, and what it says about mistakes."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plait
from bench.models.examples import EXAMPLES

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((5, 7), np.float32)
V = np.array([3, -1, 4, 1, -5, 9, 2], np.float32)
K = np.array([2, 0, 2, 1, 2, 6, 0], np.int32)
INPUTS = {"x": X, "v": V, "k": K}


def kernel(body, outputs="y", parameters="x: f32[m, n], v: f32[n], k: i32[n]"):
    return f"kernel test({parameters}) -> ({outputs}) {{\n{body}\n}}\n"


def run(body, outputs="y", **inputs):
    """Also holds the kernel's printed form to be stable."""
    graph = plait.parse(kernel(body, outputs))
    assert plait.parse(graph.to_text()).to_text() == graph.to_text()
    return plait.compile(graph).run(INPUTS | inputs)


def assert_gives(formulas):
    """Compiles the statements as one kernel. Each defines the name that it starts with."""
    names = [re.match(r"\w+", statements.strip())[0] for statements in formulas]
    found = run("\n".join(formulas), ", ".join(names))
    for name, (statements, expected) in zip(names, formulas.items(), strict=True):
        assert found[name].dtype == np.asarray(expected).dtype, statements
        assert found[name].shape == np.shape(expected), statements
        np.testing.assert_allclose(found[name], expected, 1e-5, 1e-6, err_msg=statements)


def test_operators():
    i = np.arange(7)
    assert_gives(
        {
            "a[i] = -v[i] ** 2 + 2 ** 3 ** 2 / 4 - 1 / 2": -(V**2) + 127.5,
            "b[i] = (k[i] - 3) // 2 * 10 + (k[i] - 3) % -4": (K - 3) // 2 * 10 + (K - 3) % -4,
            "c[i] = div(k[i] - 3, 2) * 10 + rem(k[i] - 3, 2)": np.int32(
                [-1, -11, -1, -10, -1, 11, -11]
            ),
            "d[i] = 0 < v[i] <= 4 and not k[i] == 1 or v[i] < -2": (V > 0) & (V <= 4) & (K != 1)
            | (V < -2),
            "e[i] = ~k[i] & 0xf | k[i] << 4 ^ 1": ~K & 0xF | K << 4 ^ 1,
            "f[i < n] = (i - 3) // 2 + i % 3 + (i & 1) + i % (i + 1)": (i - 3) // 2
            + i % 3
            + i % 2
            + i,
            "g[i] = f64(v[i]) * (0.1 if k[i] > 1 else 2)": np.float64(V) * np.where(K > 1, 0.1, 2),
            "h[i] = u8(v[i] * 100)": np.uint8([255, 0, 255, 100, 0, 255, 200]),
            "j[i] = as_u32(v[i]) >> 31": np.uint32(V < 0),
            "l[i] = u64(k[i]) + 18_446_744_073_709_551_615": np.uint64(K) - np.uint64(1),
            "o[i] = f16(v[i] / 3)": np.float16(V / 3),
            "p = m * n": np.int64(35),
        }
    )


def test_a_term_that_is_left_out_is_not_the_extreme():
    assert_gives(
        {
            "a = argmax(j, v[j] if v[j] < 0)": np.int64(1),
            "b = argmin(j, v[j] if v[j] > 0)": np.int64(3),
            "c = argmax(j, u8(k[j]) if j == 6)": np.int64(6),
            "d = argmin(j, v[j] > 0 if j > 4)": np.int64(5),
            "e[i < n] = argmax(j, -abs(v[j]) if j > i)": np.int64([1, 3, 3, 6, 6, 6, 0]),
        }
    )


def test_any_byte_but_0_is_true():
    graph = plait.parse(kernel("y[i] = i32(as_bool(v[i]))", parameters="v: u8[n]"))
    inputs = {"v": np.uint8([0, 1, 2, 255])}
    for results in plait.compile(graph).run(inputs), plait.evaluate(graph, inputs):
        np.testing.assert_array_equal(results["y"], [0, 1, 1, 1])


def test_a_listing_shows_a_narrow_float_as_a_number():
    graph = plait.parse(kernel("y[i < n + 1] = v[i] if i < n else 1.5", parameters="v: f16[n]"))
    assert "f16(1.5)" in plait.explain(graph, "optimized")


def test_functions():
    names = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh floor ceil trunc"
    names += " round abs sign asin acos atan asinh atanh"
    u = np.abs(V) / 10
    formulas = {f"{f}_[i] = {f}(abs(v[i]) / 10)": getattr(np, f)(u) for f in names.split()}
    assert_gives(
        formulas
        | {
            "a[i] = rsqrt(v[i] * v[i]) + sigmoid(v[i])": 1 / np.abs(V) + 1 / (1 + np.exp(-V)),
            "b[i] = clamp(v[i], -2, 3) + max(v[i], 0) - min(v[i], 1)": V.clip(-2, 3)
            + V.clip(0)
            - V.clip(None, 1),
            "c[i] = isnan(sqrt(v[i])) or isinf(1 / (v[i] - 1))": (V < 0) | (V == 1),
        }
    )


def test_reductions():
    assert_gives(
        {
            "a = sum(i, j, x[i, j])": X.sum(),
            "b[j] = prod(i, x[i, j]) + mean(i, x[i, j])": X.prod(0) + X.mean(0),
            "c[i] = max(j, x[i, j]) - min(j < 3, x[i, j])": X.max(1) - X[:, :3].min(1),
            "d[i] = argmax(j, x[i, j] * v[j])": (X * V).argmax(1),
            "e = argmin(j, k[j])": np.int64(1),
            "f[i] = sum(j, x[i, j] > 0)": (X > 0).sum(1),
            "g[i] = any(j, x[i, j] > 1) != all(j, x[i, j] > -1)": (X > 1).any(1) != (X > -1).all(1),
            "h[i < n] = max(j, v[j] if j <= i)": np.maximum.accumulate(V),
            "l[i] = sum(j, d_ * d_ where d_ = x[i, j] - v[j])": ((X - V) ** 2).sum(1),
            "o = max(i, sum(j, x[i, j]))": X.sum(1).max(),
            """p[i] = reduce(j, (x[i, j], v[j]), (-inf, 0),
                             (s, t, s2, t2) => (max(s, s2), t if s > s2 else t2)).1""": V[
                X.argmax(1)
            ],
        }
    )


def test_subscripts():
    padded = np.pad(V, 1)
    assert_gives(
        {
            "a[j, i] = x[i, j]": X.T,
            "b[i < n] = v[n - 1 - i]": V[::-1],
            "c[i < n // 2] = v[2 * i + 1]": V[1::2],
            "d[i < n] = v[(i + 3) % n]": np.roll(V, -3),
            "e[i < m * n] = x[i // n, i % n]": X.ravel(),
            "f[i, j] = x[i, k[j]] + v[k[k[j]]]": X[:, K] + V[K[K]],
            "g[i < n] = (v[i - 1] if i > 0 else 0) + (2 * v[i + 1] if i + 1 < n else 0)": padded[
                :-2
            ]
            + 2 * padded[2:],
            "h[i < 2 * n] = v[i] if i < n else -v[i - n]": np.concatenate([V, -V]),
            "l[j] = x[k[j], 0] if k[j] < m else -1": np.where(K < 5, X[K.clip(0, 4), 0], -1),
            "o[i < n] = i > 0 and v[i - 1] > 0": padded[:-2] > 0,
            "p[i < m] = x[i, i]": X.diagonal(),
            "q[i < 3, j < 3] = v[i * j]": V[np.outer(range(3), range(3))],
        }
    )


def updated(base, ufunc, at, values):
    result = np.array(base)
    ufunc.at(result, at, values)
    return result


def test_updates():
    ones, replaced = np.ones(7, np.float32), np.zeros(7, np.int64)
    replaced[K] = np.arange(7)
    assert_gives(
        {
            "a[b < 7] = 1.0; a[k[i]] -= v[i]; a[k[i]] *= 2": updated(
                updated(ones, np.subtract, K, V), np.multiply, K, 2
            ),
            "c[b < 7] = inf; c[k[i]] min= v[i] if v[i] > 0": updated(
                ones * np.inf, np.minimum, K[V > 0], V[V > 0]
            ),
            "d[b < 7] = 0; d[k[i]] = i": replaced,
            "e[b < 7, c_ < m] = 0.0; e[k[j], i] += x[i, j]": updated(0 * X.T, np.add, K, X.T),
            "f[i, j] = x[i, j]; f[i, k[j]] max= v[j]": updated(X, np.maximum, (slice(None), K), V),
            "g[i] = v[i]; g[i] += g[n - 1 - i]; g[0] = 7": np.float32([7, *(V + V[::-1])[1:]]),
            "h = 0.0; h += v[i] * max(j, x[j, i])": (V * X.max(0)).sum(),
            "l[b < 4] = false; l[i < 2] = true; l[2 * i + 1] = false for i < 2": np.arange(4) == 0,
            "o[b < 2] = 0; o[s] += 1 where s = i64(v[i] > 0)": np.array([2, 5]),
            "p[b < 3] = 0; p[k[i]] += 1 if k[i] < 3": np.array([2, 1, 3]),
        }
    )


def test_cheap_operands_are_computed_inside_updates_and_scans():
    body = "y[b < n] = 0.0; y[k[i]] += 2 * v[i]; z[i] = cumsum(i, v[i] > 0)"
    program = plait.compile(plait.parse(kernel(body, "y, z")))
    assert len(program.kernels) == 3  # The zeros, the update and the scan.
    with pytest.raises(plait.InputError, match="the subscript 6 is out of range"):
        run("y[b < m] = 0.0; y[k[i]] += 1 if k[i] > 2", x=X[:0])


def test_an_update_yields_the_previous_values_and_leaves_the_input():
    found = run(
        "count[b < 7] = i32(0); slot[i] = count[k[i]] += 1 if i != 2\n"
        "old[i, j] = x[0, j] += v[j] for i < 2",
        "count, slot, old, x",
    )
    assert found["count"].tolist() == [2, 1, 2, 0, 0, 0, 1]
    assert found["slot"].tolist() == [0, 0, 0, 0, 1, 0, 1]
    np.testing.assert_array_equal(found["old"], [X[0], X[0] + V])
    np.testing.assert_array_equal(found["x"], [X[0] + V + V, *X[1:]])


def test_scans_and_sorts():
    decayed = [np.dot(V[: i + 1], 0.5 ** np.arange(i, -1, -1)) for i in range(7)]
    assert_gives(
        {
            "a[i, j] = cumsum(j, x[i, j]) + cumprod(i, x[i, j])": X.cumsum(1) + X.cumprod(0),
            "b[i] = cummax(i, v[i]) - cummin(i, v[i])": np.maximum.accumulate(V)
            - np.minimum.accumulate(V),
            "c[i] = cumsum(i, v[i] > 0) if i > 2 else 0": np.where(
                np.arange(7) > 2, (V > 0).cumsum(), 0
            ),
            "d = argsort(x, 1, 3, descending)": (-X).argsort(1)[:, :3],
            """e[i < n] = 0.5
               scale, total = scan((e, v), 0, (1, 0), (p, q, r, s) => (p * r, q * r + s))
               e[i] = total[i]""": np.float32(decayed),
        }
    )


def test_branches_loops_and_sizes():
    found = run(
        """
        const table: f32[2, 2] = [[1, 2], [3, -4.5]]
        let half = n // 2
        size top = max(i, k[i])
        a[i < top] = table[i % 2, 1] * f32(half)
        b = if v[0] > 0 { t[i < 2] = v[i]; yield t } else { yield v }
        c, rows = for step < m, total = v {
          row[j] = x[step, j]
          total[j] += row[j]
          yield total, row
        }
        d = for step < 1000, power = 1.0 { twice = 2 * power; yield twice while twice < 100 }
        """,
        "a, b, c, rows, d",
    )
    assert found["a"].tolist() == [6, -13.5] * 3
    assert found["b"].tolist() == [3, -1]
    np.testing.assert_allclose(found["c"], V + X.sum(0), 1e-5)
    np.testing.assert_array_equal(found["rows"], X)
    assert found["d"] == 128


def test_scalar_parameters_and_sizes_that_are_formulas():
    text = kernel(
        "y[i < rows] = f32(ends[i + 1] - ends[i]) * x[i] * scale\nz[i < count] = flag",
        "y, z",
        "x: f32[rows], ends: i64[rows + 1], scale: f32, count: i32, flag: bool",
    )
    graph = plait.parse(text)
    assert [(t.name, t.shape) for t in graph.inputs[::2]] == [
        ("x", ("rows",)),
        ("scale", ()),
        ("flag", ()),
    ]
    program = plait.compile(graph)
    y, z = program(V[:2], np.array([0, 2, 5]), 0.5, 3, True)
    assert (y.tolist(), z.tolist()) == ([3, -1.5], [True] * 3)
    with pytest.raises(plait.InputError, match=r'axis 0 of "ends" must have rows \+ 1 elements'):
        program(V[:2], np.array([0, 2]), 0.5, 3, True)
    with pytest.raises(plait.InputError, match="a size cannot be negative, but this is -3"):
        program(V[:2], np.array([0, 2, 5]), 0.5, -3, True)
    with pytest.raises(plait.InputError, match='input "count"'):
        program(V[:2], np.array([0, 2, 5]), 0.5, 0.5, True)


def test_sizes_can_be_pinned():
    graph = plait.parse(kernel("y[i] = x[i, 6]"))
    assert plait.compile(graph, dims={"n": 7}).inputs[0].shape == ("m", 7)
    with pytest.raises(plait.ModelError, match=r"2:13: the subscript 6 is out of range"):
        plait.compile(graph, dims={"n": 6})
    with pytest.raises(plait.InputError, match='no input has a size named "z"; the names are "m"'):
        plait.compile(graph, dims={"z": 6})


@pytest.mark.parametrize(
    ("body", "inputs", "message"),
    [
        (
            "y[i] = x[k[i], 0]",
            {},
            "2:10: the subscript 6 is out of range for axis 0 of x, which has 5",
        ),
        ("y[i] = v[k[i]]", {"k": K - 1}, "2:10: the subscript -1 is out of range"),
        ("y[i] = x[k[i], 0] if k[i] > 2 else 0", {}, "the subscript 6 is out of range"),
        ("y[i] = x[k[i], 0] if k[i] > 2 else 0", {"x": X[:0]}, "6 .* which has 0 elements"),
        ("y[i] = x[k[i] % m, 0]", {"x": X[:0]}, "out of range for axis 0 of x"),
        ("t[j < 1] = v[0]; y[i] = t[k[i]]", {}, "the subscript . is out of range for axis 0 of t"),
        ("y[j < 3] = 0.0; y[k[i]] += 1", {}, "2:19: the subscript 6 is out of range"),
        ("y[i < n] = v[i + 1]", {}, r"2:16: the subscript i \+ 1 is out of range for axis 0 of v"),
        ("y[i < n] = v[i * i]", {}, r"the subscript \d+ is out of range"),
        ("y[i < n] = v[i * 0x4000000000]", {}, r"the subscript \d+ is out of range"),
        ("y[i] = x[i, 0] + v[i]", {}, r"2:20: i runs over m in x\[i, 0\], and over n here"),
        ("y[i < m - 6] = 0", {}, "the size m - 6 is negative"),
        ("y = argmax(i, x[i, 0])", {"x": X[:0]}, "argmax has no elements"),
        ('require m % 2 == 0, "rows come in pairs"; y = 0', {}, "rows come in pairs"),
        ("y = 0", {"v": V[:3]}, r'input "v" must be f32\[n\], where input "x" makes n = 7'),
    ],
)
def test_a_run_is_checked(body, inputs, message):
    with pytest.raises(plait.InputError, match=message):
        run(body, **inputs)


# The $ marks where the caret goes.
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y[i] = v[i$) * 2", 'expected "," or "]", but found ")"'),
        ("y[i] = v[i] $v[i]", "expected an operator or the end of the line"),
        ("y[i] $v[i]", 'expected "=", "+=", "-=", "*=", "min=" or "max="'),
        ("y[i] = v[i] $\N{MULTIPLICATION SIGN} 2", "the language is ASCII"),
        ("y[i] = v[i] > 0 $&& true", 'expected "and"'),
        ('y = $"v', "expected a closing quote"),
        ("y = $1.2.3", "expected a number"),
        ("y = $1e999", "does not fit f64"),
        ("y = $1e39", "does not fit f32"),
        ("y = $" + "9" * 60, "does not fit 64 bits"),
        ("y = 2 $** 70", "does not fit 64 bits"),
        ("y[i] = k[i] $+ 3000000000", "the number 3000000000 does not fit i32"),
        ("y[i] = v[i] $+ k[i]", "are f32 and i32; convert one, as in f32(x)"),
        ("y[i] = v[i] $/ n", "are f32 and an index"),
        ("y[i] = k[i] $/ 2", '"/" takes floats, but found i32'),
        ("y[i] = $exp(k[i])", '"exp" takes floats'),
        ("y[i] = $exp(v[i], 2)", "takes 1 operand, but has 2"),
        ("y[i] = $frob(v[i])", 'there is no function "frob"'),
        ("y[i < n] = $v(i)", "expected square brackets"),
        ("y[i] = 1 if $v[i] else 0", "a condition must be bool, but is f32"),
        ("y[i] = v[i] $if k[i] > 0", 'expected "else"'),
        ("y[i] = v[$v[i]]", "a subscript must be an integer, but is f32"),
        ("y[i < n] = v[i $* 0x4000000000000000]", "product of indices is too large"),
        ("y[i] = $x[i]", '"x" is f32[m, n]; expected 2 subscripts, but found 1'),
        ("y[i < n] = $v", "expected 1 subscript after it"),
        ("y[i] = $w[i]", '"w" is not defined'),
        ("y[i] = v[i] * $scale", '"scale" is not defined'),
        ("y[$i] = v[i + 1]", "as an index has no range; expected i < size"),
        ("y[$n] = 0", "expected a new index"),
        ("y[i] = sum($i, v[i])", "which is already defined"),
        ("y[i < n] = sum(j < $i, v[j])", "a size cannot depend on an index"),
        ("y[i < $-1] = 0", "is negative"),
        ("y[i < $0x7fffffffffffffff] = 0", "too large"),
        ("t[i < 3] = 0.0; y = t[$3]", "the subscript 3 is out of range for axis 0 of t"),
        ("t[i < 3] = 0.0; u[i < 4] = 0.0; y[i] = t[i] + u[$i]", "runs over 3 in t[i], and over 4"),
        ("$y[k[i]] += 1", '"y" is not defined'),
        ("y[i] = k[i]; y[i] += $v[i]", 'a value for "y" must be i32, but is f32'),
        (
            "y = 0; $old = y += v[i] > 0 if true".replace("v[i] > 0", "k[i] + n"),
            "each of the 1 indices",
        ),
        ("y = cumsum($n, 1)", "expected the index to run along"),
        ("$a, b = argsort(v, 0, n, ascending)", "expected 1 name before"),
        ("y = if m > 2 { $v[0] = 1; yield v } else { yield v }", "belongs outside this block"),
        ("y = if m > 2 { yield $w } else { yield v }", '"w" is not defined'),
        ("y = $if m > 2 { yield k } else { yield v }", "must keep its type and rank"),
        ("y = for t < 3, s = v { u = 1 $}", "expected a yield"),
        ("const y: f32[3] = $[1, 2]", "expected 3 elements, but found 2"),
        ("$const y: f32[300]", "expected the elements of y"),
        ("const y: $float[3]", "expected an element type (bool, i8"),
    ],
)
def test_a_mistake_is_shown(body, message):
    with pytest.raises(plait.ModelError) as caught:
        plait.parse(kernel(body.replace("$", "")))
    head, line, caret = str(caught.value).split("\n")
    assert head.startswith(f"<kernel>:2:{body.index('$') + 1}: ")
    assert message in head
    assert (line, caret) == ("  " + body.replace("$", ""), " " * (body.index("$") + 2) + "^")


def test_the_caret_follows_tabs_and_counts_characters():
    with pytest.raises(plait.ModelError) as caught:
        plait.parse('\ufeff# é\r\nkernel k() -> (y) {\r\n\t"größe" = 1; y = z\r\n}')
    assert str(caught.value).startswith("<kernel>:3:19: ")
    assert str(caught.value).endswith('\n  \t"größe" = 1; y = z\n  \t' + " " * 17 + "^")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", '1:1: expected "kernel", but found the end of the text'),
        (
            "plait 2\n" + kernel("y = 0"),
            'version "2" of the language, and this plait reads version 1',
        ),
        (kernel("z = 0"), 'the output "y" is never defined'),
        (kernel("y = 0", "y, y"), "listed twice"),
        (kernel("y = 0", "y", "x: f32[n], x: f32"), '"x" is already defined'),
        (kernel("y = 0") * 2, "expected one kernel"),
        (kernel("y = 0").encode("utf-16"), "save it as UTF-8"),
        (kernel("const y: u8[3]") + 'data y "AA=="', "expected 3 bytes of data, but found 1"),
        (kernel("const y: u8[3]") + 'data y "A*AA"', "in base 64"),
        (kernel("y = " + "(" * 100_000), "nested more than 200 deep"),
        (kernel("y = " + "-" * 100_000 + "1"), "nested more than 200 deep"),
        (kernel("y = " + "2 ** " * 100_000 + "1"), "nested more than 200 deep"),
        (kernel("y = " + "v[" * 100_000), "nested more than 200 deep"),
        (kernel("y = " + "v[0] + " * 100_000 + "1"), "too long"),
        (kernel("y = " + "0 < (" * 40 + "1" + ") < 2" * 40), "too long"),
        (kernel("y = if true {" * 100_000), "nested more than 200 deep"),
        (kernel("const y: f32 = " + "[" * 100_000), "nested more than 200 deep"),
        (kernel("y = " + "1" * 100_000), "does not fit 64 bits"),
        (kernel("y[" + ", ".join(f"i{n} < 1" for n in range(40)) + "] = 0"), "at most 32 indices"),
        (
            kernel(
                "let a0 = v[0]\n" + "".join(f"let a{n + 1} = -sqrt(a{n})\n" for n in range(9999))
            ),
            "more than 2048 operations deep",
        ),
        (
            kernel(
                "let a0 = m + n\n" + "".join(f"let a{n + 1} = a{n} * a{n}\n" for n in range(99))
            ),
            "product of indices is too large",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_text_is_refused(text, message):
    with pytest.raises(plait.ModelError, match=re.escape(message)) as caught:
        plait.parse(text)
    assert len(str(caught.value)) < 600


def test_one_of_several_kernels_is_chosen_by_name():
    text = "plait 1\n" + "".join(example.path.read_text() for example in EXAMPLES)
    assert [t.name for t in plait.parse(text, "histogram").outputs] == ["total", "top"]
    with pytest.raises(plait.ModelError, match=r"pass plait\.parse\(text\)"):
        plait.compile(text)


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.sampled_from(EXAMPLES), st.randoms(use_true_random=False))
def test_a_garbled_example_is_a_kernel_or_a_model_error(example, random):
    tokens = re.findall(r"\w+|\n|\S", re.sub("#.*", "", example.path.read_text()))
    for _ in range(random.randint(1, 2)):
        tokens[random.randrange(len(tokens))] = random.choice([*tokens, "", "0", "-1", "1e9"])
    try:
        listing = plait.parse(" ".join(tokens)).to_text()
    except plait.ModelError as error:
        assert re.match(r"<kernel>:\d+:\d+: ", str(error))
    else:
        assert plait.parse(listing).to_text() == listing


def test_a_later_requirement_may_leave_earlier_tensors_empty():
    graph = plait.parse("""kernel main(X: f32[r], count: i64) -> (Y) {
      t[i < 1] = count
      size n = t, "n"
      A[i < 2, j < (n + 4) // 5] = X[i] if j <= 0 else 0.0
      Y[j < n] = A[0, j // 5] + A[1, j // 0]
    }""")
    program = plait.compile(graph)
    assert program(np.ones(2, np.float32), 0).shape == (0,)
    with pytest.raises(plait.InputError, match="5:40: this subscript divides by 0"):
        program(np.ones(2, np.float32), 3)
