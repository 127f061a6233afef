"""From expressions as they are written to the shifts and the covariances of their traces."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Symbol

from symrm.dyson.factors.factor import is_conjugate
from symrm.errors import InputError, UnboundParameterError, UnsupportedError
from symrm.exact import symbols
from symrm.exact.formulas.formula import restricted
from symrm.exact.formulas.opaque import Deferred
from symrm.exact.numbers import (
    ExactLike,
    as_exact,
    require_numeric,
    sign,
)
from symrm.exact.printing.typesetting import scalar_latex
from symrm.laws import Discrete, Law
from symrm.limits.finite_rank import finite_ranks, random_sizes_grow
from symrm.limits.fixed.model import is_random
from symrm.limits.fixed.parts import limits_with_fixed
from symrm.limits.functions.spectra import is_bounded
from symrm.limits.one_fixed import with_fixed_rotated
from symrm.limits.planner import LIMIT_TRACE, TRACE, Planner, Route, rule
from symrm.limits.positivity import has_real_spectrum
from symrm.limits.questions import trace
from symrm.limits.rewriting import holds, rewritten
from symrm.limits.scaling import displayed, is_own_limit, limit_expressions
from symrm.limits.second_order.contours.determinants import has_digits
from symrm.limits.second_order.diagonals import with_diagonals_in_blocks
from symrm.limits.second_order.fixed import (
    as_written,
    between_resolvents,
    fixed_parts,
    is_plainly_regular,
    law_of,
    require_regular,
    unbounded,
)
from symrm.limits.second_order.letters import SecondOrder, Traces, cumulant_text
from symrm.limits.second_order.logarithms import without_fixed_factors
from symrm.limits.second_order.rules import FLUCTUATIONS
from symrm.limits.second_order.statistics import are_tied, is_polynomial
from symrm.limits.table import PLANNER
from symrm.limits.vectors.laws import AS_ATOMS, with_outliers, with_spikes_as_atoms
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

_SMOOTH = "positive symbols, and a function that is smooth on the spectrum"
_WITH_FIXED = "Finding fluctuations beside these fixed matrices"


class Waiting(Deferred):
    """A shift or a covariance that has no formula. With values for its symbols it is a float."""

    is_number = False

    @staticmethod
    def _at(subject: Traces, values: dict[Symbol, Expr]) -> Expr:
        own = (x.subs({s: values[s] for s in x.free_symbols}) for x in subject.matrices)
        matrices = tuple(own)
        kurtosis = subject.kurtosis.xreplace(values)
        found = solved(tuple(dict.fromkeys(matrices)), kurtosis)[1]
        return found.covariances[0][-1] if len(matrices) > 1 else found.shifts[0]

    def __float__(self) -> float:
        require_numeric(self.free_symbols, "A number")
        raise AssertionError("it waits only for symbols")

    def _eval_derivative(self, symbol: Symbol) -> Expr:
        raise UnsupportedError(f"{self} has floats for values, and no derivative of its own.")

    def _sympystr(self, printer: Any) -> str:
        return cumulant_text(self.subject.matrices, str)

    def _latex(self, printer: Any) -> str:
        return cumulant_text(self.subject.matrices, scalar_latex)


def solved(matrices: tuple[Matrix, ...], kurtosis: Expr) -> tuple[tuple[Matrix, ...], SecondOrder]:
    """Return expressions whose traces have the same limits, and the second order."""
    own = tuple(map(without_fixed_factors, matrices))
    try:
        plain, limits = limits_at_second_order(own, kurtosis)
        found = PLANNER.answer(FLUCTUATIONS, Traces(limits, kurtosis))
    except UnboundParameterError:
        if not Traces(own, kurtosis).symbols or not all(x.is_given for x in fixed_letters(*own)):
            raise
        return matrices, _without_formulas(own, kurtosis)

    def guarded(value: Expr) -> Expr:
        value = restricted(like_data(value, own), found.condition, _SMOOTH)
        return for_allowed_values(value, *matrices)

    shifts, *covariances = (list(map(guarded, row)) for row in (found.shifts, *found.covariances))
    # Only at whole sizes can a fixed matrix hold a term of a low rank, which `trace` would drop.
    is_kept = own != matrices or matrices[0].shape[0].has(symbols.n)
    return matrices if is_kept else plain, SecondOrder(shifts, covariances)


@rule(AS_ATOMS)
def _spikes_in_trace(matrix: Matrix, planner: Planner) -> Route | None:
    return with_spikes_as_atoms(LIMIT_TRACE, matrix, planner)


def first_order(plain: Matrix) -> Expr:
    """Return the limit that goes with the shift, for one of the expressions from `solved`."""
    planner = with_outliers(PLANNER).with_rule(TRACE, _spikes_in_trace)
    return planner.answer(TRACE, plain) if holds_fixed(plain) else trace(plain)


def _without_formulas(matrices: tuple[Matrix, ...], kurtosis: Expr) -> SecondOrder:
    """Wait for values of the symbols in the matrices. In the kurtosis, all results are linear."""
    if not any(x.free_symbols for x in matrices):
        ends = (solved(matrices, value)[1] for value in (sympy.S.Zero, sympy.S.One))
        zero, one = (np.array([x.shifts, *x.covariances], object) for x in ends)
        shifts, *covariances = (zero + (one - zero) * kurtosis).tolist()
        return SecondOrder(shifts, covariances)

    def held(*own: Matrix) -> Expr:
        if not (waited := Traces(own, kurtosis).symbols):
            return Waiting._at(Traces(own, kurtosis), {})
        return Waiting.of(Traces(own, kurtosis), waited)

    order = range(len(matrices))
    rows = [[held(matrices[min(i, j)], matrices[max(i, j)]) for j in order] for i in order]
    return SecondOrder(list(map(held, matrices)), rows)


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
        if not letter.is_given:
            raise UnboundParameterError(
                f"Beside an inverse, a function, a vector or a kurtosis, fluctuations need the "
                f"entries of {letter}. Define it with them, or as a Diagonal of symbols."
            )
    limits = limits_with_fixed(*(rewritten(x, between_resolvents) for x in matrices))
    parts = (part.part for x in limits for part in fixed_parts(x))
    numeric = (*parts, *(x for x in limits if not is_polynomial(x)))
    require_numeric(set().union(*(x.free_symbols for x in numeric)), _WITH_FIXED)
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
            require_order_one(matrix)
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
    require_order_one(matrix, parts)
    require_regular(parts, PLANNER)
    return parts[matrix]


def require_order_one(matrix: Matrix, parts: Mapping[Matrix, Matrix] | None = None) -> None:
    parts = parts or limit_expressions(matrix, grows=True)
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


def like_data(value: Expr, matrices: tuple[Matrix, ...]) -> Expr:
    """Return a float for a number that comes from the rounded eigenvalues of an array."""
    is_data = any(
        not isinstance(x, Diagonal) or isinstance(x.values, Given) for x in fixed_letters(*matrices)
    )
    return value.evalf() if is_data and value.is_number else value


def as_kurtosis(value: ExactLike, matrices: tuple[Matrix, ...]) -> Expr:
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
