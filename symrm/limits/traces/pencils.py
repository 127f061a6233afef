"""The block triangular pencil of a trace, in a form whose self-energies are finite."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import sympy
from flint import acb
from sympy import Expr, Rational

from symrm.dyson.examples import Values, longest_number
from symrm.dyson.factors.gaussian import GaussianFactor
from symrm.dyson.factors.invariant import subordination
from symrm.dyson.inverses.cores import Place, Search
from symrm.dyson.inverses.over_atoms import best_untraced
from symrm.dyson.pencils.letters import in_basic_ensembles, plain_pencil
from symrm.dyson.pencils.pencil import Entries, Pencil
from symrm.dyson.problem import DysonProblem
from symrm.errors import AccuracyError, SymrmError
from symrm.exact.numbers import sign
from symrm.exact.size_limits import Limit
from symrm.exact.state import cached_property
from symrm.laws import Discrete
from symrm.laws.value import VARIABLE, substituted
from symrm.limits.laws.calculus import WITHOUT_PENCILS
from symrm.limits.laws.matrix_law import has_pencil
from symrm.limits.planner import LIMIT_LAW
from symrm.limits.positivity import has_ridge, inverses_have_ridges
from symrm.limits.rewriting import replaced, split_constant, split_terms
from symrm.limits.scaling import displayed, redefined
from symrm.limits.traces.resolvent_identity import outside_count, with_resolvent_identities
from symrm.limits.traces.small_inverses import with_small_inverses
from symrm.matrices.ensembles import Gaussian, Invariant, Letter, leaves
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    Product,
    Scaled,
    add,
    multiply,
    split_coefficient,
    walk,
)

ROWS = Limit("trace_rows", 400, "number of rows in the pencil of a trace whose letters recur")

_MOST_ROTATIONS = 8  # what stands before the first inverse is rarely longer
_LONG_WORD = 40  # blocks; with more, the resolvent identity would link each inverse to many others
_RARE = 12  # places; data that an estimator uses a few times, on both sides of a risk
_FEW_ATOMS = 100  # more meet a zero of S only by design, and take a second to rewrite
_DENOMINATOR = 79  # of a number beside a spectrum: short, but in no ordinary input
_GAP = 127 / _DENOMINATOR  # its distance from the spectrum, in units of the law's scale


class UnboundedInverseError(AccuracyError):
    """The Dyson equation of an inverse has no regular solution."""


class TracePencil:
    """A pencil with a matrix in a corner of its inverse G. The trace is Σ target[i, j]·G[i, j]."""

    def __init__(self, pencil: Pencil, target: Entries) -> None:
        self.problem, self.target = DysonProblem(pencil), target
        if pencil.size > ROWS.value and not self.is_fresh_word:
            ROWS.require(pencil.size)
        self.length = longest_number(pencil.scalars)

    @cached_property
    def is_fresh_word(self) -> bool:
        """Whether it is long, and all letters but an untraced one are rare and have all moments."""
        if len((channels := self.problem.channels).blocks) <= _LONG_WORD:
            return False
        places = Counter(group.generator for group in channels.groups)
        if (untraced := best_untraced(channels)) is not None:
            del places[untraced]
        has_moments = all(isinstance(x.factor.law, Discrete | None) for x in places)
        return has_moments and max(places.values(), default=0) <= _RARE


@lru_cache(maxsize=32)
def trace_pencil(matrix: Matrix) -> TracePencil:
    """Return the pencil that follows the text of the expression, as its printed equations do."""
    return TracePencil(*_unfolded(matrix))


@lru_cache(maxsize=32)
def short_pencil(matrix: Matrix) -> TracePencil:
    """Return one with the same inverses and fewer generators outside them, for numbers."""
    if trace_pencil(matrix).is_fresh_word:
        return trace_pencil(matrix)
    coefficient, terms = split_terms(matrix)
    if (rotated := tuple(map(_best_rotation, terms))) != terms:
        matrix = coefficient * add(*rotated)
    return TracePencil(*with_resolvent_identities(*_unfolded(matrix)))


def _best_rotation(term: Matrix) -> Matrix:
    """Rotate a product so that its inverses take up the matrices whose moments may not exist."""
    coefficient, rest = split_coefficient(term)
    laws = (leaf.law for leaf in leaves(term).values() if isinstance(leaf, Invariant))
    if not isinstance(rest, Product) or all(isinstance(law, Discrete) for law in laws):
        return term
    factors = rest.factors[:_MOST_ROTATIONS]
    rotations = [
        coefficient * multiply(*rest.factors[k:], *rest.factors[:k])
        for k, first in enumerate(factors)
        if first.shape[0] == term.shape[0]
    ]
    return min(rotations, key=lambda x: outside_count(with_resolvent_identities(*_unfolded(x))[0]))


def solved_pencil(
    matrix: Matrix,
    example: Values,
    bits: int,
    *,
    thorough: bool = True,
    unfold: Callable[[Matrix], TracePencil] = trace_pencil,
) -> tuple[TracePencil, dict[Place, acb]]:
    """Return a pencil of a rational limit expression, with w and σ inside its inverses."""
    reason = "0 lies in the spectrum of what is inverted."
    for search, unfolded in (
        (x, unfold(form)) for x in _searches(matrix, example, thorough) for form in _forms(matrix)
    ):
        try:
            return unfolded, unfolded.problem.cores.solve(example, bits, search)
        except AccuracyError as error:
            reason = str(error)
    raise UnboundedInverseError(f"An inverse in {displayed(matrix)} was not found. {reason}")


def _searches(matrix: Matrix, example: Values, thorough: bool) -> Iterator[Search]:
    """A search is slow to give up, so it starts gently unless the inverses are known to exist."""
    if thorough and all(sign(x) == 1 for x in example.values()) and inverses_have_ridges(matrix):
        yield from (Search.THOROUGH, Search.STUBBORN)
    elif not _inverts_an_edge(matrix):
        yield Search.QUICK
        if thorough and not _inverts_a_kernel(matrix, example):
            yield Search.THOROUGH


@lru_cache(maxsize=32)
def _inverts_an_edge(matrix: Matrix) -> bool:
    """Tell whether an inverted c + a·A has an edge at 0, where the transform of A is slow."""
    inverses = {x for x in walk(matrix) if isinstance(x, Inverse)}
    for inverse in inverses.difference(walk(*(x.matrix for x in inverses))):
        constant, rest = split_constant(inverse.matrix)
        factor, leaf = split_coefficient(rest)
        if inverse.free_symbols or not isinstance(leaf, Invariant):
            continue
        if -constant / factor in sum(leaf.law.support(), ()):
            return True
    return False


def _inverts_a_kernel(matrix: Matrix, example: Values) -> bool:
    """Tell whether the calculus of laws shows an atom at 0, where a search is slow to give up."""
    with suppress(SymrmError):
        inverted = (substituted(x.matrix, example) for x in walk(matrix) if isinstance(x, Inverse))
        plans = (WITHOUT_PENCILS.plan(LIMIT_LAW, x) for x in inverted if not has_ridge(x))
        laws = (plan.answer for plan in plans if plan is not None)
        return any(not has_pencil(law) and law.mass_at_zero() != 0 for law in laws)
    return False


def _forms(matrix: Matrix) -> Iterator[Matrix]:
    yield matrix
    if (moved := _with_inverted_letters(matrix)) is not None:
        yield moved


@lru_cache(maxsize=32)
def _with_inverted_letters(matrix: Matrix) -> Matrix | None:
    """Write each invariant matrix A as c + 1/B, with an unremarkable c beside its spectrum.

    The self-energy t + 1/S(t) of A is infinite at a zero of S, as it is for (U - 1/2)⁻¹. That of B
    has its poles elsewhere.
    """
    matrix, images = in_basic_ensembles(matrix), dict[Matrix, Matrix]()
    inside = walk(*(x.matrix for x in walk(matrix) if isinstance(x, Inverse)))
    names = {x.ensemble.name for x in inside if isinstance(x, Letter)}
    for node in (x for x in walk(matrix) if isinstance(x, Letter)):
        leaf = node.ensemble
        if not isinstance(leaf, Invariant) or leaf.name not in names or leaf.law.free_symbols:
            continue
        if len(atoms := leaf.law.atoms()) > _FEW_ATOMS:
            continue
        ends = [float(x) for x in (*atoms, *sum(leaf.law.support(), ()))]
        gap = _GAP * subordination(leaf.law).part.scale
        points = (x for x in (min(ends) - gap, max(ends) + gap) if abs(x) < float("inf"))
        if gap and (point := next(points, None)) is not None:
            unit = Rational(2) ** int(sympy.log(gap, 2)) / _DENOMINATOR
            c = round(point / unit) * unit
            law = leaf.law.pushforward(sympy.Lambda(VARIABLE, 1 / (VARIABLE - c)))
            images[node] = redefined(node, law=law).inv() + c
    return replaced(matrix, images) if images else None


def _without_radicals(matrix: Matrix) -> tuple[Matrix, dict[str, Expr]]:
    """Move square roots from coefficients into Gaussian matrices; return their new variances."""

    def roots(expression: Matrix) -> list[tuple[Matrix, Expr]]:
        scaled = (node for node in walk(expression) if isinstance(node, Scaled))
        factors = ((x, factor) for x in scaled for factor in sympy.Mul.make_args(x.coefficient))
        return [
            (x, sympy.sqrt(f.base))
            for x, f in factors
            if f.is_Pow and (f.exp - sympy.S.Half).is_Integer
        ]

    variances: dict[str, Expr] = {}
    tried, found = set(), roots(matrix)
    while choices := [
        (leaf, root)
        for node, root in found
        for leaf in leaves(node).values()
        if isinstance(leaf, Gaussian) and (leaf, root) not in tried
    ]:
        tried.add(choices[0])
        leaf, root = choices[0]
        own = (x for x in walk(matrix) if isinstance(x, Letter) and x.ensemble == leaf)
        moved = replaced(matrix, {letter: letter / root for letter in own})
        if root.is_extended_real is not False and len(left := roots(moved)) < len(found):
            matrix, found = moved, left
            variances[leaf.name] = variances.get(leaf.name, 1) * root**2
    return matrix, variances


def _unfolded(matrix: Matrix) -> tuple[Pencil, Entries]:
    matrix, variances = _without_radicals(matrix)
    pencil = with_small_inverses(plain_pencil(matrix))
    size, outputs = pencil.size, range(pencil.outputs)

    def moved(entries: Entries) -> dict[tuple[int, int], Expr]:
        return {(i, size + j if j in outputs else j): value for (i, j), value in entries.items()}

    ones = {(k, k): sympy.S.One for i in outputs for k in (i, size + i)}
    coefficients = {}
    for x, entries in pencil.coefficients.items():
        if isinstance(x.factor, GaussianFactor) and x.factor.name in variances:
            x = replace(x, factor=x.factor.with_variance(variances[x.factor.name]))
        coefficients[x] = moved(entries)
    sizes = pencil.sizes + pencil.sizes[: pencil.outputs]
    target = {(i, size + i): -weight for i, weight in enumerate(pencil.weights)}
    return Pencil(sizes, 0, {**moved(pencil.constant), **ones}, coefficients), target
