"""One form for all words in fixed matrices that have the same trace."""

from collections.abc import Sequence
from itertools import groupby

import sympy
from sympy import Expr

from symrm.finite.fixed.letters import Compound, written_out
from symrm.finite.fixed.values import is_diagonal
from symrm.matrices.coordinates import Selector
from symrm.matrices.ensembles import Letter
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    Zero,
    is_root,
    multiply,
)
from symrm.matrices.words import Word

Factor = tuple[Matrix, Expr]  # a base, and an exponent that is a multiple of 1/2


def cyclic_word(letters: Sequence[Matrix]) -> Matrix:
    """Return the shortest word with the same trace, and of those the first in the alphabet.

    Powers of one matrix merge, diagonal matrices commute, and selectors are orthonormal.
    """
    factors = [as_power(written_out(letter)) for letter in letters]
    size = letters[0].shape[0]
    while (pair := _mergeable(factors)) is not None:
        (left, a), (right, b) = (factors[k] for k in pair)
        size = left.shape[0]
        if isinstance(right, Selector) and left != right.T:
            right.require_apart(left.T)
            return Zero(size, size)
        factors[pair[0]] = left, sympy.S.Zero if isinstance(right, Selector) else a + b
        factors = [own for k, own in enumerate(factors) if k != pair[1] and own[1] != 0]
    if not factors:
        return Identity(size)
    forms = [
        _with_sorted_diagonals(own[k:] + own[:k])
        for own in (factors, [(base.T, power) for base, power in reversed(factors)])
        for k in [k for k, (base, _) in enumerate(own) if not is_diagonal(base)] or [0]
    ]
    return multiply(*(base**power for base, power in min(forms, key=_rank)))


def without_inverse_pairs(word: Word) -> Word:
    """Strike out the neighbours L·L⁻¹ in a trace, so that what they part can cancel too."""
    if not any(isinstance(letter.ensemble, Compound) for letter in word):
        return word
    powers = [as_power(written_out(letter)) for letter in word]
    for k, (base, power) in enumerate(powers):
        if word[k].is_fixed and powers[k - 1] == (base, -power):
            return without_inverse_pairs(word[: k - 1] + word[k + 1 :] if k else word[1:-1])
    return word


def as_power(matrix: Matrix) -> Factor:
    """Return the base under an inverse or a root, and its exponent."""
    if isinstance(matrix, Inverse):
        base, power = as_power(matrix.matrix)
        return base, -power
    if is_root(matrix):
        base, power = as_power(matrix.matrix)
        return (base, power / 2) if abs(power) == 1 else (matrix.matrix, sympy.S.Half)
    return matrix, sympy.S.One


def _mergeable(factors: Sequence[Factor]) -> tuple[int, int] | None:
    for first, (left, _) in enumerate(factors):
        for step in range(1, len(factors)):
            right = factors[second := (first + step) % len(factors)][0]
            is_inner_product = (
                isinstance(right, Selector) and isinstance(left.T, Selector) and step == 1
            )
            if left == right or is_inner_product:
                return first, second
            if not (is_diagonal(left) and is_diagonal(right)):
                break
    return None


def _with_sorted_diagonals(factors: list[Factor]) -> list[Factor]:
    runs = groupby(factors, key=lambda factor: is_diagonal(factor[0]))
    return [x for commute, run in runs for x in (sorted(run, key=str) if commute else run)]


def _rank(factors: list[Factor]) -> tuple[bool, int, list[tuple[str, Expr]]]:
    """A 1 × 1 word comes first, and then one with few transposes."""
    flips = sum(isinstance(base, Letter) and base.transposed for base, _ in factors)
    names = [(str(base).removesuffix(".T"), -power) for base, power in factors]
    marks = [(str(base), sympy.S.Zero) for base, _ in factors]
    return factors[0][0].shape[0] != 1, flips, names + marks
