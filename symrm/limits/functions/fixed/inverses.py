"""Inverses that hold a function of a random matrix, beside several fixed matrices.

A rational function stands for each function in H, as in `tied/`. The corner of the solution of that
pencil's Dyson equation at 0, with the fixed matrices untraced, is the matrix that H⁻¹ averages to.
It can take the place of H⁻¹ in any product whose other factors are fixed.
"""

from functools import lru_cache

import numpy as np

from symrm.dyson.factors.fixed import FixedPart
from symrm.dyson.fixed.values import Array
from symrm.dyson.problem import DysonProblem
from symrm.errors import AccuracyError, NotALawError
from symrm.exact.size_limits import Limit
from symrm.exact.symbols import n
from symrm.laws.operations.pushforward import law_undefined
from symrm.limits.finite_rank import random_sizes_grow
from symrm.limits.fixed.model import is_random
from symrm.limits.fixed.parts import limits_with_fixed
from symrm.limits.functions.forms import gathered
from symrm.limits.functions.tied.approximants import approximant_pencil
from symrm.limits.planner import LAW, LIMIT_LAW, TRACE, Planner, Route, rule, same_as
from symrm.limits.rewriting import holds, replaced
from symrm.limits.scaling import displayed, resized
from symrm.limits.vectors.laws import with_outliers
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Flipped, leaves
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    MatrixFunction,
    Product,
    Scaled,
    Sum,
    fold,
    holds_fixed,
    walk,
)
from symrm.matrices.fixed import Fixed, fixed_letters
from symrm.matrices.symmetry import is_self_adjoint

ROWS = Limit("function_rows", 4000, "size of dense matrices times rows of a pencil with functions")

_BITS = 26, 38, 50  # of the approximants
_ROUNDING = 1e-11  # relative; a smaller imaginary part comes from the solver
_SAME = 1e-5  # relative; a coarser one that is so close leaves the finer one with 8 digits


def _is_tied_inverse(node: Matrix) -> bool:
    if not isinstance(node, Inverse) or isinstance(node.matrix, MatrixFunction):
        return False
    return any(isinstance(x, MatrixFunction) and is_random(x) for x in walk(node))


def tied_inverses(matrix: Matrix) -> list[Inverse]:
    """Return the inverses with functions inside, if their averages can take their places."""
    if not (holds_fixed(matrix) and holds(matrix, Inverse) and holds(matrix, MatrixFunction)):
        return []
    is_given = all(x.is_given and x.shape[0].is_Integer for x in fixed_letters(matrix))
    if not is_given or matrix.free_symbols or random_sizes_grow(matrix) or holds(matrix, Block):
        return []
    found, pending = [], [matrix]
    for node in pending:
        random = list(filter(is_random, node.children))
        if not any(map(_is_tied_inverse, walk(gathered(node)))):
            continue
        if isinstance(node, Inverse) and is_self_adjoint(node) and node.shape != (1, 1):
            found.append(node)
        elif isinstance(node, Sum | Scaled) or (isinstance(node, Product) and len(random) == 1):
            pending += random
        else:
            return []
    return found


def with_averages(matrix: Matrix, inverses: list[Inverse], planner: Planner) -> Matrix:
    """Put a fixed matrix in for each inverse."""
    return replaced(matrix, {x: Fixed(f"E[{x}]", _average(x.matrix, planner)) for x in inverses})


@rule(
    "A rational function that follows it on the spectrum stands for each function inside an "
    "inverse. The inverse meets only fixed matrices, so the matrix that it averages to will do."
)
def averaged_inverses(matrix: Matrix, planner: Planner) -> Route | None:
    if not (inverses := tied_inverses(matrix)):
        return None
    return Route(lambda: planner.answer(TRACE, with_averages(matrix, inverses, planner)))


@rule("Each fixed part is written out again.")
def _as_written(matrix: Matrix, planner: Planner) -> Route | None:
    """The approximants ask for the laws of their arguments, which hold fixed parts here."""

    parts = [x for x in leaves(matrix).values() if isinstance(x, FixedPart)]
    if not parts:
        return None
    grows = any(side.has(n) for x in parts for side in x.part.shape)

    def written(node: Matrix, children: list[Matrix]) -> Matrix:
        if isinstance(node, Flipped) and isinstance(node.ensemble, FixedPart):
            own = node.ensemble.part.T if node.transposed else node.ensemble.part
            return own.H.T if node.conjugated else own
        if isinstance(node, FixedPart):
            return node.part
        if children:
            return node.rebuild(children)
        return displayed(node) if grows else resized(node, 1 / n)

    return same_as(planner.required(LAW, fold(matrix, written)))


def tied_limit(matrix: Matrix, planner: Planner) -> tuple[Matrix, Planner]:
    """Return the limit expression for the approximants, and a planner that knows its letters."""
    planner = with_outliers(planner)
    for node in (x for x in walk(matrix) if isinstance(x, MatrixFunction) and is_random(x)):
        if finding := law_undefined(node.f.formula, planner.answer(LAW, node.matrix)):
            raise NotALawError(node.f.refusal(node.matrix, finding))
    return gathered(*limits_with_fixed(matrix)), _with_parts(planner)


@lru_cache(maxsize=4)
def _with_parts(planner: Planner) -> Planner:
    return planner.with_rule(LIMIT_LAW, _as_written)


@lru_cache(maxsize=8)
def _average(inverted: Matrix, planner: Planner) -> Array:
    (limit, planner), size = tied_limit(inverted, planner), int(inverted.shape[0])
    previous = np.array(np.nan)
    for bits in _BITS:
        array = _corner(limit, size, bits, planner)
        if np.abs(array - array.conj().T).max() > _SAME * np.abs(array).max():
            raise NotALawError(
                f"0 lies in the spectrum of {inverted}, so its inverse is unbounded. Add a ridge."
            )
        if np.abs(array - previous).max() < _SAME * np.abs(array).max():
            array = (array + array.conj().T) / 2
            return array.real if _is_real(array) else array
        previous = array
    raise AccuracyError(
        f"The inverse of {inverted} does not settle as its functions are approximated more closely."
    )


def _is_real(array: Array) -> bool:
    return bool(np.abs(array.imag).max() < _ROUNDING * np.abs(array).max())


def _corner(limit: Matrix, size: int, bits: int, planner: Planner) -> Array:
    """Return what the inverse of one approximant averages to, as a dense matrix."""
    pencil = approximant_pencil(limit, bits, planner)
    parts = [x for x in leaves(limit).values() if isinstance(x, FixedPart)]
    if any(x.company.entries(x.part).ndim > 1 for x in parts):
        ROWS.require(pencil.size * size, "Diagonal matrices have no such limit.")
    untraced = DysonProblem(pencil).solve([0]).untraced
    assert untraced is not None
    if (block := untraced(0, 0)[0]).ndim > 1:
        return np.asarray(block)
    shares = parts[0].company.weights(parts[0].part)
    return np.diag(
        np.repeat(np.broadcast_to(block, shares.shape), np.rint(shares * size).astype(int))
    )
