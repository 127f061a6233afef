"""`Matrix`: what users can do with an expression, and the checks on their arguments."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any, ClassVar

import numpy as np
import sympy
from flint import nmod_mat
from sympy import Expr, Symbol

from symrm.errors import InputError, UnsupportedError, abridged
from symrm.exact.numbers import ExactLike, as_exact, as_substitution
from symrm.exact.state import cached_property
from symrm.laws.value import VARIABLE
from symrm.matrices.activations import ActivationLike, as_activation
from symrm.matrices.expression import identities, nodes
from symrm.matrices.expression.functions import ABS, EXP, LOG, PINV, SQRT, ScalarFunction
from symrm.matrices.expression.modular import ModularModel
from symrm.matrices.expression.notation import LATEX, TEXT, Binding, Notation
from symrm.matrices.expression.tree import Tree, fold, walk
from symrm.matrices.scalars import Shape, as_coefficient, shape_text
from symrm.numerics.functions.reading import as_formula

Substitution = Mapping[Symbol, Expr]

_LONGEST_AT_THE_PROMPT = 600  # characters; str gives more


@dataclass(frozen=True, eq=False, repr=False)
class Matrix(Tree):
    """A random matrix, written as on paper.

    ``*`` and ``@`` both multiply, and a scalar term is a multiple of the identity. Equal names
    are the same matrix, and different names are independent. Symbols stand for real numbers.
    In ``+``, ``-`` and ``@`` an array is a `Fixed` matrix.

    Examples
    --------
    >>> X = rm.Gaussian("X", rm.n / 2, rm.n)
    >>> A = (X * X.T / rm.n + 1).inv()
    >>> A, A.shape
    ((X*X.T/n + 1)**-1, (n/2, n/2))
    """

    # So that NumPy's, pandas' and SymPy's operands on the left defer to the methods here.
    __array_ufunc__, __pandas_priority__, _op_priority = None, 5000, 100
    _inner: ClassVar[Collection[str]] = (
        *("binding", "cuts", "evaluated", "is_fixed", "rebuild", "written"),
        *("conjugated", "definition", "ensemble", "is_complex", "is_diagonal", "is_isometry"),
        *("parameters", "self_adjoint", "transposed", "unitary"),  # of the letters
    )
    is_fixed: ClassVar[bool] = False  # whether it is a letter that is not random
    has_profile: ClassVar[bool] = False  # whether it is an ensemble with a variance profile

    @property
    def children(self) -> tuple[Matrix, ...]:
        """The matrices that this one is made of."""
        return ()

    def rebuild(self, children: Sequence[Matrix]) -> Matrix:
        """Return the same operation on other children, in normal form."""
        return self

    def written(self, notation: Notation, parts: list[str]) -> str:
        """Return the node in a notation, given its children in it."""
        raise NotImplementedError

    @property
    def binding(self) -> Binding:
        """How tightly the written form holds together."""
        return Binding.PRODUCT

    def evaluated(self, model: ModularModel, parts: list[nmod_mat]) -> nmod_mat:
        """Return the value of the node over a prime field, given those of its children."""
        raise NotImplementedError

    @property
    def cuts(self) -> list[tuple[Expr, tuple[Expr, ...]]]:
        """Each side that this node cuts into blocks, with the sizes of those."""
        return []

    @cached_property
    def shape(self) -> Shape:
        """The numbers of rows and of columns, as SymPy expressions."""
        return self._shape()

    def _shape(self) -> Shape:
        return self.children[0].shape

    @property
    def is_square(self) -> bool:
        """Whether it has as many rows as columns."""
        return bool(self.shape[0] == self.shape[1])

    @cached_property
    def free_symbols(self) -> frozenset[Symbol]:
        """The parameters in coefficients, sizes and laws; ``rm.n`` is not one of them."""
        own = (symbol for value in self._parameters() for symbol in value.free_symbols)
        inner = (child.free_symbols for child in self.children)
        return frozenset(s for s in own if s.name != "n").union(*inner)

    def _parameters(self) -> Iterable[Any]:
        return () if self.children else self.shape

    def subs(self, values: Mapping[Symbol, ExactLike] | Symbol, value: ExactLike = None) -> Matrix:
        """Give real values to symbols.

        Parameters
        ----------
        values : dict, list of pairs, or symbol
            The symbols with their values, as for SymPy's ``subs``.
        value : number, optional
            The value, if `values` is one symbol.

        Returns
        -------
        Matrix
            The expression at those values.
        """
        substitution = as_substitution(values, self.free_symbols, value)
        for symbol, given in substitution.items():
            as_exact(given, str(symbol))
        if not substitution:
            return self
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

    def conjugate(self) -> Matrix:
        """Return the complex conjugate of each entry.

        Returns
        -------
        Matrix
            The transpose of the adjoint.

        Examples
        --------
        >>> U = rm.Haar("U", field="complex")
        >>> rm.expected_trace(U[0, 1] * U[0, 1].conjugate())
        1/n
        """
        return self.H.T

    def _flipped(self, adjoint: bool) -> Matrix:
        return self.rebuild([child.H if adjoint else child.T for child in self.children])

    def inv(self) -> Matrix:
        """Return the inverse.

        Returns
        -------
        Matrix
            The same as ``A**-1``. That it exists in the limit is checked when that is taken.
        """
        require_square(self, "An inverse")
        if isinstance(self, nodes.Zero):
            raise InputError("An inverse needs an invertible matrix, but this one is zero.")
        coefficient, rest = nodes.split_coefficient(self)
        return (
            nodes.scale(1 / coefficient, rest)
            if isinstance(rest, nodes.Identity)
            else nodes.Inverse(self)
        )

    def sqrt(self) -> Matrix:
        """Return the positive square root of a positive matrix.

        Returns
        -------
        Matrix
            The same as ``A**0.5``.
        """
        return nodes.function_of(SQRT, self)

    def function(self, f: Callable[[Any], Any] | Expr) -> Matrix:
        """Apply a real function to the eigenvalues, which must be real; `apply` is entrywise.

        Parameters
        ----------
        f : callable, or SymPy function, expression or condition in one symbol
            It may have steps and kinks. For parameters, pass a callable that holds their symbols.

        Returns
        -------
        Matrix
            The matrix with the same eigenvectors, and the eigenvalues f(t).

        Examples
        --------
        >>> import numpy as np
        >>> rm.Wigner("X").function(np.tanh)
        X.function(lambda t: tanh(t))
        """
        return nodes.function_of(ScalarFunction(as_formula(f, VARIABLE, "function")), self)

    def exp(self) -> Matrix:
        """Return the exponential of a matrix with real eigenvalues.

        Returns
        -------
        Matrix
            The matrix exponential, not the entrywise one.
        """
        return nodes.function_of(EXP, self)

    def log(self) -> Matrix:
        """Return the logarithm of a positive matrix. Its `trace` is log det per dimension.

        Returns
        -------
        Matrix
            The matrix logarithm, not the entrywise one.
        """
        return nodes.function_of(LOG, self)

    def abs(self) -> Matrix:
        """Return the absolute value √(A*·A), as ``abs(A)`` does.

        Returns
        -------
        Matrix
            The positive matrix whose eigenvalues are the singular values of A.
        """
        if identities.identical(self, self.H):
            return nodes.function_of(ABS, self)
        return (self.H * self).sqrt()

    __abs__ = abs

    def pinv(self) -> Matrix:
        """Return the Moore–Penrose pseudo-inverse, of a matrix of any shape.

        Returns
        -------
        Matrix
            The inverse on the range, and 0 on its complement.
        """
        if identities.identical(self, self.H):
            return nodes.function_of(PINV, self)
        return nodes.function_of(PINV, self.H * self) * self.H

    def apply(self, function: ActivationLike) -> Matrix:
        """Apply a function to each entry; `function` acts on the eigenvalues.

        Parameters
        ----------
        function : str, SymPy expression or callable
            A name such as "relu", or anything else that `as_activation` takes.

        Returns
        -------
        Matrix
            The matrix of the values, with the same shape.
        """
        return nodes.Activated(as_activation(function), self)

    def __getitem__(self, key: Any) -> Matrix:
        """Return an entry as a 1 × 1 matrix, or with slices a part; count from 0."""
        return indexed(key, self)

    __iter__ = None  # Python would otherwise iterate by index, without end at a symbolic size

    def __add__(self, other: Matrix | ExactLike) -> Matrix:
        return nodes.add(self, self._as_term(other))

    def __radd__(self, other: ExactLike) -> Matrix:
        return nodes.add(self._as_term(other), self)

    def __sub__(self, other: Matrix | ExactLike) -> Matrix:
        return nodes.add(self, -self._as_term(other))

    def __rsub__(self, other: ExactLike) -> Matrix:
        return nodes.add(self._as_term(other), -self)

    def _as_term(self, other: Matrix | ExactLike) -> Matrix:
        if isinstance(other, Matrix):
            return other
        if _is_array(other):
            term = from_array(other)
            return term.T if _is_flat(other) and self.shape[0] == 1 else term
        if (coefficient := _as_scalar(other)) == 0:
            return nodes.Zero(*self.shape)
        require_square(self, f"Adding the scalar {coefficient}, a multiple of the identity,")
        return nodes.scale(coefficient, nodes.Identity(self.shape[0]))

    def __neg__(self) -> Matrix:
        return nodes.scale(sympy.S.NegativeOne, self)

    def __pos__(self) -> Matrix:
        return self

    def __mul__(self, other: Matrix | ExactLike) -> Matrix:
        if isinstance(other, Matrix):
            return nodes.multiply(self, other)
        return nodes.scale(_as_scalar(other), self)

    def __rmul__(self, other: ExactLike) -> Matrix:
        return nodes.scale(_as_scalar(other), self)

    def __matmul__(self, other: Any) -> Matrix:
        return self * (from_array(other) if _is_array(other) else other)

    def __rmatmul__(self, other: Any) -> Matrix:
        if not _is_array(other):
            return self.__rmul__(other)
        return (from_array(other).T if _is_flat(other) else from_array(other)) * self

    def __truediv__(self, other: Matrix | ExactLike) -> Matrix:
        if not isinstance(other, Matrix):
            if (divisor := _as_scalar(other)) == 0:
                raise InputError(f"{self} is divided by zero.")
            return nodes.scale(1 / divisor, self)
        quotient = self * other.inv()
        if not identities.commute(self, other):
            raise InputError(
                f"A quotient needs matrices that commute, but {self} and {other} do not. Put the "
                f"inverse on the side that you mean: {quotient}, or the other way round."
            )
        return quotient

    def __rtruediv__(self, other: ExactLike) -> Matrix:
        return nodes.scale(_as_scalar(other), self.inv())

    def __pow__(self, exponent: ExactLike) -> Matrix:
        if isinstance(exponent, Matrix):
            raise InputError(f"The exponent of {self} must be a real number, but got {exponent}.")
        exact = as_exact(exponent, "An exponent")
        if not exact.is_Rational or exact.q > 2:
            return nodes.function_of(ScalarFunction(VARIABLE**exact), self)
        if exact == 1:
            return self
        require_square(self, "A power")
        if exact > nodes.EXPONENT.value and isinstance(self, nodes.Sum):  # very many steps 1 − ηC
            return nodes.MatrixFunction(ScalarFunction(VARIABLE**exact), self)
        base = self.sqrt() if exact.q == 2 else self
        return nodes.whole_power(base.inv() if exact.p < 0 else base, abs(exact.p))

    def __str__(self) -> str:
        return self._in_notation(TEXT)

    def __repr__(self) -> str:
        return abridged(str(self), _LONGEST_AT_THE_PROMPT)

    def to_latex(self) -> str:
        """Return the expression as LaTeX.

        Returns
        -------
        str
            The formula, without dollar signs.
        """
        return self._in_notation(LATEX)

    def _in_notation(self, notation: Notation) -> str:
        return str(fold(self, lambda node, parts: node.written(notation, parts)))

    def _repr_latex_(self) -> str:
        return f"${self.to_latex()}$"

    def _latex(self, printer: Any) -> str:  # the hook of sympy.latex
        return self.to_latex()


def hadamard(first: Any, second: Any) -> Matrix:
    """Return the entrywise product of two matrices.

    Parameters
    ----------
    first, second : Matrix or array
        Of one shape. An array is a `Fixed` matrix.

    Returns
    -------
    Matrix
        It can always be sampled. It has a limit if both factors are Gram or kernel matrices of
        Gaussian data, as in the tangent kernel of a network.

    Examples
    --------
    >>> X, W = rm.Gaussian("X"), rm.Gaussian("W")
    >>> D = (W * X / rm.n**0.5).apply("step")
    >>> K = rm.hadamard(X.T * X / rm.n, D.T * D / rm.n)
    >>> K
    hadamard(X.T*X/n, (X.T*W.T/sqrt(n)).apply(step)*(W*X/sqrt(n)).apply(step)/n)
    """
    factors = (from_array(x) if _is_array(x) else x for x in (first, second))
    checked = (as_matrix(x, "hadamard", takes_fixed=True, takes_profiles=True) for x in factors)
    return nodes.entrywise_product(*checked)


def as_matrix(
    value: Any, action: str, *, takes_fixed: bool = False, takes_profiles: bool = False
) -> Matrix:
    """Check the argument of an action, which is named as the subject of a sentence."""
    if not isinstance(value, Matrix):
        remedy = "Read text with rm.parse." if isinstance(value, str) else "Start from rm.Wigner."
        raise InputError(
            f"{action} needs a matrix expression, but got the {type(value).__name__} "
            f"{repr(value)[:80]}. {remedy}"
        )
    if not takes_fixed:
        refuse_fixed(value, action)
    if not takes_profiles:
        refuse_profiles(value, action)
    return value


def holds_profile(matrix: Matrix) -> bool:
    """Tell whether an expression holds a matrix with a variance profile."""
    return any(getattr(node, "ensemble", node).has_profile for node in walk(matrix))


def refuse_profiles(matrix: Matrix, action: str) -> None:
    """Refuse an action, named as the subject of a sentence, that knows no variance profiles."""
    if holds_profile(matrix):
        raise UnsupportedError(
            f"{action} does not take the variance profile in {matrix}. "
            f"rm.law, rm.trace, rm.deterministic_equivalent, rm.sample and rm.check take it."
        )


def holds_fixed(matrix: Matrix) -> bool:
    """Tell whether an expression holds a letter that is not random."""
    return any(node.is_fixed for node in walk(matrix))


def refuse_fixed(matrix: Matrix, action: str) -> None:
    """Refuse an action, named as the subject of a sentence, that knows random letters alone."""
    for node in walk(matrix):
        if node.is_fixed:
            raise UnsupportedError(
                f"{action} needs an expression of random matrices alone, but {node} in "
                f"{matrix} is a fixed matrix. rm.sample and rm.eigenvalues take it as it is."
            )


def require_square(matrix: Matrix, action: str) -> None:
    """Refuse an action, named as the subject of a sentence, on a rectangular matrix."""
    if not matrix.is_square:
        raise InputError(
            f"{action} needs a square matrix, but {matrix} is {shape_text(matrix.shape)}. "
            f"A product such as A*A.T is square."
        )


def _is_array(value: Any) -> bool:
    return isinstance(value, list) or bool(
        getattr(value, "shape", ()) and not isinstance(value, Matrix)
    )


def _is_flat(array: Any) -> bool:
    return len(array.shape if hasattr(array, "shape") else np.shape(array)) == 1


@singledispatch
def from_array(array: Any) -> Matrix:
    """Return a bare array as a letter. `fixed.py` registers how: letters derive from `Matrix`."""
    raise NotImplementedError


@singledispatch
def indexed(key: Any, matrix: Matrix) -> Matrix:
    """Return ``matrix[key]``. `coordinates.py` registers how: unit vectors are letters."""
    raise NotImplementedError


def _as_scalar(value: ExactLike) -> Expr:
    if _is_array(value):
        raise InputError(
            "* and / with an array are ambiguous: NumPy takes them entry by entry, and symrm as "
            'matrix products. Use @, or name the array, as in rm.Fixed("B", array).'
        )
    return as_coefficient(value)
