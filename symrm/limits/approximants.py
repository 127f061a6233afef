"""Rational expressions that stand for one with square roots, to a given precision."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import sympy
from flint import acb
from sympy import Expr, Rational

from symrm.errors import AccuracyError, UnsupportedError
from symrm.exact import sparse
from symrm.exact.fields import Field
from symrm.exact.state import working_bits
from symrm.laws.law import Law
from symrm.limits.letters import fresh_names, in_basic_ensembles, small_pencil
from symrm.limits.pencil import Letter, Pencil
from symrm.limits.rational_roots import PartialFractions, is_hard, rational_power
from symrm.limits.reduction import as_rows
from symrm.limits.rewriting import holds, replaced
from symrm.limits.scaling import displayed
from symrm.matrices import ensembles
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Wigner
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    Power,
    Product,
    Scaled,
    SquareRoot,
    Sum,
    fold,
    walk,
)
from symrm.matrices.symmetry import is_self_adjoint


class Root(NamedTuple):
    """A square root, its inverse, or a tower of them: a fractional power of one matrix."""

    radicand: Matrix
    exponent: Rational

    @property
    def law(self) -> Law:
        from symrm.limits.dispatch import self_adjoint_law

        return self_adjoint_law(self.radicand)

    def fractions(self, bits: int) -> PartialFractions:
        law = self.law
        try:
            return rational_power(law, self.exponent, bits)
        except UnsupportedError as error:
            raise UnsupportedError(
                f"The root of {displayed(self.radicand)} is tied to the rest of the expression, so "
                f"a rational function has to stand for it, but {error}."
            ) from None


def _as_root(node: Matrix) -> Root | None:
    exponent = sympy.S.One
    while isinstance(node, SquareRoot | Inverse):
        exponent /= 2 if isinstance(node, SquareRoot) else -1
        node = node.matrix
    return Root(node, exponent) if abs(exponent) < 1 else None


def outer_roots(matrix: Matrix) -> dict[Matrix, Root]:
    """Return the roots that lie inside no other."""
    found: dict[Matrix, Root] = {}
    pending, seen = [matrix], {matrix}
    for node in pending:
        if (root := _as_root(node)) is not None:
            found[node] = root
        else:
            pending += [child for child in dict.fromkeys(node.children) if child not in seen]
            seen.update(node.children)
    return found


def all_roots(matrix: Matrix) -> Iterator[Root]:
    for root in outer_roots(matrix).values():
        yield root
        yield from all_roots(root.radicand)


def hard_radicand(matrix: Matrix) -> Matrix | None:
    """Return one whose continuous spectrum reaches 0 or ∞, where no approximation is uniform."""
    return next((root.radicand for root in all_roots(matrix) if is_hard(root.law)), None)


@lru_cache(maxsize=16)
def approximant(matrix: Matrix, bits: int) -> Matrix:
    """Return the numeric limit expression with each root made rational, to this many bits."""
    roots = outer_roots(matrix).items()
    images = {node: root.fractions(bits)(approximant(root.radicand, bits)) for node, root in roots}
    return replaced(matrix, images)


def approximant_pencil(matrix: Matrix, bits: int) -> Pencil:
    """Return a self-adjoint pencil of the approximant, with a copy of a radicand's for each pole.

    Reducing the approximant's own pencil would be slower, and would mix poles of all sizes.
    """
    if holds(matrix, Block):
        return small_pencil(approximant(matrix, bits))
    basic = in_basic_ensembles(matrix)
    names = fresh_names(basic, "√")
    # A radicand's law is taken from the way that it was written.
    written = dict(
        zip(*([x for x in walk(m) if _as_root(x)] for m in (basic, matrix)), strict=True)
    )

    def build(part: Matrix) -> Pencil:
        roots = outer_roots(part)
        letters = {node: Wigner(next(names), node.shape[0]) for node in roots}
        plain = replaced(part, letters)
        pencil = small_pencil(plain if is_self_adjoint(plain) else (plain + plain.H) / 2)
        for node, root in roots.items():
            function, inner = outer_roots(written[node])[written[node]], build(root.radicand)
            own = _fractions_pencil(function.fractions(bits), inner.sizes[0])
            pencil = _composed(pencil, letters[node].name, _composed(own, _VARIABLE, inner))
        return pencil

    return build(basic)


_VARIABLE = "t"


def _fractions_pencil(function: PartialFractions, size: Expr) -> Pencil:
    constant, slopes = {(0, 0): function.constant}, {}
    for k, (weight, shift) in enumerate(function.terms, 1):
        constant |= {(0, k): weight, (k, 0): weight, (k, k): -weight * shift}
        slopes[k, k] = -weight
    letter = Letter(_VARIABLE, "semicircular", size, size)
    return Pencil((size,) * (len(slopes) + 1), 1, constant, {letter: slopes})


def _composed(outer: Pencil, name: str, inner: Pencil) -> Pencil:
    """Put the Schur complement of one self-adjoint pencil in for a letter of another.

    If the rows I span the letter's coefficient a, then a = a[:, I]·a[I, I]⁻¹·a[I, :]. So each lower
    row of the inner pencil is needed once for each row in I.
    """
    others = {x: dict(entries) for x, entries in outer.coefficients.items() if x.name != name}
    a = next((entries for x, entries in outer.coefficients.items() if x.name == name), {})
    span = sparse.Span()
    pivots = [i for i, row in as_rows(a, Field(a.values())).items() if span.extends(row)]
    lower = [(i, k) for i in pivots for k in range(1, inner.size)]
    number = {(i, 0): i for i in range(outer.size)}
    number |= {place: row for row, place in enumerate(lower, outer.size)}
    constant = dict(outer.constant)
    targets = [constant, *(others.setdefault(x, {}) for x in inner.coefficients)]
    for target, entries in zip(targets, inner.matrices, strict=True):
        for (i, j), factor in a.items():
            own = {
                (number[i, k], number[j, m]): factor * value
                for (k, m), value in entries.items()
                if (i, k) in number and (j, m) in number
            }
            sparse.accumulate(target, own)
    sizes = (*outer.sizes, *(inner.sizes[k] for _, k in lower))
    letters = {letter: entries for letter, entries in others.items() if entries}
    return replace(outer, sizes=sizes, constant=constant, coefficients=letters)


def on_scalars(matrix: Matrix, values: Mapping[str, Expr]) -> Expr:
    """Return the value of an expression without blocks when each matrix is a real number."""

    def combine(node: Matrix, parts: list[Expr]) -> Expr:
        match node:
            case ensembles.Letter():
                return values[node.ensemble.name]
            case Sum() | Product():
                return sympy.Add(*parts) if isinstance(node, Sum) else sympy.Mul(*parts)
            case Scaled():
                return node.coefficient * parts[0]
            case Power():
                return parts[0] ** node.exponent
            case Inverse() | SquareRoot():
                return 1 / parts[0] if isinstance(node, Inverse) else sympy.sqrt(parts[0])
        return sympy.Integer(isinstance(node, Identity))

    value: Expr = fold(matrix, combine)
    return value


def refined(compute: Callable[[int], acb], bits: int, subject: str) -> acb:
    """Return to this many bits a number that `compute` finds for the approximant of any precision.

    The expression may magnify the error of a root. A coarser approximant shows by how much.
    """
    level, previous = bits, compute(max(bits - 14, bits // 2))
    for _ in range(4):
        value = compute(level)
        with working_bits(level + 16):
            error = abs(value - previous).mid() / abs(value).mid() * 2 ** (bits - 14)
        if value == previous or error < 1:
            return value
        lost = math.ceil(math.log2(min(float(error), 2.0**40))) if error.is_finite() else 40
        bits_before, level = level, level + max(14, lost + 4)
        previous = value if level - bits_before == 14 else compute(level - 14)
    raise AccuracyError(
        f"{subject} does not settle as the square roots are approximated more closely. It may be "
        f"0 or infinite; the last value was {complex(value).real:.3g}."
    )
