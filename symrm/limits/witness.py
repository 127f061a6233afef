"""One solution of a polynomial system, to many digits. It tells which factors belong to it."""

import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from operator import mul
from typing import Any

import sympy
from flint import acb, acb_mat, arb, fmpq_mpoly
from sympy import Expr, Rational, Symbol

from symrm.errors import AccuracyError, InputError, NoEquationError, SizeLimitError
from symrm.exact.balls import to_acb
from symrm.exact.fields import Element, Field, Quotient
from symrm.exact.state import current_bits, working_bits
from symrm.limits.dyson import solve_dyson
from symrm.limits.pencil import Entries, Letter, Pencil
from symrm.matrices.expression import Matrix
from symrm.matrices.scalars import conjugate

Sample = Mapping[Symbol, Expr]


def samples(matrix: Matrix, count: int) -> Iterator[Sample]:
    """Yield allowed values of the symbols in general position, positive unless declared not."""
    generator = random.Random(0)
    symbols = sorted(matrix.free_symbols, key=sympy.default_sort_key)
    for attempt in range(40 * count):
        sample = {}
        for symbol in symbols:
            spread = min(attempt, 4)
            size = Rational(generator.randrange(20_011, 65_000), 65_537)
            size *= Rational(3) ** generator.randint(-spread, spread)
            size = sympy.ceiling(1000 * size) if symbol.is_integer else size
            sample[symbol] = -size if symbol.is_nonpositive else size
        try:
            matrix.subs(sample)
        except SizeLimitError:
            raise
        except InputError:
            continue
        yield sample
        if not symbols or not (count := count - 1):
            return


def at_sample(pencil: Pencil, sample: Sample) -> Pencil:
    """Return a pencil with values put in for its symbols."""

    def entries(source: Entries) -> Entries:
        return {position: value.xreplace(sample) for position, value in source.items()}

    constant = entries(pencil.constant)
    letters = {letter_at(x, sample): entries(a) for x, a in pencil.coefficients.items()}
    return Pencil(
        tuple(s.xreplace(sample) for s in pencil.sizes), pencil.outputs, constant, letters
    )


def letter_at(letter: Letter, sample: Sample) -> Letter:
    law = letter.law
    if law is not None:
        law = law.subs({symbol: sample[symbol] for symbol in law.free_symbols})
    rows, cols = letter.rows.xreplace(sample), letter.cols.xreplace(sample)
    parts = tuple(part.xreplace(sample) for part in letter.parts)
    return replace(letter, rows=rows, cols=cols, law=law, parts=parts)


def solve_inverse(pencil: Pencil) -> tuple[acb_mat, dict[Letter, acb_mat]]:
    """Return the block traces G of the inverse of a numeric pencil L, and its self-energies.

    L need not be self-adjoint. It has a bounded inverse just when 0 lies in a gap of the spectrum
    of [[0, L], [L*, 0]], where the Dyson equation has one solution that is a limit from above.
    """
    entries = tuple(tuple(own.items()) for own in pencil.matrices)
    return _solve_inverse(pencil.sizes, tuple(pencil.coefficients), entries, current_bits())


@lru_cache(maxsize=32)
def _solve_inverse(
    sizes: tuple[Expr, ...], names: tuple[Letter, ...], matrices: tuple[Any, ...], bits: int
) -> tuple[acb_mat, dict[Letter, acb_mat]]:
    size, (own, *others) = len(sizes), map(dict, matrices)

    def doubled(entries: Entries, adjoint: Entries) -> Entries:
        upper = {(i, size + j): value for (i, j), value in entries.items()}
        return upper | {(size + j, i): conjugate(value) for (i, j), value in adjoint.items()}

    given = dict(zip(names, others, strict=True))
    letters = {
        x: doubled(given.get(x, {}), given.get(x.adjoint, {}))
        for letter in given
        for x in (letter, letter.adjoint)
    }
    hermitised = Pencil(sizes * 2, 2 * size, doubled(own, own), letters)
    try:
        g, energies = solve_dyson(hermitised, acb(0))
    except AccuracyError:
        if (found := _limit_from_above(hermitised)) is None:
            raise
        g, energies = found
    inverse = acb_mat([row[:size] for row in g.tolist()[size:]])
    return inverse, {x: acb_mat([r[size:] for r in e.tolist()[:size]]) for x, e in energies.items()}


def _limit_from_above(pencil: Pencil) -> tuple[acb_mat, dict[Letter, acb_mat]] | None:
    """Extrapolate to z = 0, where all the solver's unknowns may vanish or some be infinite.

    In a gap G(iη) is a power series in η, and elsewhere the extrapolation does not settle.
    """
    bits = current_bits()
    top = -24 - 2 * _longest_number(list(pencil.scalars))
    table: list[list[acb_mat]] = []
    with working_bits(bits + 64):
        for step in range(bits // 20 + 2):
            g, energies = solve_dyson(pencil, acb(0, arb(2) ** (top - step)))
            row = [[g, *energies.values()]]
            for order, earlier in enumerate(table, 1):  # Richardson's scheme
                pairs = zip(row[-1], earlier, strict=True)
                row.append([((x * 2**order - y) / (2**order - 1)).mid() for x, y in pairs])
            if table:
                size = max(abs(x).mid() for x in g.entries())
                change = max(abs(x).mid() for x in (row[-1][0] - table[-1][0]).entries()) / size
                if change < arb(2) ** -bits:
                    return row[-1][0], dict(zip(energies, row[-1][1:], strict=True))
                if step > 2 and not change < arb(2) ** (-10 * step):
                    break
            table = row
    return None


def _longest_number(values: list[Expr]) -> int:
    """Return the most bits in a numerator, a denominator, or the order of size of a constant."""
    numbers = {number for value in values for number in value.atoms(Rational)}
    lengths = [max(abs(x.p), x.q).bit_length() for x in numbers]
    constants = {
        x for value in values for x in value.atoms(sympy.Function, sympy.Pow) if x.is_number
    }
    sizes = (abs(to_acb(constant)).mid() for constant in constants)
    lengths += [abs(int(float(size.log_base(2)))) for size in sizes if size > 0]
    return max(lengths, default=0)


def bits_to_decide(values: list[Expr]) -> int:
    """Return a precision at half of which no quantity built from these values passes for 0."""
    return 192 + 64 * math.ceil(_longest_number(values) / 8)


def data_length(pencil: Pencil) -> int:
    """Return the most bits in any number that defines a pencil or the laws of its letters."""
    data = [*pencil.scalars]
    for law in (letter.law for letter in pencil.coefficients if letter.law is not None):
        data += [x for x in law._arguments if isinstance(x, Expr)]
        data += [x for atom in law.atoms().items() for x in atom]
    return _longest_number(data)


def midpoint(value: arb) -> Rational:
    mantissa, exponent = map(int, value.mid().man_exp())
    return mantissa * Rational(2) ** exponent


class Witness:
    """Values for the generators of a field."""

    def __init__(
        self, field: Field, sample: Sample, unknowns: Mapping[Expr, acb], bits: int
    ) -> None:
        self.bits = bits
        with working_bits(bits):
            self.point = [
                unknowns[g] if g in unknowns else to_acb(g.xreplace(sample)).mid()
                for g in field.ring.generators
            ]

    def _sum(self, polynomial: fmpq_mpoly) -> tuple[acb, arb]:
        """Return the value, and the sum of the sizes of the terms."""
        degrees = zip(self.point, polynomial.degrees(), strict=True)
        powers = [list(accumulate([x] * degree, mul, initial=acb(1))) for x, degree in degrees]
        terms = [
            math.prod((powers[i][k] for i, k in enumerate(exponents) if k), start=acb(coefficient))
            for exponents, coefficient in polynomial.terms()
        ]
        return sum(terms, acb(0)), sum(map(abs, terms), arb(0))

    def value(self, element: Element) -> acb:
        with working_bits(self.bits):
            if not isinstance(element, Quotient):
                return acb(element)
            return (self._sum(element.top)[0] / self._sum(element.bottom)[0]).mid()

    def smallness(self, polynomial: fmpq_mpoly) -> arb:
        """Return how much of the terms is left in their sum."""
        with working_bits(self.bits):
            value, size = self._sum(polynomial)
            return (abs(value) / size).mid() if size.mid() > 0 else arb(0)

    def vanishes(self, polynomial: fmpq_mpoly) -> bool:
        return bool(self.smallness(polynomial) < arb(2) ** -(self.bits // 2))

    def own_factor(self, polynomial: fmpq_mpoly) -> fmpq_mpoly:
        """Return the irreducible factor that vanishes here, of a polynomial that does."""
        factors = [factor for factor, _ in polynomial.factor()[1]]
        best = min(factors, key=self.smallness, default=None)
        if best is None or not self.vanishes(best):
            raise NoEquationError("The scalar equations are singular at their solution.")
        return best
