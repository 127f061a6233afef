"""Rewritings of a limit expression with functions: fewer of them, or none."""

import math
from collections.abc import Callable, Mapping, Set
from functools import lru_cache
from itertools import chain, product
from typing import NamedTuple, TypeGuard

import sympy
from sympy import Expr, Symbol

from symrm.exact.size_limits import Limit
from symrm.laws.value import VARIABLE
from symrm.limits.positivity import has_real_spectrum, is_plainly_diagonalizable
from symrm.limits.rewriting import rewritten, split_constant
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Gaussian, Haar, Letter, Wigner, Wishart, leaves
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    Scaled,
    Sum,
    Zero,
    add,
    fold,
    is_root,
    multiply,
    scale,
    split_coefficient,
    walk,
)
from symrm.matrices.expression.functions import ScalarFunction

WORDS = Limit("function_words", 200, "number of products that a trace with functions expands to")

# Degrees. A few such factors fill the pencil of a trace; a Wigner matrix takes the fewest rows.
_LONE, _SMALL_PENCIL = 32, 128


def is_function(node: Matrix) -> TypeGuard[MatrixFunction]:
    """Tell whether a node is a function other than the square root."""
    return isinstance(node, MatrixFunction) and not is_root(node)


def functions_in(matrix: Matrix) -> list[MatrixFunction]:
    """Return those nodes, the inner ones first."""
    return [node for node in walk(matrix) if is_function(node)]


@lru_cache(maxsize=1024)
def in_one_argument(node: Matrix) -> tuple[Matrix | None, Expr]:
    """Return the innermost B and a real formula f with node = f(B); B is None for a constant."""
    if isinstance(node, Identity | Zero):
        return None, sympy.Integer(isinstance(node, Identity))
    is_algebraic = isinstance(node, Sum | Product | Scaled | Power | Inverse | MatrixFunction)
    if not is_algebraic or (isinstance(node, Scaled) and node.coefficient.has(sympy.I)):
        return node, VARIABLE
    parts = [in_one_argument(child) for child in node.children]
    bases, values = {base for base, _ in parts} - {None}, [value for _, value in parts]
    if len(bases) > 1:
        return (isinstance(node, Product) and _with_runs(node, bases)) or _without_constants(node)
    base = next(iter(bases), None)
    match node:
        case Sum():
            return base, sympy.Add(*values)
        case Product():
            return base, sympy.Mul(*values)
        case Scaled():
            return base, node.coefficient * values[0]
        case MatrixFunction() if base is not None and not has_real_spectrum(base):
            return node.matrix, node.f.formula  # as for the square of a skew matrix
        case MatrixFunction():
            return base, node.f.on_exact(values[0])
    return base, values[0] ** (node.exponent if isinstance(node, Power) else -1)


def _with_runs(node: Product, bases: Set[Matrix | None]) -> tuple[Matrix, Expr] | None:
    """Read a product such as (A·B + 1)⁻¹·A·B, whose argument has dissolved into its factors."""
    for base in sorted((x for x in bases if isinstance(x, Product)), key=str):
        rest, formula, length = node.factors, sympy.S.One, len(base.factors)
        while rest:
            if rest[:length] == base.factors:
                rest, formula = rest[length:], formula * VARIABLE
            elif (own := in_one_argument(rest[0]))[0] == base:
                rest, formula = rest[1:], formula * own[1]
            else:
                break
        else:
            return base, formula
    return None


def _without_constants(node: Matrix) -> tuple[Matrix, Expr]:
    """Write a sum as a·B + c, with the same B for all such sums."""
    constant, rest = split_constant(node)
    if constant.has(sympy.I):
        return node, VARIABLE
    if isinstance(rest, Sum):
        pairs = sorted(map(split_coefficient, rest.terms), key=lambda pair: str(pair[1]))
        slope = pairs[0][0]
        if not slope.has(sympy.I) and all((c / slope).is_number for c, _ in pairs):
            return add(*(scale(c / slope, x) for c, x in pairs)), slope * VARIABLE + constant
    return rest, VARIABLE + constant


def _as_one_node(node: Matrix) -> Matrix:
    """Return c·f(B) for an expression that is a function of B alone."""
    base, formula = in_one_argument(node)
    if formula.has(sympy.Piecewise):  # so that t·(1/t) cancels exactly
        formula = sympy.piecewise_fold(formula)
    if not formula.is_rational_function(VARIABLE):  # whole powers combine by themselves
        formula = sympy.powsimp(formula, combine="exp")
    factor, formula = formula.as_independent(VARIABLE, as_Add=False)
    if base is None or not formula.has(VARIABLE):
        return scale(factor * formula, Identity(node.shape[0]))
    if formula == VARIABLE:
        return scale(factor, base)
    return scale(factor, MatrixFunction(ScalarFunction(formula), base))


@lru_cache(maxsize=64)
def gathered(matrix: Matrix, powers: frozenset[Matrix] = frozenset()) -> Matrix:
    """Make one node of each function of a matrix and the functions of that matrix beside it.

    The parts in `powers` count as functions too.
    """

    def rule(node: Matrix) -> Matrix:
        if node in powers:
            return _as_one_node(node)
        if isinstance(node, Sum):
            return _in_sum(node)
        if isinstance(node, Product):
            return multiply(*_in_product(list(node.factors)))
        if isinstance(node, Power | Inverse | MatrixFunction):
            inner = split_coefficient(node.matrix)[1]
            if is_function(node) or is_function(inner):
                return _as_one_node(node)
        return node

    return rewritten(matrix, rule)


def _in_sum(node: Sum) -> Matrix:
    terms = list(node.terms)
    own = [x for _, x in map(split_coefficient, terms) if is_function(x)]
    for base in dict.fromkeys(x.matrix for x in own):
        joined = [x for x in terms if in_one_argument(x)[0] == base]
        others = [x for x in terms if x not in joined]
        if not joined:
            continue
        if others and in_one_argument(rest := add(*others))[0] in (base, None):
            (_, first), (_, second) = in_one_argument(add(*joined)), in_one_argument(rest)
            return _as_one_node(MatrixFunction(ScalarFunction(first + second), base))
        terms = [_as_one_node(add(*joined)), *others]
    return add(*terms)


def _in_product(factors: list[Matrix]) -> list[Matrix]:
    for k, factor in enumerate(factors):
        if not is_function(factor):
            continue
        runs = [(k + 1, stop) for stop in range(len(factors), k + 1, -1)]
        for start, stop in runs + [(start, k) for start in range(k)]:
            base, formula = in_one_argument(multiply(*factors[start:stop]))
            if base == factor.matrix:
                both = MatrixFunction(ScalarFunction(factor.f.formula * formula), base)
                before, after = factors[: min(start, k)], factors[max(stop, k + 1) :]
                coefficient, joined = split_coefficient(_as_one_node(both))
                rest = _in_product([*before, joined, *after])
                return [scale(coefficient, rest[0]), *rest[1:]]
    return factors


def letter_count(matrix: Matrix) -> int:
    """Count the letters and constants, with powers written out. No part has a higher degree."""

    def letters(node: Matrix, counts: list[int]) -> int:
        return (sum(counts) or 1) * (node.exponent if isinstance(node, Power) else 1)

    return fold(matrix, letters)


def high_degrees(matrix: Matrix, least: int) -> dict[Matrix, int]:
    """Return the largest parts that are rational functions of a high degree, such as (1 − η·C)ᵏ.

    Their argument has a real spectrum. A plain power of it is none.
    """
    found: dict[Matrix, int] = {}
    pending = [matrix] if letter_count(matrix) >= least else []
    for node in pending:
        base, formula = in_one_argument(node)
        if (
            base is not None
            and formula.has(sympy.Add)
            and formula.is_rational_function(VARIABLE)
            and (degree := _degree(formula)) >= max(least, _exact_up_to(base, formula))
            and has_real_spectrum(base)
            and is_plainly_diagonalizable(base)
        ):
            found[node] = degree
        elif not isinstance(node, Inverse | MatrixFunction | Block):
            pending += [child for child in dict.fromkeys(node.children) if child not in pending]
    inner = (x.children for x in walk(matrix) if isinstance(x, Inverse | MatrixFunction | Block))
    nested = set(walk(*chain.from_iterable(inner))) if found else set()
    return {node: degree for node, degree in found.items() if node not in nested}


def _exact_up_to(base: Matrix, formula: Expr) -> float:
    """Return the degree up to which a function of one lone matrix is quick in exact arithmetic."""
    first, *others = leaves(base).values()
    if others:
        return 0
    if not isinstance(first, Wishart | Gaussian | Wigner):  # its law takes any function exactly
        return math.inf
    return _SMALL_PENCIL if isinstance(first, Wigner) and formula.is_polynomial(VARIABLE) else _LONE


@lru_cache(maxsize=1024)
def _degree(formula: Expr) -> int:
    """Return how many copies of its argument the pencil of a rational formula has."""
    if formula.is_Pow and formula.exp.is_Integer:
        return abs(int(formula.exp)) * _degree(formula.base)
    return sum(map(_degree, formula.args), int(formula == VARIABLE))


class Word(NamedTuple):
    """A coefficient, and the factors of a product. Only a factor that is a function holds one."""

    coefficient: Expr
    factors: tuple[Matrix, ...]

    @property
    def functions(self) -> list[MatrixFunction]:
        return list(filter(is_function, self.factors))

    def is_odd(self, given: Mapping[Symbol, Expr]) -> bool:
        """Tell whether its trace vanishes by symmetry, at these values of the functions' symbols.

        A Wigner, Gaussian or Haar matrix has the law of its negative.
        """
        own = [x for x in leaves(*self.factors).values() if isinstance(x, Wigner | Gaussian | Haar)]
        choices = [{x} for x in own] + [set(own)]
        return any(math.prod(_parity(x, c, given) for x in self.factors) == -1 for c in choices)


def _parity(matrix: Matrix, negated: Set[Matrix], given: Mapping[Symbol, Expr]) -> int:
    """Return the sign that a matrix gains when some ensembles change theirs; 0 if there is none."""

    def of_node(node: Matrix, signs: list[int]) -> int:
        if not signs:
            return -1 if isinstance(node, Letter) and node.ensemble in negated else 1
        if isinstance(node, Product | Power):
            return int(math.prod(signs) ** (node.exponent if isinstance(node, Power) else 1))
        if isinstance(node, MatrixFunction) and signs == [-1]:
            f = node.f.formula.xreplace(given)
            return {-f: -1, f: 1}.get(f.xreplace({VARIABLE: -VARIABLE}), 0)
        return signs[0] if len(set(signs)) == 1 else 0

    parity: int = fold(matrix, of_node)
    return parity


def is_nested(matrix: Matrix) -> bool:
    """Tell whether a function stands inside an inverse, a block matrix or a root.

    One inside another function is left to the law of that argument, if the two stand alone.
    """
    if is_function(split_coefficient(matrix)[1]):
        return False
    outer = (x for x in walk(matrix) if isinstance(x, Inverse | MatrixFunction | Block))
    return any(is_function(node) for x in outer for node in walk(*x.children))


def words(matrix: Matrix) -> list[Word]:
    """Expand a gathered expression that is not nested into products with the same total trace."""
    totals: dict[tuple[Matrix, ...], Expr] = {}
    for coefficient, factors in map(_closed, _expanded(matrix)):
        totals[factors] = totals.get(factors, 0) + coefficient
    return [Word(total, factors) for factors, total in totals.items() if total != 0]


def products(matrix: Matrix, counts: Callable[[Matrix], bool]) -> list[Word]:
    """Expand a gathered expression into products, until each node that `counts` is a factor."""
    return [_joined(word) for word in _expanded(matrix, counts)]


def _expanded(node: Matrix, counts: Callable[[Matrix], bool] = is_function) -> list[Word]:
    if counts(node) or not any(map(counts, walk(node))):
        return [Word(sympy.S.One, node.factors if isinstance(node, Product) else (node,))]
    if isinstance(node, Scaled):
        return [Word(node.coefficient * c, own) for c, own in _expanded(node.matrix, counts)]
    if isinstance(node, Sum):
        terms = [term for term in node.terms if any(map(counts, walk(term)))]
        if plain := [term for term in node.terms if term not in terms]:
            terms.append(add(*plain))
        return [word for term in terms for word in _expanded(term, counts)]
    factors = [node.matrix] * node.exponent if isinstance(node, Power) else node.children
    found = [Word(sympy.S.One, ())]
    for parts in (_expanded(factor, counts) for factor in factors):
        WORDS.require(len(found) * len(parts))
        found = [Word(a * b, left + right) for (a, left), (b, right) in product(found, parts)]
    return found


def _joined(word: Word) -> Word:
    """Join functions that have become neighbours."""
    pairs = [split_coefficient(x) for x in _in_product(list(word.factors))]
    factors = [x for _, x in pairs if not isinstance(x, Identity)] or [pairs[0][1]]
    return Word(word.coefficient * sympy.Mul(*(c for c, _ in pairs)), tuple(factors))


def _closed(word: Word) -> Word:
    """Join functions that have become neighbours, also round the end of the trace."""
    if not word.functions:
        return word
    coefficient, factors = word
    # Each function comes first once, and last once.
    for step in range(2 * len(word.functions) + 1):
        coefficient, factors = _joined(Word(coefficient, factors))
        if (cut := next((k for k, x in enumerate(factors) if is_function(x)), None)) is None:
            break
        cut, size = (cut + step % 2) % len(factors), factors[0].shape[0]
        factors = factors[cut:] + factors[:cut]
        coefficient *= sympy.cancel(factors[0].shape[0] / size)
    return Word(coefficient, factors)
