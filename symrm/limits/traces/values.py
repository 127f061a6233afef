"""The normalised trace of a rational limit expression: a closed form, or else a `LimitTrace`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import sympy
from sympy import Expr, Rational, Symbol

from symrm.dyson.equations.scalar_equations import ScalarEquations
from symrm.dyson.inverses.cores import ENTRIES
from symrm.errors import (
    InputError,
    NoEquationError,
    NoMomentsError,
    SymrmError,
    UnboundParameterError,
    UnsupportedError,
)
from symrm.exact.budgets import Budget
from symrm.exact.formulas.formula import bare, exact_number, guarded
from symrm.exact.formulas.limits import Asymptotic, limit_asked_for
from symrm.exact.formulas.opaque import Sealed
from symrm.exact.numbers import as_exact, sign
from symrm.exact.printing.completion import HasInnerMembers
from symrm.exact.printing.typesetting import scalar_latex
from symrm.exact.state import FLOAT_BITS, cached_property
from symrm.laws import Discrete
from symrm.laws.value import VARIABLE
from symrm.limits.fixed.equivalent import FixedPointSystem
from symrm.limits.planner import POLYNOMIAL_TRACE
from symrm.limits.positivity import inverses_are_resolvents, inverses_have_ridges
from symrm.limits.rewriting import as_function, holds
from symrm.limits.scaling import displayed
from symrm.limits.traces.domain import where_inverses_exist
from symrm.limits.traces.formulas import closed_form, holds_elsewhere
from symrm.limits.traces.numbers import as_float, evaluate
from symrm.limits.traces.pencils import UnboundedInverseError
from symrm.limits.traces.quantities import (
    DECIDING_BITS,
    Combination,
    Quantity,
    Show,
    Slope,
    Trace,
    leading_part,
    traced,
)
from symrm.limits.traces.regions import may_change
from symrm.limits.traces.system import (
    QUICK,
    length,
    new_system,
    regular_pencil,
    require_one_system,
    solved_system,
)
from symrm.matrices.ensembles import Invariant, Wishart, leaves
from symrm.matrices.expression import Inverse, Matrix

T = TypeVar("T")

_MOST_FLOAT_BITS = 90  # SymPy asks for up to so many on its way to a float
_FEW_ATOMS = 64  # the exact sum over more has too long a denominator to read
# Of the budget, for a closed form. Square roots solve quadratic equations, so those get more.
_QUADRATIC_SHARE, _OTHER_SHARE = 5, 1 / 2
_STEPS_AT_LIMIT = 800  # to solve at a limit itself; showing that nothing does takes far more
_PRINTING_WORK = 2  # times the budget that nobody waits for, for the equations in a repr
_PRINTING_ENTRIES = 40  # self-energies; a larger inverse may take seconds to show its equations
_LONGEST_SHOWN = 1_000  # nodes in the equations that a trace prints with


def limit_trace(trace: Trace, effort: float = 10) -> Expr:
    """Return the trace of a rational limit expression whose inverses are bounded.

    The search for a closed form gets `effort` times the budget that nobody waits for.
    """
    matrix, real_spectra = trace.matrix, trace.real_spectra
    if not holds(matrix, Inverse):
        return trace.planner.answer(POLYNOMIAL_TRACE, matrix)
    held = LimitTrace.of(trace)
    regular_pencil(matrix)  # refuses a trace that does not exist
    if (found := _formula(matrix, effort * QUICK)) is None:
        return _without_formula(matrix, held)
    formula, system = found
    if not matrix.free_symbols:
        return exact_number(formula)
    if not (has_ridges := inverses_have_ridges(matrix)):
        are_resolvents = real_spectra or inverses_are_resolvents(matrix)
        if not are_resolvents or not holds_elsewhere(formula, matrix, system, trace.planner):
            return held
    meaning = where_inverses_exist(formula, matrix, held, has_ridges)
    # On the other side of the spectrum a square root has the other sign.
    unsigned = [s > 0 for s in held.args[1:] if sign(s) is None and s not in _sizes(matrix)]
    if unsigned and system.unknowns:
        return guarded(sympy.Piecewise((formula, sympy.And(*unsigned)), (held, True)), meaning)
    return guarded(formula, meaning)


def _formula(matrix: Matrix, work: float) -> tuple[Expr, ScalarEquations] | None:
    """Return a closed form with the equations that it solves, if so much work finds one."""
    try:
        if (system := Budget(work).attempt(lambda: new_system(matrix))) is None:
            return None
        share = _QUADRATIC_SHARE if system.is_quadratic else _OTHER_SHARE
        formula = Budget(work * share).attempt(lambda: closed_form(system))
    except (NoEquationError, NoMomentsError):  # of some letter; numbers need neither
        return None
    return None if formula is None else (formula, system)


def as_one_trace(value: Expr, matrix: Matrix) -> Expr:
    """Return a number in several traces without closed forms as the trace that it is."""
    if isinstance(value, LimitTrace) and isinstance(value.subject, Combination):
        value = value.subject.number
    is_long = not value.free_symbols and len(value.atoms(LimitTrace)) > 1
    return LimitTrace.of(Combination(matrix, value)) if is_long else value


def _without_formula(matrix: Matrix, held: Expr) -> Expr:
    base, function = as_function(matrix, VARIABLE)
    if (
        isinstance(base, Invariant)
        and isinstance(base.law, Discrete)
        and len(base.law.points) <= _FEW_ATOMS
    ):
        atoms = base.law.atoms().items()
        total = sympy.Add(*(mass * function.xreplace({VARIABLE: t}) for t, mass in atoms))
        if total.is_Rational:
            return total
    is_zero = not matrix.free_symbols and evaluate(matrix, {}, FLOAT_BITS).is_zero()
    return sympy.S.Zero if is_zero else held


def _sizes(matrix: Matrix) -> set[Symbol]:
    """Return the symbols that can only be positive, since they are sizes or ratios."""
    ensembles = leaves(matrix).values()
    sizes = [size for leaf in ensembles for size in leaf.shape]
    sizes += [leaf.ratio for leaf in ensembles if isinstance(leaf, Wishart)]
    return set().union(*(size.free_symbols for size in sizes))


def _unless_refused(part: Callable[[], T]) -> T | None:
    """Printing leaves out what is refused. Asking for that part itself still gives the error."""
    try:
        return part()
    except SymrmError:
        return None


def _guarding(name: str) -> Callable[..., Any]:
    """Return an operator whose result is a `Formula`, which takes its limits as a whole."""

    def method(self: Expr, *others: Any) -> Any:
        result = getattr(Expr, name)(self, *others)
        return guarded(result) if self.free_symbols else result

    return method


class LimitTrace(Asymptotic, HasInnerMembers):
    """An exact trace without a closed form. It works as any SymPy expression does.

    It shows its defining equations, or as a number in a larger expression its digits alone.
    ``subs`` gives values to its symbols, and ``float`` or ``sympy.N(…, digits)`` then evaluate it,
    on the branch that is right for those values.
    """

    shown_digits = 17
    _inner = "leading_term", "of", "quick_float", "subject", "values"

    _op_priority = Expr._op_priority + 0.0005  # before other scalars, and after a `Formula`
    __add__, __radd__ = _guarding("__add__"), _guarding("__radd__")
    __sub__, __rsub__ = _guarding("__sub__"), _guarding("__rsub__")
    __mul__, __rmul__ = _guarding("__mul__"), _guarding("__rmul__")
    __truediv__, __rtruediv__ = _guarding("__truediv__"), _guarding("__rtruediv__")
    __neg__ = _guarding("__neg__")

    def _eval_power(self, exponent: Expr) -> Expr | None:
        return guarded(sympy.Pow(self, exponent, evaluate=False)) if self.free_symbols else None

    @classmethod
    def of(cls, quantity: Quantity) -> "LimitTrace":
        return cls(Sealed(quantity), *quantity.symbols)

    @cached_property
    def _trace(self) -> Trace:
        if not isinstance(quantity := self.subject, Trace):
            raise NoEquationError(
                "This LimitTrace has values but no equations of its own. Tied square roots, "
                "functions, random vectors and fluctuations have none; for a derivative or a "
                "limit, use the system() of the trace."
            )
        values = dict(zip(quantity.symbols, self.args[1:], strict=True))
        written = None
        with suppress(InputError):  # a value that its symbol does not allow
            written = quantity.written and quantity.written.subs(values)
        return replace(quantity, matrix=quantity.at(self.args[1:]), written=written)

    def __getstate__(self) -> None:
        return None

    def system(self) -> FixedPointSystem:
        """Return the scalar equations that define the trace.

        Returns
        -------
        FixedPointSystem
            As `fixed_point_system` gives it.
        """
        trace = self._trace
        return FixedPointSystem.derived((displayed(trace.written or trace.matrix),), trace.planner)

    def equation(self, variable: Symbol) -> Expr:
        """Return the irreducible polynomial that has the trace as a root.

        Parameters
        ----------
        variable : Symbol
            Stands for the trace.

        Returns
        -------
        SymPy expression
            A polynomial in `variable`, whose coefficients hold the trace's symbols.
        """
        require_one_system(self._trace.matrix, self._trace.real_spectra, self._trace.planner)
        system = solved_system(self._trace.matrix)
        polynomial = system.field.ring.to_expr(system.eliminant())
        return sympy.collect(polynomial.xreplace({system.result: variable}), variable)

    def doit(self, **hints: Any) -> Expr:
        """Return a closed form, if there is one for the values that the symbols have been given."""
        if isinstance(self.subject, Trace):
            with suppress(UnboundParameterError):  # whether it exists depends on those symbols
                return limit_trace(self._trace)
        return self

    def _eval_derivative(self, symbol: Symbol) -> Expr:
        values = self.args[1:]
        slopes = (LimitTrace(Sealed(Slope(self.subject, k)), *values) for k in range(len(values)))
        terms = (x.diff(symbol) * slope for x, slope in zip(values, slopes, strict=True))
        return guarded(sympy.Add(*map(bare, terms)))

    def is_meromorphic(self, x: Symbol, a: Any) -> bool:
        """Only for such an expression does `sympy.limit` go straight to `leadterm`."""
        return True

    def leadterm(self, x: Symbol, **options: Any) -> tuple[Expr, Expr]:
        """Give `sympy.limit` the limit itself, which may have to wait for other values."""
        return limit_asked_for(self, x, options), sympy.S.Zero

    def leading_term(self, x: Symbol) -> tuple[Expr, Rational, Rational]:
        path = [as_exact(value, "A value") for value in self.args[1:]]
        leading = leading_part(self.subject, path, x)
        coefficient = LimitTrace.of(leading)
        if leading.power == 0 and isinstance(self.subject, Trace):
            # Where the matrix and its inverses exist it is continuous, and may have a formula.
            with suppress(InputError, UnboundedInverseError):
                ends = [step.subs(x, 0) for step in path]
                at_end = replace(self.subject, matrix=self.subject.at(ends), written=None)
                found = Budget(steps=_STEPS_AT_LIMIT).attempt(lambda: limit_trace(at_end, 1))
                coefficient = coefficient if found is None else found
        return coefficient, leading.power, leading.tiny(DECIDING_BITS)

    def _eval_nseries(self, x: Symbol, n: int, logx: Any = None, cdir: Any = 0) -> Expr:
        if any(value.subs(x, 0).is_finite is False for value in self.args[1:]):
            raise UnsupportedError(
                "A series of a LimitTrace needs a finite point, but a parameter tends to infinity. "
                "Use limit, or rescale the matrix, as in (t*A + 1).inv() about t = 0."
            )
        # There is a power series only where the inverses exist. With other symbols left, each
        # coefficient tests that when they get their values.
        if isinstance(self.subject, Trace):
            with suppress(UnboundParameterError):
                regular_pencil(self.subs(x, 0)._trace.matrix)
        terms = (self.diff(x, k).subs(x, 0) * x**k / sympy.factorial(k) for k in range(n))
        return sympy.Add(*map(bare, terms), sympy.Order(x**n, x))

    def _eval_simplify(self, **options: Any) -> Expr:
        return self

    def _eval_evalf(self, prec: int) -> Expr | None:
        if self.free_symbols:
            return None
        if prec > _MOST_FLOAT_BITS:
            for leaf in leaves(traced(self.subject)).values():
                if isinstance(leaf, Invariant) and not leaf.law.free_symbols:
                    leaf.law.require_digits()
        return as_float(self.subject.value(self.values, prec + 8), prec)

    @property
    def values(self) -> list[Expr]:
        """What its symbols have been given."""
        return [as_exact(x, "A value") for x in self.args[1:]]

    def _described(self, show: Show, dots: str) -> tuple[str, list[str]]:
        """Return what the trace is of and what it equals, and the equations of its unknowns."""
        sides = [digits] if (digits := self._digits(show, dots)) else []
        if (trace := _unless_refused(lambda: self._trace)) is None:
            pairs = zip(self.subject.symbols, self.args[1:], strict=True)
            given = [f"{show(symbol)} = {show(x)}" for symbol, x in pairs if symbol != x]
            return " = ".join([*sides, self.subject.text(show)]), given
        sides.append(trace.text(show))
        if (system := _unless_refused(self._short_system)) is None:
            return " = ".join(sides), []
        if system.value is not None and length(system.value) < _LONGEST_SHOWN / 2:
            sides.append(show(system.value))
        return " = ".join(sides), [f"{show(x.lhs)} = {show(x.rhs)}" for x in system.equations]

    def _short_system(self) -> FixedPointSystem | None:
        # To tell whether equations hold for all values may take a long, unbroken elimination.
        budget = Budget(_PRINTING_WORK * QUICK, sizes={ENTRIES: _PRINTING_ENTRIES})
        system = None if may_change(self._trace.matrix) else budget.attempt(self.system)
        return system if system is not None and length(*system.equations) < _LONGEST_SHOWN else None

    def _digits(self, show: Show, dots: str) -> str | None:
        if self.free_symbols:
            return None
        return _unless_refused(lambda: show(self.evalf(self.shown_digits)) + dots)

    def _brief(self, printer: Any, show: Show, dots: str) -> str | None:
        """Return the digits alone, for a number that is part of a larger expression."""
        return self._digits(show, dots) if printer._print_level > 1 else None

    def _sympystr(self, printer: Any) -> str:
        if digits := self._brief(printer, str, "…"):
            return f"LimitTrace({digits})"
        value, equations = self._described(str, "…")
        return f"LimitTrace({value}{', where ' * bool(equations)}{' and '.join(equations)})"

    def _latex(self, printer: Any) -> str:
        if digits := self._brief(printer, scalar_latex, r"\ldots"):
            return rf"\left[{digits}\right]"
        value, equations = self._described(scalar_latex, r"\ldots")
        lines = r",\ ".join(equations)
        return r"\left[" + value + (rf"\ \middle|\ {lines}" if lines else "") + r"\right]"
