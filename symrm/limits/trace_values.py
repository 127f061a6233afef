"""The normalised trace of a rational limit expression: a closed form, or else a `LimitTrace`."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import sympy
from sympy import Expr, Symbol
from sympy.core.expr import AtomicExpr

from symrm.errors import AccuracyError, NoEquationError, SizeLimitError
from symrm.exact.numbers import sign
from symrm.exact.precise import Unordered
from symrm.exact.state import working_bits
from symrm.exact.typesetting import scalar_latex
from symrm.limits.letters import small_pencil
from symrm.limits.moments import exact_moments
from symrm.limits.positivity import inverses_have_ridges
from symrm.limits.rewriting import holds
from symrm.limits.scaling import displayed
from symrm.limits.trace_formulas import as_fraction, closed_form, holds_elsewhere
from symrm.limits.trace_system import FixedPointSystem, evaluate, fixed_points, solved_system
from symrm.matrices.ensembles import Wishart, leaves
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
        # Evaluating it refuses a trace that does not exist, and shows one that is a fraction.
        found = None if matrix.free_symbols else as_fraction(matrix)
        return held if found is None else found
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


def _symbols(matrix: Matrix) -> list[Symbol]:
    return sorted(matrix.free_symbols, key=sympy.default_sort_key)


def _sizes(matrix: Matrix) -> set[Symbol]:
    """Return the symbols that can only be positive, since they are sizes or ratios."""
    ensembles = leaves(matrix).values()
    sizes = [size for leaf in ensembles for size in leaf.shape]
    sizes += [leaf.ratio for leaf in ensembles if isinstance(leaf, Wishart)]
    return set().union(*(size.free_symbols for size in sizes))


class _Held(AtomicExpr):
    """A matrix expression as an argument of a SymPy expression."""

    is_commutative = is_number = True
    matrix: Matrix

    def __new__(cls, matrix: Matrix) -> "_Held":
        held = super().__new__(cls)
        held.matrix = matrix
        return held

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (self.matrix,)

    def _hashable_content(self) -> tuple[Any, ...]:
        return (Unordered(self.matrix),)

    def _sympystr(self, printer: Any) -> str:
        return repr(displayed(self.matrix))


class LimitTrace(Expr):
    """An exact trace without a closed form. It works as any SymPy expression does.

    It shows its defining equations. ``subs`` gives values to its symbols, and ``float`` or
    ``sympy.N(…, digits)`` then evaluate it, on the branch that is right for those values.
    """

    is_commutative = True

    @cached_property
    def _matrix(self) -> Matrix:
        held = self.args[0].matrix
        pairs = zip(_symbols(held), self.args[1:], strict=True)
        changed = {symbol: (sympy.Dummy(), value) for symbol, value in pairs if symbol != value}
        # As in any SymPy expression, a positive symbol may be given the value 0.
        unbound = held.subs({symbol: dummy for symbol, (dummy, _) in changed.items()})
        matrix: Matrix = unbound.subs(dict(changed.values()))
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
        return limit_trace(self._matrix)

    def _eval_simplify(self, **options: Any) -> Expr:
        return self

    def _eval_evalf(self, prec: int) -> Expr | None:
        if self.free_symbols:
            return None
        ball = evaluate(self._matrix, prec)
        with working_bits(prec + 16):
            floor = abs(ball) / 2 ** (prec + 8)
            parts = (
                x.mid().man_exp() if abs(x) > floor else (0, 0) for x in (ball.real, ball.imag)
            )
            real, imaginary = (
                sympy.Float(int(m) * sympy.S(2) ** int(e), precision=prec) for m, e in parts
            )
        return real + sympy.I * imaginary if imaginary else real

    def _described(self, show: Any, dots: str) -> list[str]:
        """Return the value in digits, if it has one, then its definition."""
        parts = [] if self.free_symbols else [show(self.evalf(17)) + dots]
        source = f"tr({show(displayed(self._matrix))})"
        with suppress(SizeLimitError, NoEquationError, AccuracyError):
            system = self.system()
            equations = [f"{show(x.lhs)} = {show(x.rhs)}" for x in system.equations]
            is_short = system.value is not None and sympy.count_ops(system.value) < 100
            return [*parts, show(system.value) if is_short else source, *equations]
        return [*parts, source]

    def _sympystr(self, printer: Any) -> str:
        return f"LimitTrace({'; '.join(self._described(str, '…'))})"

    def _pretty(self, printer: Any) -> Any:
        return printer._print(Symbol(self._sympystr(printer)))

    def _latex(self, printer: Any) -> str:
        parts = r";\quad ".join(self._described(scalar_latex, r"\ldots"))
        return rf"\left[{parts}\right]"
