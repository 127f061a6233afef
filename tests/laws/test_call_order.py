"""No result, and no result's type, depends on the calls that came before it."""

import random
import sys
from contextlib import suppress

import numpy as np
import pytest
import sympy

import symrm as rm

X, Y = rm.Wigner("X"), rm.Wigner("Y")
c = sympy.Symbol("c", positive=True)
LAST_BITS = 2e-14

CALLS = {
    "equation": lambda mu: mu.equation(),
    "support": lambda mu: mu.support(),
    "atoms": lambda mu: mu.atoms(),
    "moments": lambda mu: mu.moments(3),
    "pdf": lambda mu: mu.pdf([0.3, 1.1, 2.9]),
    "cdf": lambda mu: mu.cdf(1.1),
    "ppf": lambda mu: mu.ppf(0.8),
    "stieltjes": lambda mu: mu.stieltjes(1.1 + 0.01j),
    "beside it": lambda mu: mu.stieltjes(1.2 + 0.01j),
    "digits": lambda mu: mu.pdf(1, dps=25),
    "image": lambda mu: mu.pushforward(lambda t: 3 * t + 1).pdf(4.3),
}
LAWS = {
    "small equation": lambda: rm.SampleCovariance([1, 4], 2),
    "population": lambda: rm.SampleCovariance(range(1, 15), 0.3),
    "sum": lambda: rm.free_add(rm.Discrete([0, 1, 3]), rm.Discrete(range(13))),
    "pencil": lambda: rm.law(X * Y * X + Y**2 + X),
}


def forget():
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("symrm") else ():
            if hasattr(value, "cache_clear") and value.cache_parameters()["maxsize"]:
                value.cache_clear()


def assert_same(first, second, name):
    assert type(first) is type(second), name
    if isinstance(first, dict):
        assert_same(list(first.items()), list(second.items()), name)
    elif isinstance(first, list | tuple):
        for pair in zip(first, second, strict=True):
            assert_same(*pair, name)
    elif isinstance(first, np.ndarray | np.number):
        np.testing.assert_allclose(first, second, rtol=LAST_BITS, err_msg=name)
    else:
        assert repr(first) == repr(second), name


def results(make, names):
    forget()
    mu = make()
    return {name: CALLS[name](mu) for name in names}


@pytest.mark.parametrize("law", LAWS)
def test_the_order_of_calls_does_not_matter(law):
    names = [name for name in CALLS if name != "equation" or law != "sum"]
    random.Random(law).shuffle(names)
    # Each call comes before each other one in one of the two runs.
    forwards, backwards = results(LAWS[law], names), results(LAWS[law], names[::-1])
    for name in names:
        assert_same(forwards[name], backwards[name], name)


def test_a_symbolic_equation_does_not_change_the_law_at_a_value():
    def support(with_equation):
        forget()
        mu = rm.law(X * Y + Y * X + c * X**2)
        if with_equation:
            mu.equation()
        return mu.subs(c, 2).support()

    assert_same(support(False), support(True), "support")


@pytest.mark.parametrize("limit", ["equation_search", "equation_values", "discriminant_degree"])
def test_the_limits_of_an_earlier_call_leave_no_trace(limit):
    forget()
    expected = rm.law(X * Y + Y * X + X**2).support()
    forget()
    with rm.size_limits(**{limit: 1}), suppress(rm.SizeLimitError):
        rm.law(X * Y + Y * X + X**2).support()
    assert_same(rm.law(X * Y + Y * X + X**2).support(), expected, "support")
