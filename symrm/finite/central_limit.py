"""`fluctuations`, and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import Expr, ImmutableMatrix, Symbol

from symrm.errors import InputError, UnsupportedError
from symrm.exact import symbols
from symrm.exact.formulas.formula import bare, guarded
from symrm.exact.numbers import (
    ExactLike,
    as_count,
    as_substitution,
    require_numeric,
)
from symrm.exact.state import cached_property
from symrm.finite.fixed.symbols import as_pairs, with_values
from symrm.finite.traces import expected_trace, trace_cumulant
from symrm.limits.fixed.model import is_random
from symrm.limits.second_order.letters import SecondOrder
from symrm.limits.second_order.question import (
    as_kurtosis,
    first_order,
    like_data,
    require_order_one,
    solved,
)
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import (
    Entrywise,
    Inverse,
    Matrix,
    MatrixFunction,
    walk,
)
from symrm.matrices.fixed import fixed_letters
from symrm.matrices.profiles.steps import in_plain_letters
from symrm.matrices.symmetry import is_self_adjoint


@dataclass(frozen=True, repr=False)
class Fluctuations:
    """The normal law to which Tr A − size·`limit` tends, for one matrix A or jointly for several.

    For several, `limit`, `shift` and `variance` are arrays of SymPy numbers or formulas.

    Attributes
    ----------
    matrices : tuple of Matrix
    """

    matrices: tuple[Matrix, ...]
    _plain: tuple[Matrix, ...]
    _shifts: tuple[Expr, ...]
    _covariances: tuple[tuple[Expr, ...], ...]
    _kurtosis: Expr

    @cached_property
    def _limits(self) -> tuple[Expr, ...]:
        return tuple(like_data(first_order(x), self.matrices) for x in self._plain)

    @property
    def limit(self) -> Any:
        """The limit of the normalised trace."""
        return _one_or_all(self._limits)

    @property
    def shift(self) -> Any:
        """The limit of E Tr A − size·`limit`."""
        return _one_or_all(self._shifts)

    @property
    def variance(self) -> Any:
        """The limit of the variance of Tr A. For a complex trace it is E (Tr A − E Tr A)²."""
        return _one_or_all(tuple(row[k] for k, row in enumerate(self._covariances)))

    @property
    def covariance(self) -> Any:
        """The limit of the covariance matrix of the traces, as an array. Nothing is conjugated."""
        return np.array(self._covariances, dtype=object)

    def subs(
        self, values: Mapping[Symbol, ExactLike] | Symbol, value: ExactLike = None
    ) -> "Fluctuations":
        """Return the fluctuations with values put in for symbols.

        Parameters
        ----------
        values : dict or Symbol
            The value of each symbol of the matrices or the kurtosis, and the entries of each
            unspecified matrix; or one symbol.
        value : number, optional
            The value of that one symbol.

        Returns
        -------
        Fluctuations
            Those of the expressions with these values.
        """
        pairs, matrices = as_pairs(values, value), list(self.matrices)
        present = self._kurtosis.free_symbols.union(*(x.free_symbols for x in matrices))
        found = as_substitution({k: x for k, x in pairs if not isinstance(k, Matrix)}, present)
        matrices = [x.subs({s: found[s] for s in x.free_symbols & {*found}}) for x in matrices]
        if entries := [(k, x) for k, x in pairs if isinstance(k, Matrix)]:
            matrices = with_values(matrices, entries)[0]
        return fluctuations(*matrices, kurtosis=self._kurtosis.xreplace(found))

    def at(self, n: int | None = None) -> Any:
        """Return the SciPy distribution of the traces at a finite size.

        Parameters
        ----------
        n : int, optional
            The value of ``rm.n``. Leave it out if the sizes are whole numbers.

        Returns
        -------
        SciPy distribution
            A frozen ``scipy.stats.norm``, or ``multivariate_normal`` for several matrices.
        """
        from scipy import stats

        sizes = [matrix.shape[0] for matrix in self.matrices]
        if n is not None:
            count = sympy.Integer(as_count(n, "n", minimum=1))
            if not sizes[0].has(symbols.n) and set(sizes) != {count}:
                raise InputError(f"The size is {sizes[0]} already, but got n = {n}. Leave it out.")
            sizes = [size.xreplace({symbols.n: count}) for size in sizes]
        elif sizes[0].has(symbols.n):
            raise InputError(f"The size {sizes[0]} needs a value of n, as in .at(100).")
        parameters = set().union(*(x.free_symbols for x in (*sizes, *self._shifts, *self._limits)))
        parameters.update(*(x.free_symbols for row in self._covariances for x in row))
        require_numeric(parameters, "A distribution at a finite size")
        for matrix in self.matrices:
            if not _has_real_trace(matrix):
                raise UnsupportedError(
                    f"SciPy's normal laws are real, but the trace of {matrix} is complex. Ask for "
                    f"those of (A + A.H)/2 and (A - A.H)/2j."
                )
        terms = zip(sizes, self._limits, self._shifts, strict=True)
        means = [float(size) * float(limit) + float(shift) for size, limit, shift in terms]
        covariance = self.covariance.astype(float)
        if len(means) > 1:
            return stats.multivariate_normal(means, covariance, allow_singular=True)
        if covariance.item() <= 0:
            raise InputError(
                f"A normal law needs a positive variance, but Tr {self.matrices[0]} has none in "
                f"the limit: it is {means[0]:.15g}."
            )
        return stats.norm(means[0], np.sqrt(covariance.item()))

    def _rows(self) -> dict[str, Any]:
        if len(self.matrices) == 1:
            return {"shift": self.shift, "variance": self.variance}
        return {"shift": list(self._shifts), "covariance": list(map(list, self._covariances))}

    def __repr__(self) -> str:
        rows = (f"  {name}: {value}" for name, value in self._rows().items())
        return "\n".join(
            [f"Fluctuations of the trace of {', '.join(map(str, self.matrices))}", *rows]
        )

    def _repr_latex_(self) -> str:
        shown = (ImmutableMatrix(x) if isinstance(x, list) else x for x in self._rows().values())
        return r"$\mathcal{{N}}\left({},\ {}\right)$".format(*map(sympy.latex, shown))


def fluctuations(*matrices: Matrix, kurtosis: ExactLike = 0) -> Fluctuations:
    """Return the central limit theorem of the unnormalised traces of some matrices.

    Tr A − size·`limit` tends to a normal law with the mean `shift` and the `variance`.

    Parameters
    ----------
    *matrices : Matrix
        Expressions in any ensembles and in fixed matrices, with inverses and functions. Fixed
        matrices may be unspecified in a polynomial, and as factors of a log-determinant.
    kurtosis : number or symbol
        The excess kurtosis of the entries of Wigner, Gaussian and Wishart matrices: E x⁴ − 3 for
        real ones, and E|x|⁴ − 2 for complex ones with E x² = 0.

    Returns
    -------
    Fluctuations
        It has `limit`, `shift`, `variance`, `covariance`, `subs` and ``at(n)``. The values are
        exact for polynomials, and for short rational expressions and their logarithms: a formula,
        or else a `LimitTrace`. Otherwise they are floats, or wait for the symbols' values.

    References
    ----------
    Z. D. Bai and J. W. Silverstein, *CLT for linear spectral statistics of large-dimensional sample
    covariance matrices*, Ann. Probab. 32, 2004.

    B. Collins, J. A. Mingo, P. Śniady and R. Speicher, *Second order freeness and fluctuations of
    random matrices III*, Documenta Math. 12, 2007.

    Examples
    --------
    >>> import sympy
    >>> X, Y = rm.Wigner("X"), rm.Wigner("Y")
    >>> found = rm.fluctuations((X*Y + Y*X + X**2)**3)
    >>> found.limit, found.shift, found.variance
    (14, 67, 13104)
    >>> rm.fluctuations(rm.Wishart("W", sympy.Symbol("gamma")).log()).variance
    -2*log(1 - gamma)
    """
    if not matrices:
        raise InputError("fluctuations needs at least one matrix, but got none.")
    given = tuple(in_plain_letters(matrix, "fluctuations") for matrix in matrices)
    leaves(*given)
    excess = as_kurtosis(kurtosis, given)
    if len({matrix.shape[0].has(symbols.n) for matrix in given}) > 1:
        raise InputError(
            f"Fluctuations need sizes that all grow together, but got the sizes "
            f"{', '.join(str(x.shape[0]) for x in given)}. Write all as multiples of rm.n."
        )
    plain, found = (given, _by_wick(given)) if _is_general(given, excess) else solved(given, excess)
    covariances = tuple(map(tuple, found.covariances))
    return Fluctuations(given, plain, tuple(found.shifts), covariances, excess)


def _is_general(matrices: tuple[Matrix, ...], kurtosis: Expr) -> bool:
    """Tell whether they are polynomials in Gaussian entries and in unspecified large matrices."""
    sides = (side for leaf in leaves(*matrices).values() for side in leaf.shape)
    return (
        not all(x.is_given for x in fixed_letters(*matrices))
        and kurtosis == 0
        and not any(
            isinstance(x, Inverse | MatrixFunction | Entrywise) and is_random(x)
            for x in walk(*matrices)
        )
        and all(not (side / symbols.n).has(symbols.n) for side in sides)
    )


def _by_wick(matrices: tuple[Matrix, ...]) -> SecondOrder:
    """Return formulas in the traces of words in the fixed matrices, from the exact expansions."""

    def scaled(expand: Callable[..., Expr], *own: Matrix) -> Expr:
        for matrix in own:
            require_order_one(matrix)
        series = bare(expand(*own, order=len(own))).removeO()
        term = sympy.expand(series).coeff(symbols.n, -len(own))
        return guarded(sympy.expand(term * sympy.prod(x.shape[0] / symbols.n for x in own)))

    covariances = [[scaled(trace_cumulant, a, b) for b in matrices] for a in matrices]
    return SecondOrder([scaled(expected_trace, x) for x in matrices], covariances)


def _has_real_trace(matrix: Matrix) -> bool:
    return matrix.H == matrix.T or is_self_adjoint(matrix)


def _one_or_all(values: tuple[Expr, ...]) -> Any:
    return values[0] if len(values) == 1 else np.array(values, dtype=object)
