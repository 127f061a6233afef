"""Split an expression in t at its kinks and jumps."""

from functools import cmp_to_key, lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple

import sympy
from sympy import Abs, Expr, Heaviside, Max, Min, oo
from sympy.core.relational import Relational

from symrm.exact.numbers import sign
from symrm.matrices.activations.formulas import t

_SWITCHES = (Abs, sympy.sign, Heaviside, Max, Min, Relational)
_STAIRS = (sympy.floor, sympy.ceiling, sympy.frac, sympy.Mod)
_INVERSES = {sympy.exp: sympy.log, sympy.tanh: sympy.atanh, sympy.sinh: sympy.asinh}


class Piece(NamedTuple):
    left: Expr
    right: Expr
    formula: Expr


class _UnsolvedError(Exception):
    """The kinks have no closed form, or their order depends on a parameter."""


@lru_cache(maxsize=256)
def pieces(expression: Expr) -> tuple[Piece, ...] | None:
    """Return intervals that cover the line, with a smooth formula on each, or None.

    Examples
    --------
    >>> [tuple(piece) for piece in pieces(Max(0, t - 1))]
    [(-oo, 1, 0), (1, oo, t - 1)]
    """
    if any(node.has(t) for node in expression.atoms(*_STAIRS)):
        return None
    try:
        return tuple(_split(Piece(-oo, oo, expression)))
    except _UnsolvedError:
        return None


def _split(piece: Piece) -> list[Piece]:
    """Resolve the innermost switch, then the others on each side of its zeros."""
    nodes = sympy.postorder_traversal(piece.formula)
    switch = next((node for node in nodes if isinstance(node, _SWITCHES) and node.has(t)), None)
    if switch is None:
        return [piece]
    zeros = {zero for gap in _deciding_values(switch) for zero in _zeros(gap)}
    inside = [x for x in zeros if _compare(piece.left, x) < 0 < _compare(piece.right, x)]
    cuts = [piece.left, *sorted(inside, key=cmp_to_key(_compare)), piece.right]
    found: list[Piece] = []
    for left, right in pairwise(cuts):
        branch = _branch(switch, _point_between(left, right))
        for part in _split(Piece(left, right, piece.formula.xreplace({switch: branch}))):
            if found and found[-1].formula == part.formula:
                part = part._replace(left=found.pop().left)
            found.append(part)
    return found


def _deciding_values(switch: Expr) -> list[Expr]:
    if isinstance(switch, Max | Min | Relational):
        return [first - second for first, second in combinations(switch.args, 2)]
    return [switch.args[0]]


@lru_cache(maxsize=1024)
def _zeros(value: Expr) -> list[Expr]:
    if not value.has(t):
        return []
    if not (slope := value.diff(t)).has(t) and value.is_polynomial(t):
        return [-value.xreplace({t: sympy.S.Zero}) / slope] if slope != 0 else []
    if value.free_symbols == {t} and value.is_polynomial(t):
        polynomial = sympy.Poly(value, t)
        if polynomial.domain.is_QQ or polynomial.domain.is_ZZ:
            return polynomial.real_roots()
    constant, varying = value.as_independent(t, as_Add=True)
    factor, function = varying.as_independent(t, as_Add=False)
    if function.func in _INVERSES and (level := -constant / factor).is_number:
        inner = _INVERSES[function.func](level)
        if inner.is_real is not None:  # if it is not real, that level is never reached
            return _zeros(function.args[0] - inner) if inner.is_real else []
    raise _UnsolvedError


def _compare(first: Expr, second: Expr) -> int:
    if first == -oo or second == oo:
        return -1
    if first == oo or second == -oo:
        return 1
    if (order := sign(first - second)) is None:
        raise _UnsolvedError
    return order


def _point_between(left: Expr, right: Expr) -> Expr:
    if left == -oo:
        return sympy.S.Zero if right == oo else right - 1
    return left + 1 if right == oo else (left + right) / 2


def _branch(switch: Expr, point: Expr) -> Expr:
    """Return what a switch is near a point; parameters may still have a say in it."""

    def at_point(value: Expr) -> Expr:
        return sympy.expand(value.xreplace({t: point}))

    def absolute(value: Expr) -> Expr:
        if (side := sign(here := at_point(value))) is not None:
            return side * value
        return Abs(here) * sympy.cancel(value / here)

    if isinstance(switch, Relational):
        return switch.func(at_point(switch.lhs - switch.rhs), 0)
    if isinstance(switch, Max | Min):
        best, *others = switch.args
        for other in others:
            distance = absolute(other - best) * (1 if isinstance(switch, Max) else -1)
            best = sympy.expand_mul((best + other + distance) / 2, deep=False)
        return best
    if isinstance(switch, Abs):
        return absolute(switch.args[0])
    return switch.func(at_point(switch.args[0]), *switch.args[1:])
