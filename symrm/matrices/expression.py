"""The expression tree.

Build nodes with the operators, or with `add`, `multiply` and `scale`; these check shapes and keep
the normal form that each node's docstring states. Products of sums are never expanded.
Transposes and adjoints sit on the leaves alone (see `ensembles.Letter`).
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Symbol

from symrm.errors import InputError
from symrm.exact.numbers import ExactLike, as_exact, as_substitution, sign
from symrm.exact.size_limits import Limit
from symrm.exact.state import cached_property
from symrm.matrices.activations import Activation, ActivationLike, as_activation
from symrm.matrices.scalars import Shape, as_coefficient, as_size, conjugate, shape_text

DEPTH = Limit("expression_depth", 150, "depth of a matrix expression")
EXPONENT = Limit("exponent", 10_000, "size of an exponent")

Substitution = Mapping[Symbol, Expr]


@dataclass(frozen=True, eq=False, repr=False)
class Matrix:
    """A random matrix, written as on paper.

    ``*`` and ``@`` both multiply, and a scalar term is a multiple of the identity. Equal names
    are the same matrix, and different names are independent. Symbols stand for real numbers.

    Examples
    --------
    >>> X = rm.Gaussian("X", rm.n / 2, rm.n)
    >>> A = (X * X.T / rm.n + 1).inv()
    >>> A, A.shape
    ((X*X.T/n + 1)**-1, (n/2, n/2))
    """

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the methods here

    def __post_init__(self) -> None:
        DEPTH.require(self.depth)
        hash(self)  # cached from the leaves up, so that it never recurses

    @property
    def children(self) -> tuple[Matrix, ...]:
        """The matrices that this node is made of."""
        return ()

    def rebuild(self, children: Sequence[Matrix]) -> Matrix:
        """Return the same operation on other children, in normal form."""
        return self

    @cached_property
    def shape(self) -> Shape:
        """The numbers of rows and of columns, as SymPy expressions."""
        return self._shape()

    def _shape(self) -> Shape:
        return self.children[0].shape

    @property
    def is_square(self) -> bool:
        return bool(self.shape[0] == self.shape[1])

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    @cached_property
    def free_symbols(self) -> frozenset[Symbol]:
        """The parameters in coefficients, sizes and laws; ``rm.n`` is not one of them."""
        own = (symbol for value in self._parameters() for symbol in value.free_symbols)
        inner = (child.free_symbols for child in self.children)
        return frozenset(s for s in own if s.name != "n").union(*inner)

    def _parameters(self) -> Iterable[Any]:
        return () if self.children else self.shape

    def subs(self, values: Mapping[Symbol, ExactLike]) -> Matrix:
        """Give real values to symbols."""
        substitution = as_substitution(values, self.free_symbols)
        for symbol, value in substitution.items():
            as_exact(value, str(symbol))
        return fold(self, lambda node, children: node._substituted(children, substitution))

    def _substituted(self, children: Sequence[Matrix], values: Substitution) -> Matrix:
        return self.rebuild(children)

    @cached_property
    def T(self) -> Matrix:
        """The transpose."""
        return self._flipped(adjoint=False)

    @cached_property
    def H(self) -> Matrix:
        """The conjugate transpose."""
        return self._flipped(adjoint=True)

    def _flipped(self, adjoint: bool) -> Matrix:
        return self.rebuild([child.H if adjoint else child.T for child in self.children])

    def inv(self) -> Matrix:
        """Return the inverse."""
        require_square(self, "An inverse")
        if isinstance(self, Zero):
            raise InputError("An inverse needs an invertible matrix, but this one is zero.")
        coefficient, rest = split_coefficient(self)
        return scale(1 / coefficient, rest) if isinstance(rest, Identity) else Inverse(self)

    def sqrt(self) -> Matrix:
        """Return the positive square root of a positive matrix."""
        require_square(self, "A square root")
        coefficient, rest = split_coefficient(self)
        if isinstance(rest, Identity | Zero) and sign(coefficient) == 1:
            return scale(sympy.sqrt(coefficient), rest)
        return SquareRoot(self)

    def apply(self, function: ActivationLike) -> Matrix:
        """Apply a function to each entry: a name such as "relu", an expression, or a callable."""
        return Entrywise(as_activation(function), self)

    def __add__(self, other: Matrix | ExactLike) -> Matrix:
        return add(self, self._as_term(other))

    def __radd__(self, other: ExactLike) -> Matrix:
        return add(self._as_term(other), self)

    def __sub__(self, other: Matrix | ExactLike) -> Matrix:
        return add(self, -self._as_term(other))

    def __rsub__(self, other: ExactLike) -> Matrix:
        return add(self._as_term(other), -self)

    def _as_term(self, other: Matrix | ExactLike) -> Matrix:
        if isinstance(other, Matrix):
            return other
        if (coefficient := _as_scalar(other)) == 0:
            return Zero(*self.shape)
        require_square(self, f"Adding the scalar {coefficient}, a multiple of the identity,")
        return scale(coefficient, Identity(self.shape[0]))

    def __neg__(self) -> Matrix:
        return scale(sympy.S.NegativeOne, self)

    def __pos__(self) -> Matrix:
        return self

    def __mul__(self, other: Matrix | ExactLike) -> Matrix:
        if isinstance(other, Matrix):
            return multiply(self, other)
        return scale(_as_scalar(other), self)

    def __rmul__(self, other: ExactLike) -> Matrix:
        return scale(_as_scalar(other), self)

    __matmul__ = __mul__
    __rmatmul__ = __rmul__

    def __truediv__(self, other: Matrix | ExactLike) -> Matrix:
        if not isinstance(other, Matrix):
            if (divisor := _as_scalar(other)) == 0:
                raise InputError(f"{self} is divided by zero.")
            return scale(1 / divisor, self)
        from symrm.matrices.symmetry import commute

        quotient = self * other.inv()
        if not commute(self, other):
            raise InputError(
                f"A quotient needs matrices that commute, but {self} and {other} do not. Put the "
                f"inverse on the side that you mean: {quotient}, or the other way round."
            )
        return quotient

    def __rtruediv__(self, other: ExactLike) -> Matrix:
        return scale(_as_scalar(other), self.inv())

    def __pow__(self, exponent: ExactLike) -> Matrix:
        exact = None if isinstance(exponent, Matrix) else as_exact(exponent, "An exponent")
        if exact is None or not exact.is_Rational or exact.q > 2:
            raise InputError(
                f"The exponent of a matrix must be a whole number or half of one, but got "
                f"{exponent} on {self}."
            )
        if exact == 1:
            return self
        require_square(self, "A power")
        base = self.sqrt() if exact.q == 2 else self
        return _power(base.inv() if exact.p < 0 else base, abs(exact.p))

    def _arguments(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def _key(self) -> Hashable:
        return self._arguments()

    @cached_property
    def _hash(self) -> int:
        return hash((type(self).__name__, self._key))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Matrix) or type(other) is not type(self):
            return False
        if self._key is not other._key:
            if self._hash != other._hash or self._key != other._key:
                return False
            # Sharing the key keeps the comparison of trees with repeated parts linear.
            other.__dict__["_key"] = self._key
        return True

    def __getstate__(self) -> dict[str, Any]:
        # The cached hash would be wrong in another process.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        from symrm.matrices.printing import to_text

        return to_text(self)

    def to_latex(self) -> str:
        """Return the expression as LaTeX, without dollar signs."""
        from symrm.matrices.printing import to_latex

        return to_latex(self)

    def _repr_latex_(self) -> str:
        return f"${self.to_latex()}$"

    def _latex(self, printer: Any) -> str:  # the hook of sympy.latex
        return self.to_latex()


@dataclass(frozen=True, eq=False, repr=False)
class Identity(Matrix):
    """The identity matrix."""

    size: Expr

    def _shape(self) -> Shape:
        return self.size, self.size

    def _substituted(self, children: Sequence[Matrix], values: Substitution) -> Matrix:
        return Identity(as_size(self.size.xreplace(values), "A size"))


@dataclass(frozen=True, eq=False, repr=False)
class Zero(Matrix):
    """The zero matrix. It is never a term, a factor, or the base of a power."""

    rows: Expr
    cols: Expr

    def _shape(self) -> Shape:
        return self.rows, self.cols

    def _flipped(self, adjoint: bool) -> Matrix:
        return Zero(self.cols, self.rows)

    def _substituted(self, children: Sequence[Matrix], values: Substitution) -> Matrix:
        return Zero(*(as_size(size.xreplace(values), "A size") for size in self.shape))


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Matrix):
    """Two or more terms, none a (scaled) sum, with like terms collected. Order is for display."""

    terms: tuple[Matrix, ...]

    @property
    def children(self) -> tuple[Matrix, ...]:
        return self.terms

    def rebuild(self, children: Sequence[Matrix]) -> Matrix:
        return add(*children)

    @cached_property
    def _key(self) -> Hashable:
        return frozenset(self.terms)


@dataclass(frozen=True, eq=False, repr=False)
class Product(Matrix):
    """Two or more factors, none a product, scaled or the identity; equal neighbours are powers."""

    factors: tuple[Matrix, ...]

    @property
    def children(self) -> tuple[Matrix, ...]:
        return self.factors

    def rebuild(self, children: Sequence[Matrix]) -> Matrix:
        return multiply(*children)

    def _shape(self) -> Shape:
        return self.factors[0].shape[0], self.factors[-1].shape[1]

    def _flipped(self, adjoint: bool) -> Matrix:
        return multiply(*(factor.H if adjoint else factor.T for factor in reversed(self.factors)))


@dataclass(frozen=True, eq=False, repr=False)
class Scaled(Matrix):
    """A coefficient other than 0 and 1, times a matrix that is not itself scaled."""

    coefficient: Expr
    matrix: Matrix

    @property
    def children(self) -> tuple[Matrix, ...]:
        return (self.matrix,)

    def rebuild(self, children: Sequence[Matrix]) -> Matrix:
        return scale(self.coefficient, children[0])

    def _parameters(self) -> Iterable[Any]:
        return (self.coefficient,)

    def _flipped(self, adjoint: bool) -> Matrix:
        if adjoint:
            return scale(conjugate(self.coefficient), self.matrix.H)
        return scale(self.coefficient, self.matrix.T)

    def _substituted(self, children: Sequence[Matrix], values: Substitution) -> Matrix:
        return scale(as_coefficient(self.coefficient.xreplace(values)), children[0])


@dataclass(frozen=True, eq=False, repr=False)
class Power(Matrix):
    """A power from 2 up of a matrix that is not scaled. ``A**-2`` is ``Power(Inverse(A), 2)``."""

    matrix: Matrix
    exponent: int

    @property
    def children(self) -> tuple[Matrix, ...]:
        return (self.matrix,)

    def rebuild(self, children: Sequence[Matrix]) -> Matrix:
        return _power(children[0], self.exponent)


@dataclass(frozen=True, eq=False, repr=False)
class Inverse(Matrix):
    """An inverse. Nothing cancels against it, since the matrix may turn out to be singular."""

    matrix: Matrix

    @property
    def children(self) -> tuple[Matrix, ...]:
        return (self.matrix,)

    def rebuild(self, children: Sequence[Matrix]) -> Matrix:
        return children[0].inv()


@dataclass(frozen=True, eq=False, repr=False)
class SquareRoot(Matrix):
    """The positive square root. Whoever evaluates it checks that the matrix is positive."""

    matrix: Matrix

    @property
    def children(self) -> tuple[Matrix, ...]:
        return (self.matrix,)

    def rebuild(self, children: Sequence[Matrix]) -> Matrix:
        return children[0].sqrt()


@dataclass(frozen=True, eq=False, repr=False)
class Entrywise(Matrix):
    """A real function of each entry."""

    function: Activation
    matrix: Matrix

    @property
    def children(self) -> tuple[Matrix, ...]:
        return (self.matrix,)

    def rebuild(self, children: Sequence[Matrix]) -> Matrix:
        return Entrywise(self.function, children[0])

    def _parameters(self) -> Iterable[Any]:
        return (self.function,)

    def _substituted(self, children: Sequence[Matrix], values: Substitution) -> Matrix:
        return Entrywise(substitute(self.function, values), children[0])


def add(*terms: Matrix) -> Matrix:
    """Return the sum of one or more matrices."""
    collected: dict[Matrix, Expr] = {}
    for term in terms:
        if term.shape != terms[0].shape:
            raise InputError(
                f"The terms of a sum need one shape, but {terms[0]} is "
                f"{shape_text(terms[0].shape)} and {term} is {shape_text(term.shape)}."
            )
        outer, rest = split_coefficient(term)
        for part in rest.terms if isinstance(rest, Sum) else (rest,):
            coefficient, matrix = split_coefficient(part)
            if outer is not sympy.S.One:
                coefficient = outer * coefficient
            collected[matrix] = (
                collected[matrix] + coefficient if matrix in collected else coefficient
            )
    scaled = (scale(coefficient, matrix) for matrix, coefficient in collected.items())
    kept = tuple(term for term in scaled if not isinstance(term, Zero))
    return Sum(kept) if len(kept) > 1 else kept[0] if kept else Zero(*terms[0].shape)


def multiply(*factors: Matrix) -> Matrix:
    """Return the product of one or more matrices."""
    for left, right in pairwise(factors):
        if left.shape[1] != right.shape[0]:
            raise InputError(
                f"A product needs as many columns on the left as rows on the right, but {left} is "
                f"{shape_text(left.shape)} and {right} is {shape_text(right.shape)}. "
                f"Check the sizes and the transposes."
            )
    total = sympy.S.One
    merged: list[Matrix] = []
    for factor in factors:
        coefficient, rest = split_coefficient(factor)
        if isinstance(rest, Zero):
            return Zero(factors[0].shape[0], factors[-1].shape[1])
        total *= coefficient
        for part in rest.factors if isinstance(rest, Product) else (rest,):
            base, exponent = split_exponent(part)
            if merged and (last := split_exponent(merged[-1]))[0] == base:
                merged[-1] = _power(base, last[1] + exponent)
            elif not isinstance(part, Identity):
                merged.append(part)
    if not merged:
        return scale(total, Identity(factors[0].shape[0]))
    return scale(total, Product(tuple(merged)) if len(merged) > 1 else merged[0])


def scale(coefficient: Expr, matrix: Matrix) -> Matrix:
    """Return an exact coefficient times a matrix."""
    if isinstance(matrix, Scaled):
        coefficient, matrix = coefficient * matrix.coefficient, matrix.matrix
    if coefficient == 0 or isinstance(matrix, Zero):
        return Zero(*matrix.shape)
    return matrix if coefficient == 1 else Scaled(coefficient, matrix)


def _power(matrix: Matrix, exponent: int) -> Matrix:
    if exponent == 0:
        return Identity(matrix.shape[0])
    coefficient, rest = split_coefficient(matrix)
    base, inner = split_exponent(rest)
    EXPONENT.require(inner * exponent)
    if inner * exponent > 1 and not isinstance(base, Identity | Zero):
        base = Power(base, inner * exponent)
    return scale(coefficient**exponent, base)


def split_coefficient(matrix: Matrix) -> tuple[Expr, Matrix]:
    """Return c and A, not scaled, with ``matrix == c*A``."""
    if isinstance(matrix, Scaled):
        return matrix.coefficient, matrix.matrix
    return sympy.S.One, matrix


def split_exponent(matrix: Matrix) -> tuple[Matrix, int]:
    """Return A, not a power, and k with ``matrix == A**k``."""
    return (matrix.matrix, matrix.exponent) if isinstance(matrix, Power) else (matrix, 1)


def substitute(holder: Any, values: Substitution) -> Any:
    """Give a scalar, a law or an activation the values of the symbols that it has."""
    own = {symbol: values[symbol] for symbol in holder.free_symbols if symbol in values}
    if isinstance(holder, Expr):
        return holder.xreplace(own)
    return holder.subs(own) if own else holder


def walk(*matrices: Matrix) -> Iterator[Matrix]:
    """Yield each distinct subexpression once, children before their parents."""
    seen: set[Matrix] = set()
    stack = [(matrix, False) for matrix in reversed(matrices)]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((child, False) for child in reversed(node.children))


def fold(matrix: Matrix, combine: Callable[[Any, list[Any]], Any]) -> Any:
    """Evaluate ``combine(node, values of its children)`` once for each distinct subexpression."""
    values: dict[Matrix, Any] = {}
    for node in walk(matrix):
        values[node] = combine(node, [values[child] for child in node.children])
    return values[matrix]


def as_matrix(value: Any, action: str) -> Matrix:
    """Check the argument of an action, which is named as the subject of a sentence."""
    if not isinstance(value, Matrix):
        remedy = "Read text with rm.parse." if isinstance(value, str) else "Start from rm.Wigner."
        raise InputError(
            f"{action} needs a matrix expression, but got the {type(value).__name__} "
            f"{repr(value)[:80]}. {remedy}"
        )
    return value


def require_square(matrix: Matrix, action: str) -> None:
    """Refuse an action, named as the subject of a sentence, on a rectangular matrix."""
    if not matrix.is_square:
        raise InputError(
            f"{action} needs a square matrix, but {matrix} is {shape_text(matrix.shape)}. "
            f"A product such as A*A.T is square."
        )


def _as_scalar(value: ExactLike) -> Expr:
    if isinstance(value, np.ndarray | list | sympy.MatrixBase) and np.ndim(value):
        raise InputError(
            "A matrix expression holds random matrices and scalars, but got an array. For a "
            "matrix with given eigenvalues, use rm.Invariant(name, eigenvalues)."
        )
    return as_coefficient(value)
