"""Where a function of a matrix has a trace, and where its value is exactly 0."""

import math

import numpy as np
import pytest
import scipy.stats
import sympy

import symrm as rm

n = rm.n
X, Y, WIDE = rm.Wigner("X"), rm.Wigner("Y"), rm.Wishart("V", 2)
SIGMA = rm.Invariant("Sigma", rm.Discrete([1, 2, 4]))
t, x = sympy.Symbol("t", positive=True), sympy.Symbol("x", real=True)


@pytest.mark.parametrize("step", [sympy.ceiling(x / 10), lambda u: float(float(u) > 0)])
def test_any_step_feels_a_ridge_of_lower_order(step):
    with pytest.raises(rm.SymrmError, match="lower order"):
        rm.trace((WIDE + 1 / n).function(step))


@pytest.mark.parametrize("matrix", [(X + t).log().exp(), (X + t) ** 0.3 * (X + t) ** 0.7])
def test_functions_that_cancel_keep_their_domain(matrix):
    value = rm.trace(matrix)
    assert float(value.subs(t, 3)) == pytest.approx(3)
    with pytest.raises(rm.SymrmError, match="negative eigenvalues"):
        float(value.subs(t, 1))


def test_the_rank_falls_where_an_atom_reaches_zero():
    matrix = rm.Invariant("A", rm.Discrete([t - 1, 1]))
    rank = rm.trace(matrix * matrix.pinv())
    assert [float(rank.subs(t, value)) for value in (1, 3)] == [0.5, 1]


def test_a_nilpotent_argument():
    half, swap = rm.block([[X], [0 * X]]), rm.block([[0, Y], [Y, 0]])
    nilpotent = half * half.T * swap
    with pytest.raises(rm.SymrmError, match="Jordan"):
        rm.trace(nilpotent.exp() * nilpotent.T)


def test_zero_is_proved_or_refused():
    assert rm.trace(X.function(sympy.sin)) == 0
    assert rm.trace((X + Y).function(sympy.cos) * X) == 0
    assert rm.trace(X.exp() * Y) == 0
    with pytest.raises(rm.SymrmError, match="cancel"):
        rm.trace((X / 10**40).exp() - 1)
    tiny = rm.trace((-1000 * (WIDE + 1)).exp() * X**2)
    assert tiny != 0
    assert float(tiny) == 0


@pytest.mark.parametrize("small", [1e-13, 1e-20])
def test_formulas_that_cancel_in_floats(small):
    rise = 1 - (-small * WIDE).exp()
    assert float(rm.trace(rise)) / small == pytest.approx(1, rel=1e-11)
    assert float(rm.trace(rise * (WIDE + X) ** 2)) / small == pytest.approx(12, rel=1e-11)


def test_a_power_of_an_unbounded_matrix_that_is_free_from_the_rest():
    matrix = rm.Invariant("B", rm.from_scipy(scipy.stats.expon()))
    assert float(rm.trace(matrix**0.3 * SIGMA)) == pytest.approx(7 / 3 * math.gamma(1.3), rel=1e-11)


def test_powers_that_are_quick_stay_exact():
    # Given H = X + Y, the mean of X is H/2.
    moments = rm.Semicircle(2).moments(31)
    wanted = sum(math.comb(30, k) * moments[k] / (-4) ** k for k in range(31)) / 2
    assert rm.trace((1 - (X + Y) / 4) ** 30 * X) == wanted


def test_a_narrow_window_without_values():
    with pytest.raises(rm.NotALawError, match=r"near 0\.3"):
        rm.law(X.function(sympy.sqrt((x - sympy.S(3) / 10) ** 2 - sympy.S(1) / 10**6)))


def test_the_log_determinant_of_features_with_a_mean():
    features = (rm.Gaussian("A") * rm.Gaussian("B") / sympy.sqrt(n)).apply("relu")
    kernel = features * features.T / n + 1
    sampled = np.linalg.slogdet(rm.sample(kernel, 400, rng=0))[1] / 400
    assert float(rm.trace(kernel.log())) == pytest.approx(sampled, abs=2 * math.log(400) / 400)


def test_images_of_a_normal_law():
    normal = rm.from_scipy(scipy.stats.norm())
    slopes = normal.pushforward(lambda h: (1 - np.tanh(h / 10) ** 2) ** 2)
    wanted = 2 * scipy.stats.norm.sf(10 * math.acosh(0.9**-0.25))
    assert slopes.cdf(0.9) == pytest.approx(wanted, rel=1e-9)


def test_a_callable_that_takes_only_arrays_is_refused_by_name():
    with pytest.raises(rm.InputError, match="one number for a number"):
        rm.Semicircle().pushforward(lambda x: 1 + (x > 0.5).astype(float))


def test_a_step_at_an_exact_number():
    step = rm.Wigner("X").function(lambda x: x > sympy.sqrt(2))
    assert float(rm.trace(step)) == pytest.approx(1 / 4 - 1 / (2 * math.pi))
