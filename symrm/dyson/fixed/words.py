"""Polynomials in fixed matrices and their resolvents, and symbols for their normalised traces."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache, reduce
from typing import Any

import sympy
from sympy import Expr, Symbol

from symrm.exact.fields import Field
from symrm.exact.size_limits import Limit
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Letter
from symrm.matrices.expression import (
    Entrywise,
    Identity,
    Inverse,
    Matrix,
    Power,
    Product,
    Scaled,
    Sum,
    Zero,
    add,
    is_root,
    multiply,
    scale,
    walk,
)
from symrm.matrices.expression.notation import Binding, Notation
from symrm.matrices.scalars import Shape

WORDS = Limit("fixed_words", 2_000, "number of words in fixed matrices in one entry of a pencil")

#: Factors, each a base and its exponent. A base is a letter, a function of fixed matrices, or a
#: sum of them under an inverse or a root.
Word = tuple[tuple[Matrix, int | Fraction], ...]
Polynomial = Mapping[Word, Expr]

ONE: Polynomial = {(): sympy.S.One}
_MEAN = "mean"  # the name of the symbols that stand for traces
_FACTORED_LENGTH, _FACTORED_SYMBOLS = 150, 10  # past these, a common denominator is seldom shorter


@dataclass(frozen=True, eq=False, repr=False)
class Corner(Matrix):
    """Block `place` of a fixed matrix whose sides are cut into these parts."""

    matrix: Matrix
    place: tuple[int, int]
    parts: tuple[tuple[Expr, ...], tuple[Expr, ...]]

    @property
    def children(self) -> tuple[Matrix, ...]:
        return (self.matrix,)

    def rebuild(self, children: Sequence[Matrix]) -> Matrix:
        return Corner(children[0], self.place, self.parts)

    def _shape(self) -> Shape:
        return self.parts[0][self.place[0]], self.parts[1][self.place[1]]

    def written(self, notation: Notation, parts: list[str]) -> str:
        return notation.base(parts[0], self.matrix.binding) + str(list(self.place))

    @property
    def binding(self) -> Binding:
        return Binding.SUFFIX


def needs_entries(base: Matrix) -> bool:
    """Tell whether an expression depends on the basis in which its letters are written."""
    return any(isinstance(node, Corner | Block | Entrywise) for node in walk(base))


@lru_cache(maxsize=4096)
def family(base: Matrix) -> Hashable:
    """Return a label that is the same for bases that commute."""
    letters = {node for node in walk(base) if isinstance(node, Letter)}
    if needs_entries(base):
        return base
    if all(letter.ensemble.is_diagonal for letter in letters):
        return "diagonal"
    return letters.pop() if len(letters) == 1 else base


@lru_cache(maxsize=4096)
def rank(base: Matrix) -> tuple[int, str]:
    """Return the key by which bases that commute are sorted."""
    return base.depth, repr(base)


def normal_form(factors: Iterable[tuple[Matrix, Any]]) -> Word:
    """Merge equal neighbours, and sort those that commute."""
    word: list[tuple[Matrix, Any]] = []
    for base, exponent in factors:
        at, own = len(word), family(base)
        while at and family(word[at - 1][0]) == own and rank(word[at - 1][0]) > rank(base):
            at -= 1
        if at and word[at - 1][0] == base:
            at, exponent = at - 1, exponent + word.pop(at - 1)[1]
        if exponent:
            word.insert(at, (base, int(exponent) if exponent == int(exponent) else exponent))
    return tuple(word)


def total(terms: Iterable[tuple[Word, Expr]]) -> Polynomial:
    """Collect like terms."""
    found: dict[Word, list[Expr]] = defaultdict(list)
    for word, coefficient in terms:
        found[word].append(coefficient)
    WORDS.require(len(found))
    return {word: value for word, parts in found.items() if (value := sympy.Add(*parts)) != 0}


def plus(polynomials: Iterable[Polynomial]) -> Polynomial:
    return total(term for polynomial in polynomials for term in polynomial.items())


def times(*polynomials: Polynomial) -> Polynomial:
    def product(left: Polynomial, right: Polynomial) -> Polynomial:
        WORDS.require(len(left) * len(right) / len(polynomials))
        pairs = ((v, a, w, b) for v, a in left.items() for w, b in right.items())
        return total((normal_form(v + w) if v and w else v + w, a * b) for v, a, w, b in pairs)

    return reduce(product, polynomials)


def inverse(polynomial: Polynomial) -> Polynomial:
    """Return the inverse; that of a sum is a new base."""
    if not polynomial:
        raise ZeroDivisionError
    word, coefficient = max(polynomial.items(), key=lambda term: len(term[0]))
    if len(polynomial) == 1 and all(base.is_square for base, _ in word):
        return {normal_form((base, -power) for base, power in reversed(word)): 1 / coefficient}
    size = word[0][0].shape[0]
    return {((as_matrix(polynomial, (size, size)), -1),): sympy.S.One}


def as_matrix(polynomial: Polynomial, shape: Shape) -> Matrix:
    """Return a polynomial as an expression, with the constant last."""
    terms = (
        scale(coefficient, multiply(Identity(shape[0]), *(base**power for base, power in word)))
        for word, coefficient in sorted(polynomial.items(), key=lambda term: not term[0])
    )
    return add(Zero(*shape), *terms)


@lru_cache(maxsize=1024)
def expanded(matrix: Matrix) -> Polynomial:
    """Return an expression in fixed matrices as a polynomial."""
    match matrix:
        case Zero():
            return {}
        case Identity():
            return ONE
        case Scaled():
            return times({(): matrix.coefficient}, expanded(matrix.matrix))
        case Sum():
            return plus(map(expanded, matrix.terms))
        case Product():
            return times(*map(expanded, matrix.factors))
        case Power():
            return times(*[expanded(matrix.matrix)] * matrix.exponent)
        case Inverse():
            return inverse(expanded(matrix.matrix))
    return {((matrix.matrix, Fraction(1, 2)) if is_root(matrix) else (matrix, 1),): sympy.S.One}


@lru_cache(maxsize=4096)
def symbols_in(word: Word) -> frozenset[Symbol]:
    return frozenset().union(*(base.free_symbols for base, _ in word))


@lru_cache(maxsize=4096)
def tidy(value: Expr) -> Expr:
    """Factor a short rational function. That also takes out what would cancel in floats."""
    if value.is_Atom or (length := _length(value)) > _FACTORED_LENGTH:
        return value
    if not value.has(sympy.Add) or len(value.free_symbols) > _FACTORED_SYMBOLS:
        return value
    field = Field([value])
    factored = field.to_factored(field(value))
    is_shorter = _length(factored) <= length and _means_in(factored) <= _means_in(value)
    return factored if is_shorter else value


def _means_in(value: Expr) -> int:
    """Count each time that a mean is written, since it is long in print."""
    return int(value.is_Dummy and value.name == _MEAN) + sum(map(_means_in, value.args))


@lru_cache(maxsize=16_384)
def _length(value: Expr) -> int:
    return 1 + sum(map(_length, value.args))


def is_short(value: Expr, nodes: int) -> bool:
    return _length(value) <= nodes


class Means:
    """A symbol for the normalised trace of each word, up to rotation."""

    def __init__(self) -> None:
        self.words: dict[Symbol, Word] = {}
        self._symbols: dict[Word, Expr] = {(): sympy.S.One}

    def of(self, polynomial: Polynomial) -> Expr:
        """Return the normalised trace of a square polynomial."""
        rotated = total((_least_rotation(word), value) for word, value in polynomial.items())
        return sympy.Add(*(tidy(value) * self._symbol(word) for word, value in rotated.items()))

    def _symbol(self, word: Word) -> Expr:
        if word not in self._symbols:
            self._symbols[word] = symbol = sympy.Dummy(_MEAN)
            self.words[symbol] = word
        return self._symbols[word]

    def held_by(self, value: Expr) -> list[Symbol]:
        """Return the means in a formula, in the order in which they were made."""
        own = (symbol for symbol in value.free_symbols if symbol in self.words)
        return sorted(own, key=lambda symbol: symbol.dummy_index)

    def symbols_in(self, value: Expr) -> set[Symbol]:
        """Return the symbols of a formula, with those inside its means."""
        inner = (symbols_in(self.words[mean]) for mean in self.held_by(value))
        return set(value.free_symbols).union(*inner)

    def substituted(self, value: Expr, values: Mapping[Symbol, Expr]) -> Expr:
        """Put values in for symbols, inside the means too."""
        image = _substitution(values)
        moved = {
            mean: self.of(image({self.words[mean]: sympy.S.One}))
            for mean in self.held_by(value)
            if not symbols_in(self.words[mean]).isdisjoint(values)
        }
        return value.xreplace({**moved, **values})


def _substitution(values: Mapping[Symbol, Expr]) -> Callable[[Polynomial], Polynomial]:
    """Return the map that puts values in for symbols under no root and in no function."""

    @cache  # the resolvents of nested inverses recur in most words
    def factor(base: Matrix, power: Any) -> Polynomial:
        if base.free_symbols.isdisjoint(values):
            return {((base, power),): sympy.S.One}
        inner = image(expanded(base))
        if power < 0 and len(inner) == 2 and () in inner:  # a·Σ + a·κ is a·(Σ + κ)
            ((word, leading),) = ((w, x) for w, x in inner.items() if w)
            if (ridge := tidy(inner[()] / leading)).is_Symbol:
                monic = inverse({word: sympy.S.One, (): ridge})
                return times({(): leading**power}, *[monic] * -power)
        return times(*[inner if power > 0 else inverse(inner)] * abs(power))

    def image(polynomial: Polynomial) -> Polynomial:
        return plus(
            times({(): tidy(coefficient.xreplace(values))}, *(factor(*each) for each in word))
            for word, coefficient in polynomial.items()
        )

    return image


def _least_rotation(word: Word) -> Word:
    """Rotate only between sides of one size, which keeps the normalisation."""
    while word:
        size = word[0][0].shape[0]
        starts = (k for k, (base, _) in enumerate(word) if base.shape[0] == size)
        least = min(
            (normal_form(word[k:] + word[:k]) for k in starts),
            key=lambda own: (len(own), [(rank(base), power) for base, power in own]),
        )
        if len(least) == len(word):
            return least
        word = least
    return word
