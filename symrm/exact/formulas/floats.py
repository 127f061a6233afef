"""A formula on arrays of floats, with a running bound on each value's error."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
import sympy
from flint import acb, arb
from sympy import Expr, Symbol
from sympy.logic.boolalg import Boolean, BooleanFunction

from symrm.errors import SymrmError
from symrm.exact.formulas import pairs
from symrm.exact.formulas.cases import (
    NOT_REAL,
    Refusal,
    Unassumed,
    branches,
    comparison,
    first_branching,
)
from symrm.exact.formulas.enclosures import value_at
from symrm.exact.formulas.opaque import Opaque
from symrm.exact.state import working_bits

Array = Any  # real or complex, or one number for all points

_ULP, _UNDERFLOW = 2.0**-52, 1e-290
_BLOCK = 2**14  # points at a time, so that the temporary arrays stay in the cache
_NUDGE = 64  # times an argument's error: the change in the value then stands above its rounding
_TOLERANCE = 5e-13  # the bound on the relative error, half of what is promised
_PAIR_GAIN = 2.0**-48  # the error of a pair of floats over that of one float, generously


class _Bounded(NamedTuple):
    value: Array
    error: Array  # NaN or infinite where nothing is known


_UNKNOWN = _Bounded(np.float64("nan"), np.float64("nan"))


@cache
def _special(function: Any) -> Callable[..., Array] | None:
    from scipy import special

    return {
        sympy.erf: special.erf,
        sympy.erfc: special.erfc,
        sympy.gamma: special.gamma,
        sympy.loggamma: special.gammaln,
        sympy.betainc_regularized: lambda a, b, zero, x: special.betainc(a, b, x),
        # Γ overflows before SciPy's incomplete functions lose digits, which they do from a = 500.
        sympy.lowergamma: lambda a, x: special.gammainc(a, x) * special.gamma(a),
        sympy.uppergamma: lambda a, x: special.gammaincc(a, x) * special.gamma(a),
    }.get(function)


# These are exact, and change no faster than their arguments.
_CONTRACTIONS: dict[Any, Callable[..., Array]] = {
    sympy.Abs: np.abs,
    sympy.re: np.real,
    sympy.im: np.imag,
    sympy.Max: lambda *values: reduce(np.maximum, values),
    sympy.Min: lambda *values: reduce(np.minimum, values),
}
_ELEMENTARY: dict[Any, Callable[..., Array]] = {
    sympy.Pow: np.power,
    sympy.exp: np.exp,
    sympy.log: np.log,
    sympy.sin: np.sin,
    sympy.cos: np.cos,
    sympy.asin: np.arcsin,
    sympy.acos: np.arccos,
    sympy.atan: np.arctan,
    sympy.sinh: np.sinh,
    sympy.cosh: np.cosh,
    sympy.tanh: np.tanh,
    sympy.sign: np.sign,
    sympy.ceiling: np.ceil,
}


def trusted_floats(
    formula: Expr, exact: Mapping[Symbol, Expr], arrays: Mapping[Symbol, Array], size: int
) -> tuple[Array, Array]:
    """Return a formula's values, and where they are in doubt. Outside its domain they are NaN.

    Each symbol has one exact value, or a flat array of this size.
    """
    found, doubtful = np.full(size, np.nan), np.ones(size, bool)
    constant = _Constants(exact)
    pending = [(formula, np.arange(k, min(k + _BLOCK, size))) for k in range(0, size, _BLOCK)]
    with np.errstate(all="ignore"):
        while pending:
            case, index = pending.pop()
            block = _Block({s: x[index] for s, x in arrays.items()}, constant)
            if isinstance(case, Refusal):
                doubtful[index] = False
            elif options := _options(case):
                left = np.ones(index.size, bool)
                for option, condition in options:
                    holds, fails = block.decided(condition)
                    pending += [(option, index[left & holds])] if (left & holds).any() else []
                    left &= fails
            else:
                value, is_good = block.values(case, index.size)
                found = found.astype(np.result_type(found, value), copy=False)
                found[index], doubtful[index] = np.where(is_good, value, np.nan), ~is_good
    return found, doubtful


@lru_cache(maxsize=256)
def _options(formula: Expr) -> list[tuple[Expr, Boolean]]:
    """Return what a formula becomes in each case of its first distinction, if it makes any."""
    if (node := first_branching(formula)) is None:
        return []
    return [
        (value if isinstance(value, Refusal) else formula.xreplace({node: value}), condition)
        for value, condition in branches(node)
    ]


class _Constants(dict[Expr, pairs.Pair]):
    """The parts of a formula that are the same at all points, found once and in balls."""

    def __init__(self, values: Mapping[Symbol, Expr]) -> None:
        self._values = values

    def __missing__(self, node: Expr) -> pairs.Pair:
        try:
            ball = value_at(node, self._values, 53 if node.has(Opaque) else 110)
        except SymrmError:
            ball = arb("nan")
        nearest = complex if isinstance(ball, acb) else float
        high = nearest(ball)
        with working_bits(128):
            low = np.nan if node.has(Opaque) else nearest(ball - high)
        if high == 0 and not ball.is_zero():  # it underflows
            high = np.nan
        self[node] = np.array(high)[()], low
        return self[node]


class _Block:
    """Evaluates formulas without cases at some points."""

    def __init__(self, arrays: Mapping[Symbol, Array], constant: _Constants) -> None:
        self._arrays, self._constant = arrays, constant
        self._known: dict[Expr, _Bounded] = {}

    def values(self, formula: Expr, size: int) -> tuple[Array, Array]:
        """Return the values, and where they are good."""
        value, error = (np.array(np.broadcast_to(x, size)) for x in self._bounded(formula))
        is_good = np.isfinite(value) & (error <= _TOLERANCE * np.abs(value))
        # Where terms merely cancel, twice the digits mostly do.
        again = ~is_good & np.isfinite(error)
        if again.any():
            given = {s: (x[again], 0.0) for s, x in self._arrays.items()}
            sharper = pairs.evaluate(formula, given, self._constant.__getitem__)[0]
            value = value.astype(np.result_type(value, sharper), copy=False)
            value[again] = sharper
            is_good |= again & (error * _PAIR_GAIN <= _TOLERANCE * np.abs(value))
        return value, is_good

    def decided(self, condition: Boolean) -> tuple[Array, Array]:
        """Return where a condition surely holds, and where it surely fails."""
        if condition in (sympy.true, sympy.false):
            return np.bool_(condition is sympy.true), np.bool_(condition is sympy.false)
        if isinstance(condition, sympy.Not):
            return self.decided(condition.args[0])[::-1]
        if isinstance(condition, sympy.And | sympy.Or):
            order = 1 if isinstance(condition, sympy.And) else -1
            each, one = zip(*(self.decided(part)[::order] for part in condition.args), strict=True)
            return (reduce(np.logical_and, each), reduce(np.logical_or, one))[::order]
        if isinstance(condition, BooleanFunction):
            return self.decided(condition.to_nnf(simplify=False))
        margin, signs = comparison(condition)
        value, error = self._bounded(margin)
        sign, is_sure = np.sign(value.real), (np.abs(value.real) > error) | (error == 0)
        if np.iscomplexobj(value):
            sign = np.where(value.imag == 0, sign, NOT_REAL)
            is_sure = np.where(value.imag == 0, is_sure, np.abs(value.imag) > error)
        holds = reduce(np.logical_or, (sign == allowed for allowed in signs))
        return is_sure & holds, is_sure & ~holds

    def _bounded(self, node: Expr) -> _Bounded:
        if node not in self._known:
            self._known[node] = self._computed(node)
        return self._known[node]

    def _computed(self, node: Expr) -> _Bounded:
        if node in self._arrays:
            # A float stands for the decimal that it prints as, which is within half a unit of it.
            value = self._arrays[node]
            is_exact = (2 * value == np.round(2 * value)) & (np.abs(value) < 2**51)
            return _Bounded(value, np.where(is_exact, 0, _half_unit(value)))
        if node.free_symbols.isdisjoint(self._arrays):
            value, low = self._constant[node]
            return _Bounded(value, np.float64(0) if low == 0 else _half_unit(value))
        if (kind := node.func) is Unassumed:
            return self._bounded(node.args[0])
        if node.is_Add or node.is_Mul:
            return reduce(_sum if node.is_Add else _product, map(self._bounded, node.args))
        if node.is_Pow and node.exp.is_Rational:
            return _power(self._bounded(node.base), float(node.exp))
        if (function := _CONTRACTIONS.get(kind) or _ELEMENTARY.get(kind) or _special(kind)) is None:
            return _UNKNOWN
        arguments, errors = zip(*map(self._bounded, node.args), strict=True)
        if kind in (sympy.re, sympy.im, sympy.Abs) or not any(map(np.iscomplexobj, arguments)):
            value = function(*arguments)
            if kind is sympy.im:  # a part that is 0 comes from real numbers alone
                return _Bounded(value, np.where(value == 0, 0, 1) * errors[0])
            if kind in _CONTRACTIONS:
                return _Bounded(value, reduce(np.maximum, errors))
            return _Bounded(value, _error(function, value, arguments, errors, kind in _ELEMENTARY))
        return _UNKNOWN


def _half_unit(value: Array) -> Array:
    return _ULP / 2 * np.abs(value) + np.finfo(float).smallest_subnormal


def _sum(a: _Bounded, b: _Bounded) -> _Bounded:
    value = a.value + b.value
    return _Bounded(value, a.error + b.error + _ULP / 2 * np.abs(value))


def _product(a: _Bounded, b: _Bounded) -> _Bounded:
    value, first, second = a.value * b.value, np.abs(a.value), np.abs(b.value)
    error = (first + a.error) * b.error + second * a.error + _ULP * np.abs(value)
    has_zero = (first + a.error == 0) | (second + b.error == 0)
    return _Bounded(value, error + _UNDERFLOW * ~has_zero)


def _power(base: _Bounded, exponent: float) -> _Bounded:
    x, error = base
    if not exponent.is_integer() and (np.iscomplexobj(x) or (x < -error).any()):
        x = x + 0j  # this also turns an imaginary part of -0.0, below the cut, into 0.0
        is_across = (x.real < 0) & (x.imag != 0) & (np.abs(x.imag) <= error)
        error = np.where(is_across, np.nan, error)
    value = np.sqrt(x) ** int(2 * exponent) if exponent % 1 == 0.5 else x**exponent
    # To first order the relative error is multiplied by the exponent; the rest is under a third.
    spread = np.where(error == 0, 0, max(abs(exponent), 1) * error / np.abs(x))
    rounding = _ULP * (1 + 2 * abs(exponent))
    if 2 * exponent % 1:  # the exponent itself is rounded
        rounding = rounding * (1 + np.abs(np.log(np.abs(x))))
    relative = np.where(spread < 1 / 8, 4 / 3 * min(abs(exponent), 1) * spread + rounding, np.inf)
    return _Bounded(value, relative * np.abs(value) + _UNDERFLOW * (x != 0))


def _error(
    function: Callable[..., Array], value: Array, arguments: Any, errors: Any, is_elementary: bool
) -> Array:
    """Estimate a function's error: its own rounding, and how far its arguments' errors move it."""
    total = _ULP * np.abs(value)
    if not is_elementary:  # measured against balls
        total *= 200 + 3 * np.abs(np.log(np.abs(value))) + 3 * np.minimum(arguments[0], 200)
        errors = (*errors[:-1], errors[-1] + _ULP * np.abs(arguments[-1]))
    for index, error in enumerate(errors):
        if np.any(error):
            # A step function moves on one side only, and by its whole step.
            is_step = function in (np.sign, np.ceil)
            for nudge in (-2, 2) if is_step else (_NUDGE,):
                moved = [x + nudge * error if k == index else x for k, x in enumerate(arguments)]
                total = total + np.abs(function(*moved) - value) / abs(nudge)
    return total + _UNDERFLOW
