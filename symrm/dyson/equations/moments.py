"""The exact moments of a polynomial, from the series of its pencil."""

from collections.abc import Iterator
from itertools import islice, product
from math import prod

import numpy as np
import sympy
from flint import fmpz, nmod
from sympy import Expr

from symrm.combinatorics.cumulants import SYMBOLIC_ORDER
from symrm.dyson.channels import Channels
from symrm.dyson.equations.series import DysonSeries, ExactArithmetic
from symrm.exact.fields import Field
from symrm.exact.modular.residues import Modular, Residues, primes, rational_reconstruction
from symrm.exact.numbers import from_fmpq
from symrm.exact.size_limits import Limit
from symrm.progress import progress

WORK = Limit("moment_work", 3_000, "number of exact moments times the size of the pencil")

_MOST_ROOTS = 4  # square roots, each of which doubles the copies that one prime needs
_RESIDUES_PAY = 1_000  # orders times entries of G, from which BLAS beats exact fractions
_FREE_COPIES = 4  # so many cost no more than one, since the calls to NumPy dominate
_SMALL_SYMBOLIC = 8  # past this size of a pencil, work with symbols grows as the fourth power
_FIRST_PRIMES = 8  # their product has over twice the spare bits
_SPARE_BITS = 64  # a wrong fraction leaves so many of the modulus unused with the chance 2⁻⁶⁴


def exact_moments(channels: Channels, count: int) -> list[Expr]:
    """Return the moments of orders 1 to `count`."""
    pencil = channels.pencil
    WORK.require(count * pencil.size)
    series = DysonSeries(channels, count)
    roots = list(Field(series.scalars).ring.generators)
    is_numeric = len(roots) <= _MOST_ROOTS and all((root**2).is_Integer for root in roots)
    if is_numeric and count * pencil.size**2 > _RESIDUES_PAY:
        WORK.require(count * series.cost * max(1, 2 ** len(roots) / _FREE_COPIES))
        return _from_residues(series, count, roots)
    if not is_numeric:
        SYMBOLIC_ORDER.require(count)
        WORK.require(count * pencil.size * max(1, pencil.size / _SMALL_SYMBOLIC) ** 3)
    ring = ExactArithmetic(series.scalars)
    moments = islice(series.moments(ring), 1, count + 1)
    return [ring.lower(moment) for moment in progress(moments, "Moments", count)]


def _from_residues(series: DysonSeries, count: int, roots: list[Expr]) -> list[Expr]:
    """Add primes until each coefficient is a fraction that leaves some bits of the modulus unused.

    The moments are combinations of products of the square roots, which may include i.
    """
    stream = (p for p in primes() if all(fmpz(int(x**2)).jacobi(p) == 1 for x in roots))
    basis = [sympy.Mul(*chosen) for chosen in product(*([1, root] for root in roots))]
    moduli: list[int] = []
    residues: list[list[int]] = []
    while True:
        ring = _Conjugates(
            list(islice(stream, max(_FIRST_PRIMES, count // 4, len(moduli) // 2))), roots
        )
        moments = progress(islice(series.moments(ring), 1, count + 1), "Moments", count)
        for prime, own in ring.coefficients(list(moments), basis):
            moduli.append(prime)
            residues.append(own)
        modulus = prod(moduli)
        units = [modulus // p * pow(modulus // p, -1, p) for p in moduli]
        found = []
        for index in reversed(range(count * len(basis))):
            total = sum(unit * own[index] for unit, own in zip(units, residues, strict=True))
            number = rational_reconstruction(total, modulus, _SPARE_BITS)
            if number is None or modulus.bit_length() <= 2 * _SPARE_BITS:
                break
            found.append(from_fmpq(number) * basis[index % len(basis)])
        else:
            starts = range(0, len(found), len(basis))
            return [sympy.Add(*found[at : at + len(basis)]) for at in reversed(starts)]


class _Conjugates(Modular):
    """For each prime, one copy for every choice of signs of some square roots."""

    def __init__(self, moduli: list[int], roots: list[Expr]) -> None:
        copies = list(product(moduli, product((1, -1), repeat=len(roots))))
        super().__init__([prime for prime, _ in copies])
        self._roots = {
            root: self._array([signs[k] * int(nmod(int(root**2), p).sqrt()) for p, signs in copies])
            for k, root in enumerate(roots)
        }

    def lift(self, value: Expr) -> Residues:
        return self._roots[value] if value in self._roots else super().lift(value)

    def coefficients(
        self, values: list[Residues], basis: list[Expr]
    ) -> Iterator[tuple[int, list[int]]]:
        """Yield each usable prime, with the coefficients of all values in the basis."""
        # The mean of value/b over the signs is the coefficient of b.
        size = len(basis)
        weights = np.transpose([self.power(self.reduce(size * self.lift(b)), -1) for b in basis])
        terms = self.reduce(np.transpose(values)[:, :, None] * weights[:, None])
        for at in range(0, len(self.moduli), size):
            if not self.failed[at : at + size].any():
                yield (
                    self.moduli[at],
                    terms[at : at + size].sum(axis=0).astype(int).ravel().tolist(),
                )
