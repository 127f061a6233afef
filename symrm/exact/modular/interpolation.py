"""Rational functions from their values, modulo one prime."""

from math import prod

import numpy as np
from flint import nmod_poly

from symrm.exact.modular.residues import Modular, Residues

_LARGEST_RESIDUE = 2**20  # as `Modular.matmul` needs
_DEGREE_DROP = 4  # Euclid's degrees fall by 1 at a step; by chance, they hardly ever fall by this


def interpolate_ratios(points: list[int], values: Residues, prime: int) -> list[nmod_poly] | None:
    """Return coprime polynomials D, N₁, N₂, … with Nⱼ/D equal to column j of `values`.

    Return None unless a few points were left over to confirm them.
    """
    ring = Modular([prime])
    x = ring.reduce(np.array(points, float))
    vanishing: nmod_poly = prod(nmod_poly([-point, 1], prime) for point in points)
    weights = np.array([pow(slope, -1, prime) for slope in _at(vanishing.derivative(), x, ring)])
    weighted = ring.reduce(values * ring.reduce(weights.astype(float))[:, None])

    def through(columns: Residues) -> list[nmod_poly]:
        # Lagrange's formula, with synthetic division by all the linear factors at once.
        quotients, rows = np.zeros(len(x)), []
        for coefficient in reversed(vanishing.coeffs()[1:]):
            quotients = ring.reduce(quotients * x + int(coefficient))
            rows.append(ring.matmul(quotients[None, None], columns[None])[0, 0])
        return [nmod_poly(c, prime) for c in np.array(rows[::-1], int).T.tolist()]

    # A generic combination of the columns has their common denominator.
    mixing = (
        np.random.default_rng(0)
        .integers(1, _LARGEST_RESIDUE, (1, values.shape[1], 1))
        .astype(float)
    )
    (remainder,) = through(ring.matmul(weighted[None], mixing)[0])
    previous, factor, previous_factor = vanishing, nmod_poly([1], prime), nmod_poly([], prime)
    while remainder and previous.degree() - remainder.degree() < _DEGREE_DROP:
        quotient, rest = divmod(previous, remainder)
        previous, remainder = remainder, rest
        previous_factor, factor = factor, previous_factor - quotient * factor
    if not remainder:
        return None
    denominators = np.array(_at(factor, x, ring), float)
    return [factor, *through(ring.reduce(weighted * denominators[:, None]))]


def _at(polynomial: nmod_poly, x: Residues, ring: Modular) -> list[int]:
    values = np.zeros(len(x))
    for coefficient in reversed(polynomial.coeffs()):
        values = ring.reduce(values * x + int(coefficient))
    return list(map(int, values))
