"""What parsed text can call: functions of matrices and scalars, ensembles, laws and operations."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import sympy
from sympy import Expr

from symrm import laws
from symrm.errors import InputError
from symrm.exact.symbols import RESERVED, S, n, z
from symrm.matrices.activations import as_activation
from symrm.matrices.activations.formulas import NAMED
from symrm.matrices.blocks import block
from symrm.matrices.ensembles import Gaussian, Haar, Invariant, Wigner, Wishart
from symrm.matrices.expression import EXPONENT, Identity, Matrix, hadamard
from symrm.matrices.fixed import Diagonal, Fixed
from symrm.matrices.parser.arithmetic import IDENTITY, checked, operand, power, settled
from symrm.matrices.symmetry import is_self_adjoint

Function = Callable[..., Any]


def _fixed(name: str, entries: Any = None, size: Any = None, *, field: str = "real") -> Matrix:
    """Scalars in the place of entries are sizes, as in fixed(n/2) and fixed(n, 1)."""
    if isinstance(entries, Expr):
        entries, size = None, entries if size is None else (entries, size)
    return Fixed(name, entries, size, field=field)


def _diagonal(name: str, values: Any = None, size: Any = None, *, weights: Any = None) -> Matrix:
    """A formula in t is a function of the position, and a lone multiple of n is a size."""
    if isinstance(values, Expr):
        if position := [symbol for symbol in values.free_symbols if symbol.name == "t"]:
            values = sympy.Lambda(position[0], values)
        elif values.has(n) and size is None:
            values, size = None, values
        else:
            raise InputError(
                "diagonal needs its values in brackets, as in diagonal([1, 2, 4], n), or a formula "
                "in the position t. For any diagonal matrix, write diagonal(size=200)."
            )
    return Diagonal(name, values, size, weights=weights)


ENSEMBLES: dict[str, Function] = {
    "wigner": Wigner,
    "gaussian": Gaussian,
    "wishart": Wishart,
    "invariant": Invariant,
    "haar": Haar,
    "fixed": _fixed,
    "diagonal": _diagonal,
}
_LAWS = {
    **{re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower(): name for name in laws.__all__},
    "sc": "Semicircle",
    "mp": "MarchenkoPastur",
}
LAW_NAMES = frozenset(_LAWS) - {"law"}
#: Inside the arguments of these, z and S are the variables of equations.
EQUATION_VARIABLES = {"from_equation": {"z": z, "S": S}, "from_r_transform": {"z": z}}
#: These stand for themselves when no arguments follow.
WORDS = frozenset({"real", "complex", *NAMED})
_SPECTRAL = {"exp": "expm(…)", "log": "logm(…)"}


def flip(value: Any, mark: str) -> Any:
    """Apply one of the marks T, ', H, * and †."""
    if mark == "+":
        return _of_spectrum("pinv")(value)
    if isinstance(value := operand(value), Expr):
        if value == IDENTITY:
            raise InputError("I is the identity, not a vector of ones: leave out its transpose.")
        if value.has(IDENTITY):
            return value
        raise InputError(
            f"A transpose needs a matrix, but {value} is a scalar. Matrices are capital letters."
        )
    if mark == "'" and value.T != value.H:
        raise InputError("' is ambiguous on a complex matrix. Write ^T or ^H.")
    return value.T if mark in "T'" else value.H


def _block(rows: Any) -> Matrix:
    if isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        return operand(rows)
    return block(rows)


def _pushforward(law: Any, function: Any) -> Any:
    if not isinstance(law := _as_argument(law), laws.Law) or not isinstance(function, Expr):
        raise InputError("pushforward needs a law and a formula, as in pushforward(mp(1/2), 1/t).")
    variables = [s for s in function.free_symbols - law.free_symbols if s.name not in RESERVED]
    if len(variables) > 1:
        variables = [s for s in variables if s.name in ("t", "x")]
    if len(variables) != 1:
        raise InputError(f"pushforward needs a formula in one variable, t, but got {function}.")
    return law.pushforward(lambda t: function.xreplace({variables[0]: t}))


def apply(value: Any, function: Any) -> Any:
    """Apply an activation to a scalar, or to each entry of a matrix."""
    if isinstance(function, Expr) and function.is_number:
        raise InputError(f"apply needs a name or a formula in t, but got {function}.")
    activation = as_activation(function)
    if isinstance(value := settled(operand(value)), Matrix):
        return value.apply(activation)
    if activation.expression is None:
        raise InputError(f"{activation.name} has no exact value at the scalar {value}.")
    if value.is_number:
        if not value.is_extended_real:
            raise InputError(f"{activation.name} needs a real argument, but got {value}.")
        EXPONENT.require(abs(float(value)))
    elif activation.expression.has(sympy.Max, sympy.Piecewise, sympy.Heaviside):
        raise InputError(f"{activation.name} needs a matrix or a number, but got {value}.")
    return checked(activation.expression.xreplace({activation.variable: value}))


def _elementary(name: str) -> Function:
    """Return a function that papers use both entry by entry and on the spectrum."""

    def function(x: Any) -> Any:
        if isinstance(x := settled(operand(x)), Matrix):
            if x.is_square and (name in ("exp", "log") or is_self_adjoint(x)):
                raise InputError(
                    f"{name} of this matrix is ambiguous. For each entry, write "
                    f"(…).apply({name}(t)). As a function of the spectrum, write "
                    f"{_SPECTRAL.get(name, f'(…).function({name}(t))')}."
                )
        elif name == "exp":
            return power(sympy.E, x)
        elif name == "log":
            return checked(sympy.log(x))
        return apply(x, name if name in NAMED else getattr(sympy, name)(sympy.Symbol("t")))

    return function


def _of_spectrum(method: str) -> Function:
    """Return a function of the eigenvalues. Of a scalar it is the usual one."""

    def function(x: Any) -> Any:
        if isinstance(x := settled(operand(x)), Matrix):
            return getattr(x, method)()
        return power(x, sympy.S.NegativeOne) if method == "pinv" else _elementary(method)(x)

    return function


def _function(matrix: Any, formula: Any) -> Matrix:
    matrix, names = settled(operand(matrix)), getattr(formula, "free_symbols", ())
    variables = [symbol for symbol in names if symbol.name == "t" or len(names) == 1]
    if not isinstance(matrix, Matrix) or not isinstance(formula, Expr) or not variables:
        raise InputError("function needs a matrix and a formula in t, as in X.function(sin(t)).")
    return matrix.function(sympy.Lambda(variables[0], formula))


def _entrywise(name: str) -> Function:
    return lambda x: apply(x, name)


def _hadamard(first: Any, second: Any) -> Matrix:
    """A scalar could be a multiple of the identity or of a matrix of ones, so only I is taken."""
    factors = [operand(first), operand(second)]
    sizes = [x.shape[0] for x in factors if isinstance(x, Matrix)]
    factors = [Identity(sizes[0]) if sizes and x == IDENTITY else x for x in factors]
    for factor in factors:
        if not isinstance(factor, Matrix):
            raise InputError(
                f"An entrywise product needs two matrices, but {settled(factor)} is a scalar. "
                f"Matrices are capital letters, the diagonal of A is A ⊙ I, and a function of "
                f"each entry is A.apply(t^2)."
            )
    return hadamard(*factors)


OPERATIONS: dict[str, Function] = {
    **{name: _entrywise(name) for name in NAMED},
    **{name: _elementary(name) for name in ("exp", "log", "abs", "sign", "sin", "cos")},
    "ln": _elementary("log"),
    **dict.fromkeys(("sqrt", "sqrtm"), lambda x: power(x, sympy.S.Half)),
    **dict.fromkeys(("inv", "inverse"), lambda x: power(x, sympy.S.NegativeOne)),
    "transpose": lambda matrix: flip(matrix, "T"),
    "adjoint": lambda matrix: flip(matrix, "H"),
    "expm": _of_spectrum("exp"),
    "logm": _of_spectrum("log"),
    "pinv": _of_spectrum("pinv"),
    "identity": lambda size=n: Identity(size),
    "function": _function,
    "block": _block,
    "hadamard": _hadamard,
    "apply": apply,
    "pushforward": _pushforward,
}


def call(name: str, function: Function, args: list[Any], keywords: Mapping[str, Any]) -> Any:
    """Call a function once its arguments are known to fit its signature."""
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **keywords)
    except TypeError as error:
        parameters = ", ".join(key for key in signature.parameters if key != "name")
        raise InputError(
            f"{name} takes ({parameters}), but the call has a fault: {error}."
        ) from None
    return function(*args, **keywords)


def make_ensemble(kind: str, name: str, args: list[Any], keywords: dict[str, Any]) -> Matrix:
    """Build an ensemble; its field may be given without the keyword."""
    if args and isinstance(args[-1], str) and "field" not in keywords:
        args, keywords = args[:-1], {**keywords, "field": args[-1]}
    matrix: Matrix = call(kind, ENSEMBLES[kind], [name, *map(_as_argument, args)], keywords)
    return matrix


def make_law(
    kind: str, constructor: Function | None, args: list[Any], keywords: dict[str, Any]
) -> Any:
    """Build a law; the points of a discrete one may be given without brackets."""
    if kind == "discrete" and args and not any(isinstance(arg, list) for arg in args):
        args = [args]
    if kind == "from_scipy":
        return _from_scipy(*args or [None], keywords=keywords)
    keywords = {key: _as_argument(value) for key, value in keywords.items()}
    function = constructor() if constructor else getattr(laws, _LAWS[kind])
    return call(kind, function, _as_argument(args), keywords)


def _as_argument(value: Any) -> Any:
    """Let a matrix that was defined by a law stand for that law."""
    if isinstance(value, list):
        return [_as_argument(item) for item in value]
    return value.law if isinstance(value, Invariant) else value


def _from_scipy(family: Any, *args: Any, keywords: dict[str, Any]) -> Any:
    from scipy import stats

    found = vars(stats).get(family) if isinstance(family, str) else None
    numbers = [*args, *keywords.values()]
    if isinstance(found, stats.rv_continuous | stats.rv_discrete) and all(
        isinstance(x, Expr) and x.is_number and x.is_extended_real for x in numbers
    ):
        try:
            frozen = found(*map(float, args), **{k: float(x) for k, x in keywords.items()})
        except TypeError:
            pass
        else:
            return laws.from_scipy(frozen)
    raise InputError(
        "from_scipy needs the quoted name of a distribution in scipy.stats, then its parameters "
        "as numbers, as in from_scipy('beta', 2, 3, scale=4)."
    )
