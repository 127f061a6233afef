"""Diagonal matrices with exact values: their joint spectrum, and exact traces of polynomials."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import sympy
from sympy import Expr

from symrm.dyson.fixed.words import Word, needs_entries
from symrm.errors import InputError
from symrm.laws import Law
from symrm.limits.fixed.model import Model, irrational_part, is_random
from symrm.limits.rewriting import on_scalars
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    MatrixFunction,
    walk,
)
from symrm.matrices.fixed import Deterministic, Diagonal, fixed_letters

#: The share of a stretch of the diagonal, and the value that each letter has on it.
Cell = tuple[Expr, Mapping[str, Expr]]


def is_exact(matrix: Matrix) -> bool:
    """Tell whether all fixed letters are lists of exact values, which nothing cuts."""
    return all(map(_is_exact_list, fixed_letters(matrix))) and not needs_entries(matrix)


def _is_exact_list(letter: Deterministic) -> bool:
    if not (isinstance(letter, Diagonal) and isinstance(letter.values, tuple)):
        return False
    weights = letter.weights or ()
    return isinstance(weights, tuple) and all(weight.is_number for weight in weights)


def joint_spectrum(letters: Sequence[Deterministic]) -> list[Cell]:
    """Return the stretches of the diagonal on which some exact lists are all constant."""
    steps = {}
    for letter in letters:
        assert isinstance(letter, Diagonal) and isinstance(letter.values, tuple)
        given = letter.weights
        weights = given if isinstance(given, tuple) else [sympy.S.One] * len(letter.values)
        ends = (end / sum(weights) for end in accumulate(weights))
        steps[letter.name] = list(zip(ends, letter.values, strict=True))
    breaks = sorted({sympy.S.Zero, *(end for own in steps.values() for end, _ in own)})
    return [
        (
            high - low,
            {name: next(x for end, x in own if end >= high) for name, own in steps.items()},
        )
        for low, high in pairwise(breaks)
    ]


def value_on(matrix: Matrix, values: Mapping[str, Expr]) -> Expr:
    """Return an expression in diagonal matrices at some values, at which it must be defined."""
    for node in walk(matrix):
        if isinstance(node, Inverse | MatrixFunction):
            image, inner = on_scalars(node, values), on_scalars(node.matrix, values)
            if image.is_finite is False or (inner.is_real and image.is_real is False):
                raise InputError(f"{node} is not defined: {node.matrix} has the value {inner}.")
    return on_scalars(matrix, values)


def has_exact_trace(matrix: Matrix) -> bool:
    """Tell whether it is a polynomial in random matrices, beside exact lists."""
    kinds = (x for x in walk(matrix) if isinstance(x, Inverse | Block))
    is_polynomial = not (irrational_part(matrix) or any(map(is_random, kinds)))
    return is_exact(matrix) and is_polynomial


def exact_trace(matrix: Matrix) -> Expr:
    """Return the trace of such a polynomial, whose equations are each explicit in earlier ones."""
    model = Model([matrix])
    trace, equations = model.derivation.traces[0], model.derivation.equations
    for letter in fixed_letters(matrix):  # a root or an inverse may cancel in the equations
        _require_defined(matrix, letter.shape[0])
    known = {mean: _mean(word, model) for mean, word in equations.means.words.items()}
    for stage in equations.stages:
        sides = [unknown - side.xreplace(known) for unknown, side in stage.equations.items()]
        (solution,) = sympy.linsolve(sides, list(stage.equations))
        known |= zip(stage.equations, solution, strict=True)
    return sympy.expand(model.coefficients[0] * trace.xreplace(known))


def _require_defined(matrix: Matrix, size: Expr) -> None:
    for node in walk(matrix):
        if isinstance(node, Inverse | MatrixFunction) and node.shape[0] == size:
            for _, values in joint_spectrum(fixed_letters(node)):
                value_on(node, values)


def _mean(word: Word, model: Model) -> Expr:
    letters = [model.given[name] for name in leaves(*(base for base, _ in word))]
    if isinstance(law := getattr(letters[0], "values", None), Law):  # of an invariant matrix
        return law.exact_moments(int(word[0][1]))[-1]
    return sympy.Add(
        *(
            share * sympy.Mul(*(value_on(base, values) ** sympy.S(power) for base, power in word))
            for share, values in joint_spectrum(letters)
        )
    )
