"""Rational expressions that stand for one with functions, to a given precision."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
import sympy
from flint import acb
from sympy import Expr, Rational

from symrm.dyson.factors.semicircular import variable
from symrm.dyson.pencils.letters import fresh_names, in_basic_ensembles, small_pencil
from symrm.dyson.pencils.pencil import Pencil
from symrm.dyson.pencils.reduction import as_rows
from symrm.errors import AccuracyError, UnsupportedError
from symrm.exact import sparse
from symrm.exact.fields import Field
from symrm.exact.state import working_bits
from symrm.laws.value import VARIABLE
from symrm.limits.functions.forms import is_function
from symrm.limits.functions.tied.interpolation import (
    is_rough,
    on_bulks,
    rational_function,
    spread_over,
)
from symrm.limits.functions.tied.rational import PartialFractions, is_hard, rational_power
from symrm.limits.functions.tied.realisation import Realisation, balanced, realisation
from symrm.limits.planner import Planner
from symrm.limits.rewriting import replaced
from symrm.limits.scaling import displayed
from symrm.matrices.ensembles import Letter, Wigner
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    Product,
    add,
    is_root,
    multiply,
    split_coefficient,
    walk,
)
from symrm.matrices.expression.functions import SQRT, ScalarFunction
from symrm.matrices.symmetry import is_self_adjoint

_COARSER = 14  # bits; an approximant that is so much rougher shows the error of a finer one
# Rounds, and the bits that one may add; past them a value is 0 or ∞.
_REFINEMENTS, _MOST_LOST = 4, 40
#: A factor that is below this share of its largest value, on such a part of the bulks, is *steep*.
STEEP, _FAIR_PART = 1e-5, 0.02


@dataclass(frozen=True)
class TiedFunction:
    """A function f of one matrix. A square root, its inverse and a tower of them are powers.

    With a frame Q it is √Q·f(√Q⁻¹·H·√Q⁻¹)·√Q, such as a geometric mean. If f is rational, that is
    rational in Q and the inner matrix H. Without one, Q is 1 and H is the argument.
    """

    argument: Matrix
    f: ScalarFunction
    frame: Matrix
    inner: Matrix

    @property
    def exponent(self) -> Rational | None:
        """p, if f is t**p for a tower of roots. Then all its poles can be negative."""
        power = self.f.exponent
        if power is None or not power.is_Rational:
            return None
        return power if power.q.bit_count() == 1 and abs(power) < 1 else None

    @property
    def name(self) -> str:
        noun = "the root" if self.exponent is not None else self.f.noun
        return f"{noun[0].lower()}{noun[1:]} of {displayed(self.argument)}"

    def resolvent(self, shift: Expr) -> Matrix:
        """Return what f(t) = 1/(t + shift) gives."""
        return self.frame * (self.inner + shift * self.frame).inv() * self.frame

    def rational(self, function: PartialFractions) -> Matrix:
        """Return what a rational function gives in the place of f. Only roots have frames."""
        terms = [w * self.resolvent(s) for w, s in function.real_terms]
        for a, b, c, d in function.pairs:
            moved = self.inner + c
            terms.append((2 * a * moved + 2 * b * d) * (moved**2 + d**2).inv())
        return add(function.constant * self.frame, function.slope * self.inner, *terms)

    def is_hard(self, planner: Planner) -> bool:
        """Tell whether no rational function follows f uniformly on the spectrum."""
        law = planner.law(self.argument)
        if self.exponent is not None or law.free_symbols or self.f.free_symbols:
            return is_hard(law)
        return is_rough(law, self.f.formula)

    def fractions(self, bits: int, planner: Planner) -> PartialFractions:
        law = planner.law(self.argument)
        try:
            if self.exponent is not None:
                return rational_power(law, self.exponent, bits)
            return rational_function(law, self.f.formula, bits)
        except UnsupportedError as error:
            raise UnsupportedError(
                f"A rational function has to stand for {self.name}, which is tied to the rest of "
                f"the expression, but {error}."
            ) from None

    def realisation(self, bits: int, planner: Planner) -> Realisation:
        """The terms of a root have one sign, so they need no balancing."""
        own = realisation(self.fractions(bits, planner))
        if self.exponent is not None:
            return own
        return balanced(own, spread_over(planner.law(self.argument), 4 * own.size), bits)


def _as_tied(node: Matrix) -> TiedFunction | None:
    exponent, f = sympy.S.One, None
    if is_function(node):
        f, node = node.f, node.matrix
        if isinstance(f.formula, sympy.Abs) and (line := f.formula.args[0].as_poly(VARIABLE)):
            node, f = add(*(c * node**k for (k,), c in line.terms())) ** 2, SQRT
    while f is None and (isinstance(node, Inverse) or is_root(node)):
        exponent /= -1 if isinstance(node, Inverse) else 2
        node = node.matrix
    if f is None and abs(exponent) == 1:
        return None
    return TiedFunction(
        node, f or ScalarFunction(VARIABLE**exponent), Identity(node.shape[0]), node
    )


def outer_functions(matrix: Matrix) -> dict[Matrix, TiedFunction]:
    """Return the functions that lie inside no other."""
    found: dict[Matrix, TiedFunction] = {}
    pending, seen = [matrix], {matrix}
    for node in pending:
        if (root := _as_tied(node)) is not None:
            found[node] = root
        else:
            pending += [child for child in dict.fromkeys(node.children) if child not in seen]
            seen.update(node.children)
    return found


def without_frames(matrix: Matrix) -> tuple[Matrix, dict[Matrix, TiedFunction]]:
    """Put in a new letter for each outer root that has a frame."""
    names, letters = fresh_names(matrix, "#"), dict[TiedFunction, Matrix]()

    @cache
    def visit(node: Matrix) -> Matrix:
        if _as_tied(node) is not None:
            return node
        children = list(node.children)
        for k in range(len(children) - 3, -1, -1) if isinstance(node, Product) else ():
            if k + 3 <= len(children) and (root := _as_framed(*children[k : k + 3])) is not None:
                if root not in letters:
                    letters[root] = Wigner(next(names), root.frame.shape[0])
                children[k : k + 3] = [letters[root]]
        return node.rebuild(list(map(visit, children)))

    return visit(matrix), {letter: root for root, letter in letters.items()}


def _as_framed(left: Matrix, middle: Matrix, right: Matrix) -> TiedFunction | None:
    side, root = _as_tied(left), _as_tied(middle)
    if side is None or root is None or root.exponent is None or left != right:
        return None
    if side.exponent not in (Rational(1, 2), Rational(-1, 2)):
        return None
    coefficient, rest = split_coefficient(root.argument)
    first, *inner, last = rest.factors if isinstance(rest, Product) else (left, left)
    inverse = replace(side, f=ScalarFunction(1 / side.f.formula))
    if not inner or not _as_tied(first) == _as_tied(last) == inverse:
        return None
    frame = side.argument ** (2 * side.exponent)
    return replace(root, frame=frame, inner=coefficient * multiply(*inner))


def split_functions(matrix: Matrix) -> tuple[Matrix, dict[Matrix, TiedFunction]]:
    """Return the expression `without_frames`, and all its parts that stand for outer functions."""
    plain, framed = without_frames(matrix)
    return plain, outer_functions(plain) | framed


def all_functions(matrix: Matrix) -> Iterator[TiedFunction]:
    for root in split_functions(matrix)[1].values():
        yield root
        yield from (*all_functions(root.frame), *all_functions(root.inner))


def hard_function(matrix: Matrix, planner: Planner) -> TiedFunction | None:
    """Return a function in an expression that no rational one follows uniformly."""
    return next((x for x in all_functions(matrix) if x.is_hard(planner)), None)


def steep_factor(matrix: Matrix, planner: Planner) -> TiedFunction | None:
    """Return a function that is a factor of a product, and tiny on a fair part of a bulk.

    An approximant's terms cancel there, so floats lose the eigenvalues that come from that part.
    """
    rest = split_coefficient(matrix)[1]
    for own in map(_as_tied, rest.factors if isinstance(rest, Product) else ()):
        if own and own.exponent is None:
            sizes = np.abs(on_bulks(planner.law(own.argument), own.f.formula))
            if sizes.size and np.quantile(sizes, _FAIR_PART) < STEEP * sizes.max():
                return own
    return None


@lru_cache(maxsize=16)
def approximant(matrix: Matrix, bits: int, planner: Planner) -> Matrix:
    """Return the numeric limit expression with each function made rational, to this many bits."""
    plain, roots = split_functions(matrix)
    images = {}
    for node, root in roots.items():
        frame, inner = (approximant(part, bits, planner) for part in (root.frame, root.inner))
        own = replace(root, frame=frame, inner=inner)
        images[node] = own.rational(root.fractions(bits, planner))
    return replaced(plain, images)


def approximant_pencil(
    matrix: Matrix,
    bits: int,
    planner: Planner,
    pencil_of: Callable[[Matrix], Pencil] = small_pencil,
) -> Pencil:
    """Return a self-adjoint pencil of the approximant, with a copy of an argument's for each pole.

    Reducing the approximant's own pencil would be slower, and would mix poles of all sizes.
    """
    if _may_cut_letters(matrix):
        return pencil_of(approximant(matrix, bits, planner))
    basic = in_basic_ensembles(matrix)
    names = fresh_names(basic, "√")
    # An argument's law is taken from the way that it was written.
    arguments = ([x.argument for x in map(_as_tied, walk(m)) if x] for m in (basic, matrix))
    written = dict(zip(*arguments, strict=True))

    def build(part: Matrix) -> Pencil:
        part, roots = split_functions(part)
        letters = {node: Wigner(next(names), node.shape[0]) for node in roots}
        plain = replaced(part, letters)
        # The part is self-adjoint, but perhaps only because f(A) commutes with A.
        pencil = pencil_of(plain if is_self_adjoint(plain) else (plain + plain.H) / 2)
        for node, root in roots.items():
            function = replace(root, argument=written[root.argument]).realisation(bits, planner)
            inner = build(root.inner)
            own = composed(_in_letters(function, inner.sizes[0]), "\0H", inner)
            pencil = composed(pencil, letters[node].name, composed(own, "\0Q", build(root.frame)))
        return pencil

    return build(basic)


def _may_cut_letters(matrix: Matrix) -> bool:
    """Tell whether blocks cut a side of a letter or of a function, or cut one side in two ways."""
    cuts = {own for node in walk(matrix) for own in node.cuts}
    sides = {side for side, _ in cuts}
    letters = (x for x in walk(matrix) if isinstance(x, Letter) or _as_tied(x))
    return len(sides) < len(cuts) or any(sides & set(x.shape) for x in letters)


def _in_letters(function: Realisation, size: Expr) -> Pencil:
    """Return the pencil with the frame Q for 1, and the inner matrix H for t."""
    q, h = (variable(name, size) for name in ("\0Q", "\0H"))
    return Pencil((size,) * function.size, 1, {}, {q: function.constant, h: function.slope})


def composed(outer: Pencil, name: str, inner: Pencil) -> Pencil:
    """Put the Schur complement of one self-adjoint pencil in for a letter of another.

    If the rows I span the letter's coefficient a, then a = a[:, I]·a[I, I]⁻¹·a[I, :]. So each lower
    row of the inner pencil is needed once for each row in I.
    """
    others = {
        x: dict(entries) for x, entries in outer.coefficients.items() if x.factor.name != name
    }
    a = next((entries for x, entries in outer.coefficients.items() if x.factor.name == name), {})
    span = sparse.Span()
    rows = as_rows(a, Field(a.values())) if inner.size > 1 else {}
    pivots = [i for i, row in rows.items() if span.extends(row)]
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


def refined(compute: Callable[[int], acb], bits: int, subject: str) -> acb:
    """Return to this many bits a number that `compute` finds for the approximant of any precision.

    The expression may magnify the error of a root. A coarser approximant shows by how much.
    """
    level, previous = bits, compute(max(bits - _COARSER, bits // 2))
    for _ in range(_REFINEMENTS):
        value = compute(level)
        with working_bits(level + 16):
            error = abs(value - previous).mid() / abs(value).mid() * 2 ** (bits - _COARSER)
        if value == previous or error < 1:
            return value
        lost = (
            math.ceil(math.log2(min(float(error), 2.0**_MOST_LOST)))
            if error.is_finite()
            else _MOST_LOST
        )
        bits_before, level = level, level + max(_COARSER, lost + 4)
        previous = value if level - bits_before == _COARSER else compute(level - _COARSER)
    raise AccuracyError(
        f"{subject} does not settle as its functions are approximated more closely. It may be "
        f"0 or infinite; the last value was {complex(value).real:.3g}."
    )
