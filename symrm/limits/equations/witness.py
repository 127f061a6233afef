"""One solution of a polynomial system, to many digits. It tells which factors belong to it."""

import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import accumulate
from operator import mul

import numpy as np
import sympy
from flint import acb, acb_mat, arb, fmpq_mpoly
from sympy import Expr, Rational, Symbol

from symrm.dyson.layout import Layout
from symrm.dyson.pencils.pencil import Entries, Letter, Pencil
from symrm.dyson.spectrum import solve_dyson
from symrm.dyson.system import DysonSystem
from symrm.errors import AccuracyError, InputError, NoEquationError, SizeLimitError
from symrm.exact.balls import to_acb
from symrm.exact.budgets import spend
from symrm.exact.fields import Element, Field, Lift, Quotient
from symrm.exact.state import working_bits
from symrm.laws.law import Law
from symrm.matrices.expression import Matrix
from symrm.matrices.scalars import conjugate
from symrm.numerics.newton.continuation import solve

Sample = Mapping[Symbol, Expr]


def candidates(symbols: Sequence[Symbol], count: int) -> Iterator[Sample]:
    """Yield values in general position, positive unless declared not, and ever more spread out."""
    generator = random.Random(0)
    for attempt in range(count if symbols else 1):
        sample = {}
        for symbol in symbols:
            spread = min(attempt, 4)
            size = Rational(generator.randrange(20_011, 65_000), 65_537)
            size *= Rational(3) ** generator.randint(-spread, spread)
            size = sympy.ceiling(1000 * size) if symbol.is_integer else size
            sample[symbol] = -size if symbol.is_nonpositive else size
        yield sample


def samples(matrix: Matrix, count: int) -> Iterator[Sample]:
    """Yield `candidates` that the symbols of a matrix are allowed to take."""
    for sample in candidates(sorted(matrix.free_symbols, key=sympy.default_sort_key), 40 * count):
        try:
            matrix.subs(sample)
        except SizeLimitError:
            raise
        except InputError:
            continue
        yield sample
        if not (count := count - 1):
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
    law = None if letter.law is None else law_at(letter.law, sample)
    rows, cols = letter.rows.xreplace(sample), letter.cols.xreplace(sample)
    parts = tuple(part.xreplace(sample) for part in letter.parts)
    return replace(letter, rows=rows, cols=cols, law=law, parts=parts)


def law_at(law: Law, sample: Sample) -> Law:
    values = tuple((symbol, sample[symbol]) for symbol in law.free_symbols)
    return _substituted(law, values) if values else law


@lru_cache(maxsize=32)
def _substituted(law: Law, values: tuple[tuple[Symbol, Expr], ...]) -> Law:
    return law.subs(dict(values))


def balls_at(sample: Sample) -> Lift:
    """Return a function that evaluates scalars at a sample, far quicker than SymPy would."""

    @cache
    def lift(value: Expr) -> acb:
        if value.is_Add:
            return sum(map(lift, value.args))
        if value.is_Mul:
            return math.prod(map(lift, value.args))
        if value.is_Pow and value.exp.is_Rational:
            return lift(value.base).root(value.exp.q) ** value.exp.p
        return to_acb(value.xreplace(sample))

    return lift


def solve_inverse(
    pencil: Pencil, *, roughly: bool = False
) -> tuple[acb_mat, dict[Letter, acb_mat]]:
    """Return the block traces G of the inverse of a numeric pencil L, and its self-energies.

    L need not be self-adjoint. It has a bounded inverse just when 0 lies in a gap of the spectrum
    of [[0, L], [L*, 0]], where the Dyson equation has one solution that is a limit from above.
    `roughly`, the result is only a guess in floats.
    """
    size = pencil.size

    def doubled(entries: Entries, adjoint: Entries) -> Entries:
        upper = {(i, size + j): value for (i, j), value in entries.items()}
        return upper | {(size + j, i): conjugate(value) for (i, j), value in adjoint.items()}

    given, own = pencil.coefficients, pencil.constant
    letters = {
        x: doubled(given.get(x, {}), given.get(x.adjoint, {}))
        for letter in given
        for x in (letter, letter.adjoint)
    }
    hermitised = Pencil(pencil.sizes * 2, 2 * size, doubled(own, own), letters)
    if roughly:
        system = DysonSystem(layout := Layout(hermitised))
        step, found = solve(system, np.zeros(1, complex))
        if not found[0] or step.value[0].imag != 0:
            raise AccuracyError("0 lies in the spectrum of what is inverted, or too near it.")
        u, units = (
            list(map(acb, step.u[0].tolist())),
            acb_mat(np.diag(layout.units).tolist()),
        )
        g, energies = units * system.resolvent(u, acb(0)) * units, layout.energies(u)
    else:
        g, energies = solve_dyson(hermitised, acb(0))
    inverse = acb_mat([row[:size] for row in g.tolist()[size:]])
    return inverse, {x: acb_mat([r[size:] for r in e.tolist()[:size]]) for x, e in energies.items()}


def longest_number(values: Iterable[Expr]) -> int:
    """Return the most bits in a numerator, a denominator, or the order of size of a constant."""
    values = set(values)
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
    return 192 + 64 * math.ceil(longest_number(values) / 8)


def data_length(pencil: Pencil) -> int:
    """Return the most bits in any number that defines a pencil or the laws of its letters."""
    data = [*pencil.scalars]
    for law in (letter.law for letter in pencil.coefficients if letter.law is not None):
        data += [x for x in law.arguments if isinstance(x, Expr)]
        data += [x for atom in law.atoms().items() for x in atom]
    return longest_number(data)


class Witness:
    """Values for the generators of a field."""

    def __init__(
        self, field: Field, sample: Sample, unknowns: Mapping[Expr, acb], bits: int
    ) -> None:
        self.bits = bits
        with working_bits(bits):
            lift = balls_at(sample)
            self.point = [
                unknowns[g] if g in unknowns else lift(g).mid() for g in field.ring.generators
            ]

    def _sum(self, polynomial: fmpq_mpoly) -> tuple[acb, arb]:
        """Return the value, and the sum of the sizes of the terms."""
        spend(20 * len(polynomial))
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
        spend(30 * len(polynomial))
        factors = [factor for factor, _ in polynomial.factor()[1]]
        best = min(factors, key=self.smallness, default=None)
        if best is None or not self.vanishes(best):
            raise NoEquationError("The scalar equations are singular at their solution.")
        return best
