"""What holds only for some values of the symbols is never given for the others."""

import pytest
import sympy

import symrm as rm
from symrm import Discrete

a, b, gamma, ridge = sympy.symbols("a b gamma lambda", positive=True)
W, V = rm.Wishart("W", gamma), rm.Wishart("V", 1)
HEAVY = Discrete([0, 1], [0.75, 0.25])


@pytest.mark.parametrize(
    ("law", "position", "apart", "tied"),
    [
        (rm.free_add(Discrete([a, b]), HEAVY), a, {a: 1, b: 3}, {a: 1, b: 1}),
        (rm.free_add(Discrete([a, b]), HEAVY), a, {a: 1, b: 3}, {a: b}),
        (rm.free_multiply(Discrete([a - 1, 1], [0.9, 0.1]), HEAVY), 0, {a: 3}, {a: 1}),
        (rm.free_power(Discrete([a, 1]), 1 + b), a * (1 + b), {a: 2, b: 0.5}, {a: 1, b: 0.5}),
        (
            rm.SampleCovariance([(a - 1) ** 2, 1], gamma),
            0,
            {a: 3, gamma: 1.25},
            {a: 1, gamma: 1.25},
        ),
    ],
)
def test_masses_are_refused_where_atoms_meet(law, position, apart, tied):
    mass = law.atoms()[position]
    wanted = law.subs(apart).atoms()[sympy.nsimplify(sympy.S(position).subs(apart))]
    assert float(mass.subs(apart)) == float(wanted)
    with pytest.raises(rm.InputError, match="≠ 0"):
        mass.subs(tied)


def test_the_atoms_of_a_polynomial_are_refused_where_those_of_a_letter_meet():
    A, B = rm.Invariant("A", Discrete([a, 1], [0.9, 0.1])), rm.Invariant("B", HEAVY)
    mass = rm.law(A * B + B * A).atoms()[2 * a]
    assert mass.subs(a, 3) == sympy.Rational(3, 20)  # 9/10 + 1/4 − 1
    with pytest.raises(rm.InputError, match="≠ 0"):
        mass.subs(a, 1)


def test_a_ridgeless_risk_is_refused_where_the_rank_falls():
    variance = rm.ridge_risk(0.8, 0, population=Discrete([(a - 1) ** 2, 1])).variance
    assert variance.subs(a, 3) == 4  # γ/(1 − γ); at a = 1 it is 2/3
    with pytest.raises(rm.InputError, match="≠ 0"):
        variance.subs(a, 1)


def test_atoms_that_cannot_meet_have_plain_masses():
    atoms = rm.free_add(Discrete([a, a + b]), HEAVY).atoms()
    assert atoms == {
        a: sympy.S(1) / 4,
        a + b: sympy.S(1) / 4,
    }


@pytest.mark.parametrize(
    "use", [rm.Semicircle, lambda c: c * V, lambda c: V * c, lambda c: c - V, lambda c: V + c]
)
def test_a_parameter_does_not_lose_its_domain(use):
    value = rm.trace(W.inv())
    with pytest.raises(rm.InputError, match=r"outside the spectrum of W.*as_expr"):
        use(value)
    assert use(value.as_expr()).subs({gamma: 0.5}) == use(2)


def test_a_parameter_without_a_border_is_taken_and_does_not_cancel():
    value, at = rm.trace((W + ridge) ** -2), {gamma: 0.3, ridge: 1e-9}
    wanted = pytest.approx(1 / 0.7**3, rel=1e-7)
    assert rm.Semicircle(value).subs(at).var() == wanted
    assert float(rm.trace(value * V).subs(at)) == wanted
    assert rm.Semicircle(rm.Arcsine(-a, a).var()).subs(a, 2).var() == 2


def test_a_two_sided_limit_that_depends_on_symbols_is_refused():
    value = rm.trace((W + ridge).inv())
    with pytest.raises(rm.UnboundParameterError, match="both sides"):
        value.limit(ridge, 0, "+-")
    assert value.subs(gamma, sympy.S.Half).limit(ridge, 0, "+-") == 2


def test_deconvolution_holds_for_all_values_or_is_refused():
    noisy = rm.from_equation(rm.free_add(Discrete([-1, 1]), rm.Semicircle(a)).equation())
    assert rm.free_subtract(noisy, rm.Semicircle(a)).moments(4) == [0, 1, 0, 1]
