import numpy as np
import pytest
from flint import acb, acb_poly, arb, arb_poly

from symrm.errors import AccuracyError
from symrm.exact.state import working_bits
from symrm.numerics.polynomial_roots import ball_roots, float_roots
from symrm.numerics.scalar_roots import (
    bracketed_root,
    newton_root,
    newton_roots,
    polynomial_root,
    secant_root,
)


def test_brackets_catch_steps_that_would_diverge():
    roots = np.linspace(-20, 20, 41) + 0.1

    def step(x, rows):  # from farther than 1.4, Newton's method for arctan runs away
        return x - np.arctan(x - roots[rows]) * (1 + (x - roots[rows]) ** 2), 1e-9

    np.testing.assert_allclose(newton_roots(step, np.zeros(41), -50, 50), roots, rtol=1e-15)


def test_roots_across_the_range_of_floats():
    squares = np.geomspace(1e-300, 1e300, 13)
    found = newton_roots(lambda x, rows: ((x + squares[rows] / x) / 2, 1e-9 * x), np.ones(13), 0)
    np.testing.assert_allclose(found, np.sqrt(squares), rtol=1e-15)


def test_noise_above_the_tolerance_ends_in_a_narrow_bracket():
    noise = np.random.default_rng(0)
    found = newton_roots(lambda x, _: (1 + 1e-9 * noise.standard_normal(len(x)), 0), np.zeros(50))
    np.testing.assert_allclose(found, 1, atol=1e-8)


def test_rows_without_a_root():
    found = newton_roots(lambda x, rows: (np.array([np.nan, 2])[rows], 0), np.zeros(2))
    np.testing.assert_equal(found, [np.nan, 2])
    assert newton_roots(lambda x, _: (x + 1, 1e-12), np.zeros(1), -3, 3) == pytest.approx(3)
    assert newton_roots(None, np.empty(0)).size == 0
    with pytest.raises(AccuracyError, match="did not converge"):
        newton_roots(lambda x, _: (x + 1, 0), np.zeros(1))


def test_each_method_in_balls_finds_a_logarithm():
    def excess(x):
        return x.exp() - 3

    with working_bits(500):
        small = arb(2) ** -400
        found = [
            newton_root(lambda x: (excess(x) / x.exp(), small), arb(1)),
            secant_root(excess, arb(2), arb(1), relative=small),
            secant_root(excess, acb(1, 0.5), acb(1, 0.2), absolute=small),
            bracketed_root(excess, arb(40), arb(-40)),
        ]
        assert all(abs(x - arb(3).log()) < arb(2) ** -480 for x in found)


def test_a_search_in_balls_gives_up():
    with working_bits(100):
        assert secant_root(lambda x: x - 9, arb(0), arb(1), absolute=1e-20, reach=5) is None
        assert polynomial_root(arb_poly([1, 0, 1]), arb(0.3)) is None


def test_roots_of_polynomials():
    with working_bits(300):
        assert abs(polynomial_root(arb_poly([-2, 0, 1]), arb(1)) - arb(2).sqrt()) < arb(2) ** -295
        assert abs(polynomial_root(arb_poly([0, 1, 1]), arb(0.1), scale=1)) < arb(2) ** -300
        close = [acb(1), 1 + acb(2) ** -80, acb(0, 3)]
        balls = ball_roots(acb_poly.from_roots(close))
        assert [sum(ball.contains(root) for ball in balls) for root in close] == [1, 1, 1]
        assert ball_roots(acb_poly([1, -2, 1])) is None
    roots = float_roots(np.array([[6, -5, 1], [1, 0, 1]], complex))
    np.testing.assert_allclose(np.sort(roots), [[2, 3], [-1j, 1j]], atol=1e-15)
