"""Examples: numbers for the symbols of a pencil, and the precision that they call for."""

import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

import sympy
from flint import acb, acb_mat
from sympy import Expr, Rational, Symbol

from symrm.dyson.pencils.pencil import Entries, Pencil
from symrm.errors import InputError, SizeLimitError
from symrm.exact.balls import to_acb
from symrm.exact.fields import Lift
from symrm.matrices.expression import Matrix

Values = Mapping[Symbol, Expr]

_NUMERATORS, _DENOMINATOR = (20_011, 65_000), 65_537  # a prime, so that no two values are related
_SPREAD, _MOST_SPREAD = Rational(3), 4  # later examples are scaled by up to so many such factors
_WHOLE = 1000  # times such a value, for a symbol that is a whole number
_TRIES = 40  # for each example that is wanted, since a matrix may allow few values
_LEAST_BITS = 192  # half of which make a chance coincidence unthinkable


def candidates(symbols: Sequence[Symbol], count: int) -> Iterator[Values]:
    """Yield values in general position, positive unless declared not, and ever more spread out."""
    generator = random.Random(0)
    for attempt in range(count if symbols else 1):
        example = {}
        for symbol in symbols:
            spread = min(attempt, _MOST_SPREAD)
            size = Rational(generator.randrange(*_NUMERATORS), _DENOMINATOR)
            size *= _SPREAD ** generator.randint(-spread, spread)
            size = sympy.ceiling(_WHOLE * size) if symbol.is_integer else size
            example[symbol] = -size if symbol.is_nonpositive else size
        yield example


def example_values(matrix: Matrix, count: int) -> Iterator[Values]:
    """Yield `candidates` that the symbols of a matrix are allowed to take."""
    for example in candidates(
        sorted(matrix.free_symbols, key=sympy.default_sort_key), _TRIES * count
    ):
        try:
            matrix.subs(example)
        except SizeLimitError:
            raise
        except InputError:
            continue
        yield example
        if not (count := count - 1):
            return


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


def dense_balls(entries: Entries, rows: Sequence[int], cols: Sequence[int], lift: Lift) -> acb_mat:
    """Return some rows and columns of a sparse matrix."""
    matrix = acb_mat(len(rows), len(cols))
    for (i, j), value in entries.items():
        if i in rows and j in cols:
            matrix[rows.index(i), cols.index(j)] = lift(value)
    return matrix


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
    # Half of it covers a product of four of the longest. Whole words let solutions be reused.
    return _LEAST_BITS + 64 * math.ceil(longest_number(values) / 8)


def data_length(pencil: Pencil) -> int:
    """Return the most bits in any number that defines a pencil or the laws of its factors."""
    data = [*pencil.scalars]
    for law in (factor.law for factor in pencil.factors if factor.law is not None):
        data += [x for x in law.arguments if isinstance(x, Expr)]
        data += [x for atom in law.atoms().items() for x in atom]
    return longest_number(data)
