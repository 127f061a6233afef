"""Identities between expressions, and with them the test of self-adjointness.

Two expressions are compared by their values on generic matrices over a large prime field. That
is exact, needs no expansion, and sees rational identities such as A(A + B)⁻¹B = B(A + B)⁻¹A.
Relations that only a particular spectrum gives (P² = P) are not used.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cache, reduce
from itertools import pairwise
from math import prod
from operator import add, mul
from typing import Any, NoReturn

import sympy
from flint import fmpz, nmod, nmod_mat
from sympy import Expr

from symrm.errors import InputError, NotALawError, UnsupportedError
from symrm.exact.symbols import n
from symrm.matrices.blocks import Block, dimension_function
from symrm.matrices.ensembles import Haar, Letter, leaves
from symrm.matrices.expression import (
    Entrywise,
    Identity,
    Inverse,
    Matrix,
    Power,
    Product,
    Scaled,
    SquareRoot,
    Sum,
    fold,
    multiply,
    require_square,
    split_coefficient,
    split_exponent,
    walk,
)

# A polynomial that vanishes on all matrices of this size without being 0 has thousands of words.
_DIMENSION = 12
_SMALL_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)


def identical(left: Matrix, right: Matrix) -> bool:
    """Tell whether two expressions are the same matrix, however they are written."""
    if left == right or left.shape != right.shape:
        return left == right

    def agree(uncut: Callable[[Expr], int]) -> bool:
        point = _GenericPoint((left, right), uncut)
        return bool(fold(left, point.value) == fold(right, point.value))

    nodes, verdicts = list(walk(left, right)), []
    # Gᵀ(G Gᵀ)⁻¹G is the identity only for a square G, so with inverses the shapes matter.
    if any(isinstance(x, Inverse) for x in nodes) and not all(x.is_square for x in nodes):
        for dimensions in _like_shapes({size for node in nodes for size in node.shape}):
            with suppress(InputError):  # an inverse does not exist for these values of the symbols
                verdicts.append(agree(dimensions.__getitem__))
    return all(verdicts) if verdicts else agree(lambda size: _DIMENSION)


def _like_shapes(sizes: set[Expr]) -> Iterator[dict[Expr, int]]:
    """Yield dimensions in the order and roughly the ratios of the sizes, for values of symbols."""
    symbols = sorted(set().union(*(size.free_symbols for size in sizes)) - {n}, key=str)
    generator, seen = random.Random(0), set()
    for _ in range(12 if symbols else 1):
        values = {symbol: sympy.Float(4 ** generator.uniform(-1, 1), 30) for symbol in symbols}
        numbers = {size: size.xreplace(values | {n: sympy.S.One}).evalf(30) for size in sizes}
        order = tuple(sorted(sizes, key=lambda size: (numbers[size], str(size))))
        if numbers[order[0]] > 0 and order not in seen:
            seen.add(order)
            dimensions = {order[0]: _DIMENSION}
            for smaller, size in pairwise(order):
                last, ratio = dimensions[smaller], numbers[size] / numbers[smaller]
                dimensions[size] = max(last + 1, min(int(last * min(ratio, 8) + 0.5), 120))
            yield dimensions


def is_self_adjoint(matrix: Matrix) -> bool:
    """Tell whether an expression equals its conjugate transpose.

    Examples
    --------
    >>> X, Y = rm.Wigner("X"), rm.Wigner("Y")
    >>> is_self_adjoint(X * (X + Y).inv() * Y), is_self_adjoint(X * Y)
    (True, False)
    """
    return identical(matrix, matrix.H)


def commute(left: Matrix, right: Matrix) -> bool:
    return left.is_square and left.shape == right.shape and identical(left * right, right * left)


def self_adjoint_pairs(matrix: Matrix) -> Iterator[tuple[Matrix, Matrix]]:
    """Yield self-adjoint (A, B) such that A*B is `matrix` up to a rotation of its factors.

    A*B then has the same eigenvalues as `matrix`, and they are real if A or B is positive or
    negative semidefinite, which is for the caller to find out. The coefficient goes with B.
    """
    coefficient, rest = split_coefficient(matrix)
    factors: list[Matrix] = []
    for factor in rest.factors if isinstance(rest, Product) else ():
        base, exponent = split_exponent(factor)
        # Powers are cut in the middle too: A²BA²C has the eigenvalues of ABA·ACA.
        half = exponent // 2
        factors += [base**half, base ** (exponent - half)] if half else [base]
    for start, factor in enumerate(factors):
        if factor.shape[0] == matrix.shape[0]:
            rotated = factors[start:] + factors[:start]
            for cut in range(1, len(factors) - start):
                if is_self_adjoint(left := multiply(*rotated[:cut])) and is_self_adjoint(
                    right := coefficient * multiply(*rotated[cut:])
                ):
                    yield left, right


def require_self_adjoint(matrix: Matrix) -> None:
    """Refuse a matrix that is not square or not self-adjoint."""
    require_square(matrix, "A spectrum")
    if not is_self_adjoint(matrix):
        refuse_spectrum(matrix)


def refuse_spectrum(matrix: Matrix) -> NoReturn:
    """Raise the error for a square matrix whose eigenvalues are not known to be real."""
    hint = f"Try {matrix + matrix.H} (A + A.H), or A*A.H for the squared singular values."
    if is_self_adjoint(sympy.I * matrix):
        hint = f"It is skew-adjoint, so try {sympy.I * matrix}."
    elif any(leaf.is_complex for leaf in leaves(matrix).values()):
        hint += " The adjoint of a complex matrix is .H, not .T."
    else:
        hint = hint.replace(".H", ".T") if matrix.H == matrix.T else hint
    raise NotALawError(
        f"A real spectrum needs a self-adjoint matrix, or a positive times a self-adjoint one, "
        f"but {matrix} is neither. {hint}"
    )


@cache
def _prime() -> int:
    """Return a prime modulo which -1 and the small primes are squares (quadratic reciprocity)."""
    step = 4 * prod(_SMALL_PRIMES)
    return next(p for p in range(2**62 // step * step + 1, 2**63, step) if fmpz(p).is_prime())


def _proportional_dimensions(matrices: Sequence[Matrix]) -> dict[Expr, int]:
    sizes = {size for node in walk(*matrices) for size in node.shape}
    for value in (sympy.S.Half, sympy.Integer(2)):
        numbers = {size: size.xreplace(dict.fromkeys(size.free_symbols, value)) for size in sizes}
        if all(number.is_Rational and number > 0 for number in numbers.values()):
            unit = sympy.gcd_list(list(numbers.values()))
            unit /= sympy.ceiling(_DIMENSION * unit / min(numbers.values()))
            if max(numbers.values()) <= 50 * _DIMENSION * unit:
                return {size: int(number / unit) for size, number in numbers.items()}
    raise UnsupportedError(
        "Block matrices that cut one side in different ways need simple ratios of sizes, but the "
        f"sizes here are {', '.join(sorted(map(str, sizes)))}."
    )


class _GenericPoint:
    """One random value for each letter, symbol and function in some expressions."""

    def __init__(self, matrices: Sequence[Matrix], uncut: Callable[[Expr], int]) -> None:
        leaves(*matrices)
        self._prime = _prime()
        self._random = random.Random(0)
        self._numbers: dict[Hashable, nmod] = defaultdict(self._draw)
        self._letters: dict[Hashable, nmod_mat] = {}
        try:
            self._dimension = dimension_function(matrices, uncut)
        except InputError:  # one side is cut in several ways, so the proportions matter
            self._dimension = _proportional_dimensions(matrices).__getitem__

    def _draw(self) -> nmod:
        return nmod(self._random.getrandbits(62), self._prime)

    def _scalar(self, value: Expr) -> nmod:
        """Map a coefficient to the field. What has no known relations is an indeterminate."""
        if value.is_Rational:
            return nmod(value.p, self._prime) / value.q
        if value is sympy.I:
            return nmod(-1, self._prime).sqrt()
        if value.is_Add or value.is_Mul:
            return reduce(add if value.is_Add else mul, map(self._scalar, value.args))
        base, exponent = value.as_base_exp()
        if value.is_Pow and exponent.is_Integer:
            return self._scalar(base) ** int(exponent)
        if not (2 * exponent).is_Integer:
            return self._numbers[value]
        root = nmod(1, self._prime)
        for prime in _SMALL_PRIMES if base.is_Integer else ():
            if base % prime == 0:
                base, root = base // prime, root * nmod(prime, self._prime).sqrt()
        return (root if base == 1 else root * self._numbers[base]) ** int(2 * exponent)

    def _diagonal(self, rows: int, cols: int, value: Any) -> nmod_mat:
        matrix = nmod_mat(rows, cols, self._prime)
        for index in range(min(rows, cols)):
            matrix[index, index] = value
        return matrix

    def _letter(self, letter: Letter) -> nmod_mat:
        ensemble, is_haar = letter.ensemble, isinstance(letter.ensemble, Haar)
        # The conjugate of a complex Gaussian matrix is algebraically independent of it.
        key = ensemble.name, letter.conjugated and not is_haar
        if key not in self._letters:
            rows, cols = map(self._dimension, ensemble.shape)
            entries = [self._random.getrandbits(62) for _ in range(rows * cols)]
            value = nmod_mat(rows, cols, entries, self._prime)
            if ensemble.self_adjoint and not ensemble.is_complex:
                value += value.transpose()
            elif is_haar and not ensemble.is_complex:  # Cayley's transform is orthogonal
                skew, one = value - value.transpose(), self._diagonal(rows, rows, 1)
                value = (one + skew) * (one - skew).inv()
            self._letters[key] = value
        value = self._letters[key]
        if is_haar and letter.conjugated:
            value = value.inv().transpose()
        return value.transpose() if letter.transposed else value

    def value(self, node: Matrix, children: list[nmod_mat]) -> nmod_mat:
        try:
            return self._value(node, children)
        except ZeroDivisionError:
            raise InputError(f"{node} divides by something that is always singular.") from None

    def _value(self, node: Matrix, children: list[nmod_mat]) -> nmod_mat:
        rows, cols = map(self._dimension, node.shape)
        match node:
            case Letter():
                return self._letter(node)
            case Sum() | Product():
                return reduce(add if isinstance(node, Sum) else mul, children)
            case Scaled():
                return children[0] * self._scalar(node.coefficient)
            case Power(SquareRoot(square), exponent):
                return fold(square, self.value) ** (exponent // 2) * children[0] ** (exponent % 2)
            case Power():
                return children[0] ** node.exponent
            case Inverse():
                return children[0].inv()
            case SquareRoot():  # stands for any function of its argument
                shifts = (self._diagonal(rows, cols, self._numbers["root", k]) for k in range(3))
                return reduce(add, ((children[0] + shift).inv() for shift in shifts))
            case Entrywise():
                shift = self._numbers["entrywise", node.function]
                entries = [1 / (entry + shift) for entry in children[0].entries()]
                return nmod_mat(rows, cols, entries, self._prime)
            case Block():
                grid = node.grid([child.tolist() for child in children])
                lines = (reduce(add, line) for row in grid for line in zip(*row, strict=True))
                return nmod_mat(list(lines), self._prime)
        return self._diagonal(rows, cols, int(isinstance(node, Identity)))
