"""Numbers that a tensor's type cannot hold, and divisors of 0: eager mode's result or error."""

import re
import warnings

import pytest
import torch
from eager import assert_same, check, compiled
from torch.nn import functional as F  # noqa: N812

from plait.torch import FallbackWarning

SIGNED = torch.tensor([-128, -7, 0, 9, 127], dtype=torch.int8)
UNSIGNED = SIGNED.to(torch.uint8)
HALVES = torch.tensor([-60000, -7, 0.5, 1, 127], dtype=torch.float16)


def assert_raises_alike(ours, function, *arguments):
    with pytest.raises(RuntimeError) as eager:
        function(*arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FallbackWarning)
        with pytest.raises(RuntimeError, match=re.escape(str(eager.value))):
            ours(*arguments)


@pytest.mark.parametrize("dynamic", [False, True])
def test_bounds_beyond_the_type_do_nothing(dynamic):
    def clamped(x, low, high):
        halves = [x.clamp(low, 5), x.clamp(3, high), x.clamp_min(low), x.clamp_max(high)]
        return x.clamp(low, high), halves, F.hardtanh(x, 0, high)

    calls = [(SIGNED, -500, 500), (UNSIGNED, -2, 256), (SIGNED.int(), -(2**40), 2**40)]
    check(clamped, *calls, dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_arithmetic_and_comparisons_wrap(dynamic):
    def wrapped(x, n):
        return x < n, x == n, x + n, n - x, x * n, x // n, x % n, x.fmod(n), x & n, x << n, x >> n

    check(wrapped, (SIGNED, 500), (UNSIGNED, -247), dynamic=dynamic)


def test_numbers_beside_narrow_floats():
    def mixed(x, wide):
        small = x[1:]
        return (
            [torch.where(x > 0, x, -1e9), x / 1e5, x < 1e5, 1e5 ** x.abs(), x * wide, x / wide],
            [small // 0.1, small % 0.1, small.fmod(0.1), small.div(0.3334, rounding_mode="trunc")],
        )

    check(mixed, [HALVES, torch.tensor(1e5)])
    with pytest.warns(FallbackWarning, match="beyond the range of torch.float16"):
        check(lambda x: x + 1e5, [HALVES])


STRICT = {
    "fill": lambda x, n: x.clone().fill_(n),
    "full": lambda x, n: torch.full_like(x, n),
    "masked_fill": lambda x, n: x.masked_fill(x > 0, n),
    "index_fill": lambda x, n: x.index_fill(0, x.argmax(), n),
    "scatter": lambda x, n: x.scatter(0, x.argmax()[None], n),
    "pad": lambda x, n: F.pad(x, (1, 0), value=n),
    "threshold": lambda x, n: F.threshold(x, 1, n),
    "pow": lambda x, n: x**n,
    "alpha": lambda x, n: torch.add(x, x, alpha=n),
}


@pytest.mark.parametrize("function", STRICT.values(), ids=STRICT)
def test_a_number_that_does_not_fit_is_an_error(function):
    for arguments in [(SIGNED, 500), (HALVES, 1e5)]:
        assert_raises_alike(compiled(function, dynamic=False), function, *arguments)


LATE = {
    "clamp": (lambda x, n: x.clamp(min=n), SIGNED, 500),
    "unsigned clamp": (lambda x, n: x.clamp(max=n), UNSIGNED, -2),
    "where": (lambda x, n: torch.where(x > 0, x, n), SIGNED, 500),
    "masked_fill": (STRICT["masked_fill"], SIGNED, -500),
    "threshold": (lambda x, n: F.threshold(x, n, 1), SIGNED, 500),
    "addcmul": (lambda x, n: x.addcmul(x, x, value=n), SIGNED, 500),
    "addmm": (lambda x, n: x.addmm(x[:, None], x[None], alpha=n), SIGNED, 500),
    "divisor": (lambda x, n: x // n, SIGNED, 256),
}


@pytest.mark.parametrize(("function", "x", "wrong"), LATE.values(), ids=LATE)
def test_a_symbolic_number_is_checked_in_each_call(function, x, wrong):
    ours = compiled(function, dynamic=True)
    assert_same(ours(x, 5), function(x, 5))
    assert_raises_alike(ours, function, x, wrong)


DIVISIONS = {
    "floor_divide": torch.floor_divide,
    "floor": lambda a, b: a.div(b, rounding_mode="floor"),
    "trunc": lambda a, b: a.div(b, rounding_mode="trunc"),
    "remainder": torch.remainder,
    "fmod": torch.fmod,
}


@pytest.mark.parametrize("divide", DIVISIONS.values(), ids=DIVISIONS)
def test_an_integer_divided_by_0_is_an_error(divide):
    def function(a, b):
        return divide(a, b)[:2] + divide(a, a | 1)[:2]

    ours, x = compiled(function), SIGNED.long()
    assert_raises_alike(ours, function, x, x)
    assert_same(ours(x, x | 1), function(x, x | 1))
    assert_raises_alike(ours, function, x, 0)
