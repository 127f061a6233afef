"""Letters with thin tails, or with densities that vanish fast, several times in one expression."""

import numpy as np
import pytest
from flint import acb
from scipy import stats
from sympy import I, symbols

import symrm as rm
from symrm.exact.state import working_bits

X, Y = rm.Wigner("X"), rm.Wigner("Y")
NORMAL = rm.Invariant("N", rm.from_scipy(stats.norm()))


def in_balls(law, x):
    with working_bits(80):
        return complex(law.dyson.precise_transform(acb(x)))


def test_a_tail_has_one_solution():
    law = rm.law(X * NORMAL * X + Y * NORMAL + NORMAL * Y)
    x = np.linspace(8.3, 8.5, 41)
    logs = np.log(law.dyson.transform(x + 0j)[0].imag)
    assert np.abs(np.diff(logs, 4)).max() < 1e-9
    assert law.support() == [(-np.inf, np.inf)]


@pytest.mark.parametrize(
    ("matrix", "x"),
    [(NORMAL * X * NORMAL + NORMAL, -20.0), (I * (NORMAL * X - X * NORMAL) + NORMAL, 25.0)],
    ids=["real", "complex"],
)
def test_a_tiny_density_keeps_its_digits_in_floats(matrix, x):
    law = rm.law(matrix)
    value = law.dyson.estimate(np.array([x + 0j]))[0][0]
    assert 0 < value.imag < 1e-25
    assert value.imag == pytest.approx(in_balls(law, x).imag, rel=1e-9, abs=0)


def test_an_inherited_edge():
    A = rm.Invariant("A", rm.from_scipy(stats.gamma(50)))
    law = rm.law(X * A * X + X + A)
    edge = float(law.support()[0][0])
    near, far = (in_balls(law, edge + step).imag for step in (1e-4, 2e-4))
    assert far / near == pytest.approx(2.0**49, rel=1e-3)


def test_the_transform_far_from_a_continuous_letter():
    A = rm.Invariant("A", rm.Arcsine(1, 2))
    value = rm.law(X * A * X + Y * A + A * Y).dyson.transform(np.array([1e18j]))[0][0]
    assert value.imag == pytest.approx(1e-18, rel=1e-12, abs=0)


def test_a_heavy_tail_needs_no_more_moments_than_the_words_do():
    heavy = rm.from_scipy(stats.t(5))
    A = rm.Invariant("A", heavy)
    a, x, y = symbols("a x y", commutative=False)
    laws = {a: heavy, x: rm.Semicircle(), y: rm.Semicircle()}
    wanted = rm.mixed_moment([x * a * x + y * a + a * y] * 4, laws, kind="free")
    assert rm.law(X * A * X + Y * A + A * Y).moments(4)[3] == wanted
