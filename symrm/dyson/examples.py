"""Examples: numbers for the symbols of a pencil, and the precision that they call for."""

import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache

import sympy
from flint import acb
from sympy import Expr, Rational, Symbol

from symrm.dyson.pencils.pencil import Entries, Letter, Pencil
from symrm.errors import InputError, SizeLimitError
from symrm.exact.balls import to_acb
from symrm.exact.fields import Lift
from symrm.laws.law import Law
from symrm.matrices.expression import Matrix

Values = Mapping[Symbol, Expr]


def candidates(symbols: Sequence[Symbol], count: int) -> Iterator[Values]:
    """Yield values in general position, positive unless declared not, and ever more spread out."""
    generator = random.Random(0)
    for attempt in range(count if symbols else 1):
        example = {}
        for symbol in symbols:
            spread = min(attempt, 4)
            size = Rational(generator.randrange(20_011, 65_000), 65_537)
            size *= Rational(3) ** generator.randint(-spread, spread)
            size = sympy.ceiling(1000 * size) if symbol.is_integer else size
            example[symbol] = -size if symbol.is_nonpositive else size
        yield example


def example_values(matrix: Matrix, count: int) -> Iterator[Values]:
    """Yield `candidates` that the symbols of a matrix are allowed to take."""
    for example in candidates(sorted(matrix.free_symbols, key=sympy.default_sort_key), 40 * count):
        try:
            matrix.subs(example)
        except SizeLimitError:
            raise
        except InputError:
            continue
        yield example
        if not (count := count - 1):
            return


def at_example(pencil: Pencil, example: Values) -> Pencil:
    """Return a pencil with values put in for its symbols."""

    def entries(source: Entries) -> Entries:
        return {position: value.xreplace(example) for position, value in source.items()}

    constant = entries(pencil.constant)
    letters = {letter_at(x, example): entries(a) for x, a in pencil.coefficients.items()}
    return Pencil(
        tuple(s.xreplace(example) for s in pencil.sizes), pencil.outputs, constant, letters
    )


def letter_at(letter: Letter, example: Values) -> Letter:
    law = None if letter.law is None else law_at(letter.law, example)
    rows, cols = letter.rows.xreplace(example), letter.cols.xreplace(example)
    parts = tuple(part.xreplace(example) for part in letter.parts)
    return replace(letter, rows=rows, cols=cols, law=law, parts=parts)


def law_at(law: Law, example: Values) -> Law:
    values = tuple((symbol, example[symbol]) for symbol in law.free_symbols)
    return _substituted(law, values) if values else law


@lru_cache(maxsize=32)
def _substituted(law: Law, values: tuple[tuple[Symbol, Expr], ...]) -> Law:
    return law.subs(dict(values))


def balls_at(example: Values) -> Lift:
    """Return a function that evaluates scalars at an example, far quicker than SymPy would."""

    @cache
    def lift(value: Expr) -> acb:
        if value.is_Add:
            return sum(map(lift, value.args))
        if value.is_Mul:
            return math.prod(map(lift, value.args))
        if value.is_Pow and value.exp.is_Rational:
            return lift(value.base).root(value.exp.q) ** value.exp.p
        return to_acb(value.xreplace(example))

    return lift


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
