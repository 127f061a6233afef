"""Whole numbers that stand for the sizes of some expressions."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

import sympy
from sympy import Expr

from symrm.errors import InputError, UnsupportedError
from symrm.exact.symbols import n
from symrm.matrices.expression.tree import walk

if TYPE_CHECKING:
    from symrm.matrices.expression.matrix import Matrix

# A polynomial that vanishes on all matrices of this size without being 0 has thousands of words.
GENERIC = 12
_SYMBOL_TRIALS = 12  # values of the symbols, to meet each order of a few sizes
# Exact inverses take a cube of the dimension, so ratios are kept only this far.
_WIDEST_RATIO, _LARGEST, _LARGEST_PROPORTIONAL = 8, 10 * GENERIC, 50 * GENERIC


def dimension_function(
    matrices: Sequence[Matrix], uncut: Callable[[Expr], int]
) -> Callable[[Expr], int]:
    """Return a map from sizes to whole numbers in which blocks add up; `uncut` gives the rest."""
    cuts: dict[Expr, set[tuple[Expr, ...]]] = defaultdict(set)
    for node in walk(*matrices):
        for size, parts in node.cuts:
            cuts[size].add(parts)

    @cache
    def dimension(size: Expr) -> int:
        totals = {sum(map(dimension, parts)) for parts in cuts.get(size, ())}
        if len(totals) > 1:
            raise InputError(
                f"The block matrices with a side of {size} no longer fit once their parts are "
                f"rounded. Take an n at which the sizes are whole numbers."
            )
        return totals.pop() if totals else uncut(size)

    for size in cuts:
        dimension(size)
    return dimension


def ordered_dimensions(sizes: set[Expr]) -> Iterator[dict[Expr, int]]:
    """Yield dimensions in the order and roughly the ratios of the sizes, for values of symbols."""
    symbols = sorted(set().union(*(size.free_symbols for size in sizes)) - {n}, key=str)
    generator, seen = random.Random(0), set()
    for _ in range(_SYMBOL_TRIALS if symbols else 1):
        values = {symbol: sympy.Float(4 ** generator.uniform(-1, 1), 30) for symbol in symbols}
        numbers = {size: size.xreplace(values | {n: sympy.S.One}).evalf(30) for size in sizes}
        order = tuple(sorted(sizes, key=lambda size: (numbers[size], str(size))))
        if numbers[order[0]] > 0 and order not in seen:
            seen.add(order)
            dimensions = {order[0]: GENERIC}
            for smaller, size in pairwise(order):
                last, ratio = dimensions[smaller], numbers[size] / numbers[smaller]
                wanted = int(last * min(ratio, _WIDEST_RATIO) + 0.5)
                dimensions[size] = max(last + 1, min(wanted, _LARGEST))
            yield dimensions


def proportional_dimensions(matrices: Sequence[Matrix]) -> dict[Expr, int]:
    """Return dimensions in exactly the ratios of the sizes, for one value of the symbols."""
    sizes = {size for node in walk(*matrices) for size in node.shape}
    for value in (sympy.S.Half, sympy.Integer(2)):
        numbers = {size: size.xreplace(dict.fromkeys(size.free_symbols, value)) for size in sizes}
        if all(number.is_Rational and number > 0 for number in numbers.values()):
            unit = sympy.gcd_list(list(numbers.values()))
            unit /= sympy.ceiling(GENERIC * unit / min(numbers.values()))
            if max(numbers.values()) <= _LARGEST_PROPORTIONAL * unit:
                return {size: int(number / unit) for size, number in numbers.items()}
    raise UnsupportedError(
        "Block matrices that cut one side in different ways need simple ratios of sizes, but the "
        f"sizes here are {', '.join(sorted(map(str, sizes)))}."
    )
