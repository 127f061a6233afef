"""The formula of a callable, found by calling it on a stand-in that records what is done to it.

The stand-in follows arithmetic, comparisons, and the usual functions of NumPy, `math` and mpmath.
Where the code branches on a comparison, it is run once for each way through.
"""

import math
import operator
from collections.abc import Callable
from functools import partial, partialmethod, reduce
from numbers import Number
from types import FunctionType, ModuleType
from typing import Any

import mpmath
import numpy as np
import sympy
from sympy import Basic, Expr, Piecewise
from sympy.logic.boolalg import Boolean, BooleanAtom, BooleanFunction

from symrm.errors import SymrmError

# A loop can double a formula in each round. Past these sizes a callable counts as a black box.
_MOST_OPERATIONS, _MOST_RUNS = 2000, 64


class _NotFollowedError(Exception):
    """The code loops or branches too much, or calls a function of NumPy's that is not listed."""


def is_condition(value: Any) -> bool:
    """Tell a truth value from a number; SymPy lets a symbol be both."""
    return isinstance(value, BooleanAtom | BooleanFunction) or getattr(
        value, "is_Relational", False
    )


def as_number(value: Basic) -> Expr:
    """Return a condition as its indicator function, and a number as it is."""
    if not is_condition(value):
        return value
    # SymPy would evaluate every case inside a condition, also those that are undefined there.
    for inner in (x for x in sympy.preorder_traversal(value) if isinstance(x, Piecewise)):
        cases = ((as_number(value.xreplace({inner: x})), holds) for x, holds in inner.args)
        return Piecewise(*cases, evaluate=False)
    return Piecewise((1, value), (0, True), evaluate=False)


def _as_condition(value: Basic) -> Boolean:
    return value if is_condition(value) else sympy.Ne(value, 0)


def _where(condition: Basic, first: Basic, second: Basic) -> Expr:
    cases = (as_number(first), _as_condition(condition)), (as_number(second), True)
    return Piecewise(*cases, evaluate=False)


def _larger(first: Expr, second: Expr) -> Expr:
    return sympy.Max(first, second, evaluate=False)


def _smaller(first: Expr, second: Expr) -> Expr:
    return sympy.Min(first, second, evaluate=False)


def _clip(value: Expr, low: Expr, high: Expr) -> Expr:
    return _smaller(_larger(value, low), high)


# By the names that NumPy and scipy.special give them.
_ON_NUMBERS: dict[str, Callable[..., Basic]] = {
    **{
        name: getattr(sympy, name.replace("arc", "a"))
        for family in ("exp log sqrt sign floor erf erfc gamma", "sin cos tan sinh cosh tanh")
        for name in (*family.split(), "arcsin", "arccos", "arctan", "arcsinh")
    },
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "negative": operator.neg,
    "positive": operator.pos,
    "remainder": sympy.Mod,
    "floor_divide": lambda a, b: sympy.floor(a / b),
    "ceil": sympy.ceiling,
    "absolute": sympy.Abs,
    "fabs": sympy.Abs,
    "real": partial(sympy.re, evaluate=False),
    "imag": partial(sympy.im, evaluate=False),
    "square": lambda u: u**2,
    "log1p": lambda u: sympy.log(1 + u),
    "log2": lambda u: sympy.log(u, 2),
    "log10": lambda u: sympy.log(u, 10),
    "expm1": lambda u: sympy.exp(u) - 1,
    "expit": lambda u: 1 / (1 + sympy.exp(-u)),
    "heaviside": sympy.Heaviside,
    "maximum": _larger,
    "minimum": _smaller,
    "clip": _clip,
    "less": sympy.Lt,
    "less_equal": sympy.Le,
    "greater": sympy.Gt,
    "greater_equal": sympy.Ge,
    "equal": sympy.Eq,
    "not_equal": sympy.Ne,
}
_ON_CONDITIONS: dict[str, Callable[..., Basic]] = {
    **dict.fromkeys(("logical_and", "bitwise_and"), sympy.And),
    **dict.fromkeys(("logical_or", "bitwise_or"), sympy.Or),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), lambda a, b: (a | b) & ~(a & b)),
    **dict.fromkeys(("logical_not", "invert"), sympy.Not),
}

_SCALAR_FUNCTIONS = {
    id(function): name
    for name in _ON_NUMBERS
    for library in (math, mpmath)
    if (function := getattr(library, name.replace("arc", "a"), None)) and name != "remainder"
}


class _Run:
    """One way through the code: the answers to its first comparisons are set, later ones are no."""

    def __init__(self, answers: tuple[bool, ...]) -> None:
        self.answers = answers
        self.asked: list[Boolean] = []

    def decide(self, condition: Boolean) -> bool:
        if len(self.asked) > _MOST_RUNS:
            raise _NotFollowedError
        self.asked.append(condition)
        return len(self.asked) <= len(self.answers) and self.answers[len(self.asked) - 1]


class _StandIn:
    """A number that depends on the variable. It has no value, so what needs one fails."""

    def __init__(self, formula: Basic, run: _Run, operations: int = 0) -> None:
        if operations > _MOST_OPERATIONS:
            raise _NotFollowedError
        self._formula, self._run, self._operations = formula, run, operations

    def _apply(self, name: str, *operands: Any) -> "_StandIn":
        formulas = list(map(_formula_of, operands))
        if name == "where":
            formula = _where(*formulas)
        elif name in _ON_CONDITIONS:
            formula = _ON_CONDITIONS[name](*map(_as_condition, formulas))
        elif name in _ON_NUMBERS:
            formula = _ON_NUMBERS[name](*map(as_number, formulas))
        else:
            raise _NotFollowedError
        count = sum(x._operations for x in operands if isinstance(x, _StandIn))
        return _StandIn(formula, self._run, count + 1)

    def _from_left(self, name: str, *others: Any) -> "_StandIn":
        return self._apply(name, self, *others)

    def _from_right(self, name: str, other: Any) -> "_StandIn":
        return self._apply(name, other, self)

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any) -> "_StandIn":
        return self._apply(function.__name__, *operands) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> "_StandIn":
        return NotImplemented if options else self._apply(function.__name__, *operands)

    def __array__(self, *_: Any, **__: Any) -> None:
        raise TypeError("A stand-in is no array.")

    real = property(lambda self: self._from_left("real"))
    imag = property(lambda self: self._from_left("imag"))

    def astype(self, kind: Any) -> "_StandIn":
        if not (is_condition(self._formula) or kind in (float, np.float64)):
            raise TypeError("A stand-in cannot be rounded.")
        return self

    def __bool__(self) -> bool:
        return self._run.decide(_as_condition(self._formula))

    def __int__(self) -> int:
        return int(bool(self.astype(int)))

    def __float__(self) -> float:
        return float(int(self))

    def _sympy_(self) -> None:
        """Make a SymPy symbol on the left of an operator leave that to the stand-in."""
        raise sympy.SympifyError(self)

    __hash__ = None  # type: ignore[assignment]


_OPERATORS = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"},
    **{"mod": "remainder", "floordiv": "floor_divide", "neg": "negative", "pos": "positive"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "invert": "invert"},
    **{"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"},
    **{"eq": "equal", "ne": "not_equal", "abs": "absolute", "floor": "floor", "ceil": "ceil"},
}
for _operator, _name in _OPERATORS.items():
    setattr(_StandIn, f"__{_operator}__", partialmethod(_StandIn._from_left, _name))
    setattr(_StandIn, f"__r{_operator}__", partialmethod(_StandIn._from_right, _name))


def _formula_of(value: Any) -> Basic:
    if isinstance(value, _StandIn):
        return value._formula
    if isinstance(value, np.generic) or (type(value) is np.ndarray and value.ndim == 0):
        value = value.item()
    if not (isinstance(value, Number | Basic) or hasattr(value, "_mpf_")):
        raise TypeError("A formula holds only numbers.")
    return sympy.sympify(value, strict=True)


class _Library:
    """Stands for `math` or `mpmath`, whose own functions insist on a number."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return _following(getattr(self._module, name))


def _following(value: Any) -> Any:
    """Return `math`, `mpmath` or a function of theirs so that it takes a stand-in too."""
    if value is math or value is mpmath:
        return _Library(value)
    if (name := _SCALAR_FUNCTIONS.get(id(value))) is None:
        return value
    return lambda x, *rest: (
        x._from_left(name, *rest) if isinstance(x, _StandIn) else value(x, *rest)
    )


def _with_libraries_followed(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return a copy of a function that finds those versions under the names that it uses."""
    if not isinstance(function, FunctionType) or id(function) in _SCALAR_FUNCTIONS:
        return _following(function)
    names = function.__globals__
    used = {name: _following(names[name]) for name in function.__code__.co_names if name in names}
    if all(value is names[name] for name, value in used.items()):
        return function
    copy = FunctionType(
        function.__code__, names | used, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _follow(function: Callable[..., Any], variables: tuple[Expr, ...]) -> Expr:
    cases: list[tuple[Expr, Boolean]] = []
    pending: list[tuple[bool, ...]] = [()]
    while pending:
        if len(cases) == _MOST_RUNS:
            raise _NotFollowedError
        run = _Run(given := pending.pop())
        value = as_number(_formula_of(function(*(_StandIn(x, run) for x in variables))))
        answers = given + (False,) * (len(run.asked) - len(given))
        pending += [(*answers[:k], True) for k in range(len(given), len(answers))]
        met = (c if answer else ~c for c, answer in zip(run.asked, answers, strict=True))
        cases.append((value, reduce(sympy.And, met, sympy.true)))
    return Piecewise(*cases[1:], (cases[0][0], True), evaluate=False) if cases[1:] else cases[0][0]


def traced(function: Callable[..., Any], *variables: Expr, symbols: bool = False) -> Expr | None:
    """Return the formula that a callable computes, or None if it cannot be followed.

    Code may treat a stand-in otherwise than a number, so compare the two before relying on it.
    With `symbols`, the formula may hold others than the variables.

    Examples
    --------
    >>> t = sympy.Symbol("t", real=True)
    >>> traced(lambda x: x * np.log(x) if x > 1 else 0, t)
    Piecewise((t*log(t), t > 1), (0, True))
    """
    # Users' code may fail in any way on a kind of argument that it was not written for.
    try:
        try:
            formula = _follow(_with_libraries_followed(function), variables)
        except (_NotFollowedError, SymrmError):  # with a symbol, these would be slow or wrong
            return None
        except Exception:  # it may be written with SymPy's functions
            formula = as_number(_formula_of(function(*variables)))
    except Exception:
        return None
    is_formula = isinstance(formula, Expr) and (symbols or formula.free_symbols <= set(variables))
    return formula if is_formula else None
