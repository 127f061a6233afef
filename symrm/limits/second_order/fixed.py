"""Laws and bounds for limit expressions whose fixed matrices stay in the constant of the pencil."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from symrm.dyson.factors.fixed import FixedPart
from symrm.dyson.fixed.values import Array
from symrm.errors import InputError
from symrm.exact.symbols import n
from symrm.laws import Law
from symrm.limits.existence import require_defined
from symrm.limits.finite_rank import finite_ranks
from symrm.limits.fixed.model import with_letters
from symrm.limits.planner import LAW, Planner
from symrm.limits.positivity import has_ridge
from symrm.limits.rewriting import replaced, rewritten, split_constant, split_terms
from symrm.limits.scaling import displayed, resized
from symrm.limits.traces.inverses import unbounded_inverse
from symrm.limits.vectors.laws import with_outliers
from symrm.matrices.ensembles import Invariant, Letter, leaves
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    MatrixFunction,
    Product,
    multiply,
    split_coefficient,
    split_exponent,
    walk,
)
from symrm.matrices.fixed import Fixed

_ROUNDING = 1e-13  # share of the largest eigenvalue by which one that is 0 may be negative


def fixed_parts(matrix: Matrix) -> list[FixedPart]:
    return [leaf for leaf in leaves(matrix).values() if isinstance(leaf, FixedPart)]


def between_resolvents(node: Matrix) -> Matrix:
    """Write R²·C as R·C·R, for R = (C + λ)⁻¹.

    That stays self-adjoint when the fixed matrices at the ends of C join those beside them.
    """
    factors = node.factors if isinstance(node, Product) else ()
    for k, factor in enumerate(factors):
        base, exponent = split_exponent(factor)
        if isinstance(base, Inverse) and exponent > 1:
            inner = split_coefficient(split_constant(base.matrix)[1])[1]
            run = inner.factors if isinstance(inner, Product) else (inner,)
            for start, stop in (k, k + 1 + len(run)), (max(k - len(run), 0), k + 1):
                if factors[start:stop] in ((factor, *run), (*run, factor)):
                    middle = base * inner * base ** (exponent - 1)
                    return multiply(*factors[:start], middle, *factors[stop:])
    return node


def given_entries(letter: FixedPart) -> Array:
    """Return the matrix, or a flat array for a diagonal one."""
    return letter.company.entries(letter.part)


def as_written(matrix: Matrix) -> Matrix:
    """Return a limit expression in the user's own fixed matrices, and with their sizes.

    A part of a low rank, such as v·v*, is multiplied out, so that no vector is left.
    """
    parts = fixed_parts(matrix)
    images = {
        x.name: Fixed(x.name, given_entries(x)) if finite_ranks(x.part) else x.part for x in parts
    }
    if not parts or parts[0].part.shape == parts[0].shape:
        return with_letters(displayed(matrix), images)

    def written(node: Matrix) -> Matrix:
        return node if node.children else resized(node, 1 / n)

    return with_letters(rewritten(matrix, written), images)


def law_of(matrix: Matrix, planner: Planner) -> Law:
    """Return the law of a limit expression, in which each outlier is a small bulk."""
    if not fixed_parts(matrix):
        return planner.law(matrix)
    return with_outliers(planner).answer(LAW, as_written(matrix))


def require_regular(parts: Mapping[Matrix, Matrix], planner: Planner) -> None:
    """Refuse a function that is undefined on a spectrum, and an unbounded inverse."""
    if any(isinstance(x, MatrixFunction) for x in parts):
        require_defined(parts, planner)
    if (inverse := unbounded_inverse(parts, parts, planner)) is not None:
        raise unbounded(inverse.matrix)


def unbounded(matrix: Matrix) -> InputError:
    return InputError(
        f"Fluctuations need bounded inverses, but 0 lies in the spectrum of {matrix}. "
        f"Add a ridge, as in (A + 0.1).inv()."
    )


def fixed_norm(matrix: Matrix) -> float | None:
    """Return a bound on the norm of a sum of fixed matrices, and None for any other expression."""
    factor, terms = split_terms(matrix)
    pairs = [(c, getattr(x, "ensemble", None)) for c, x in map(split_coefficient, terms)]
    if not all(isinstance(x, FixedPart) for _, x in pairs):
        return None
    return sum(abs(complex(factor * c)) * _norm(cast(FixedPart, x)) for c, x in pairs)


def _norm(letter: FixedPart) -> float:
    entries = given_entries(letter)
    return float(np.linalg.norm(entries, np.inf if entries.ndim == 1 else 2))


def is_plainly_regular(matrix: Matrix) -> bool:
    """Tell whether it is a positive constant plus something positive, without finding a law."""
    images: dict[Matrix, Matrix] = {
        x: Invariant(x.ensemble.name, [1, 2], x.shape[0])
        for x in walk(matrix)
        if isinstance(x, Letter) and isinstance(x.ensemble, FixedPart) and _is_positive(x.ensemble)
    }
    return has_ridge(matrix) or has_ridge(replaced(matrix, images))


def _is_positive(letter: FixedPart) -> bool:
    if not letter.self_adjoint:
        return False
    entries = given_entries(letter)
    values = entries.real if entries.ndim == 1 else np.linalg.eigvalsh(entries)
    return bool(values.min() >= -_ROUNDING * values.max())
