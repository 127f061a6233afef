"""The conditions under which a formula holds, and what stands in for it elsewhere."""

from collections.abc import Sequence
from typing import Any

import sympy
from sympy import Basic, Expr
from sympy.core.symbol import Str
from sympy.logic.boolalg import Boolean
from sympy.printing.precedence import PRECEDENCE

from symrm.errors import InputError
from symrm.exact.formulas.opaque import Lambdifiable

NOT_REAL = 2  # stands beside the signs -1, 0 and 1

_SIGNS = {
    ">": {1},
    ">=": {0, 1},
    "<": {-1},
    "<=": {-1, 0},
    "==": {0},
    "!=": {-1, 1, NOT_REAL},
    "real": {-1, 0, 1},
}


class DomainError(InputError):
    """A formula was given values at which it does not hold. The argument says what it needs."""


class PoleError(DomainError):
    """A formula is infinite at the values that it was given."""


class Sign(Boolean):
    """A comparison with 0 that only a number decides.

    SymPy takes x ≥ 0 for true once x is declared positive, and then lets x be given the value -5.
    """

    def __new__(cls, margin: Expr, relation: str | Str) -> Boolean:
        if margin.is_Rational or margin in (sympy.oo, -sympy.oo):
            return sympy.S(int(sympy.sign(margin)) in _SIGNS[str(relation)])
        return Basic.__new__(cls, margin, Str(str(relation)))

    def _sympystr(self, printer: Any) -> str:
        margin, relation = self.args
        return f"{margin} real" if relation.name == "real" else f"{margin} {relation} 0"


def comparison(condition: Boolean) -> tuple[Expr, set[int]]:
    """Return an expression, and the signs of it at which a comparison holds."""
    if isinstance(condition, Sign):
        return condition.args[0], _SIGNS[condition.args[1].name]
    return condition.lhs - condition.rhs, _SIGNS[condition.rel_op]


class Refusal(Expr):
    """What a formula is outside its domain. Its text completes "This formula …"."""

    is_commutative = True
    is_number = False

    def __new__(cls, text: str | Str) -> "Refusal":
        return super().__new__(cls, Str(str(text)))

    def error(self) -> DomainError:
        return (PoleError if self == POLE else DomainError)(self.args[0].name)

    def diff(self, *symbols: Any, **options: Any) -> Expr:
        return self


class Cases(Expr):
    """A formula where a condition holds, and something else where not. Only the first is shown."""

    is_commutative = True
    is_number = False

    def __new__(cls, formula: Expr, condition: Any, otherwise: Expr) -> Expr:
        if condition in (sympy.true, sympy.false):
            return formula if condition else otherwise
        if isinstance(formula, Refusal) and isinstance(otherwise, Refusal):
            return formula
        return super().__new__(cls, formula, condition, otherwise)

    def _eval_derivative(self, symbol: Expr) -> Expr:
        formula, condition, otherwise = self.args
        points = (x for x in condition.atoms(Sign) if x.args[1].name == "!=")
        if any(x.has(symbol) for x in points):  # a value at single points has no slope
            otherwise = Refusal("needs values at which it has a derivative")
        return Cases(formula.diff(symbol), condition, otherwise.diff(symbol))


class Unassumed(Expr):
    """An expression whose declared sign SymPy does not see, so that it may be given any value."""

    is_commutative = True

    def __new__(cls, value: Expr) -> Expr:
        return value if value.is_number else super().__new__(cls, value)

    def _eval_derivative(self, symbol: Expr) -> Expr:
        return self.args[0].diff(symbol)


_UNMET = Refusal(
    "holds only under its condition. For small sizes, give the matrices whole-number sizes, as in "
    "size=2: then the result is the exact value, or says that the moment is infinite"
)
POLE = Refusal("needs values at which it is finite")
_NO_CASE = Refusal("has no case for other values than those that it lists")


class Provided(Lambdifiable):
    """A formula that shows the condition on the sizes under which it holds.

    Algebra such as ``doit``, ``expand`` and ``simplify`` shows the formula without it.

    Examples
    --------
    >>> value = Provided(3 / rm.n**2, rm.n >= 3)
    >>> value, value.subs(rm.n, 4), value.doit()
    (3/n**2 if n >= 3, 3/16, 3/n**2)
    """

    precedence = PRECEDENCE["Lambda"]

    def __new__(cls, formula: Any, condition: Any) -> Any:
        if condition == sympy.false:
            raise InputError(f"This formula {_UNMET.error()}.")
        formula = sympy.S(formula)
        return formula if condition == sympy.true else super().__new__(cls, formula, condition)

    def doit(self, **hints: Any) -> Expr:
        return self.args[0].doit(**hints)

    _eval_simplify = _eval_expand_basic = doit

    def getO(self) -> Expr | None:
        return self.args[0].getO()

    def removeO(self) -> Expr:
        return Provided(self.args[0].removeO(), self.args[1])

    def coeff(self, *arguments: Any, **options: Any) -> Expr:
        return Provided(self.args[0].coeff(*arguments, **options), self.args[1])

    def as_numer_denom(self) -> tuple[Expr, Expr]:
        top, bottom = self.args[0].as_numer_denom()
        return Provided(top, self.args[1]), bottom

    def _eval_derivative(self, symbol: Expr) -> Expr:
        return Provided(self.args[0].diff(symbol), self.args[1])

    def _eval_nseries(self, *arguments: Any, **options: Any) -> Expr:
        return self.args[0]._eval_nseries(*arguments, **options)

    def _eval_as_leading_term(self, *arguments: Any, **options: Any) -> Expr:
        return self.args[0].as_leading_term(*arguments, **options)

    def _sympystr(self, printer: Any) -> str:
        return " if ".join(map(printer._print, self.args))

    def _latex(self, printer: Any) -> str:
        return r"\left({} \text{{ if }} {}\right)".format(*map(printer._print, self.args))


BRANCHING = (Cases, Provided, sympy.Piecewise)

Branches = Sequence[tuple[Expr, Boolean]]


def branches(node: Expr) -> Branches:
    """Return the values of a `BRANCHING` node with their conditions. The last one always holds."""
    if isinstance(node, sympy.Piecewise):
        listed = [(piece, condition) for piece, condition in node.args]
        return listed if listed[-1][1] is sympy.true else [*listed, (_NO_CASE, sympy.true)]
    otherwise = node.args[2] if isinstance(node, Cases) else _UNMET
    return [(node.args[0], node.args[1]), (otherwise, sympy.true)]


def first_branching(formula: Basic) -> Expr | None:
    """Return an outermost `BRANCHING` node, or one that its conditions hold."""
    if isinstance(formula, BRANCHING):
        inner = (first_branching(condition) for _, condition in branches(formula))
        return next((node for node in inner if node is not None), formula)
    return next((x for x in map(first_branching, formula.args) if x is not None), None)


def like(node: Expr, found: Branches) -> Expr:
    """Return the node of the same kind that has these `branches`."""
    if len(found) == 1 or all(isinstance(value, Refusal) for value, _ in found):
        return found[0][0]
    if isinstance(node, sympy.Piecewise):
        return sympy.Piecewise(*found)
    (formula, condition), (otherwise, _) = found
    if isinstance(node, Provided):
        return Provided(formula, condition)
    return Cases(formula, condition, otherwise)


def as_shown(meaning: Expr) -> Expr:
    """Return an expression without what it hides: the formula that the user sees."""
    if isinstance(meaning, Cases):
        formula, _, otherwise = meaning.args
        return as_shown(otherwise if isinstance(formula, Refusal) else formula)
    if isinstance(meaning, Unassumed):
        return as_shown(meaning.args[0])
    if not meaning.has(Cases, Refusal, Unassumed):
        return meaning
    if isinstance(meaning, sympy.Piecewise):
        kept = [(x, when) for x, when in meaning.args if not isinstance(x, Refusal)]
        return sympy.Piecewise(*((as_shown(x), as_shown(when)) for x, when in kept))
    return meaning.func(*map(as_shown, meaning.args))


def with_all_cases(meaning: Expr) -> Expr:
    """Return an expression that shows each case in which it has a value."""

    def listed(formula: Expr, condition: Boolean, otherwise: Expr) -> Expr:
        if isinstance(formula, Refusal) or isinstance(otherwise, Refusal):
            return Cases(formula, condition, otherwise)
        return sympy.Piecewise((formula, condition.replace(Sign, _relation)), (otherwise, True))

    return as_shown(meaning.replace(Cases, listed))


def _relation(margin: Expr, relation: Str) -> Boolean:
    if relation.name == "real":
        return sympy.Eq(sympy.im(margin), 0)
    return sympy.Rel(margin, 0, relation.name)


def without_infinity(meaning: Expr) -> Expr:
    """Refuse the cases whose value is ∞. SymPy would give them the derivative 0."""

    def finite(*cases: Any) -> Expr:
        return sympy.Piecewise(*((POLE if x is sympy.oo else x, when) for x, when in cases))

    return meaning.replace(sympy.Piecewise, finite) if meaning.has(sympy.oo) else meaning


def within(formula: Expr, condition: Any, need: str) -> Expr:
    """Return a formula that is refused outside a condition, since it "needs …"."""
    return Cases(formula, condition, Refusal(f"needs {need}"))


def strict_need(meaning: Expr) -> str | None:
    """Return what a formula needs, if it has a border past which its quantity does not exist.

    Those are the strict inequalities, such as γ < 1 for tr W⁻¹. The others only say what a
    parameter can be, as γ ≥ 0 does.
    """
    for node in sympy.preorder_traversal(meaning):
        if isinstance(node, Provided):
            return f"needs {node.args[1]}"
        if isinstance(node, Cases) and isinstance(node.args[2], Refusal):
            signs = (x.args for x in node.args[1].atoms(Sign))
            if any(relation.name == ">" and not x.is_positive for x, relation in signs):
                return str(node.args[2].error())
    return None


def as_declared(symbols: Any, *, strictly: bool = False) -> Boolean:
    """Return the condition that symbols have their declared signs; 0 passes unless `strictly`."""

    def relation(s: Expr) -> str:
        return (">" if s.is_nonnegative else "<") + ("" if strictly and s.is_nonzero else "=")

    signed = [s for s in symbols if s.is_nonnegative or s.is_nonpositive]
    real = [Sign(s, "real") for s in symbols if s.is_real and s not in signed]
    return sympy.And(*(Sign(s, relation(s)) for s in signed), *real)


def not_negative(*margins: Expr) -> Boolean:
    """Return the condition that some expressions are positive or 0, where a limit may serve."""
    return sympy.And(*(Sign(margin, ">=") for margin in margins if margin.free_symbols))
