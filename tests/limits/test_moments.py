"""Exact moments of polynomials, where they come from residues."""

import sympy
from sympy import I, sqrt

import symrm as rm


def test_square_roots_and_i_in_the_coefficients():
    def polynomial(x, y, z):
        return x * y * x + sqrt(6) * z * x * z + I * (y * z - z * y) + y * y / (1 + sqrt(3))

    symbols = sympy.symbols("x y z", commutative=False)
    laws = dict.fromkeys(symbols, rm.Semicircle())
    wanted = rm.mixed_moment([polynomial(*symbols)] * 3, laws, kind="free")
    found = rm.law(polynomial(*map(rm.Wigner, "XYZ"))).moments(24)[2]
    assert abs(sympy.N(found, 50) - sympy.N(wanted, 50)) < 1e-45
