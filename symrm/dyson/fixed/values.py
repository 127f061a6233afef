"""Words and formulas in floats, at a batch of points, with derivatives and rounding errors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr, Symbol

from symrm.dyson.fixed.spaces import Space, diagonal_space, whole_space
from symrm.dyson.fixed.words import (
    Corner,
    Means,
    Polynomial,
    Word,
    expanded,
    needs_entries,
    symbols_in,
)
from symrm.dyson.linear_algebra import add_multiple, invert_large
from symrm.errors import InputError, UnsupportedError
from symrm.exact.size_limits import MEMORY
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Letter, leaves
from symrm.matrices.expression import Activated, Hadamard, Matrix, MatrixFunction, is_root, walk
from symrm.matrices.expression.functions import SQRT
from symrm.matrices.fixed import Deterministic, Diagonal, Fixed
from symrm.matrices.given import Given, without_negative_noise
from symrm.matrices.sampling.dense import function_values, without_noise
from symrm.numerics.linear import cholesky
from symrm.numerics.rounding import ROUNDING, UNDERFLOW

Array = NDArray[Any]

_ROUNDINGS = 4 * ROUNDING  # of one operation on complex numbers
_NOT_HERMITIAN = 1e-9  # a relative asymmetry that no rounding explains
_DOUBTFUL = 1e-11  # the relative error of a term, past which it pays to weigh it by its size
_CANCELLATION = 100  # a difference this much smaller than its terms is not used
_HALF = Fraction(1, 2)
_LARGE = 100  # rows, from which a guess from the diagonals pays
_COPIES = 6  # of a dense matrix, that an evaluation holds at least


class Jet(NamedTuple):
    """A scalar at each point, its gradient by some symbols, and a bound on its rounding error."""

    value: Array
    noise: Array
    gradient: Array | float = 0.0  # the points run along the last axis


class Value(NamedTuple):
    """A matrix at each point, or at all, and its relative error. A diagonal one has two axes."""

    array: Array
    doubt: Array | float = ROUNDING

    @property
    def is_diagonal(self) -> bool:
        return self.array.ndim == 2

    def dense(self) -> Array:
        if not self.is_diagonal:
            return self.array
        MEMORY.require(self.array.nbytes * self.array.shape[1], "These diagonals are too long.")
        return np.asarray(self.array[:, :, None] * np.eye(self.array.shape[1]))

    def is_positive(self) -> bool:
        """Tell whether a self-adjoint matrix at one point is positive, but for round-off."""
        if not self.is_diagonal and cholesky(self.array) is not None:
            return True
        values = self.array[0].real if self.is_diagonal else np.linalg.eigvalsh(self.array[0])
        return bool(without_negative_noise(values).min() >= 0)

    def __matmul__(self, other: Value) -> Value:
        left, right = self.array, other.array
        if self.is_diagonal:
            array = left * right if other.is_diagonal else left[:, :, None] * right
        else:
            array = left * right[:, None, :] if other.is_diagonal else left @ right
        return Value(array, self.doubt + other.doubt)


_IDENTITY = Value(np.ones((1, 1)))


class Representation:
    """Given matrices that meet in some words, written in one basis for each size.

    If just one dense matrix is inverted, that is its eigenbasis, where its resolvents are diagonal.
    """

    def __init__(
        self,
        words: list[Word],
        given: Mapping[str, Deterministic],
        unit: Expr,
        fine: bool,
        is_whole: bool = False,
        *,
        is_standard: bool = False,
        is_cut: bool = False,
    ) -> None:
        """Sizes are `unit` times the true ones, and `fine` chooses the rule of a quadrature.

        With `is_whole`, diagonal matrices get all their entries. With `is_standard` the basis is
        the given one, and `is_cut` says that blocks of the matrices are wanted.
        """
        bases = list({base: None for word in words for base, _ in word})
        self._letters = {letter: given[name] for name, letter in leaves(*bases).items()}
        self._unit, self._fine, self._is_whole = unit, fine, is_whole
        self._keeps_basis, self._is_standard = is_cut or any(map(needs_entries, bases)), is_standard
        self._inverted = [base for word in words for base, power in word if power < 0]
        self._spaces: dict[Expr, Space] = {}
        self.constants: dict[Word, Value] = {}
        self._is_rough = False

    @property
    def is_quadrature(self) -> bool:
        return any(self.space(letter.shape[0]).is_quadrature for letter in self._letters)

    @property
    def entries(self) -> int:
        """Roughly the number of floats in the value of a word at one point."""
        sizes = {size for letter in self._letters for size in letter.shape}
        longest = max((len(self.space(size).positions) for size in sizes), default=1)
        return longest**2 if self._dense_inverted else longest

    @property
    def _dense_inverted(self) -> list[Deterministic]:
        """The matrices that make an inverse dense."""
        if any(self._basis(size) for letter in self._letters for size in letter.shape):
            return []
        inverted = (self._letters[x] for x in leaves(*self._inverted).values())
        return [x for x in inverted if not x.is_diagonal]

    def rough(self) -> Representation:
        """Keep only the diagonals of self-adjoint matrices, if that spares large inverses."""
        dense = self._dense_inverted
        if self._is_rough or not dense or not all(x.self_adjoint for x in dense):
            return self
        rough = copy(self)
        rough.constants, rough._is_rough = {}, True
        return rough if self.entries > _LARGE**2 else self

    def space(self, size: Expr) -> Space:
        if size not in self._spaces:
            self._spaces[size] = self._space(size)
        return self._spaces[size]

    def _space(self, size: Expr) -> Space:
        sides = [
            (own, dimension, given)
            for letter, given in self._letters.items()
            for own, dimension in zip(letter.shape, given.shape, strict=True)
        ]
        dense = [(own, int(count)) for own, count, given in sides if isinstance(given, Fixed)]
        diagonals = [x for own, _, x in sides if own == size and isinstance(x, Diagonal)]
        if (count := dict(dense).get(size)) is not None:
            for x in diagonals:
                if x.is_listed and x.weights is None and len(x.ends()) > count:
                    raise InputError(
                        f"{x.name} has {len(x.ends())} values, which do not fit the size {count} "
                        f"of the arrays beside it."
                    )
            return whole_space(count)
        counts = (*(size / own * count for own, count in dense), size / self._unit)
        whole = next((int(count) for count in counts if count.is_Integer), None)
        if self._is_whole:
            return whole_space(whole or (1 if size == 1 else max(round(counts[-1]), 1)))
        if whole is None and self._keeps_basis:
            raise UnsupportedError(
                "Fixed matrices that are cut into blocks, or under an entrywise function, need "
                "whole sizes. Give the sizes as numbers, or multiply the blocks out."
            )
        if whole and (self._keeps_basis or any(callable(x.values) for x in diagonals)):
            return whole_space(whole)
        return diagonal_space(list(dict.fromkeys(diagonals)), self._fine)

    def _basis(self, size: Expr) -> Given | None:
        """Return the matrix whose eigenvectors are the basis of a size, if any."""
        own = [letter for letter in leaves(*self._inverted).values() if size in letter.shape]
        own = own or [letter for letter in self._letters if size in letter.shape]
        if len(own) == 1 and own[0].self_adjoint and not (self._keeps_basis or self._is_standard):
            given = self._letters[own[0]]
            return given.entries if isinstance(given, Fixed) and not given.is_diagonal else None
        return None

    def letter(self, letter: Letter) -> Value:
        given = self._letters[letter.ensemble]
        if isinstance(given, Diagonal):
            array = given.at(self.space(letter.shape[0]).positions)
            entries = Given(array, True) if self._basis(letter.shape[0]) else None
        else:
            assert isinstance(given, Fixed)
            entries = given.entries
        if entries is None:
            return Value(array[None])
        if self._is_rough and entries.is_self_adjoint and not entries.is_diagonal:
            return Value(entries.array.diagonal().real[None])
        left, right = map(self._basis, letter.shape)
        if entries is left and letter is letter.ensemble:
            values = entries.eigenvalues if len(self._letters) == 1 else entries.eigenbasis[0]
            return Value(without_noise(values[None]))
        return Value(entries.between(left, right, letter.transposed, letter.conjugated)[None])

    def value(self, part: Matrix) -> Value:
        """Return an expression without symbols in the letters of this representation."""
        with np.errstate(all="ignore"):
            return Evaluation(Means(), dict.fromkeys(leaves(part), self), {}).matrix(part, self)

    def mean(self, part: Matrix) -> complex:
        """Return the normalised trace of such an expression."""
        formula = (means := Means()).of(expanded(part))
        with np.errstate(all="ignore"):
            return complex(
                Evaluation(means, dict.fromkeys(leaves(part), self), {})(formula).value[0]
            )

    def in_standard_basis(self, value: Value, shape: tuple[Expr, Expr]) -> Array:
        left, right = map(self._basis, shape)
        if left is not None:
            value = Value(left.eigenbasis[1][None]) @ value
        if right is not None:
            value = value @ Value(right.eigenbasis[1].conj().T[None])
        return np.asarray(value.dense()[0])


def representations(
    groups: Iterable[Iterable[Word]], given: Mapping[str, Deterministic], unit: Expr, fine: bool
) -> dict[str, Representation]:
    """Return for each letter the representation of all that share a group of words with it."""
    joined: list[tuple[set[str], list[Word]]] = []
    for group in map(list, groups):
        names = set(leaves(*(base for word in group for base, _ in word)))
        met = [each for each in joined if each[0] & names]
        joined = [each for each in joined if not each[0] & names]
        words = [word for _, own in met for word in own]
        joined.append((names.union(*(own for own, _ in met)), [*words, *group]))
    found = ((names, Representation(words, given, unit, fine)) for names, words in joined)
    return {name: own for names, own in found for name in names}


@lru_cache(maxsize=4096)
def _first_name(base: Matrix) -> str:
    return next(node.ensemble.name for node in walk(base) if isinstance(node, Letter))


@lru_cache(maxsize=4096)
def _number(value: Expr) -> float | complex:
    number = complex(value)
    return number if number.imag else number.real


class Evaluation:
    """Formulas and words at some values of the symbols; gradients are by those in `varied`."""

    def __init__(
        self,
        means: Means,
        spaces: Mapping[str, Representation],
        symbols: Mapping[Symbol, Jet],
        varied: frozenset[Symbol] = frozenset(),
    ) -> None:
        self._means, self._spaces, self._varied = means, spaces, varied
        self._jets: dict[Expr, Jet] = dict(symbols)
        self._values: dict[Word, Value] = {}
        self._traces: dict[Word, Jet] = {}

    def define(self, symbol: Symbol, jet: Jet) -> None:
        self._jets[symbol] = jet

    # Scalars.

    def __call__(self, formula: Expr) -> Jet:
        if (jet := self._jets.get(formula)) is None:
            jet = self._jets[formula] = self._formula(formula)
        return jet

    def _formula(self, formula: Expr) -> Jet:
        if formula in self._means.words:
            word = self._means.words[formula]
            value, noise, _ = self.trace(word)
            terms = _variations(word, self._varied)
            slopes = (self(a).value * self(b).gradient * self.trace(w).value for a, b, w in terms)
            return Jet(value, noise, sum(slopes, 0.0))
        if formula.is_number:
            value = np.array([_number(formula)])
            return Jet(value, ROUNDING * abs(value))
        if formula.is_Pow:
            (x, noise, gradient), power = self(formula.base), int(formula.exp)
            value, slope = x**power, power * x ** (power - 1)
            return Jet(value, abs(slope) * noise + _ROUNDINGS * abs(value), slope * gradient)
        return reduce(_sum if formula.is_Add else _product, map(self, formula.args))

    def trace(self, word: Word) -> Jet:
        if word not in self._traces:
            self._traces[word] = self._normalised_trace(word)
        return self._traces[word]

    def _normalised_trace(self, word: Word) -> Jet:
        if not word:
            return Jet(np.ones(1), np.zeros(1))
        first = word[0][0]
        space = self._spaces[_first_name(first)].space(first.shape[0])
        factors = [self.word((factor,)) for factor in word]
        if sum(not factor.is_diagonal for factor in factors) < 2:
            diagonals = (x.array if x.is_diagonal else x.array.diagonal(0, 1, 2) for x in factors)
            terms, doubt = reduce(np.multiply, diagonals), sum(x.doubt for x in factors)
            if space.weights is not None:
                terms = terms * (space.weights * len(space.weights))
        else:
            cut = _cheapest_cut(factors, closed=True)
            left, right = self.word(word[:cut]), self.word(word[cut:])
            if left.is_diagonal or right.is_diagonal:
                terms = (left @ right).array.diagonal(0, 1, 2)
            else:
                terms = np.einsum("...ij,...ji->...i", left.array, right.array)
            doubt = left.doubt + right.doubt
        return Jet(terms.mean(axis=1), (doubt + _ROUNDINGS) * abs(terms).mean(axis=1))

    def gram(self, polynomials: Sequence[Polynomial], count: int, *, is_centred: bool) -> Array:
        """Return tr A·B* for polynomials of one shape, or for these less their traces."""
        word = next((word for terms in polynomials for word in terms if word), None)
        if word is None:
            values = [
                Value(self(terms.get((), sympy.S.Zero)).value[:, None]) for terms in polynomials
            ]
            weights = None
        else:
            shape, space = (word[0][0].shape[0], word[-1][0].shape[1]), self._space(word)
            values = [self.polynomial(terms, shape, space) for terms in polynomials]
            weights = space.space(shape[0]).weights
        is_diagonal = all(x.is_diagonal for x in values)
        arrays = (x.array if is_diagonal else x.dense() for x in values)
        stack = np.stack([np.broadcast_to(x, (count, *x.shape[1:])) for x in arrays], axis=1)
        if is_centred:
            diagonals = stack if is_diagonal else np.einsum("...ii->...i", stack)
            diagonals -= np.average(diagonals, -1, weights, keepdims=True)
        shares = 1 / stack.shape[2] if weights is None else weights
        flat = stack.reshape(count, len(values), -1)
        return np.asarray(flat * shares @ flat.conj().mT)

    # Matrices.

    def word(self, word: Word) -> Value:
        store = self._values if symbols_in(word) else self._space(word).constants
        if word not in store:
            if len(word) > 1:
                cut = _cheapest_cut([self.word((factor,)) for factor in word], closed=False)
                store[word] = self._rest_of_one(word) or self.word(word[:cut]) @ self.word(
                    word[cut:]
                )
            else:
                store[word] = self._power(*word[0])
        return store[word]

    def _rest_of_one(self, word: Word) -> Value | None:
        """Return wₖ·G from Σ cₖ·wₖ·G = 1, if Newton's method has made the other large products."""
        own, (base, power) = word[:-1], word[-1]
        if not (self._varied and power == -1 and own in (terms := expanded(base))):
            return None
        others = {w + word[-1:]: -x / terms[own] for w, x in terms.items() if w != own}
        if self.word(own).is_diagonal or not all(w in self._values for w in others):
            return None
        parts = {(): 1 / terms[own], **others}
        array, doubt = self.polynomial(parts, base.shape, self._space(word))
        loss = (self._sum_of_moduli(parts, False, _size_of_term) / _norm(Value(array)))[:, 0]
        return Value(array, doubt * loss) if (loss < _CANCELLATION).all() else None

    def _space(self, word: Word) -> Representation:
        return self._spaces[_first_name(word[0][0])]

    def _power(self, base: Matrix, power: Any) -> Value:
        if power == 1:
            return self._base(base)
        if power == -1:
            value = self.word(((base, 1),))
            sizes = self._sum_of_moduli(expanded(base), value.is_diagonal, _size_of_term)
            return _inverse(value, sizes)
        if not isinstance(power, int):
            if power == _HALF:
                return self._function(MatrixFunction(SQRT, base))
            return self.word(((base, int(power - _HALF)), (base, _HALF)))
        half = int(power / 2)
        return self.word(((base, half),)) @ self.word(((base, power - half),))

    def _base(self, base: Matrix) -> Value:
        space = self._spaces[_first_name(base)]
        match base:
            case Letter():
                return space.letter(base)
            case MatrixFunction() if not is_root(base):
                return self._function(base)
            case Hadamard():
                left, right = (self.matrix(child, space).dense() for child in base.children)
                return Value(left * right)
            case Activated():
                return Value(base.activation(self.matrix(base.matrix, space).dense()))
            case Block():
                parts = [self.matrix(child, space).dense()[0] for child in base.children]
                return Value(np.block(base.grid(parts))[None])
            case Corner():
                counts = ([len(space.space(x).positions) for x in side] for side in base.parts)
                tops, lefts = (list(accumulate(own, initial=0)) for own in counts)
                (i, j), whole = base.place, self.matrix(base.matrix, space).dense()
                return Value(whole[:, tops[i] : tops[i + 1], lefts[j] : lefts[j + 1]])
        return self.matrix(base, space)

    def matrix(self, matrix: Matrix, space: Representation) -> Value:
        return self.polynomial(expanded(matrix), matrix.shape, space)

    def polynomial(
        self, terms: Polynomial, shape: tuple[Expr, Expr], space: Representation
    ) -> Value:
        rows, cols = (len(space.space(size).positions) for size in shape)
        diagonal, dense, doubt = np.zeros((1, rows)), [], np.full(1, _ROUNDINGS)
        for word, coefficient in terms.items():
            (factor, noise, _), value = self(coefficient), self.word(word) if word else None
            doubt = np.maximum(
                doubt, noise / (abs(factor) + UNDERFLOW) + (value.doubt if value else 0)
            )
            if value is None or value.is_diagonal:
                diagonal = diagonal + factor[:, None] * (value.array if value else 1)
            else:
                dense.append((factor, value.array))
        if doubt.max() > _DOUBTFUL:  # the worst term may be one that hardly counts
            errors = self._sum_of_moduli(terms, not dense, _error_of_term)
            sizes = self._sum_of_moduli(terms, not dense, _size_of_term)
            doubt = _ROUNDINGS + (errors / (sizes + UNDERFLOW)).max(axis=1)
        if not dense:
            return Value(diagonal if rows == cols else np.zeros((1, rows, cols)), doubt)
        arrays = [diagonal, *chain(*dense)]
        total = np.zeros(
            (max(map(len, arrays)), *dense[0][1].shape[1:]),
            np.result_type(*{x.dtype for x in arrays}),
        )
        for factor, array in dense:
            add_multiple(total, factor, array)
        if diagonal.any():
            MEMORY.require(_COPIES * total.nbytes)
            np.einsum("bii->bi", total)[:] += diagonal
        return Value(total, doubt)

    def _sum_of_moduli(
        self, terms: Polynomial, is_diagonal: bool, weight: Callable[[Jet, Value], Array]
    ) -> Array:
        """Add up the moduli of some words, with weights: entry by entry, or else in norm."""
        pairs = ((self(x), self.word(w) if w else _IDENTITY) for w, x in terms.items())
        moduli = (
            weight(factor, x)[:, None] * (abs(x.array) if is_diagonal else _norm(x))
            for factor, x in pairs
        )
        return np.asarray(sum(moduli))

    def _function(self, node: MatrixFunction) -> Value:
        space = self._spaces[_first_name(node)]
        inner, vectors = self.matrix(node.matrix, space), None
        array = inner.array[0]
        if abs(array - array.conj().T).max() > _NOT_HERMITIAN * abs(array).max():
            raise InputError(node.f.refusal(node.matrix, "is not symmetric"))
        if not inner.is_diagonal:
            array, vectors = np.linalg.eigh(array)
            array = without_noise(array[None])[0]
        images = function_values(array.real, node, "")
        return Value((images if vectors is None else vectors * images @ vectors.conj().T)[None])


def _size_of_term(factor: Jet, word: Value) -> Array:
    return abs(factor.value)


def _error_of_term(factor: Jet, word: Value) -> Array:
    return np.asarray(factor.noise + abs(factor.value) * word.doubt)


def _sum(a: Jet, b: Jet) -> Jet:
    value = a.value + b.value
    return Jet(value, a.noise + b.noise + ROUNDING * abs(value), a.gradient + b.gradient)


def _product(a: Jet, b: Jet) -> Jet:
    value = a.value * b.value
    noise = abs(a.value) * b.noise + abs(b.value) * a.noise + _ROUNDINGS * abs(value)
    return Jet(value, noise, a.value * b.gradient + b.value * a.gradient)


def _norm(value: Value) -> Array:
    """Return the root mean square of the singular values, as a column."""
    flat = value.array.reshape(len(value.array), -1)
    return np.sqrt(np.vecdot(flat, flat).real / value.array.shape[1])[:, None]


def _inverse(value: Value, size_of_terms: Array) -> Value:
    """Return the inverse, with the error that rounding the terms of its matrix may cause."""
    if value.is_diagonal:
        array = 1 / value.array
        return Value(array, value.doubt * (size_of_terms * abs(array)).max(axis=1))
    array = invert_large(value.array)
    condition = size_of_terms * _norm(Value(array)) * np.sqrt(array.shape[1])
    return Value(array, value.doubt * condition[:, 0])


def _cheapest_cut(factors: list[Value], closed: bool) -> int:
    """Return where to split a product: at its narrowest side, and else in the middle."""
    sides = [factors[0].array.shape[1], *(factor.array.shape[-1] for factor in factors)]
    cut = min(range(1, len(factors)), key=lambda k: (sides[k], abs(2 * k - len(factors))))
    if closed or sides[cut] <= min(sides[0], sides[-1]):
        return cut
    return len(factors) - 1 if sides[0] <= sides[-1] else 1


@lru_cache(maxsize=1024)
def _variations(word: Word, varied: frozenset[Symbol]) -> list[tuple[Expr, Expr, Word]]:
    """Return the triples (a, b, w) for which the differential of a word is Σ a·db·w."""

    def of_base(base: Matrix) -> Iterator[tuple[Expr, Expr, Word]]:
        for inner, coefficient in expanded(base).items():
            if not varied.isdisjoint(coefficient.free_symbols):
                yield sympy.S.One, coefficient, inner
            yield from ((coefficient * a, b, w) for a, b, w in _variations(inner, varied))

    found = []
    for at, (base, power) in enumerate(word):
        if not varied.isdisjoint(base.free_symbols):
            # d(Bᵖ) = ±Σ Bᵏ·dB·Bᵖ⁻¹⁻ᵏ, with k between 0 and p.
            for k in range(int(power)) if power > 0 else range(int(power), 0):
                before = word[:at] + ((base, k),) * bool(k)
                after = ((base, power - 1 - k),) * bool(power - 1 - k) + word[at + 1 :]
                sign = 1 if power > 0 else -1
                found += [(sign * a, b, before + w + after) for a, b, w in of_base(base)]
    return found
