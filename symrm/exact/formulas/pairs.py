"""Sums, products and square roots on arrays at twice the precision of a float.

A number is an unevaluated sum of two floats, real or complex, as in Dekker's arithmetic.
"""

from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any

import numpy as np
from sympy import Abs, Expr, Symbol

from symrm.exact.formulas.cases import Unassumed

Pair = tuple[Any, Any]

_SPLITTER = 2.0**27 + 1  # cuts a float into halves whose products are exact


def _exact_sum(a: Any, b: Any) -> Pair:
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


def _halves(a: Any) -> Pair:
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high


def _add(a: Pair, b: Pair) -> Pair:
    high, low = _exact_sum(a[0], b[0])
    return _exact_sum(high, low + (a[1] + b[1]))


def _multiply(a: Pair, b: Pair) -> Pair:
    if np.iscomplexobj(a[0]):  # a real factor acts on each part of the other alone
        real, imaginary = (_multiply((part(a[0]), part(a[1])), b) for part in (np.real, np.imag))
        return _add(real, (1j * imaginary[0], 1j * imaginary[1]))
    high, (p, q), (r, s) = a[0] * b[0], _halves(a[0]), _halves(b[0])
    low = ((p * r - high) + p * s + q * r) + q * s
    return _exact_sum(high, low + (a[0] * b[1] + a[1] * b[0]))


def _inverse(a: Pair) -> Pair:
    """One step of Newton's method from the float's inverse."""
    guess = 1 / a[0]
    miss = _add((1.0, 0.0), _multiply(a, (-guess, 0.0)))
    return _exact_sum(guess, guess * miss[0])


def _square_root(a: Pair) -> Pair:
    guess = np.sqrt(a[0] + 0j if np.iscomplexobj(a[0]) or (a[0] < 0).any() else a[0])
    miss = _add(a, _multiply((guess, 0.0), (-guess, 0.0)))
    return _exact_sum(guess, miss[0] / (2 * guess))


def _power(a: Pair, exponent: int) -> Pair:
    if exponent < 0:
        return _inverse(_power(a, -exponent))
    if exponent == 1:
        return a
    even = _power(_multiply(a, a), exponent // 2)
    return _multiply(even, a) if exponent % 2 else even


def evaluate(formula: Expr, given: Mapping[Symbol, Pair], constant: Callable[[Expr], Pair]) -> Pair:
    """Return a formula's values, or NaN if it needs other functions."""

    @cache
    def value(node: Expr) -> Pair:
        if node in given:
            return given[node]
        if node.free_symbols.isdisjoint(given):
            return constant(node)
        if node.is_Add or node.is_Mul:
            return reduce(_add if node.is_Add else _multiply, map(value, node.args))
        if node.is_Pow and node.exp.is_Rational and node.exp.q <= 2:
            base = value(node.base)
            return _power(base if node.exp.q == 1 else _square_root(base), node.exp.p)
        if isinstance(node, Unassumed):
            return value(node.args[0])
        if isinstance(node, Abs) and not np.iscomplexobj(value(node.args[0])[0]):
            high, low = value(node.args[0])
            return np.abs(high), np.sign(high) * low
        return np.nan, np.nan

    return value(formula)
