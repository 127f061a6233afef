"""Symbols and constants as parameters."""

import math

import numpy as np
import pytest
import sympy
from sympy import Max, Rational, Symbol, pi, sqrt

import symrm as rm
from symrm import S, z

gamma, t, x = Symbol("gamma"), Symbol("t"), Symbol("x")
MP = rm.MarchenkoPastur


def test_marchenko_pastur():
    law = MP(gamma)
    assert sympy.expand(law.equation() - (gamma * z * S**2 + (z + gamma - 1) * S + 1)) == 0
    narayana = sum(math.comb(7, k) * math.comb(7, k + 1) // 7 * gamma**k for k in range(7))
    assert law.moments(7)[-1] == narayana
    ((low, high),) = law.support()
    assert (
        sympy.expand(low - (1 - sqrt(gamma)) ** 2)
        == sympy.expand(high - (1 + sqrt(gamma)) ** 2)
        == 0
    )
    assert law.atoms() == rm.from_equation(law.equation()).atoms() == {0: Max(0, 1 - 1 / gamma)}
    assert law.subs({gamma: 0.5}) == MP(0.5)


@pytest.mark.parametrize(
    "law",
    [
        MP(gamma),
        rm.Semicircle(gamma, 1),
        rm.KestenMcKay(1 + gamma),
        rm.Wachter(gamma, 0.5),
        rm.Cauchy(1, gamma),
        MP(1).pushforward(lambda t: gamma / t),
        MP(0.5).pushforward(lambda t: (gamma - 1) * t),
    ],
    ids=repr,
)
def test_closed_forms_hold_on_the_whole_plane_and_line(law):
    transform, density = law.stieltjes(z), law.pdf(x)
    for value in (Rational(1, 4), 3):
        numeric = law.subs({gamma: value})
        for point in (-7, Rational(-1, 7), Rational(6, 7), 20, -2 + sympy.I, 1 - sympy.I / 9):
            found = complex(transform.subs({gamma: value, z: point}).evalf(20))
            assert found == pytest.approx(numeric.stieltjes(complex(point)), rel=1e-12)
            if sympy.im(point) == 0:
                assert float(density.subs({gamma: value, x: point})) == pytest.approx(
                    numeric.pdf(point)
                )


def test_cubic_density_in_closed_form():
    law = rm.SampleCovariance([3, 15], 0.2)
    for point in (1, 3, 6, 15):
        assert float(law.pdf(x).subs(x, point)) == pytest.approx(law.pdf(point), rel=1e-12)
    with pytest.raises(rm.NoEquationError, match=r"equation\(\)"):
        law.stieltjes(z)


def test_where_two_bulks_merge():
    law = rm.SampleCovariance([3, 15], gamma)
    merge, atom = law.transitions()
    # ψ' and ψ'' vanish together between two equal masses at a and b.
    assert float(merge.value) == pytest.approx(
        2 * 12**2 / (3 ** (2 / 3) + 15 ** (2 / 3)) ** 3, rel=1e-14
    )
    assert merge.intervals == (2, 1)
    assert atom == (1, (1, 1), (0, 1))
    edge = law.subs({gamma: 0.2}).support()[0][0]
    assert sympy.rem(law.edge_polynomial().subs(gamma, Rational(1, 5)), edge.polynomial) == 0
    with pytest.raises(rm.NoEquationError, match="edge_polynomial"):
        law.support()


def test_the_order_of_the_edges_follows_the_sign_of_a_scale():
    ((low, high),) = MP(0.25).pushforward(lambda u: (t - 1000) * u).support()
    assert [edge.subs(t, 1004) for edge in (low, high)] == [1, 9]
    assert [edge.subs(t, 996) for edge in (low, high)] == [-9, -1]


def test_symbolic_results_specialise():
    base = rm.Discrete([0, t], [1 - gamma, gamma])
    values = {gamma: Rational(1, 5), t: 3}
    for law in (
        rm.free_add(base, rm.Discrete([0, 1])),
        rm.free_multiply(base, rm.Wachter(0.5, 0.5)),
        rm.free_power(MP(gamma), t / 30),
        rm.compress(base, t / 4),
        rm.mixture([MP(t), rm.Discrete([1])], [gamma, 1 - gamma]),
        MP(gamma).pushforward(lambda u: 1 / (u + t**2)),
    ):
        numeric = law.subs(values)
        assert sympy.cancel(law.equation().subs(values) / numeric.equation()).is_number
        assert [float(m.subs(values)) for m in law.moments(4)] == pytest.approx(
            list(map(float, numeric.moments(4)))
        )
        atoms = {p.subs(values): m.subs(values) for p, m in law.atoms().items()}
        assert {p: m for p, m in atoms.items() if m != 0} == numeric.atoms()


@pytest.mark.parametrize(
    "ratio",
    [sqrt(2), pi, 1 / sqrt(pi), sympy.exp(Rational(-12345, 10**5)), sqrt(2) / (1 + sqrt(3))],
)
def test_constants(ratio):
    law, c = MP(ratio), float(ratio)
    low, high = (1 - c**0.5) ** 2, (1 + c**0.5) ** 2
    assert np.array(law.support(), float).ravel() == pytest.approx([low, high], rel=1e-14)
    points = np.linspace(low, high, 7)[1:-1]
    assert law.pdf(points) == pytest.approx(
        np.sqrt((high - points) * (points - low)) / (2 * np.pi * c * points)
    )
    assert sympy.simplify(law.moments(2)[1] - 1 - ratio) == 0
    assert law.sf(0) == pytest.approx(min(1, 1 / c), rel=1e-13)


def test_an_equation_is_irreducible_over_its_constants():
    law = rm.free_add(
        rm.Discrete([0, sqrt(2)]), rm.Discrete([0, 2]).pushforward(lambda u: u / sqrt(2) + 1)
    )
    assert sympy.degree(law.equation(), S) == 2


def test_bad_substitutions():
    positive = Symbol("gamma", positive=True)
    with pytest.raises(rm.InputError, match="very symbols"):
        MP(gamma).subs({positive: 1})
    with pytest.raises(rm.InputError, match="positive"):
        MP(gamma).subs({gamma: -1})
    with pytest.raises(rm.InputError, match="Rename"):
        MP(Symbol("S"))


def test_subs_takes_sympys_forms():
    assert MP(gamma, t).subs(gamma, 2) == MP(gamma, t).subs([(gamma, 2)]) == MP(2, t)
    with pytest.raises(rm.InputError, match="dict"):
        MP(gamma).subs(gamma)


def test_no_region_of_the_symbols_is_missed():
    from symrm.laws.symbolic.regions import representatives

    speck = (gamma - 500) ** 2 + (t - 700) ** 2 - Rational(1, 100)
    assert any(speck.subs(values) < 0 for values, _ in representatives(MP(gamma, t), [speck]))
    wall = sympy.exp(t) - 1000
    assert any(wall.subs(values) > 0 for values, _ in representatives(MP(sympy.exp(t)), [wall]))
