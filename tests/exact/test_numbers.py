import pickle
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from flint import fmpz_poly
from sympy import Rational, Symbol

import symrm as rm
from symrm.exact.elimination import discriminant
from symrm.exact.numbers import as_exact
from symrm.exact.rings import Ring
from symrm.exact.roots import real_roots


@pytest.mark.parametrize(
    ("given", "exact"),
    [
        (0.1, Rational(1, 10)),
        (1 / 3, Rational(1, 3)),
        (1 - 1e-13, 1 - Rational(1, 10**13)),
        (1 + 1e-15, 1 + Rational(1, 10**15)),
        (0.9081, Rational(9081, 10000)),
        (np.float32(0.1), Rational(1, 10)),
        (np.int64(3), 3),
        (Fraction(2, 7), Rational(2, 7)),
        (Decimal("1.25"), Rational(5, 4)),
        (mpmath.mpf("0.1"), Rational(1, 10)),
        (sympy.Float("0.1", 50), Rational(1, 10)),
        (0.5 * sympy.pi, sympy.pi / 2),
    ],
)
def test_parameters_become_exact(given, exact):
    assert as_exact(given) == exact


@pytest.mark.parametrize("given", ["1/2", None, [1], float("nan"), np.inf, 1j, Symbol("z"), True])
def test_what_is_no_parameter_is_refused(given):
    with pytest.raises(rm.InputError):
        as_exact(given)


def test_real_roots_agree_with_sympy_to_many_digits():
    polynomial = [-4, -12, -56, -20, 5]
    ours = real_roots(fmpz_poly(polynomial))
    theirs = sympy.Poly(polynomial[::-1], rm.z).real_roots()
    for root, reference in zip(ours, theirs, strict=True):
        assert abs(root.evalf(200) - reference.evalf(200)) < 1e-195
        assert root.rewrite(sympy.CRootOf) == reference
        assert pickle.loads(pickle.dumps(root)).evalf(40) == root.evalf(40)
    assert ours[0] < 0 < ours[1]
    assert sympy.minimal_polynomial(ours[0], rm.z) == ours[0].polynomial
    assert sympy.lambdify([], ours[1] + 1)() == float(ours[1]) + 1


def test_interpolated_discriminant_is_flints():
    ring = Ring(variables=[rm.z, rm.S])
    z, S = ring.context.gens()
    polynomial = (z**2 - 4) * S**7 / 3 + z**3 * S**4 - 5 * S**2 * z + S - z
    assert discriminant(polynomial) == polynomial.discriminant(1)


def test_limits_are_raised_inside_a_block_only():
    with rm.size_limits(digits=5), pytest.raises(rm.SizeLimitError, match="digits"):
        rm.Semicircle().pdf(0, dps=6)
    assert rm.Semicircle().pdf(0, dps=6) > 0
    with pytest.raises(rm.InputError, match="no limit"), rm.size_limits(digit=5):
        pass
