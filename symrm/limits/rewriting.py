"""Rewritings of limit expressions that keep the spectrum and lay its structure bare."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

import sympy
from sympy import Expr

from symrm.dyson.pencils.letters import fresh_names
from symrm.exact.fields import Field
from symrm.exact.sparse import accumulate, inverse, times
from symrm.exact.symbols import n
from symrm.laws import Discrete
from symrm.limits.scaling import redefined
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Gaussian, Haar, Invariant, Letter, Wishart, leaves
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
    multiply,
    scale,
    split_coefficient,
    split_exponent,
    walk,
)

_VARIABLE = sympy.Dummy("t")
_FEW_ATOMS = 4  # with more, the interpolating polynomial has a larger pencil than most functions


def holds(matrix: Matrix, kind: type) -> bool:
    return any(isinstance(node, kind) for node in walk(matrix))


def rewritten(matrix: Matrix, rule: Callable[[Matrix], Matrix]) -> Matrix:
    """Apply a rule to each subexpression, from the leaves up."""
    result: Matrix = fold(matrix, lambda node, children: rule(node.rebuild(children)))
    return result


def replaced(matrix: Matrix, images: Mapping[Matrix, Matrix]) -> Matrix:
    """Put images in for some subexpressions; an outer one wins over those inside it."""
    result: Matrix = fold(matrix, lambda node, parts: images.get(node) or node.rebuild(parts))
    return result


def nameless(matrix: Matrix) -> Matrix:
    """Number the random matrices, so that independent copies of an expression become equal."""
    letters = [x for x in walk(matrix) if isinstance(x, Letter) and not x.ensemble.is_fixed]
    names = list(dict.fromkeys(x.ensemble.name for x in letters))
    return replaced(
        matrix, {x: redefined(x, name=f"#{names.index(x.ensemble.name)}") for x in letters}
    )


def split_terms(matrix: Matrix) -> tuple[Expr, tuple[Matrix, ...]]:
    """Return c and the terms Aᵢ, of which there may be just one, such that matrix = c·Σ Aᵢ."""
    coefficient, rest = split_coefficient(matrix)
    return coefficient, rest.terms if isinstance(rest, Sum) else (rest,)


def split_constant(matrix: Matrix) -> tuple[Expr, Matrix]:
    """Return c and A, with no term that is a multiple of the identity, such that matrix = c + A."""
    factor, terms = split_terms(matrix)
    for term in terms:
        coefficient, base = split_coefficient(term)
        if isinstance(base, Identity):
            return factor * coefficient, matrix - scale(factor, term)
    return sympy.S.Zero, matrix


def as_function(matrix: Matrix, variable: Expr) -> tuple[Matrix | None, Expr]:
    """Return the innermost B and a rational f with matrix = f(B); B is None for a constant."""

    def combine(
        node: Matrix, parts: list[tuple[Matrix | None, Expr]]
    ) -> tuple[Matrix | None, Expr]:
        if isinstance(node, Identity | Zero):
            return None, sympy.Integer(isinstance(node, Identity))
        bases = {base for base, _ in parts} - {None}
        if not isinstance(node, Sum | Product | Scaled | Power | Inverse):
            return node, variable
        if len(bases) > 1:
            constant, rest = split_constant(node)
            return rest, variable + constant
        base, values = next(iter(bases), None), [value for _, value in parts]
        if isinstance(node, Sum | Product):
            return base, sympy.Add(*values) if isinstance(node, Sum) else sympy.Mul(*values)
        if isinstance(node, Scaled):
            return base, node.coefficient * values[0]
        return base, values[0] ** (node.exponent if isinstance(node, Power) else -1)

    found: tuple[Matrix | None, Expr] = fold(matrix, combine)
    return found


def simplified(matrix: Matrix) -> Matrix:
    """Use U·U* = 1, and write a function of a matrix with few eigenvalues as a short polynomial."""
    ensembles = leaves(matrix).values()
    few = [
        leaf
        for leaf in ensembles
        if isinstance(leaf, Invariant)
        and isinstance(leaf.law, Discrete)
        and leaf.law.has_quick_curve
        and len(leaf.law.points) <= _FEW_ATOMS
    ]
    if not few and not any(isinstance(leaf, Haar) for leaf in ensembles):
        return matrix

    def only_letter(node: Matrix) -> Matrix | None:
        base = as_function(node, _VARIABLE)[0]
        return base if base in few else None

    def rule(node: Matrix) -> Matrix:
        if not isinstance(node, Product):
            return _interpolated(node) if only_letter(node) else node
        runs = groupby(_cancelled(node), only_letter)
        return multiply(
            *(x for own, run in runs for x in ([_interpolated(multiply(*run))] if own else run))
        )

    return rewritten(matrix, rule)


def _cancelled(product: Product) -> list[Matrix]:
    kept: list[Matrix] = [Identity(product.shape[0])]
    for factor in product.factors:
        base, exponent = split_exponent(factor)
        is_haar = isinstance(base, Letter) and isinstance(base.ensemble, Haar)
        if is_haar and (last := split_exponent(kept[-1]))[0] == base.H:
            kept.pop()
            kept += [base ** (exponent - last[1])] * (exponent != last[1])
        else:
            kept.append(factor)
    return kept


def _interpolated(node: Matrix) -> Matrix:
    """Return the polynomial of least degree that agrees with a function on a discrete spectrum."""
    letter, function = as_function(node, _VARIABLE)
    if not (isinstance(letter, Invariant) and isinstance(letter.law, Discrete)):
        return node
    points = letter.law.points
    if node == letter and len(points) > 1:
        return node
    values = [function.xreplace({_VARIABLE: point}) for point in points]
    if any(value.has(sympy.zoo, sympy.nan) for value in values):
        return node
    field = Field([*points, *values])
    try:
        vandermonde = {
            k: accumulate({}, {i: field(p) ** k for i, p in enumerate(points)})
            for k in range(len(points))
        }
        found = times(dict(enumerate(map(field, values))), inverse(vandermonde, range(len(points))))
    except ZeroDivisionError:
        return node
    return add(
        Zero(*node.shape), *(scale(field.to_expr(c), letter**k) for k, c in sorted(found.items()))
    )


def wishart_name(data: Matrix) -> str:
    """Return the name under which X·X*/columns is one letter."""
    return f"({data * data.H / data.shape[1]})"


@lru_cache(maxsize=16)
def with_wisharts(matrix: Matrix) -> Matrix:
    """Write X·X* as a Wishart matrix wherever the Gaussian X occurs in no other way."""
    for leaf in leaves(matrix).values():
        for data in (leaf, leaf.H) if isinstance(leaf, Gaussian) else ():
            rows, cols = data.shape
            name = next(fresh_names(matrix, wishart_name(data)))
            wishart = Wishart(name, rows / cols, rows, field=leaf.field) * (cols / n)
            joined = _with_brackets(matrix, data, partial(_if_adjacent, wishart))
            if not any(isinstance(x, Letter) and x.ensemble == leaf for x in walk(joined)):
                matrix = joined
                break
    return matrix


def without_conjugations(matrix: Matrix) -> Matrix:
    """Write U·K·U* as a free copy of K wherever the Haar matrix U occurs in no other way."""
    for leaf in leaves(matrix).values():
        for rotation in (leaf, leaf.H) if isinstance(leaf, Haar) else ():
            primes = "′" * (1 + max(name.count("′") for name in leaves(matrix)))
            moved = _with_brackets(matrix, rotation, partial(_free_copy, leaf, primes))
            if leaf.name not in leaves(moved):
                matrix = moved
                break
    return matrix


def _free_copy(haar: Matrix, suffix: str, factors: list[Matrix]) -> Matrix | None:
    inside = multiply(Identity(haar.shape[0]), *factors)
    if holds(inside, Block) or ties(haar) & ties(inside):
        return None
    letters = (node for node in walk(inside) if isinstance(node, Letter))
    return replaced(inside, {x: redefined(x, name=x.ensemble.name + suffix) for x in letters})


def _if_adjacent(joined: Matrix, factors: list[Matrix]) -> Matrix | None:
    return None if factors else joined


def _with_brackets(
    matrix: Matrix, letter: Matrix, replace: Callable[[list[Matrix]], Matrix | None]
) -> Matrix:
    """Replace each letter·…·letter* in a product by what `replace` makes of the factors inside."""

    def rule(node: Matrix) -> Matrix:
        if not isinstance(node, Product):
            return node
        factors: list[Matrix] = []
        opened: Any = None
        for factor in node.factors:
            closes = opened is not None and factor == letter.H
            if closes and (joined := replace(factors[opened + 1 :])) is not None:
                factors[opened:], opened = [joined], None
                continue
            if factor == letter:
                opened = len(factors)
            factors.append(factor)
        return multiply(*factors)

    return rewritten(matrix, rule)


def free_terms(matrix: Sum) -> list[Matrix]:
    """Split a sum into parts that share no matrix; those with blocks, not invariant, stay one."""
    parts: list[tuple[set[str], list[Matrix]]] = []
    for term in matrix.terms:
        names, terms = ties(term), [term]
        for other in [part for part in parts if part[0] & names]:
            parts.remove(other)
            names, terms = names | other[0], other[1] + terms
        parts.append((names, terms))
    return [add(*terms) for _, terms in parts]


def ties(matrix: Matrix) -> set[str]:
    """Return labels such that two expressions with none in common are free."""
    return {*leaves(matrix), *(["\0"] if holds(matrix, Block) else [])}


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


def on_scalars(matrix: Matrix, values: Mapping[str, Expr]) -> Expr:
    """Return the value of an expression without blocks when each matrix is a real number."""

    def combine(node: Matrix, parts: list[Expr]) -> Expr:
        match node:
            case Letter():
                return values[node.ensemble.name]
            case Sum() | Product():
                return sympy.Add(*parts) if isinstance(node, Sum) else sympy.Mul(*parts)
            case Scaled():
                return node.coefficient * parts[0]
            case Power():
                return parts[0] ** node.exponent
            case Inverse():
                return 1 / parts[0]
            case MatrixFunction():
                return node.f.on_exact(parts[0])
        return sympy.Integer(isinstance(node, Identity))

    value: Expr = fold(matrix, combine)
    return value
