"""The equation of a Stieltjes transform from its series: find it, lift it, confirm it.

Hermite-Padé approximation modulo one prime, at random values of the parameters, shows which
monomials the equation has. Linear algebra on those alone gives its coefficients modulo other
primes and at other values, from which the exact equation is rebuilt. That must then agree with
the first relation, which took no part in rebuilding it and which held on spare terms.
"""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice, product
from math import inf, isqrt, lcm, prod
from operator import mul

import numpy as np
import sympy
from flint import fmpq, fmpq_mpoly, nmod_mat, nmod_mpoly_ctx, nmod_poly
from sympy import Expr

from symrm.dyson.equations.series import DysonSeries
from symrm.errors import AccuracyError
from symrm.exact.fields import Field
from symrm.exact.modular.hermite_pade import hermite_pade
from symrm.exact.modular.interpolation import interpolate_ratios
from symrm.exact.modular.residues import (
    Modular,
    Residues,
    chinese_remainder,
    primes,
    rational_reconstruction,
)
from symrm.exact.rings import Ring
from symrm.exact.size_limits import Limit
from symrm.exact.symbols import S, z
from symrm.progress import progress

WORK = Limit("equation_search", 12_000, "number of moments times the size of the pencil")
VALUES = Limit("equation_values", 30_000_000, "number of matrix entries that rebuild an equation")
ROOTS = Limit("equation_roots", 36, "degree of the radicals in the data of an equation")
_ADVICE = "Moments, density and support do not need the equation."
_VALUES_ADVICE = f"Give any parameters values first. {_ADVICE}"

_ATTEMPTS = 3  # first primes; each is unlucky with a chance of about a degree over 2²¹
_SPARE_MOMENTS = 10  # and two for each row of the pencil: each is a test modulo the prime
_FIRST_MOMENTS, _FIRST_POINTS, _FIRST_PRIMES = 16, 12, 4  # enough for a small equation; they grow
_TINY_PENCIL = 3  # rows
_MARGIN = 8  # equations beyond the unknown coefficients, so that the kernel is a line
_GROWTH = 1.25  # of the number of moments, while it is not
_POWERS_SQUARED = 2.5  # over the number of moments: the degree in S tends to exceed that in z
_LAST_TRY = 1.2, 2.4  # if the size limit allows so many times the moments, go straight to it
_CHEAP_SEARCH = 600  # moments times size; up to this, a try costs more than the moments do
_NO_LIMIT = 10**9  # moments, in the place of an infinite limit
_SITE_TRIES = 1000  # a random residue has all its roots with a chance of one in their degree
_BATCH_ENTRIES = 2**21  # of all the coefficients of G that one batch of sites holds
_LEAST_POINTS = 4  # that interpolation takes for each parameter, and beyond a degree
_SPARE_BITS = 24  # in a rebuilt fraction; the whole is checked again at the first site

Monomial = tuple[int, ...]


@dataclass(frozen=True)
class Guess:
    """A polynomial in z, S and the parameters, with the evidence for it."""

    ring: Ring
    polynomial: fmpq_mpoly
    moments_used: int  # to find it
    moments_checked: int  # in all


@dataclass(frozen=True)
class _Site:
    """A prime, and residues for the parameters."""

    prime: int
    values: dict[Expr, int]


class _Unlucky(Exception):
    """The first prime hid a part of the equation."""


def guess_equation(
    series: DysonSeries, effort: float | None = None, most_terms: float = inf
) -> Guess | None:
    """Return the equation, or None if it takes more search or more terms than these."""
    search = _Search(series, most_terms)
    for _ in range(_ATTEMPTS):
        try:
            return search.run(effort)
        except _Unlucky:
            continue
    raise AccuracyError(f"The equations found modulo different primes disagree. {_ADVICE}")


class _Search:
    def __init__(self, series: DysonSeries, most_terms: float) -> None:
        self._series, self._most_terms = series, most_terms
        field = Field(series.scalars)
        generators = [g for g in field.ring.generators if g is not sympy.I]
        self._roots = [g for g in reversed(generators) if g.is_Pow and g.exp.is_Rational]
        self._parameters = [g for g in generators if g not in self._roots]
        self._radicals = field.radicals
        ROOTS.require(
            prod(root.exp.q for root in self._roots), f"Use symbols in their place. {_ADVICE}"
        )
        self._ring = Ring(variables=[z, S, *self._roots, *self._parameters])
        self._random = random.Random(0)
        constant = [root for root in self._roots if not root.base.has(*self._parameters)]
        order = lcm(*(root.exp.q for root in self._roots))
        self._primes = (
            p for p in primes() if (p - 1) % order == 0 and self._conjugates(p, {}, constant)
        )
        self._found: list[int] = []  # the moments at the first site
        # For a tiny pencil, more primes beside the first cost next to nothing.
        self._rides_along = series.pencil.size <= _TINY_PENCIL and not generators
        self._early: list[tuple[_Site, list[int]]] = []  # those sites, with their moments
        self._spare = _SPARE_MOMENTS + 2 * series.pencil.size

    def run(self, effort: float | None) -> Guess | None:
        first = self._random_site(next(self._primes))
        if (relation := self._discover(first, effort)) is None:
            return None
        self._support = sorted(relation, reverse=True)
        enough = max(j for j, _ in relation) + len(relation) * self._step + _MARGIN
        self._length = min(enough, self._checked)
        while self._kernel(self._found[: self._length], first.prime) is None:
            if self._length == self._checked:
                raise _Unlucky
            self._length = min(int(self._length * _GROWTH), self._checked)
        residues: dict[Monomial, int] = {}
        modulus, leading = 1, None
        for prime, image in progress(self._images(first), "Rebuilding the equation"):
            if leading is None or max(image) > leading:
                residues, modulus, leading = {}, 1, max(image)
            if max(image) == leading:
                residues, modulus = chinese_remainder(residues, modulus, image, prime)
                polynomial = self._lift(residues, modulus)
                if polynomial is not None and self._agrees(polynomial, first, relation):
                    used = min(self._length, self._checked - self._spare)
                    return Guess(self._ring, polynomial, used, self._checked)
        raise _Unlucky

    def _conjugates(
        self, prime: int, values: dict[Expr, int], roots: Iterable[Expr]
    ) -> list[_Site]:
        """Add values for some roots, inner ones first, in all ways; in none if one is missing."""
        sites = [values]
        for root in roots:
            order, found = root.exp.q, []
            powers = {root: 1} | {g: k for g, (own, k) in self._radicals.items() if own == root}
            for site in sites:
                ring = Modular([prime], {key: [value] for key, value in site.items()})
                base = int(ring.lift(root.base)[0]) % prime
                if pow(base, (prime - 1) // order, prime) != 1:
                    return []
                for x, _ in nmod_poly([-base, *[0] * (order - 1), 1], prime).roots():
                    found.append(site | {g: int(x**k) for g, k in powers.items()})
            sites = found
        return [_Site(prime, site) for site in sites]

    def _site(self, prime: int, values: dict[Expr, int]) -> _Site | None:
        return next(iter(self._conjugates(prime, values, self._roots)), None)

    def _powers_of_roots(self) -> list[tuple[int, ...]]:
        return list(product(*(range(root.exp.q) for root in self._roots)))

    def _random_site(self, prime: int) -> _Site:
        for _ in range(_SITE_TRIES):
            values = {p: self._random.randrange(prime) for p in self._parameters}
            if site := self._site(prime, values):
                return site
        raise _Unlucky

    def _arithmetic(self, sites: Sequence[_Site]) -> Modular:
        values = {key: [site.values[key] for site in sites] for key in sites[0].values}
        return Modular([site.prime for site in sites], values)

    def _discover(self, site: _Site, effort: float | None) -> dict[tuple[int, int], int] | None:
        """Return the irreducible equation at one site, as {(power of z, power of S): residue}."""
        others = [_Site(p, {}) for p in islice(self._primes, _FIRST_PRIMES * self._rides_along)]
        ring, size, prime = self._arithmetic([site, *others]), self._series.cost, site.prime
        stream, found = self._series.moments(ring), list[Residues]()
        length = _FIRST_MOMENTS
        while True:
            count = length + self._spare
            if length > self._most_terms or (effort is not None and count * size > effort):
                return None
            WORK.require(count * size, _ADVICE)
            found += progress(islice(stream, count - len(found)), "Moments", count - len(found))
            moments, *more = np.array(found, int).T.tolist()
            self._found, self._early = moments, list(zip(others, more, strict=True))
            if ring.failed.any():
                raise _Unlucky
            # A symmetric law needs only every other term, and every other monomial.
            step = self._step = 1 if any(moments[1::2]) else 2
            powers = self._powers(moments, isqrt(int(_POWERS_SQUARED * length)), prime)
            table = np.zeros((len(powers), powers.shape[1]))
            for i, row in enumerate(powers):
                table[i, -(-i // step) :] = row[: len(row) - -(-i // step)]
            rows = hermite_pade(Modular([prime]).reduce(table), prime, self._spare // step)
            if rows is not None:
                self._checked = count
                return _as_relation(rows, step, prime)
            room = int(WORK.value // size - self._spare) if WORK.value < _NO_LIMIT else _NO_LIMIT
            length = room if _LAST_TRY[0] * length < room < _LAST_TRY[1] * length else 2 * length
            if (2 * length + self._spare) * size <= _CHEAP_SEARCH:
                length *= 2

    def _powers(self, moments: list[int], count: int, prime: int) -> Residues:
        """Return the first powers of zS as rows, in the variable 1/z to the power of the step."""
        terms = moments[:: self._step]
        base, power = -nmod_poly(terms, prime), nmod_poly([1], prime)
        table = np.zeros((count, len(terms)))
        for row in table:
            row[: len(power)] = list(map(int, power.coeffs()))
            power = power.mul_low(base, len(terms))
        return table

    def _kernel(self, moments: list[int], prime: int) -> list[int] | None:
        """Return the coefficients on the known monomials, if they are determined, the first 1."""
        powers = self._powers(moments, 1 + max(i for _, i in self._support), prime).astype(int)
        lowest = min(i - j for j, i in self._support)
        table = np.zeros((powers.shape[1], len(self._support)), int)
        for column, (j, i) in enumerate(self._support):
            if (shift := (i - j - lowest) // self._step) < len(table):
                table[shift:, column] = powers[i, : len(table) - shift]
        basis, nullity = nmod_mat(table.tolist(), prime).nullspace()
        if not nullity:
            raise _Unlucky
        if nullity > 1 or not basis[0, 0]:
            return None
        return [int(basis[row, 0] / basis[0, 0]) for row in range(len(self._support))]

    def _values(self, sites: Sequence[_Site]) -> list[Residues | None]:
        """Return at each site the coefficients, of each product of roots and monomial."""
        choices = self._powers_of_roots()
        copies = [
            x for site in sites for x in self._conjugates(site.prime, site.values, self._roots)
        ]
        self._spent += len(copies) * len(self._support) * self._length
        VALUES.require(self._spent, _VALUES_ADVICE)
        kernels: list[list[int] | None] = []
        batch = max(1, _BATCH_ENTRIES // (self._length * self._series.pencil.size**2))
        for start in progress(range(0, len(copies), batch), "Coefficients"):
            ring = self._arithmetic(copies[start : start + batch])
            moments = np.array(list(islice(self._series.moments(ring), self._length)), int)
            kernels += [
                None if failed else self._kernel(own, prime)
                for own, prime, failed in zip(
                    moments.T.tolist(), ring.moduli, ring.failed, strict=True
                )
            ]
        found: list[Residues | None] = []
        for index, site in enumerate(sites):
            own = slice(index * len(choices), (index + 1) * len(choices))
            if None in kernels[own]:
                found.append(None)
                continue
            table = [
                [
                    prod(c.values[r] ** e for r, e in zip(self._roots, powers, strict=True))
                    for powers in choices
                ]
                for c in copies[own]
            ]
            solved = nmod_mat(table, site.prime).solve(nmod_mat(kernels[own], site.prime))
            found.append(np.array(list(map(int, solved.entries())), float))
        return found

    def _images(self, first: _Site) -> Iterator[tuple[int, dict[Monomial, int]]]:
        """Yield primes, each with the equation modulo it, its leading coefficient 1."""
        self._spent = 0
        roots = self._powers_of_roots()
        monomials = [(*own, *powers) for powers in roots for own in self._support]
        for site, moments in self._early:
            if (kernel := self._kernel(moments[: self._length], site.prime)) is not None:
                yield site.prime, {m: v for m, v in zip(monomials, kernel, strict=True) if v}
        batch = _FIRST_PRIMES
        while not self._parameters:
            sites = [self._random_site(prime) for prime in islice(self._primes, batch)]
            for site, values in zip(sites, self._values(sites), strict=True):
                if values is not None:
                    yield (
                        site.prime,
                        {m: int(v) for m, v in zip(monomials, values, strict=True) if v},
                    )
            batch += batch // 2
        # An equation large enough for this to matter has some degree in each of its parameters.
        VALUES.require(
            _LEAST_POINTS ** (1 + len(self._parameters)) * len(monomials) * self._length,
            _VALUES_ADVICE,
        )
        # The parameters run along one curve, on which their monomials have different degrees.
        degrees = [self._degree(first, parameter) for parameter in self._parameters]
        strides = list(accumulate((degree + 1 for degree in degrees), mul, initial=1))
        VALUES.require(
            _LEAST_POINTS * strides[-1] * len(monomials) * self._length,
            _VALUES_ADVICE,
        )
        count = strides[-1] + _LEAST_POINTS
        for prime in self._primes:
            origin = self._random_site(prime)
            curve = dict(zip(self._parameters, strides, strict=False))
            polynomials, count = self._along(origin, curve, count)
            context = nmod_mpoly_ctx.get(("x", len(self._ring.generators)), modulus=prime)
            terms = {
                (
                    *monomial,
                    *(k // s % (d + 1) for s, d in zip(strides, degrees, strict=False)),
                ): int(c)
                for monomial, polynomial in zip(monomials, polynomials, strict=True)
                for k, c in enumerate(polynomial.coeffs())
                if c
            }
            shifts = [0] * len(monomials[0]) + [origin.values[p] for p in self._parameters]
            moved = (x - shift for x, shift in zip(context.gens(), shifts, strict=True))
            image = context.from_dict(terms).compose(*moved)
            unit = pow(int(image.leading_coefficient()), -1, prime)
            yield prime, {tuple(map(int, m)): int(c) * unit % prime for m, c in image.terms()}

    def _degree(self, site: _Site, parameter: Expr) -> int:
        polynomials, _ = self._along(site, {parameter: 1}, _FIRST_POINTS)
        return max(int(polynomial.degree()) for polynomial in polynomials)

    def _along(
        self, origin: _Site, curve: dict[Expr, int], count: int
    ) -> tuple[list[nmod_poly], int]:
        """Return the coefficients as polynomials in x, where each parameter moves by x**power."""
        prime = origin.prime
        known: dict[int, Residues] = {}
        while True:
            sites: dict[int, _Site] = {}
            for x in self._random.sample(
                range(prime), (count - len(known) + 1) * len(self._powers_of_roots())
            ):
                moved = {p: (origin.values[p] + pow(x, k, prime)) % prime for p, k in curve.items()}
                if len(known) + len(sites) < count and (
                    site := self._site(prime, origin.values | moved)
                ):
                    sites[x] = site
            found = zip(sites, self._values(list(sites.values())), strict=True)
            known |= {x: values for x, values in found if values is not None}
            if len(known) >= count:
                table = Modular([prime]).reduce(np.array(list(known.values())))
                if polynomials := interpolate_ratios(list(known), table, prime):
                    return polynomials[1:], count
                count += count // 3

    def _lift(self, residues: dict[Monomial, int], modulus: int) -> fmpq_mpoly | None:
        terms, denominator = {}, 1
        for monomial, residue in residues.items():
            number = rational_reconstruction(residue * denominator, modulus, _SPARE_BITS)
            if number is None:
                return None
            terms[monomial] = number / denominator
            denominator *= int(number.denominator)
        return self._ring.context.from_dict(terms) * denominator

    def _agrees(
        self, polynomial: fmpq_mpoly, site: _Site, relation: dict[tuple[int, int], int]
    ) -> bool:
        values = {k: fmpq(site.values[g]) for k, g in enumerate(self._ring.generators) if k > 1}
        reduced = {
            m[:2]: int(c) for m, c in (polynomial.subs(values) if values else polynomial).terms()
        }
        first = self._support[0]
        unit = reduced.get(first, 0) % site.prime
        return bool(unit) and all(
            (reduced.get(m, 0) * relation[first] - value * unit) % site.prime == 0
            for m, value in relation.items()
        )


def _as_relation(rows: Residues, step: int, prime: int) -> dict[tuple[int, int], int]:
    """Turn a relation among the shifted powers of zS into a polynomial in z and S."""
    by_power_of_z: dict[int, list[int]] = {}
    for i, k in np.argwhere(rows).tolist():
        power = i - step * (-(-i // step) + k)
        by_power_of_z.setdefault(power, [0] * len(rows))[i] = int(rows[i, k])
    polynomials = {j: nmod_poly(c, prime) for j, c in by_power_of_z.items()}
    content = nmod_poly([], prime)
    for polynomial in polynomials.values():
        content = content.gcd(polynomial)
    return {
        (j - min(polynomials), i): int(c)
        for j, polynomial in polynomials.items()
        for i, c in enumerate((polynomial // content).coeffs())
        if c
    }
