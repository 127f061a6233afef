"""Where a formula may jump, bend or peak, read off the formula itself.

A feature of g(u(t)) lies where the inner function u passes a level that matters to g: 0 for a
comparison or |u|, the whole numbers for ⌊u⌋, and a few sizes for a smooth g such as exp or tanh.
Those equations are solved exactly if u is rational in t between its own kinks. Otherwise they are
solved by bisection, from a grid that holds the extremes of u and the landmarks of its parts.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import combinations, islice
from typing import Any

import numpy as np
import sympy
from flint import arb
from sympy import Abs, Expr, Max, Min, Piecewise, Symbol
from sympy.core.relational import Relational
from sympy.printing.numpy import SciPyPrinter

from symrm.errors import AccuracyError
from symrm.exact.arrays import as_floats
from symrm.exact.balls import to_rational
from symrm.exact.constants import CODE_DIGITS, ball_of, with_float_constants
from symrm.exact.numbers import to_sympy
from symrm.exact.precise import ComputedReal
from symrm.exact.rings import Ring
from symrm.exact.roots import in_radicals, irreducible_roots, univariate
from symrm.exact.state import current_bits, working_bits
from symrm.numerics.arrays import FloatArray
from symrm.numerics.scalar_roots import secant_root

_KINKED = (Abs, sympy.sign, sympy.Heaviside, sympy.log)
_WAVES = (sympy.sin, sympy.cos, sympy.tan)
# A smooth function changes where its argument is of order 1. By the last of these sizes, exp(−u)
# is negligible even at a thousand digits.
_SIZES = np.array([-4096.0, -512, -64, -8, -1, 0, 1, 8, 64, 512, 4096])
_PEAKED_POWER = 32  # from here on, a power of a smooth function is a narrow peak
_MOST_BRANCHES = 64  # of one inner function; beyond that, bisection is quicker than solving each
_MOST_POINTS = 50_000  # one inner function may have infinitely many landmarks
_PARTS, _ROUNDS = 32, 13  # into which a bracket is cut, and how often: 32¹³ exceeds the floats
_FLOAT_NOISE = 2**20  # rounding may move a zero by so many ulps, if u is flat there
_SIGN_BIT = np.uint64(2**63)


@dataclass
class Landmarks:
    """The points at which to look at a function."""

    exact: set[Expr] = field(default_factory=set)  # break points: it may not be smooth there
    bracketed: list[tuple[Expr, float, float]] = field(default_factory=list)  # u, low, high
    peaks: list[FloatArray] = field(default_factory=list)  # a group for each smooth inner function
    is_complete: bool = True  # False if a search on a grid had a part in it

    @property
    def breaks(self) -> FloatArray:
        """The break points in order; two of them may round to one float."""
        exact = as_floats(list(self.exact), "A break point", finite=False)
        return np.sort([*exact, *(high for _, _, high in self.bracketed)])

    @property
    def points(self) -> FloatArray:
        """All the landmarks in order, with a point between each two."""
        points = np.unique(np.concatenate([self.breaks, *self.peaks]))
        points = points[np.isfinite(points)]
        return np.union1d(points, points[:-1] / 2 + points[1:] / 2)


def landmarks(formula: Expr, variable: Symbol, grid: FloatArray) -> Landmarks:
    """Return the landmarks of a formula; those without a closed form, within a sorted grid.

    Examples
    --------
    >>> t = Symbol("t", real=True)
    >>> landmarks(abs(abs(t) - 1), t, np.linspace(-5, 5, 11)).breaks
    array([-1.,  0.,  1.])
    """
    search = _Search(variable, grid)
    with np.errstate(all="ignore"):
        for node in dict.fromkeys(sympy.postorder_traversal(formula)):
            if node.args and node.has(variable):
                search.visit(node)
    return search.found


class _Printer(SciPyPrinter):
    def doprint(self, expr: Expr) -> str:
        """Print one expression. SymPy's own method first loads all that it needs for statements."""
        return str(self._print(expr))


@lru_cache(maxsize=256)
def on_floats(formula: Expr, variable: Symbol | tuple[Symbol, ...]) -> Callable[..., Any]:
    """Compile a formula for NumPy arrays."""
    # Naming the printer spares the import of all of NumPy's and SciPy's submodules.
    printer = _Printer({"fully_qualified_modules": False, "allow_unknown_functions": True})
    # The printer would cut a float to 15 digits.
    floats = {x: sympy.Float(x, CODE_DIGITS) for x in formula.atoms(sympy.Float)}
    undefined = {sympy.zoo: sympy.nan}  # as in the case of 1/f in which f is 0
    formula = with_float_constants(formula.xreplace(floats | undefined), CODE_DIGITS)
    rare = {x.func for x in formula.atoms(sympy.Function) if not _is_printed(printer, x)}
    own = {kind.__name__: np.vectorize(partial(_by_sympy, kind), [complex]) for kind in rare}
    given = variable if isinstance(variable, tuple) else (variable,)
    names = {x: Symbol(f"_x{k}") for k, x in enumerate(given)}  # SymPy's renaming is far slower
    code = formula.xreplace(names)
    return sympy.lambdify([*names.values()], code, [own], printer, docstring_limit=0)


def _is_printed(printer: Any, call: Expr) -> bool:
    return hasattr(printer, f"_print_{type(call).__name__}") or hasattr(call, "_imp_")


def _by_sympy(kind: Any, *arguments: Any) -> complex:
    """Evaluate a function that NumPy and SciPy lack."""
    value = kind(*map(sympy.sympify, arguments)).evalf()
    return complex(value) if value.is_finite else math.nan


def without_floats(formula: Expr) -> Expr:
    """Return a formula with each float as the number that it stands for."""
    return formula.xreplace({x: to_sympy(x, "A constant") for x in formula.atoms(sympy.Float)})


class _Search:
    def __init__(self, variable: Symbol, grid: FloatArray) -> None:
        self._t, self._grid, self.found = variable, grid, Landmarks()

    def visit(self, node: Expr) -> None:
        first = node.args[0]
        if isinstance(node, Relational | Max | Min):
            for left, right in combinations(node.args, 2):
                self._zeros(without_floats(left) - without_floats(right))
        elif isinstance(node, _KINKED):
            self._zeros(without_floats(first))
        elif isinstance(node, sympy.SingularityFunction):
            self._zeros(without_floats(first - node.args[1]))
        elif isinstance(node, sympy.floor | sympy.ceiling | sympy.frac | sympy.Mod):
            self._steps(without_floats(first / node.args[1] if node.args[1:] else first))
        elif node.is_Pow and node.exp.has(self._t):
            self._peaks(node.exp * sympy.log(abs(first)))
        elif node.is_Pow and not (node.exp.is_Integer and 0 < node.exp < _PEAKED_POWER):
            self._zeros(without_floats(first))
            self._peaks(first)
        elif isinstance(node, sympy.Function) and not isinstance(node, Piecewise):
            for argument in node.args:
                self._peaks(argument)

    def _zeros(self, inner: Expr) -> None:
        if not inner.has(self._t) or inner.has(sympy.oo, -sympy.oo):
            return
        branches = list(islice(_branches(inner, self._t), _MOST_BRANCHES + 1))
        for branch in branches if len(branches) <= _MOST_BRANCHES else [inner]:
            if (zeros := _exact_zeros(branch, self._t)) is not None:
                self.found.exact.update(zeros)
            else:
                self.found.bracketed += [(branch, a, b) for a, b in self._changes(branch, np.sign)]

    def _steps(self, inner: Expr) -> None:
        for low, high in self._changes(inner, np.floor):
            level = np.floor(self._function(inner)(np.array([low, high]))).max()
            self.found.bracketed.append((inner - int(level), low, high))

    def _peaks(self, inner: Expr) -> None:
        if not (isinstance(inner, Expr) and inner.has(self._t)):
            return
        if (line := _line(inner, self._t)) is not None:
            slope, offset = map(complex, line)
            self.found.peaks.append(((_SIZES - offset) / slope).real)
        else:
            passes = [high for _, high in self._changes(inner, _SIZES.searchsorted)]
            extremes = _extremes(self._function(inner), self._grid_for(inner))
            self.found.peaks.append(np.union1d(passes, extremes))

    def _function(self, inner: Expr) -> Callable[[FloatArray], FloatArray]:
        function = on_floats(inner, self._t)
        return lambda x: np.real(function(x)) + np.zeros_like(x)

    def _grid_for(self, inner: Expr) -> FloatArray:
        """Add what the parts of a function show: their landmarks, zeros and quarter periods."""
        lines = (_line(node, self._t) for node in inner.atoms(sympy.Add))
        zeros = np.sort([-complex(line[1] / line[0]).real for line in lines if line is not None])
        grid = np.concatenate([self.found.points, zeros, zeros[:-1] / 2 + zeros[1:] / 2])
        grid = np.concatenate([grid, np.nextafter(grid, -np.inf), np.nextafter(grid, np.inf)])
        grid = np.union1d(self._grid, grid[(grid > self._grid[0]) & (grid < self._grid[-1])])
        for wave in inner.atoms(*_WAVES):
            quarter = self._function(sympy.floor(wave.args[0] * 2 / sympy.pi, evaluate=False))
            grid = np.union1d(grid, _brackets(quarter, grid))
        return grid

    def _changes(self, inner: Expr, label: Callable[[Any], Any]) -> list[list[float]]:
        """Return the pairs of neighbouring floats between which a label of u changes."""
        self.found.is_complete = False
        function, grid = self._function(inner), self._grid_for(inner)
        grid = np.union1d(grid, _extremes(function, grid))

        def labels(x: FloatArray) -> FloatArray:
            values = function(x)
            return np.where(np.isfinite(values), label(values), np.nan)

        brackets = _brackets(labels, grid)
        # Through an exact 0 the sign changes twice, at one break point.
        repeated = np.append(False, brackets[1:, 0] == brackets[:-1, 1])[: len(brackets)]
        return brackets[~repeated].tolist()


def _branches(inner: Expr, t: Symbol) -> Iterator[Expr]:
    """Yield the smooth formulas of which a function with kinks is pieced together."""
    nodes = (node for node in sympy.preorder_traversal(inner) if node.has(t))
    node = next((x for x in nodes if isinstance(x, Abs | Max | Min | Piecewise)), None)
    if node is None or (isinstance(node, Abs) and node.has(sympy.I)):
        yield inner
        return
    if isinstance(node, Piecewise):
        choices = [case.expr for case in node.args]
    else:
        choices = [node.args[0], -node.args[0]] if isinstance(node, Abs) else list(node.args)
    for choice in choices:
        yield from _branches(inner.xreplace({node: choice}), t)


def _line(inner: Expr, t: Symbol) -> tuple[Expr, Expr] | None:
    """Return the slope and the offset of a function that is plainly linear."""
    if inner == t:
        return sympy.S.One, sympy.S.Zero
    varying = [part for part in inner.args if part.has(t)]
    if not (inner.is_Add or inner.is_Mul) or len(varying) != 1:
        return None
    if (line := _line(varying[0], t)) is None:
        return None
    rest = inner.func(*(part for part in inner.args if part is not varying[0]))
    return (line[0], line[1] + rest) if inner.is_Add else (line[0] * rest, line[1] * rest)


def _exact_zeros(inner: Expr, t: Symbol) -> list[Expr] | None:
    """Return the real zeros of a rational function, and None for any other."""
    if not inner.has(t) or inner.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
        return []
    if (line := _line(inner, t)) is not None:
        return [zero] if (zero := -line[1] / line[0]).is_extended_real else []
    ring = Ring([inner], [t])
    if inner.has(sympy.I) or any(parameter.has(t) for parameter in ring.parameters):
        return None
    factors = (factor for factor, _ in ring.fraction(inner)[0].factor()[1])
    moving = (univariate(factor, ring) for factor in factors if factor.degrees()[0] > 0)
    # In radicals, as a formula writes them, so that one point is not listed in two forms.
    return [in_radicals(zero) for factor in moving for zero in irreducible_roots(factor)[0]]


def _ranks(x: FloatArray) -> Any:
    """Number the floats in order, so that bisection ends after 64 halvings at any scale."""
    bits = x.view(np.uint64)
    return np.where(bits >= _SIGN_BIT, ~bits, bits + _SIGN_BIT)


def _between(low: FloatArray, high: FloatArray) -> FloatArray:
    """Return a row of floats from each low to its high, both included."""
    start, stop = _ranks(low.copy())[:, None], _ranks(high.copy())[:, None]
    steps = (stop - start) // np.uint64(_PARTS) + np.uint64(1)
    ranks = np.minimum(start + steps * np.arange(_PARTS + 1, dtype=np.uint64), stop)
    return np.where(ranks >= _SIGN_BIT, ranks - _SIGN_BIT, ~ranks).view(np.float64)


def _brackets(label: Callable[[FloatArray], FloatArray], grid: FloatArray) -> FloatArray:
    """Return the pairs of neighbouring floats with different labels, in order."""
    points = grid[None, :]
    for _ in range(_ROUNDS + 1):
        changes = np.abs(np.diff(label(points))) > 0  # False beside NaN
        low, high = points[:, :-1][changes], points[:, 1:][changes]
        kept = np.sort(np.argsort(np.abs(low - grid[len(grid) // 2]))[:_MOST_POINTS])
        low, high = low[kept], high[kept]
        if (np.nextafter(low, np.inf) >= high).all():
            break
        points = _between(low, high)
    return np.column_stack([low, high])


def _extremes(function: Callable[[FloatArray], FloatArray], grid: FloatArray) -> FloatArray:
    """Return the local extremes that a grid shows, each narrowed down to one float."""
    slopes = np.sign(np.diff(function(grid)))
    moving = np.flatnonzero(np.abs(slopes) == 1)
    turns = np.flatnonzero(np.diff(slopes[moving]))
    low, high, side = grid[moving[turns]], grid[moving[turns + 1] + 1], slopes[moving[turns], None]
    best, rows = grid[moving[turns] + 1], np.arange(len(turns))
    for _ in range(_ROUNDS if len(turns) else 0):  # each round leaves a sixteenth
        points = np.sort(np.column_stack([np.linspace(low, high, _PARTS, axis=1), best]))
        place = np.nan_to_num(side * function(points), nan=-np.inf).argmax(axis=1)
        best = points[rows, place]
        low, high = (
            points[rows, np.maximum(place - 1, 0)],
            points[rows, np.minimum(place + 1, _PARTS)],
        )
    return best


def exact_breaks(found: Landmarks, variable: Symbol) -> Iterator[Expr]:
    """Yield the break points as numbers that evaluate to any precision."""
    yield from found.exact
    for inner, low, high in found.bracketed:
        if (zeros := _exact_zeros(inner, variable)) is not None:
            yield from zeros
        elif simple := [
            x for x in map(to_sympy, (low, high), "xx") if inner.subs(variable, x) == 0
        ]:
            yield simple[0]
        else:
            zero = ComputedReal(_zero_near, inner, variable, high)
            try:
                float(zero)
            except AccuracyError:  # u jumps over 0, at a break point of one of its own parts
                if inner.subs(variable, 0) == 0:  # or it underflows on its way to a zero at 0
                    yield sympy.S.Zero
                continue
            yield zero


def _zero_near(inner: Expr, variable: Symbol, start: float) -> arb:
    """Refine a simple zero by the secant method, and confirm it by the change of sign."""

    def function(x: arb) -> arb:
        return ball_of(inner.xreplace({variable: to_rational(x)})).real

    radius, step = arb(abs(start)) / 2 ** current_bits(), math.ulp(start)
    with working_bits(2 * current_bits()):
        before, reach = arb(start) - step / 2, step * _FLOAT_NOISE
        zero = secant_root(function, before, arb(start), absolute=radius / 4, reach=reach)
        if zero is not None and function(zero - radius) * function(zero + radius) < 0:
            return zero + arb(0, radius.mid())
    raise AccuracyError(f"The zero of {inner} near {start} could not be refined.")
