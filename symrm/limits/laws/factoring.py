"""The law of P·H, with P positive and H self-adjoint: that of F*·H·F, where P = F·F*."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from sympy import Expr, Symbol

from symrm.dyson.pencils.letters import fresh_names, small_pencil
from symrm.errors import NoEquationError, SizeLimitError
from symrm.exact.state import cached_property
from symrm.exact.symbols import n
from symrm.laws import Discrete, Law
from symrm.laws.catalogue import Named
from symrm.laws.engine import (
    EXACT_EDGE_DEGREE,
    Engine,
    engine_for_curve,
    solved_numerically,
)
from symrm.limits.laws.atoms import generic_atoms
from symrm.limits.laws.expression_law import ExpressionLaw, LawOfMatrix, has_pencil
from symrm.limits.laws.padding import padded
from symrm.limits.positivity import examples, gram_factor, is_plainly_positive
from symrm.limits.rewriting import (
    holds,
    replaced,
)
from symrm.limits.roots.approximants import hard_radicand
from symrm.limits.roots.letters import root_name
from symrm.limits.roots.root_law import root_law
from symrm.limits.roots.tied_law import RootedLaw
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Flipped, Gaussian, Invariant, Wishart
from symrm.matrices.expression import (
    Identity,
    Matrix,
    MatrixFunction,
    Product,
    Sum,
    add,
    multiply,
    split_coefficient,
    split_exponent,
    walk,
)
from symrm.matrices.symmetry import self_adjoint_pairs
from symrm.spectra.spectrum import Spectrum


def by_factoring(matrix: Matrix, written: Matrix | None = None) -> Law | None:
    """Return the law of P·H, if the form of P shows a rational F; it reads as `written`."""
    from symrm.limits.dispatch import self_adjoint_law

    for positive, other in _simplest_first(matrix):
        pieces = _pieces(positive)
        flipped = {x.ensemble for x in walk(matrix) if isinstance(x, Flipped)}
        if flipped & set(pieces) or not all(map(_is_positive_letter, pieces)):
            continue
        squares = {piece: _as_square(piece, matrix) for piece in pieces}
        positive, other = replaced(positive, squares), replaced(other, squares)
        factor = gram_factor(positive)
        # Tied roots are slow among blocks.
        if factor is not None and not (holds(factor, Block) and holds(matrix, MatrixFunction)):
            inner = factor.H * other * factor
            found = padded(self_adjoint_law(inner), inner.shape[0] / matrix.shape[0])
            return _Factored(written or matrix, found) if has_pencil(found) else found
    return None


def by_square_root(matrix: Matrix) -> Law | None:
    """Return the law of P·H, if the law of P shows that it is positive."""
    from symrm.limits.dispatch import self_adjoint_law

    forms = tuple(
        positive.sqrt() * other * positive.sqrt()
        for positive, other in _simplest_first(matrix)
        if is_plainly_positive(positive)
        or any(self_adjoint_law(example).is_nonnegative() for example in examples(positive))
    )
    if not forms:
        return None
    if not matrix.free_symbols:
        forms = tuple(sorted(forms, key=lambda form: hard_radicand(form) is not None))
    rooted = RootedLaw(forms[0])
    return (
        _Factored(matrix, rooted) if holds(matrix, MatrixFunction) else SimilarLaw(matrix, rooted)
    )


class _Factored(Named, LawOfMatrix):
    """It keeps the name of the product."""

    def __init__(self, matrix: Matrix, definition: Law) -> None:
        super().__init__(definition, matrix, definition)
        self.matrix = matrix

    @cached_property
    def engine(self) -> Engine:
        return self.definition.engine

    @cached_property
    def spectrum(self) -> Spectrum:
        return self.definition.spectrum

    @cached_property
    def precise_spectrum(self) -> Spectrum:
        return self.definition.precise_spectrum

    def _find_atoms(self) -> dict[Expr, Expr]:
        # The product lacks the irrational numbers that F has.
        if self.free_symbols or holds(self.matrix, MatrixFunction):
            return self.definition.exact_atoms
        atoms = generic_atoms(self.matrix, small_pencil(self.matrix).size)
        return self.definition.exact_atoms if atoms is None else atoms


class SimilarLaw(ExpressionLaw):
    """For a rational expression that has the spectrum of a self-adjoint one with tied roots.

    The first gives the algebra. Unless the equation is small, the second gives the numbers.
    """

    def __init__(self, matrix: Matrix, rooted: RootedLaw) -> None:
        super().__init__(matrix)
        self._rooted = rooted

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.matrix, self._rooted

    def _substitute(self, values: Mapping[Symbol, Expr]) -> Law:
        return self._rooted.subs(values)

    def _numerical(self) -> Spectrum:
        return self._rooted.spectrum

    @cached_property
    def engine(self) -> Engine:
        if hard_radicand(self._rooted.matrix) is not None:
            return Engine(True, "A radicand reaches 0, so only its equation gives its density.")
        with suppress(SizeLimitError, NoEquationError):
            return engine_for_curve(self.curve, EXACT_EDGE_DEGREE)  # tied roots are slow too
        return solved_numerically("Its equation is too large to find")

    @cached_property
    def precise_spectrum(self) -> Spectrum:
        return self.spectrum if self.spectrum.has_digits else self._rooted.precise_spectrum

    def _find_atoms(self) -> dict[Expr, Expr]:
        if self._exact_atoms is None and not self.free_symbols and not self.spectrum.has_digits:
            return self._rooted.exact_atoms
        return super()._find_atoms()


def with_common_factor(matrix: Matrix) -> Matrix:
    """Take out of a sum what all its terms start or end with: A·X + A·Y is A·(X + Y)."""
    coefficient, rest = split_coefficient(matrix)
    if not isinstance(rest, Sum):
        return matrix
    weights, terms = zip(*map(split_coefficient, rest.terms), strict=True)
    words = [
        [base for x in _factors(term) for base, k in [split_exponent(x)] for _ in range(k)]
        for term in terms
    ]
    left: list[Matrix] = [Identity(matrix.shape[0])]
    right: list[Matrix] = [Identity(matrix.shape[1])]
    for side, end in (left, 0), (right, -1):
        while all(words) and len({word[end] for word in words}) == 1:
            side += {word.pop(end) for word in words}
    one = Identity(left[-1].shape[1])
    inner = add(*(w * multiply(one, *word) for w, word in zip(weights, words, strict=True)))
    return coefficient * multiply(*left, inner, *right[::-1])


def _factors(matrix: Matrix) -> tuple[Matrix, ...]:
    return matrix.factors if isinstance(matrix, Product) else (matrix,)


def _pieces(matrix: Matrix) -> list[Matrix]:
    """Return the parts of an expression that need a factor for the whole to have one."""
    pieces: list[Matrix] = []

    def note(piece: Matrix) -> Matrix:
        pieces.append(piece)
        return piece

    gram_factor(matrix, note)
    return pieces


def _simplest_first(matrix: Matrix) -> Iterator[tuple[Matrix, Matrix]]:
    pairs = [
        (s * p, s * h) for x in self_adjoint_pairs(matrix) for p, h in (x, x[::-1]) for s in (1, -1)
    ]
    return iter(sorted(pairs, key=lambda pair: len(list(walk(pair[0])))))


def _is_positive_letter(piece: Matrix) -> bool:
    return isinstance(piece, Wishart | Invariant) and is_plainly_positive(piece)


def _as_square(letter: Matrix, whole: Matrix) -> Matrix:
    name = next(fresh_names(whole, root_name(letter)))
    if isinstance(letter, Wishart):
        data = Gaussian(name, letter.size, letter.samples, field=letter.field)
        return data * data.H * (n / letter.samples)
    assert isinstance(letter, Invariant)
    # Both signs give an equation, but beside another root there is none to be had.
    is_plain = holds(whole, MatrixFunction) and isinstance(letter.law, Discrete)
    own = root_law(letter.law, signed=not is_plain)
    return Invariant(name, own, letter.size, field=letter.field) ** 2
