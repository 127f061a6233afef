"""The mean of a random matrix at finite size, as an expression in the fixed matrices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr

from symrm.errors import UnboundParameterError, UnsupportedError
from symrm.exact.size_limits import MEMORY
from symrm.finite.expectation import expectation
from symrm.finite.fixed.letters import with_fixed_letters
from symrm.finite.fixed.symbols import WordTrace, as_pairs, with_values
from symrm.finite.fixed.values import Values, factors_of, square
from symrm.finite.inverses import with_projected_samples
from symrm.finite.results import readable, shown_conditions, with_given_traces
from symrm.finite.rewriting import multiply_out
from symrm.finite.validity import strongest
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import (
    Identity,
    Matrix,
    Zero,
    add,
    multiply,
    require_square,
    scale,
    walk,
)
from symrm.matrices.fixed import Fixed
from symrm.matrices.profiles.steps import in_plain_letters


@dataclass(frozen=True, repr=False)
class ExpectedMatrix:
    """The mean of a random matrix, as a sum of words in the fixed matrices.

    Attributes
    ----------
    matrices : tuple of Matrix
        The arguments of `expected_matrix`.
    terms : tuple of (Matrix, SymPy expression)
        Each word with its coefficient, in which ``tr`` is the normalised trace.
    condition : SymPy condition
        The symbolic sizes at which the formula holds.

    Examples
    --------
    >>> U, A = rm.Haar("U"), rm.Fixed("A")
    >>> rm.expected_matrix(U * A * U.T * A).terms
    ((A, tr(A)),)
    """

    matrices: tuple[Matrix, ...]
    terms: tuple[tuple[Matrix, Expr], ...]
    condition: Any

    def subs(self, values: Any, value: Any = None) -> ExpectedMatrix:
        """Give values to symbols and to ``rm.n``, and entries to unspecified matrices.

        Parameters
        ----------
        values : dict, or one symbol or matrix
            An array also sets a symbolic size.
        value : number or array, optional
            The value, if one key is passed.

        Returns
        -------
        ExpectedMatrix
            The mean at those values, however small the sizes are.

        Examples
        --------
        >>> U, A = rm.Haar("U"), rm.Fixed("A")
        >>> rm.expected_matrix(U * A * U.T * A).subs({A: [[1, 1], [1, 2]]})
        3*A/2
        """
        return expected_matrix(*with_values(self.matrices, as_pairs(values, value))[0])

    def to_array(self) -> NDArray[Any]:
        """Return the entries as floats.

        Returns
        -------
        numpy.ndarray
            Real, unless an entry is complex.

        Examples
        --------
        >>> U = rm.Haar("U", 2)
        >>> rm.expected_matrix(U * rm.Diagonal("D", [1, 2]) * U.T).to_array()
        array([[1.5, 0. ],
               [0. , 1.5]])
        """
        if any(part.free_symbols for term in self.terms for part in term):
            raise self._unbound()
        total = np.zeros(self._whole_shape(), complex)
        for array, coefficient in self._arrays(prefer_floats=True):
            total += complex(coefficient) * array
        return total if total.imag.any() else total.real.copy()

    def to_sympy(self) -> sympy.Matrix:
        """Return the entries as a SymPy matrix, exactly if the given entries are exact.

        Returns
        -------
        sympy.Matrix
            It may hold symbols.

        Examples
        --------
        >>> U = rm.Haar("U", 2)
        >>> rm.expected_matrix(U * rm.Diagonal("D", [1, 2]) * U.T).to_sympy()
        Matrix([
        [3/2,   0],
        [  0, 3/2]])
        """
        zero = sympy.zeros(*self._whole_shape())
        terms = (sympy.Matrix(array) * c for array, c in self._arrays(prefer_floats=False))
        return sum(terms, zero).expand()

    def _whole_shape(self) -> tuple[int, int]:
        rows, cols = self.matrices[0].shape
        if not (rows.is_Integer and cols.is_Integer):
            raise self._unbound()
        MEMORY.require(32 * int(rows * cols), "The terms hold the result without forming it.")
        return int(rows), int(cols)

    def _arrays(self, prefer_floats: bool) -> Any:
        values = Values()
        for word, coefficient in self.terms:
            if (arithmetic := values.arithmetic(word, prefer_floats=prefer_floats)) is None:
                raise self._unbound()
            yield square(arithmetic.product(word)), coefficient

    def _unbound(self) -> UnboundParameterError:
        return UnboundParameterError(
            f"The entries of the mean of {self.matrices[0]} need whole sizes, and values for its "
            f"symbols and unspecified matrices. Give them with .subs first."
        )

    def _expression(self) -> Matrix:
        return add(Zero(*self.matrices[0].shape), *(scale(c, word) for word, c in self.terms))

    def __repr__(self) -> str:
        return f"{self._expression()}" + f" if {self.condition}" * (self.condition != sympy.true)

    def to_latex(self) -> str:
        r"""Return the formula as LaTeX, without dollar signs.

        Returns
        -------
        str
            With its condition, if it has one.

        Examples
        --------
        >>> U, A = rm.Haar("U"), rm.Fixed("A")
        >>> print(rm.expected_matrix(U * A * U.T * A).to_latex())
        \operatorname{tr}\left(A\right) A
        """
        condition = rf" \quad \text{{if }} {sympy.latex(self.condition)}"
        return self._expression().to_latex() + condition * (self.condition != sympy.true)

    def _repr_latex_(self) -> str:
        return f"${self.to_latex()}$"

    def _latex(self, printer: Any) -> str:
        return self.to_latex()


def expected_matrix(matrix: Matrix, *traces: Matrix) -> ExpectedMatrix:
    """Return E[A], or E[A · tr B · tr C ⋯] with normalised traces, exactly in the sizes.

    Parameters
    ----------
    matrix : Matrix
        Of any shape, and made as for `expected_trace`, but without blocks or entrywise functions.
    *traces : Matrix
        Square matrices, whose traces are factors.

    Returns
    -------
    ExpectedMatrix
        It prints as an expression in the fixed matrices, in which a scalar is a multiple of the
        identity, and has ``subs``, ``to_array`` and ``to_sympy``.

    References
    ----------
    B. Collins and P. Śniady, *Integration with respect to the Haar measure on unitary, orthogonal
    and symplectic group*, arXiv:math-ph/0402073.

    Examples
    --------
    >>> U, A, B = rm.Haar("U", field="complex"), rm.Fixed("A"), rm.Fixed("B")
    >>> rm.expected_matrix(U * A * U.H * B)
    tr(A)*B
    """
    given = matrix, *traces
    matrices = tuple(in_plain_letters(x, "expected_matrix", self_adjoint=False) for x in given)
    matrix, traces = matrices[0], matrices[1:]
    for other in traces:
        require_square(other, "A trace")
    if any(node.cuts for node in walk(multiply_out(matrix))):
        raise UnsupportedError(f"expected_matrix takes each block of {matrix} by itself.")
    # Tr(E[A]·T) is E Tr(A·T) for every T, so each word around T is a term of the mean.
    rows, cols = matrix.shape
    test = Fixed("any matrix", size=(cols, rows))
    leaves(test, *matrices)
    traced = with_projected_samples([matrix * test, *traces])
    value, conditions, _ = expectation([*map(with_fixed_letters, traced)])
    values, terms = Values(), []
    for trace in sorted(value.atoms(WordTrace), key=lambda x: (len(factors_of(x.word)), x.name)):
        factors = factors_of(trace.word)
        factors = factors_of(trace.word.T) if test.T in factors else factors
        if test in factors:
            place = factors.index(test)
            word = multiply(Identity(rows), *factors[place + 1 :], *factors[:place])
            parts = (x.xreplace({trace: 1}) for x in sympy.Add.make_args(value) if x.has(trace))
            own = sympy.Add(*(part * rows / trace.word.shape[0] for part in parts))
            coefficient, has_floats = with_given_traces(own, values)
            if coefficient != 0:
                terms.append((word, coefficient.evalf() if has_floats else readable(coefficient)))
    whole = (sympy.Eq(sympy.Mod(x, 1), 0) for x in values.counts if not x.is_number)
    condition = sympy.And(strongest(shown_conditions(conditions, matrices)), *whole)
    return ExpectedMatrix(matrices, tuple(terms), condition)
