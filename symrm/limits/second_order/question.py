"""`fluctuations`, and what it returns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import Expr, ImmutableMatrix, Symbol

from symrm.dyson.factors.factor import is_conjugate
from symrm.errors import InputError, UnsupportedError
from symrm.exact import symbols
from symrm.exact.formulas.formula import restricted
from symrm.exact.numbers import (
    ExactLike,
    as_count,
    as_exact,
    as_substitution,
    require_numeric,
    sign,
)
from symrm.exact.state import cached_property
from symrm.laws import Discrete, Law
from symrm.limits.finite_rank import finite_ranks, random_sizes_grow
from symrm.limits.fixed.model import is_random
from symrm.limits.fixed.parts import limits_with_fixed
from symrm.limits.functions.spectra import is_bounded
from symrm.limits.one_fixed import with_fixed_rotated
from symrm.limits.planner import TRACE
from symrm.limits.positivity import has_real_spectrum
from symrm.limits.questions import trace
from symrm.limits.rewriting import holds
from symrm.limits.scaling import displayed, is_own_limit, limit_expressions
from symrm.limits.second_order.contours.determinants import has_digits
from symrm.limits.second_order.diagonals import with_diagonals_in_blocks
from symrm.limits.second_order.fixed import (
    as_written,
    is_plainly_regular,
    law_of,
    require_regular,
    unbounded,
    with_outliers,
)
from symrm.limits.second_order.letters import Traces
from symrm.limits.second_order.rules import FLUCTUATIONS
from symrm.limits.second_order.statistics import are_tied
from symrm.limits.table import PLANNER
from symrm.matrices.blocks import Block
from symrm.matrices.domain import for_allowed_values
from symrm.matrices.ensembles import Gaussian, Invariant, Letter, Wigner, Wishart, leaves
from symrm.matrices.expression import (
    Entrywise,
    Inverse,
    Matrix,
    MatrixFunction,
    Scaled,
    holds_fixed,
    require_square,
    walk,
)
from symrm.matrices.fixed import Diagonal, fixed_letters
from symrm.matrices.given import Given
from symrm.matrices.profiles.steps import in_plain_letters
from symrm.matrices.symmetry import is_self_adjoint

_SMOOTH = "positive symbols, and a function that is smooth on the spectrum"
_WITH_FIXED = "Finding fluctuations beside these fixed matrices"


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
        planner = with_outliers(PLANNER)
        found = (planner.answer(TRACE, x) if holds_fixed(x) else trace(x) for x in self._plain)
        return tuple(_like_data(value, self.matrices) for value in found)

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
            The value of each symbol of the matrices or the kurtosis, or one symbol.
        value : number, optional
            The value of that one symbol.

        Returns
        -------
        Fluctuations
            Those of the expressions with these values.
        """
        present = self._kurtosis.free_symbols.union(*(x.free_symbols for x in self.matrices))
        found = as_substitution(values, present, value)
        matrices = (x.subs({s: found[s] for s in x.free_symbols & {*found}}) for x in self.matrices)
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
        Rational expressions in any ensembles and in fixed matrices with given values, and functions
        of self-adjoint ones, which may multiply another matrix as in ``(-C).exp()*S``.
    kurtosis : number or symbol
        The excess kurtosis of the entries of Wigner, Gaussian and Wishart matrices: E x⁴ − 3 for
        real ones, and E|x|⁴ − 2 for complex ones with E x² = 0.

    Returns
    -------
    Fluctuations
        It has `limit`, `shift`, `variance`, `covariance`, `subs` and ``at(n)``. The values are
        exact for polynomials, and for short rational expressions and their logarithms: a formula,
        or else a `LimitTrace`. Otherwise they are floats.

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
    excess = _as_kurtosis(kurtosis, given)
    plain, limits = limits_at_second_order(given, excess)
    if len({matrix.shape[0].has(symbols.n) for matrix in given}) > 1:
        raise InputError(
            f"Fluctuations need sizes that all grow together, but got the sizes "
            f"{', '.join(str(x.shape[0]) for x in given)}. Write all as multiples of rm.n."
        )
    found = PLANNER.answer(FLUCTUATIONS, Traces(limits, excess))

    def guarded(value: Expr) -> Expr:
        value = restricted(_like_data(value, given), found.condition, _SMOOTH)
        return for_allowed_values(value, *given)

    covariances = tuple(tuple(map(guarded, row)) for row in found.covariances)
    # Only at whole sizes can a fixed matrix hold a term of a low rank, which `trace` would drop.
    plain = given if given[0].shape[0].has(symbols.n) else plain
    return Fluctuations(given, plain, tuple(map(guarded, found.shifts)), covariances, excess)


def without_fixed(matrices: Sequence[Matrix], kurtosis: ExactLike = 0) -> tuple[Matrix, ...] | None:
    """Return expressions in random matrices alone whose traces have the same joint law, if any.

    One fixed matrix is as good as an invariant one beside Gaussian entries, and diagonal ones with
    a few values are block matrices.
    """
    fixed = fixed_letters(*matrices)
    if len(fixed) > 1 or (fixed and kurtosis != 0):
        return with_diagonals_in_blocks(matrices)
    with suppress(UnsupportedError):
        return with_fixed_rotated(matrices, "fluctuations")
    return None


def _are_better_uncut(matrices: Sequence[Matrix], limits: Traces) -> bool:
    """Tell whether blocks for diagonal matrices would give floats too, from far more unknowns."""
    nodes = (x for x in walk(*matrices) if isinstance(x, Inverse | MatrixFunction))
    is_cut = holds(limits, Block) and not any(holds(x, Block) for x in matrices)
    needs_equation = any(holds_fixed(x) and is_random(x) for x in nodes)
    if not is_cut or limits.symbols:
        return False
    return are_tied(limits.matrices) or (needs_equation and not has_digits(limits))


def limits_at_second_order(
    matrices: Sequence[Matrix], kurtosis: ExactLike = 0
) -> tuple[tuple[Matrix, ...], tuple[Matrix, ...]]:
    """Return expressions whose traces have the same joint law, and their limit expressions."""
    for matrix in matrices:
        _require_known(matrix)
    if (plain := without_fixed(matrices, kurtosis)) is not None:
        limits = tuple(map(_without_fixed, plain))
        if not _are_better_uncut(matrices, Traces(limits, sympy.sympify(kurtosis))):
            return tuple(map(displayed, limits)), limits
    for letter in fixed_letters(*matrices):
        letter.require_given("A central limit theorem")
    require_numeric(set().union(*(x.free_symbols for x in matrices)), _WITH_FIXED)
    limits = limits_with_fixed(*matrices)
    written = tuple(
        as_written(y) if finite_ranks(x) else x for x, y in zip(matrices, limits, strict=True)
    )
    for matrix, own in zip(matrices, written, strict=True):
        if finite_ranks(own):
            raise UnsupportedError(
                f"Fluctuations take given vectors only as large matrices such as v*v.T, but "
                f"{matrix} holds one alone. For v.T*A*v, ask for A*v*v.T."
            )
        if matrix.shape[0].has(symbols.n):
            _require_order_one(matrix, limit_expressions(matrix, grows=True))
    if written != tuple(matrices):
        return limits_at_second_order(written, kurtosis)
    for node in walk(*limits):
        if isinstance(node, Inverse) and not is_plainly_regular(own := node.matrix):
            law = law_of(own if has_real_spectrum(own) else own * own.H, PLANNER)
            if law.mass_at_zero() != 0 or any(left <= 0 <= right for left, right in law.support()):
                raise unbounded(as_written(own))
    return written, limits


def _require_known(matrix: Matrix) -> None:
    require_square(matrix, "A trace")
    if any(isinstance(x, Entrywise) and is_random(x) for x in walk(matrix)):
        raise UnsupportedError(
            f"The fluctuations of {matrix} are not known: an entrywise function has the limit of "
            f"its Gaussian equivalent, but not its fluctuations. Use rm.sample to simulate."
        )
    for leaf in leaves(matrix).values():
        law = leaf.law if isinstance(leaf, Invariant) else getattr(leaf, "values", None)
        if isinstance(law, Law) and not _is_bounded(law):
            raise UnsupportedError(
                f"Fluctuations need bounded spectra, but that of {leaf} is unbounded, so that its "
                f"outermost eigenvalues move the shift. Give its eigenvalues as an array."
            )


def _without_fixed(matrix: Matrix) -> Matrix:
    """Return the limit expression of a matrix, provided that this has the same second order.

    A few spikes in a given spectrum stay in it, as atoms of a small mass, since they move a trace.
    """
    is_given = holds(matrix, Invariant) and not finite_ranks(matrix)
    parts = limit_expressions(matrix, random_sizes_grow(matrix) if is_given else None)
    _require_order_one(matrix, parts)
    require_regular(parts, PLANNER)
    return parts[matrix]


def _require_order_one(matrix: Matrix, parts: Mapping[Matrix, Matrix]) -> None:
    scales = (node.coefficient for node in walk(matrix) if isinstance(node, Scaled))
    if not is_own_limit(matrix, parts) or any(
        x.as_coeff_exponent(symbols.n)[0].has(symbols.n) for x in scales
    ):
        raise UnsupportedError(
            f"Fluctuations need all terms to be of order 1 in n, but {matrix} has smaller ones, "
            f"which can move the shift. Leave them out, and divide by n rather than by n - 1."
        )


def _is_bounded(law: Law) -> bool:
    """Tell whether it is, for any values of its symbols."""
    if not law.free_symbols:
        return is_bounded(law)
    return isinstance(law, Discrete) or all(
        end.has(sympy.oo, -sympy.oo) is False for bulk in law.support() for end in bulk
    )


def _like_data(value: Expr, matrices: tuple[Matrix, ...]) -> Expr:
    """Return a float for a number that comes from the rounded eigenvalues of an array."""
    is_data = any(
        not isinstance(x, Diagonal) or isinstance(x.values, Given) for x in fixed_letters(*matrices)
    )
    return value.evalf() if is_data and value.is_number else value


def _as_kurtosis(value: ExactLike, matrices: tuple[Matrix, ...]) -> Expr:
    kurtosis = as_exact(value, "kurtosis")
    letters = [x for x in walk(*matrices) if isinstance(x, Letter)]
    letters = [x for x in letters if isinstance(x.ensemble, Wigner | Gaussian | Wishart)]
    if kurtosis == 0:
        return kurtosis
    if not letters:
        raise InputError(
            "kurtosis applies to the entries of Wigner, Gaussian and Wishart matrices, but there "
            "is none. Leave it out."
        )
    least = -1 if any(x.ensemble.is_complex for x in letters) else -2
    if sign(kurtosis - least) == -1:
        raise InputError(
            f"The excess kurtosis of these entries is at least {least}, but got {value}."
        )
    plain = {x.ensemble for x in letters if not is_conjugate(x)}
    for letter in letters:
        if is_conjugate(letter) and letter.ensemble in plain:
            raise UnsupportedError(
                f"With {letter} beside the complex {letter.ensemble}, the fluctuations depend on "
                f"E x⁴ as well as on the kurtosis E|x|⁴ - 2. Leave kurtosis out, or use .H."
            )
    return kurtosis


def _has_real_trace(matrix: Matrix) -> bool:
    return matrix.H == matrix.T or is_self_adjoint(matrix)


def _one_or_all(values: tuple[Expr, ...]) -> Any:
    return values[0] if len(values) == 1 else np.array(values, dtype=object)
