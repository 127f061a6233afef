"""SymPy expressions that are long or many, built without the cost of `Add`, `Mul` and `Pow`."""

import math
from collections.abc import Iterable, Sequence
from functools import cmp_to_key
from itertools import compress
from operator import itemgetter

import sympy
from flint import fmpq, fmpz
from sympy import Add, Basic, Expr, Integer, Mul, Pow, Rational
from sympy.core.function import AppliedUndef

from symrm.exact.numbers import from_fmpq

_canonical = cmp_to_key(Basic.compare)
_WORD_BITS = 64  # FLINT factors a number of this length in microseconds, or a millisecond at worst


def square_root(value: Expr) -> Expr:
    """Return what `sympy.sqrt` does, without its slow search for the square factors of a fraction.

    Examples
    --------
    >>> square_root(Rational(8, 3))
    2*sqrt(6)/3
    """
    if not value.is_Rational or value.p <= 0:
        return sympy.sqrt(value)
    tens = {prime: sympy.multiplicity(prime, value.q) for prime in (2, 5)}  # as a float has
    parts = value.p, value.q // math.prod(prime**k for prime, k in tens.items())
    if max(parts).bit_length() > _WORD_BITS:
        return sympy.sqrt(value)
    factors = [*tens.items(), *fmpz(parts[0]).factor(), *fmpz(parts[1]).factor()]
    radicand = math.prod(int(prime) for prime, k in factors if k % 2)
    coefficient = Rational(math.isqrt(value.p * value.q // radicand), value.q)
    if radicand == 1:
        return coefficient
    root = Pow(Integer(radicand), sympy.S.Half, evaluate=False)
    return root if coefficient == 1 else Mul._from_args((coefficient, root), True)


def unevaluated_quotient(top: Expr, bottom: Expr) -> Expr:
    """For a `Ring`: SymPy would first ask whether a sum below the line is infinite, slowly."""
    return Mul(top, Pow(bottom, -1, evaluate=False), evaluate=False)


def unevaluated_sum(*terms: Expr) -> Expr:
    """Return a sum on its way to FLINT. A process's first evaluated sum costs a large import."""
    return Add._from_args(terms, True)


def polynomial_expr(
    generators: Sequence[Expr], terms: Iterable[tuple[Sequence[int], fmpq]]
) -> Expr:
    """Return the sum of distinct non-zero terms, each a pair (exponents, coefficient)."""
    positions = range(len(generators))
    sparse = [
        ([(i, int(exponents[i])) for i in compress(positions, exponents)], from_fmpq(coefficient))
        for exponents, coefficient in terms
    ]
    powers = {(i, e): generators[i] ** e for i, e in {p for pairs, _ in sparse for p in pairs}}
    others = {pair: power for pair, power in powers.items() if not _is_inert(generators[pair[0]])}
    is_plain = len({i for i, _ in others}) < 2 and all(map(_is_power_of_sum, others.values()))
    if len(sparse) < 3 or not is_plain:
        return Add(*(Mul(number, *(powers[p] for p in pairs)) for pairs, number in sparse))

    # Nothing can combine, so all that `Add` and `Mul` would do is to sort their arguments.
    ordered = sorted(powers, key=lambda pair: _canonical(powers[pair]))
    rank = {pair: place for place, pair in enumerate(ordered)}
    factors = [powers[pair] for pair in ordered]
    kinds = sorted({type(number): number for _, number in sparse}.values(), key=_canonical)
    kind_rank = {type(number): place - len(kinds) for place, number in enumerate(kinds)}
    constant, singles, products = [], [], []
    for pairs, number in sparse:
        key = sorted([rank[pair] for pair in pairs])
        arguments = [factors[place] for place in key]
        if not key:
            constant.append(number)
            continue
        if number is not sympy.S.One:
            arguments.insert(0, number)
            key[:0] = kind_rank[type(number)], number.p, number.q
        if len(arguments) == 1:
            singles.append(arguments[0])
        else:
            products.append(((len(arguments), key), Mul._from_args(arguments, True)))
    products.sort(key=itemgetter(0))
    singles.sort(key=_canonical)
    # Arguments sort by class first, so the products stand together.
    split = sum(single.compare(products[0][1]) < 0 for single in singles) if products else 0
    middle = map(itemgetter(1), products)
    return Add._from_args([*constant, *singles[:split], *middle, *singles[split:]], True)


def _is_power_of_sum(power: Expr) -> bool:
    """Tell one with symbols, such as √(c + 1), which combines only with its own kind."""
    return bool(power.is_Pow and power.base.is_Add and power.base.free_symbols)


def _is_inert(generator: Expr) -> bool:
    return isinstance(generator, sympy.Symbol | sympy.Indexed | AppliedUndef | type(sympy.pi))
