"""The normalised trace of a rational limit expression: a closed form, or else a `LimitTrace`."""

import pickle
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from math import comb, prod
from typing import Any

import numpy as np
import sympy
from flint import acb
from sympy import Expr, Symbol
from sympy.core.expr import AtomicExpr

from symrm.errors import AccuracyError, NoEquationError, SizeLimitError
from symrm.exact.balls import to_acb
from symrm.exact.numbers import as_exact, sign
from symrm.exact.precise import Unordered
from symrm.exact.state import cached_property, working_bits
from symrm.exact.typesetting import scalar_latex
from symrm.laws import Discrete
from symrm.laws.value import VARIABLE
from symrm.limits.letters import small_pencil
from symrm.limits.moments import exact_moments
from symrm.limits.positivity import inverses_have_ridges
from symrm.limits.rewriting import as_function, holds
from symrm.limits.scaling import displayed
from symrm.limits.trace_formulas import closed_form, holds_elsewhere
from symrm.limits.trace_numbers import evaluate, settled
from symrm.limits.trace_system import FixedPointSystem, fixed_points, solved_system
from symrm.matrices.ensembles import Invariant, Wishart, leaves
from symrm.matrices.expression import Inverse, Matrix, split_coefficient, split_exponent


def limit_trace(matrix: Matrix) -> Expr:
    """Return the trace of a rational limit expression whose inverses are bounded."""
    coefficient, rest = split_coefficient(matrix)
    base, exponent = split_exponent(rest)
    if exponent > 8 and not holds(base, Inverse):
        return coefficient * exact_moments(small_pencil(base), exponent)[-1]
    held = LimitTrace(_Held(matrix), *_symbols(matrix))
    try:
        system, sample = solved_system(matrix)
    except (SizeLimitError, NoEquationError):
        if not holds(matrix, Inverse):
            raise
        return _without_system(matrix, held)
    formula = None
    with suppress(*([SizeLimitError, NoEquationError] if holds(matrix, Inverse) else [])):
        formula = closed_form(system, sample)
    if formula is None:
        return held
    if not matrix.free_symbols or not holds(matrix, Inverse):
        return formula
    if not inverses_have_ridges(matrix) and not holds_elsewhere(formula, matrix, system, sample):
        return held
    # On the other side of the spectrum a square root has the other sign.
    unsigned = [s > 0 for s in _symbols(matrix) if sign(s) is None and s not in _sizes(matrix)]
    if unsigned and system.unknowns:
        return sympy.Piecewise((formula, sympy.And(*unsigned)), (held, True))
    return formula


def _without_system(matrix: Matrix, held: Expr) -> Expr:
    base, function = as_function(matrix, VARIABLE)
    if (
        isinstance(base, Invariant)
        and isinstance(base.law, Discrete)
        and len(base.law.points) <= 64
    ):
        atoms = base.law.atoms().items()
        total = sympy.Add(*(mass * function.xreplace({VARIABLE: t}) for t, mass in atoms))
        if total.is_Rational:
            return total
    # Evaluating it refuses a trace that does not exist.
    return sympy.S.Zero if not matrix.free_symbols and evaluate(matrix, 64) == 0 else held


def _symbols(matrix: Matrix) -> list[Symbol]:
    return sorted(matrix.free_symbols, key=sympy.default_sort_key)


def _sizes(matrix: Matrix) -> set[Symbol]:
    """Return the symbols that can only be positive, since they are sizes or ratios."""
    ensembles = leaves(matrix).values()
    sizes = [size for leaf in ensembles for size in leaf.shape]
    sizes += [leaf.ratio for leaf in ensembles if isinstance(leaf, Wishart)]
    return set().union(*(size.free_symbols for size in sizes))


class _Held(AtomicExpr):
    """A matrix expression inside a SymPy one, with the order of a derivative for each symbol."""

    is_commutative = is_number = True
    matrix: Matrix
    orders: tuple[int, ...]

    def __new__(cls, matrix: Matrix, orders: tuple[int, ...] = ()) -> "_Held":
        held = super().__new__(cls)
        held.matrix, held.orders = matrix, orders or (0,) * len(matrix.free_symbols)
        return held

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.matrix, self.orders

    def _hashable_content(self) -> tuple[Any, ...]:
        return Unordered(self.matrix), self.orders

    def _sympystr(self, printer: Any) -> str:
        return repr(displayed(self.matrix))

    def at(self, values: Sequence[Expr]) -> Matrix:
        pairs = zip(_symbols(self.matrix), values, strict=True)
        changed = {symbol: (sympy.Dummy(), value) for symbol, value in pairs if symbol != value}
        # As in any SymPy expression, a positive symbol may be given the value 0.
        unbound = self.matrix.subs({symbol: dummy for symbol, (dummy, _) in changed.items()})
        matrix: Matrix = unbound.subs(dict(changed.values()))
        return matrix

    def value(self, values: Sequence[Expr], bits: int) -> acb:
        if not any(self.orders):
            return evaluate(self.at(values), bits)
        exact = [as_exact(value, "A value") for value in values]
        return settled(partial(self._difference, exact), bits)

    def _difference(self, values: list[Expr], bits: int) -> acb:
        """Return the central difference quotient, whose error is the square of its step."""
        steps = [(abs(value) or sympy.S.One) / 2 ** (bits // 2) for value in values]
        bits += sum(self.orders) * bits // 2
        total = acb(0)
        with working_bits(bits):
            for places in product(*(range(order + 1) for order in self.orders)):
                axes = list(zip(self.orders, places, steps, values, strict=True))
                weight = prod(comb(k, j) * (-1) ** j / (2 * h) ** k for k, j, h, _ in axes)
                moved = self.at([x + (k - 2 * j) * h for k, j, h, x in axes])
                total += to_acb(weight) * evaluate(moved, bits)
            return total.mid()


def lambdified(held: bytes, *values: Any) -> Any:
    """Evaluate a `LimitTrace` on numbers or arrays, in code that ``sympy.lambdify`` wrote."""
    own = pickle.loads(held)

    def one(*numbers: Any) -> complex:
        return complex(LimitTrace(own, *(as_exact(x, "A value") for x in numbers)))

    found = np.vectorize(one, [complex])(*values) if values else np.array(one())
    return (found if found.imag.any() else found.real)[()]


class LimitTrace(Expr):
    """An exact trace without a closed form. It works as any SymPy expression does.

    It shows its defining equations. ``subs`` gives values to its symbols, and ``float`` or
    ``sympy.N(…, digits)`` then evaluate it, on the branch that is right for those values.
    """

    is_commutative = True

    @cached_property
    def _matrix(self) -> Matrix:
        if any(self.args[0].orders):
            raise NoEquationError(
                "The derivative of a LimitTrace has values but no equations of its own. "
                "Differentiate the system() of the trace."
            )
        matrix: Matrix = self.args[0].at(self.args[1:])
        return matrix

    def __getstate__(self) -> None:
        return None

    def system(self) -> FixedPointSystem:
        """Return the scalar equations that define the trace."""
        return fixed_points(self._matrix)

    def equation(self, variable: Symbol) -> Expr:
        """Return the irreducible polynomial in `variable` that has the trace as a root."""
        system = solved_system(self._matrix)[0]
        polynomial = system.field.ring.to_expr(system.eliminant())
        return sympy.collect(polynomial.xreplace({system.result: variable}), variable)

    def doit(self, **hints: Any) -> Expr:
        """Return a closed form, if there is one for the values that the symbols have been given."""
        return self if any(self.args[0].orders) else limit_trace(self._matrix)

    def _eval_derivative(self, symbol: Symbol) -> Expr:
        held, *values = self.args
        terms = []
        for index, value in enumerate(values):
            orders = tuple(order + (k == index) for k, order in enumerate(held.orders))
            terms.append(value.diff(symbol) * LimitTrace(_Held(held.matrix, orders), *values))
        return sympy.Add(*terms)

    def _pythoncode(self, printer: Any) -> str:
        arguments = [repr(pickle.dumps(self.args[0])), *map(printer._print, self.args[1:])]
        return f"{printer._module_format(f'{__name__}.lambdified')}({', '.join(arguments)})"

    _numpycode = _pythoncode

    def _eval_simplify(self, **options: Any) -> Expr:
        return self

    def _eval_evalf(self, prec: int) -> Expr | None:
        if self.free_symbols:
            return None
        ball = self.args[0].value(self.args[1:], max(prec, 64))
        with working_bits(prec + 16):
            floor = abs(ball) / 2 ** (prec + 8)
            parts = (
                x.mid().man_exp() if abs(x) > floor else (0, 0) for x in (ball.real, ball.imag)
            )
            real, imaginary = (
                sympy.Float(int(m) * sympy.S(2) ** int(e), precision=prec) for m, e in parts
            )
        return real + sympy.I * imaginary if imaginary else real

    def _described(self, show: Any, dots: str) -> tuple[str, list[str]]:
        """Return what the trace is of and what it equals, and the equations of its unknowns."""
        held, *values = self.args
        digits = [] if self.free_symbols else [show(self.evalf(17)) + dots]
        if any(held.orders):
            symbols = _symbols(held.matrix)
            wrt = [show(s) for s, k in zip(symbols, held.orders, strict=True) for _ in range(k)]
            source = f"diff(tr({show(displayed(held.matrix))}), {', '.join(wrt)})"
            given = (
                f"{show(s)} = {show(x)}" for s, x in zip(symbols, values, strict=True) if s != x
            )
            return " = ".join([*digits, source]), list(given)
        sides, equations = [*digits, f"tr({show(displayed(self._matrix))})"], []
        with suppress(SizeLimitError, NoEquationError, AccuracyError):
            system = self.system()
            if system.value is not None and sympy.count_ops(system.value) < 100:
                sides.append(show(system.value))
            equations = [f"{show(x.lhs)} = {show(x.rhs)}" for x in system.equations]
        return " = ".join(sides), equations

    def _sympystr(self, printer: Any) -> str:
        value, equations = self._described(str, "…")
        return f"LimitTrace({value}{', where ' * bool(equations)}{' and '.join(equations)})"

    def _pretty(self, printer: Any) -> Any:
        return printer._print(Symbol(self._sympystr(printer)))

    def _latex(self, printer: Any) -> str:
        value, equations = self._described(scalar_latex, r"\ldots")
        lines = r",\ ".join(equations)
        return r"\left[" + value + (rf"\ \middle|\ {lines}" if lines else "") + r"\right]"
