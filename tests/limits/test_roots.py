import pickle

import mpmath
import numpy as np
import pytest
import sympy
from sympy import Rational, sqrt

import symrm as rm
from symrm.limits.functions.tied.rational import rational_power

X, Y = map(rm.Wigner, "XY")
W, V = rm.Wishart("W", 0.5), rm.Wishart("V", Rational(1, 3))
A, B = rm.Invariant("A", [1, 3]), rm.Invariant("B", [1, 2])


def value(function, t):
    return function.constant + sum(weight / (t + shift) for weight, shift in function.terms)


@pytest.mark.parametrize("exponent", [Rational(1, 2), Rational(-1, 2), Rational(1, 4)])
def test_rational_powers_keep_their_bound(exponent):
    law = rm.mixture([rm.MarchenkoPastur(0.5, 1e-9), rm.Discrete([1e-6])], [0.5, 0.5])
    function = rational_power(law, exponent, 60)
    for t in [Rational(k, 10**10) for k in range(1, 30)] + [Rational(1, 10**6)]:
        assert abs(sympy.N(value(function, t) / t**exponent, 30) - 1) < 2**-60


def test_a_rational_root_is_exact_at_zero():
    assert value(rational_power(rm.MarchenkoPastur(2), Rational(1, 2), 40), 0) == 0


def test_a_tied_root_against_a_change_of_variables():
    # y = x + √(x² + 1) has the inverse x = (y - 1/y)/2.
    law = pickle.loads(pickle.dumps(rm.law((X**2 + 1).sqrt() + X)))

    def density(y):
        return mpmath.sqrt(4 - (y - 1 / y) ** 2 / 4) * (1 + 1 / y**2) / (4 * mpmath.pi)

    assert np.allclose(np.array(law.support(), float), [5**0.5 - 2, 5**0.5 + 2], 1e-12, 0)
    with mpmath.workdps(40):
        for y in 0.23607, 1.0, 4.236:
            assert law.pdf(y) == pytest.approx(float(density(mpmath.mpf(y))), 1e-10)
        assert abs(law.pdf(2, dps=20) / density(mpmath.mpf(2)) - 1) < 1e-20
    assert law.cdf(2) == pytest.approx(rm.Semicircle().cdf(0.75), 1e-10)
    with pytest.raises(rm.NoEquationError, match=r"root \(X\*\*2 \+ 1\).sqrt\(\)"):
        law.equation()


def test_traces_of_a_tied_root():
    # The share of one Wishart matrix in a sum of two is free from the sum.
    total = 2 * W + 3 * V
    wanted = Rational(2, 5) * rm.law(total.sqrt()).moments(3)[2]
    assert abs(sympy.N(rm.trace(total.sqrt() * 2 * W) / wanted, 25) - 1) < 1e-23
    assert rm.trace((X**2 + Y**2 + 1).sqrt() * X) == 0
    weight = sympy.Symbol("w", positive=True)
    general = rm.trace((2 * W + weight * V).sqrt() * 2 * W)
    assert float(general.subs(weight, 3)) == pytest.approx(float(wanted), 1e-14)


def test_moments_and_density_of_a_tied_root_agree():
    matrix = (X + Y + 6).sqrt() + X
    law = rm.law(matrix)
    integrated = [law.expect(lambda t, k=k: t**k) for k in (1, 2, 3)]
    assert np.allclose(np.array(law.moments(3), float), integrated, rtol=1e-11)
    eigenvalues = rm.eigenvalues(matrix, n=150, rng=0)[0]
    assert np.abs(law.cdf(eigenvalues) - np.arange(150) / 150).max() < 0.03


def test_the_geometric_mean_is_symmetric():
    def mean(first, second):
        root = first.sqrt()
        return root * (root.inv() * second * root.inv()).sqrt() * root

    first, second = (float(rm.trace(mean(*pair))) for pair in [(A, X + 4), (X + 4, A)])
    assert first == pytest.approx(second, 1e-14)


def test_roots_pair_off_beside_their_radicand():
    root = (W + V).sqrt()
    matrix = root * W * root + W + V
    assert rm.law(matrix).moments(2) == [rm.trace(((W + V) * (W + 1)) ** k) for k in (1, 2)]
    assert rm.law((4 * W).sqrt() * X * W.inv().sqrt()) == rm.Semicircle(4)


def test_a_radicand_that_reaches_zero_has_traces_alone():
    matrix = (X + Y + sqrt(8)).sqrt() + X
    with pytest.raises(rm.UnsupportedError, match=r"root of X \+ Y .* reaches 0"):
        rm.law(matrix).pdf(1)
    wanted = rm.Semicircle(2, sqrt(8)).expect(np.sqrt)
    assert rm.law(matrix).mean() == pytest.approx(wanted, 1e-11)


def test_the_trace_of_an_inverse_root():
    wanted = rm.MarchenkoPastur(0.5).expect(lambda t: t**-0.5)
    assert float(rm.trace(W**-0.5)) == pytest.approx(wanted, 1e-11)
    with pytest.raises(rm.NoMomentsError):
        rm.trace(rm.Wishart("W", 1) ** -0.5)


def test_positivity_with_symbols():
    shift, weight = sympy.Symbol("a", positive=True), sympy.Symbol("c", negative=True)
    law = rm.law((X + shift) * (X + Y))
    assert law.moments(2) == [1, 2 * shift**2 + 2]
    with pytest.raises(rm.NotALawError):
        law.subs({shift: 1})
    with pytest.raises(rm.NotALawError, match="negative"):
        rm.law((weight * W).sqrt())
    assert rm.law(rm.Wishart("W", 200 / shift).inv()).subs({shift: 400}).mean() == 2


def test_exact_atoms_beside_a_tied_root():
    first = rm.Invariant("P", rm.Discrete([2, 3], [Rational(1, 4), Rational(3, 4)]))
    second = rm.Invariant("Q", rm.Discrete([2, 3], [Rational(1, 3), Rational(2, 3)]))
    atoms = rm.law((first + second).sqrt() + first).atoms()
    assert atoms == {3 + sqrt(5): Rational(1, 12), 3 + sqrt(6): Rational(5, 12)}
    assert rm.law((A + 1).sqrt() + A).atoms() == dict.fromkeys([1 + sqrt(2), 5], Rational(1, 2))


def test_a_function_of_one_matrix_that_inverts_a_root_at_a_hard_edge():
    square = rm.Wishart("square", 1)
    found = rm.trace(square**-0.5 * square).evalf(20)
    assert abs(found - (8 / (3 * sympy.pi)).evalf(25)) < 1e-19
    with pytest.raises(rm.NoMomentsError):
        rm.trace(square**-0.5)


def test_digits_are_not_taken_from_one_approximant():
    first, second = rm.Wishart("first", 0.5), rm.Wishart("second", 0.25)
    law = rm.law((first + second).sqrt() + first)
    for call, argument in (law.expect, abs), (law.r_transform, 0.01), (law.s_transform, -0.01):
        with pytest.raises(rm.UnsupportedError, match="dps="):
            call(argument, dps=25)


def test_an_even_function_of_a_root_needs_no_root():
    root = rm.law(rm.Wishart("W", 2).sqrt())
    assert root.pushforward(lambda t: t**2) == rm.MarchenkoPastur(2)
    expected = rm.MarchenkoPastur(2).expect(lambda t: (t + t**0.5) ** 2)
    assert float(root.pushforward(lambda t: t**2 + t).moments(2)[1]) == pytest.approx(expected)
