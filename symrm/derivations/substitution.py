"""The proof of an equation P(z, S) = 0 by substitution into the Dyson equation of a polynomial.

Write G = N(z, S)/Δ(z, S). If that solves the Dyson equation modulo P, has the trace S, and stays
bounded at infinity on one branch of P, it is the true G, since only one solution is a power series
in 1/z. The series modulo primes only suggest N and Δ; the three facts are checked exactly.
"""

import random
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

import numpy as np
from flint import fmpq_mpoly, fmpq_poly, nmod_mat, nmod_poly

from symrm.dyson.pencils.pencil import Entries, Pencil
from symrm.dyson.problem import DysonProblem
from symrm.exact.modular.residues import Modular, chinese_remainder, primes, rational_reconstruction
from symrm.exact.numbers import to_fmpq
from symrm.exact.rings import coefficients_in
from symrm.exact.size_limits import Limit
from symrm.spectra.curves.curve import Curve

UNKNOWNS = Limit("substitution", 500, "number of unknown coefficients in a proof by substitution")

_BATCH, _MOST_PRIMES = 8, 160
_SPARE_DEGREES = 3  # by which N and Δ may exceed P in z
Place = tuple[int, int]


def can_substitute(pencil: Pencil, curve: Curve) -> bool:
    """The proof needs Gaussian letters with rational coefficients and sizes."""
    return (
        (curve.z_degree + _SPARE_DEGREES + 1) * curve.degree <= UNKNOWNS.value
        and all(letter.is_linear for letter in pencil.coefficients)
        and all(value.is_Rational for value in pencil.scalars)
    )


def proved_by_substitution(pencil: Pencil, curve: Curve) -> bool:
    """Try the proof."""
    if not can_substitute(pencil, curve):
        return False
    monomials = list(product(range(curve.z_degree + _SPARE_DEGREES + 1), range(curve.degree)))
    context, slope = curve.ring.context, curve.polynomial.derivative(1)
    residues: dict[Any, int] = {}
    modulus = 1
    for count, (prime, image) in enumerate(_images(pencil, curve, monomials), 1):
        if image is None:
            return False
        residues, modulus = chinese_remainder(residues, modulus, image, prime)
        if count % _BATCH == 0 and (terms := _lifted(residues, modulus)):
            denominator = context.from_dict(terms.pop(None)) * slope
            numerators = {place: context.from_dict(own) for place, own in terms.items()}
            return solves_dyson(pencil, curve, numerators, denominator) and _is_bounded(
                pencil, curve, numerators, denominator
            )
    return False


def _lifted(residues: dict[Any, int], modulus: int) -> dict[Any, Any] | None:
    terms: dict[Any, Any] = {}
    for (place, monomial), residue in residues.items():
        if (number := rational_reconstruction(residue, modulus, 30)) is None:
            return None
        terms.setdefault(place, {})[monomial] = number
    return terms


def _images(
    pencil: Pencil, curve: Curve, monomials: list[Place]
) -> Iterator[tuple[int, dict[Any, int] | None]]:
    """Yield primes, with the coefficients modulo each of N and of the q in Δ = q(z)·∂P/∂S."""
    series, length = DysonProblem(pencil).series(), len(monomials) * 9 // 8 + 2 * curve.degree + 20
    usable = (p for p in primes() if all(value.q % p for value in series.scalars))
    for _ in range(_MOST_PRIMES // _BATCH):
        ring = Modular(list(islice(usable, _BATCH)))
        terms = np.array([g.copy() for g in islice(series.terms(ring), length)], int)
        for copy, prime in enumerate(ring.moduli):
            places = np.ndindex(pencil.size, pencil.size)
            g = {(i, j): nmod_poly(terms[:, copy, i, j].tolist(), prime) for i, j in places}
            yield prime, _image(pencil, curve, monomials, {p: s for p, s in g.items() if s}, length)


def _image(
    pencil: Pencil, curve: Curve, monomials: list[Place], g: dict[Place, nmod_poly], length: int
) -> dict[Any, int] | None:
    # All series are in x = 1/z, and all polynomials in z are multiplied by x to the power `top`.
    prime, degree, top = g[0, 0].modulus(), curve.z_degree, monomials[-1][0]
    s: Any = sum(g[i, i] * w.p * pow(w.q, -1, prime) for i, w in enumerate(pencil.weights))
    powers = [s**0]
    while len(powers) < curve.degree:
        powers.append(powers[-1].mul_low(s, length))
    slope: Any = sum(
        (powers[k] * c).left_shift(degree - j)
        for (j, k), c in curve.polynomial.derivative(1).terms()
    )
    basis = [powers[k].left_shift(top - j) for j, k in monomials]
    # The least q that serves a random combination of the entries serves them all.
    source = random.Random(prime)
    mixed = slope.mul_low(sum(entry * source.randrange(prime) for entry in g.values()), length)
    shifts = range(top - degree, -1, -1)
    reduced = _columns([*basis, *(mixed.left_shift(k) for k in shifts)], length).rref()[0]
    dependent = next((k for k in range(reduced.ncols()) if reduced[k, k] != 1), -1)
    if dependent < len(basis):
        return None
    q = [*(-int(reduced[row, dependent]) % prime for row in range(len(basis), dependent)), 1]
    scale = sum((slope * c).left_shift(k) for c, k in zip(q, shifts, strict=False))
    targets = [entry.mul_low(scale, length) for entry in g.values()]
    reduced, rank = _columns([*basis, *targets], length).rref()
    image: dict[Any, int] = {(None, (j, 0)): c for j, c in enumerate(q)}
    for column, place in enumerate(g, len(basis)):
        values = enumerate(monomials)
        image |= {(place, m): value for row, m in values if (value := int(reduced[row, column]))}
    return image if rank == len(basis) else None


def _columns(series: list[nmod_poly], length: int) -> nmod_mat:
    rows = [(own.coeffs() + [0] * length)[:length] for own in series]
    return nmod_mat(rows, series[0].modulus()).transpose()


def solves_dyson(
    pencil: Pencil, curve: Curve, numerators: dict[Place, fmpq_mpoly], denominator: fmpq_mpoly
) -> bool:
    """Tell whether G = N/Δ has the trace S and solves (K − Σ a·G·b)·G = 1, modulo P."""
    (z, s), zero = curve.ring.context.gens(), denominator * 0

    def dense(entries: dict[Place, fmpq_mpoly]) -> np.ndarray:
        matrix = np.empty((pencil.size, pencil.size), object)
        matrix.fill(zero)
        for place, value in entries.items():
            matrix[place] = value
        return matrix

    def exact(entries: Entries, factor: fmpq_mpoly) -> np.ndarray:
        return dense({place: factor * to_fmpq(value) for place, value in entries.items()})

    N, one = dense(numerators), zero + 1
    inverse = exact(pencil.constant, denominator)
    for i in range(pencil.outputs):
        inverse[i, i] -= z * denominator
    for letter, a in pencil.coefficients.items():
        variance = to_fmpq(letter.variance)
        inverse -= (
            exact(a, one * variance) @ N @ exact(pencil.coefficients.get(letter.adjoint, {}), one)
        )
    errors = inverse @ N
    for i in range(pencil.size):
        errors[i, i] -= denominator**2
    trace = sum(N[i, i] * to_fmpq(w) for i, w in enumerate(pencil.weights)) - s * denominator
    return all(error % curve.polynomial == 0 for error in (trace, *errors.flat))


def _is_bounded(
    pencil: Pencil, curve: Curve, numerators: dict[Place, fmpq_mpoly], denominator: fmpq_mpoly
) -> bool:
    """Tell whether N/Δ is bounded at the root of P that Hensel's lemma puts by the series."""
    top = curve.z_degree + _SPARE_DEGREES
    for length in (2 * top + 8, 4 * top + 4 * curve.degree):
        s = -fmpq_poly([0, 1, *map(to_fmpq, DysonProblem(pencil).moments(length))])

        def order(polynomial: fmpq_mpoly, degree: int, s: Any = s, length: int = length) -> int:
            value = fmpq_poly()
            for part in reversed(coefficients_in(polynomial, 1)):
                row = sum(fmpq_poly([c]).left_shift(degree - j) for (j, _), c in part.terms())
                value = (value * s + row).truncate(length)
            return next((k for k, c in enumerate(value.coeffs()) if c), length)

        slope = order(curve.polynomial.derivative(1), curve.z_degree)
        bottom = order(denominator, top)
        if order(curve.polynomial, curve.z_degree) == length > max(2 * slope, slope + bottom):
            return all(order(numerator, top) >= bottom for numerator in numerators.values())
    return False
